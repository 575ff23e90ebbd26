"""Running only those samples of a batch whose features are not in the folder."""

import sys
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from ... import __version__
from ..._typing import Array
from ..._warn import warn
from .._network import Network
from .._network.feed import Batch
from .._network.sentences import SentenceEncoder
from .fingerprint import fingerprint
from .samples import sample_keys, select
from .store import Store

# Seconds between looks at what another job is computing, and until it is taken to be stuck.
_PAUSE, _PATIENCE = 0.02, 60.0

# For each layer, the bytes of each sample's features, if known.
Values = list[list[bytes | None]]


class Memory:
    """A network with a folder of its features, for the length of one ``transform``.

    Make it while the network is evaluating. The weights are hashed anew each time, since
    nothing cheaper shows an edit through ``weight.data``.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        network: Network,
        axes: Array,
        masked_layers: Sequence[str],
        *,
        ignores_padding: bool,
        runs_alone: bool,
    ) -> None:
        self.store = Store(Path(folder).expanduser())
        self.network, self.axes, self.masked_layers = network, axes, masked_layers
        self.ignores_padding = ignores_padding
        shared = _fingerprint_of(network), tuple(masked_layers), runs_alone
        self.names = [
            fingerprint({"layer": (*shared, tap.name, tap.call, int(axis))})[:32]
            for tap, axis in zip(network.taps, axes, strict=True)
        ]
        self.lock = fingerprint({"layers": set(self.names)})[:32]
        self.patience = _PATIENCE
        self.largest_checked = 0

    def run(self, batch: Batch, n_samples: int) -> list[Array]:
        """Give the features at each tap. Jobs take turns, so that none repeats another's."""
        keys = sample_keys(batch, n_samples, ignores_padding=self.ignores_padding)
        start, had_failed = time.monotonic(), bool(self.store.failure)
        while len(_missing(values := self._read(keys))):
            with self.store.turn(self.lock) as is_free:
                if time.monotonic() - start >= self.patience:
                    self.patience = 0
                if is_free or not self.patience:
                    # The last job may have written since this one looked.
                    self._fill(values := self._read(keys), batch, keys)
                    break
            time.sleep(_PAUSE)
        if self.store.failure and not had_failed:
            warn(f"memory could not use {self.store.failure}, so features are computed anew.")
        return [np.stack([_decoded(row) for row in rows if row]) for rows in values]

    def _read(self, keys: list[bytes]) -> Values:
        return [self.store.read(name, keys) for name in self.names]

    def _fill(self, values: Values, batch: Batch, keys: list[bytes]) -> None:
        """Compute the missing values, and keep them."""
        if not len(rows := _missing(values)):
            return
        parts = self._compute(batch, rows)
        if self.largest_checked < min(len(rows), 2):
            self._check_repeatable(batch, rows[-1:], [part[-1:] for part in parts])
            self.largest_checked = len(rows)
        for name, known, part in zip(self.names, values, parts, strict=True):
            fresh = [_encoded(features) for features in part]
            self.store.write(name, [keys[row] for row in rows], fresh)
            for row, value in zip(rows, fresh, strict=True):
                known[row] = value

    def _compute(self, batch: Batch, rows: Array) -> list[Array]:
        return self.network.run(select(batch, rows), len(rows), self.axes, self.masked_layers)

    def _check_repeatable(self, batch: Batch, row: Array, parts: list[Array]) -> None:
        """Refuse features that a sample does not get again when it runs alone."""
        feed = self.network.feed
        # By default, convolutions on CUDA keep no more digits of float32 than float16 has.
        is_coarse = feed.device.type == "cuda" and feed.dtype is torch.float32
        dtype = _autocast(feed.device.type) or (torch.float16 if is_coarse else feed.dtype)
        rounding = torch.finfo(dtype).eps ** 0.5
        for part, alone in zip(parts, self._compute(batch, row), strict=True):
            size = np.abs(part[np.isfinite(part)]).max(initial=0)
            if part.shape != alone.shape or not np.allclose(
                part, alone, rtol=0, atol=rounding * size, equal_nan=True
            ):
                raise ValueError(
                    "memory cannot keep these features: a sample got others when it ran again, "
                    "alone. So they are random, or depend on the rest of the batch. Set "
                    "memory=None, or for the latter batch_size=1."
                )


def _encoded(features: Array) -> bytes:
    return features.dtype.str.encode().ljust(8) + features.tobytes()


def _decoded(value: bytes) -> Array:
    return np.frombuffer(value, value[:8].decode().strip(), offset=8)


def _missing(values: Values) -> Array:
    return np.flatnonzero([None in sample for sample in zip(*values, strict=True)])


def _autocast(device: str) -> torch.dtype | None:
    is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_on else None


def _fingerprint_of(network: Network) -> str:
    module, device = network.module, network.feed.device.type
    hooks = vars(torch.nn.modules.module)
    return fingerprint(
        {
            "module": module.model if isinstance(module, SentenceEncoder) else module,
            "pooling": network.pooling,
            # A layer that is used twice is listed once, and has more calls than two equal ones.
            "layers": [name for name, _ in module.named_modules()],
            "hooks": [hooks[f"_global_forward_{kind}"] for kind in ("pre_hooks", "hooks")],
            "precision": (network.output_dtype, torch.get_default_dtype()),
            "device": (device, _autocast(device)),
            "releases": (__version__, str(torch.__version__), sys.version_info[:2]),
        }
    )
