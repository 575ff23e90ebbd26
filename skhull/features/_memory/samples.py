"""Telling the samples of a batch apart, by what the module receives for each."""

from hashlib import sha256
from typing import Any

import torch
from torch import Tensor

from ..._typing import Array
from .._network import padding
from .._network.feed import Batch
from .fingerprint import tensor_bytes


def sample_keys(batch: Batch, n_samples: int, *, ignores_padding: bool) -> list[bytes]:
    """Hash each sample's arguments, without the padding on the right if that is ignored."""
    arguments = dict(enumerate(batch.args)) | batch.kwargs
    if not any(_is_by_sample(value, n_samples) for value in arguments.values()):
        raise _refusal("the module's input")
    ends = padding.unpadded_lengths(batch.kwargs, n_samples) if ignores_padding else None
    hashes = [sha256() for _ in range(n_samples)]
    for name, value in arguments.items():
        if isinstance(value, str | int | float | None):
            header, rows = ascii((name, value)), [b""] * n_samples
        elif _is_by_sample(value, n_samples):
            shape = value.shape[1 if ends is None else 2 :]
            header = ascii((name, value.dtype, value.ndim, shape))
            rows = _rows(value, ends)
        else:
            raise _refusal(f"the argument {name!r}")
        for each, row in zip(hashes, rows, strict=True):
            each.update(f"{header} {len(row)}:".encode())
            each.update(row)
    return [each.digest() for each in hashes]


def select(batch: Batch, rows: Array) -> Batch:
    """Keep some samples of a batch that `sample_keys` has accepted."""

    def some(value: Any) -> Any:
        return value[rows] if isinstance(value, Tensor) else value

    kwargs = {name: some(value) for name, value in batch.kwargs.items()}
    return Batch(tuple(map(some, batch.args)), kwargs)


def _rows(tensor: Tensor, ends: Array | None) -> list[Any]:
    rows = tensor_bytes(tensor).reshape(len(tensor), tensor[0].nbytes)
    if ends is None:
        return list(rows)
    token_size = tensor[0, :1].nbytes
    return [row[: end * token_size] for row, end in zip(rows, ends, strict=True)]


def _is_by_sample(value: Any, n_samples: int) -> bool:
    is_dense = isinstance(value, Tensor) and value.layout is torch.strided
    return is_dense and not value.is_nested and value.shape[:1] == (n_samples,)


def _refusal(what: str) -> ValueError:
    return ValueError(
        f"memory cannot split {what} into samples. Each argument of the module must be a dense "
        "tensor with a row for each sample, or one number, flag or string. Otherwise set "
        "memory=None."
    )
