"""Running sequences with little padding, by grouping those of about one length.

Many modules number their tokens from the start, padding included. So padding on the left, which
depends on the other texts of a batch, is removed wherever the module can do without it.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._typing import Array
from . import masks

Arguments = dict[str, Any]

# A further pass costs about as much as this many tokens, so a group may hold as much padding.
# On a GPU they are far cheaper. The command ``python -m benchmarks.text`` times the effect.
_PADDING_ON_A_CPU, _PADDING_ON_A_GPU = 48, 4096
# So few that padding which leaks only into its neighbours still shows in their mean.
_PLACES_IN_A_TRIAL = 4


def padded(fields: Mapping[str, Any]) -> tuple[Arguments, Array | None]:
    """Stack the sequences of a tokenizer that made no tensors, with zeros after short ones.

    Also give their lengths, if it did not pad them itself.
    """
    arrays, lengths = dict(fields), None
    for name, rows in fields.items():
        if not (isinstance(rows, list) or getattr(rows, "dtype", None) == np.dtype(object)):
            continue
        rows = [np.asarray(row) for row in rows]
        if len({row.shape for row in rows}) == 1:
            arrays[name] = np.stack(rows)
            continue
        lengths = np.array(list(map(len, rows)))
        if lengths.tolist() != list(map(len, fields.get("attention_mask", ()))):
            raise ValueError(
                f"The rows of {name!r} differ in length, and no attention_mask has the same "
                "lengths. Have the tokenizer pad them."
            )
        # An empty list reads as floats, which would turn the other rows' ids into floats too.
        tokens = np.concatenate([row for row in rows if len(row)])
        arrays[name] = np.zeros((len(rows), lengths.max(), *tokens.shape[1:]), tokens.dtype)
        arrays[name][np.arange(lengths.max()) < lengths[:, None]] = tokens
    return arrays, lengths


def groups(
    kwargs: Arguments, n_samples: int, lengths: Array | None, *, ignored: bool, optional: bool
) -> Iterator[tuple[Array, Arguments]]:
    """Split a batch. Give the rows of each group, and their arguments with less padding.

    Padding on the left goes if it is ``optional``: the module gives as many features without.
    Unless that on the right is ``ignored``, each sample keeps just what it came with. Then the
    batch stays whole, or if its samples differ in length, each group has a single length.
    """
    mask = _mask_over_all(kwargs, n_samples) if ignored or optional else None
    if mask is not None and ((starts := mask.byte().argmax(dim=1)).any() or ignored):
        width = mask.shape[1]
        kwargs = _rotated(kwargs, starts, width)
        if ignored:
            stops = _stops(mask)
            allowed = _PADDING_ON_A_CPU if mask.is_cpu else _PADDING_ON_A_GPU
        else:
            stops, allowed = torch.full_like(starts, width), 0
        ends = (stops - starts).cpu().numpy()
    elif lengths is not None and len(lengths) == n_samples:
        width, ends, allowed = int(lengths.max()), lengths, 0
    else:
        yield np.arange(n_samples), kwargs
        return
    rest = np.argsort(-ends, kind="stable")
    while len(rest):
        longest = int(ends[rest[0]])
        count = np.searchsorted(np.cumsum(longest - ends[rest]), allowed, side="right")
        rows, rest = rest[:count], rest[count:]
        yield rows, _cut(kwargs, (n_samples, width), rows, max(longest, 1))


def unpadded_lengths(kwargs: Arguments, n_samples: int) -> Array | None:
    """Give each sample's length without its padding on the right, if `groups` can cut that."""
    mask = _mask_over_all(kwargs, n_samples)
    return None if mask is None else _stops(mask).cpu().numpy()


def hidden_and_cut(kwargs: Arguments, n_samples: int) -> tuple[Arguments, Arguments] | None:
    """Give a batch with all but its first few places masked, and the same with only those."""
    mask = _mask_over_all(kwargs, n_samples)
    if mask is None or not (width := mask.shape[1]):
        return None
    if width == 1:  # Make a place to hide.
        kwargs = _each_tensor(kwargs, lambda x: torch.cat([x, torch.zeros_like(x)], dim=1))
        width = 2
    kept = min(width // 2, _PLACES_IN_A_TRIAL)
    is_real = (torch.arange(width, device=mask.device) < kept).repeat(n_samples, 1)
    names = masks.MARKS_TOKENS + masks.MARKS_PADDING
    name = next(name for name in names if isinstance(kwargs.get(name), Tensor))
    if masks.is_additive(kwargs[name]):
        marks = is_real.float().log()
    else:
        marks = ~is_real if name in masks.MARKS_PADDING else is_real
    hidden = kwargs | {name: marks.to(kwargs[name].dtype)}
    return hidden, _cut(hidden, (n_samples, width), np.arange(n_samples), kept)


def _mask_over_all(kwargs: Arguments, n_samples: int) -> Tensor | None:
    """Give the padding mask, if each other argument is a setting or has a value a token."""
    mask = masks.mask_among(kwargs, n_samples)
    if mask is None:
        return None
    for value in kwargs.values():
        is_by_token = isinstance(value, Tensor) and value.shape[:2] == mask.shape
        if not (is_by_token or isinstance(value, int | str | None)):
            return None
    return mask


def _stops(mask: Tensor) -> Tensor:
    return (mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(dim=1)


def _rotated(kwargs: Arguments, starts: Tensor, width: int) -> Arguments:
    """Move each sample's tokens before ``starts`` to its end. All tensors must be by token."""
    samples = torch.arange(len(starts), device=starts.device)[:, None]
    places = (starts[:, None] + torch.arange(width, device=starts.device)) % width
    return _each_tensor(kwargs, lambda value: value[samples, places])


def _cut(kwargs: Arguments, shape: tuple[int, int], rows: Array, length: int) -> Arguments:
    """Keep some rows of a batch of (samples, tokens) ``shape``, and their first tokens."""

    def cut(value: Tensor) -> Tensor:
        if value.shape[:1] != shape[:1]:
            return value
        return value[rows, :length] if value.shape[:2] == shape else value[rows]

    return _each_tensor(kwargs, cut)


def _each_tensor(kwargs: Arguments, change: Callable[[Tensor], Tensor]) -> Arguments:
    return {name: change(x) if isinstance(x, Tensor) else x for name, x in kwargs.items()}
