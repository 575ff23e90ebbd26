"""Pricing in torch, on a GPU: the products of `tiles`, of which only the best come back."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .jit import kernel
from .pool import price, trim
from .rows import Rows
from .state import SEEDING, Block
from .tiles import Frame, bounds, slices, write_lines, write_probes
from .vectors import Array

Tensor = Any
_SCORES = 2**26
# TF32 and half precision round this to 1.
_CANARY = 1 + 2.0**-18


def check_device(device: Any) -> None:
    """Make sure that torch is there and can use a device."""
    try:
        import torch
    except ImportError as error:
        raise ImportError(
            f"device={device!r} needs torch. Install skhull[torch], or use device=None."
        ) from error
    try:
        torch.zeros(1, device=device).item()
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"torch cannot use device={device!r} ({str(error).splitlines()[0]}). "
            "Use device=None to price on the CPU."
        ) from error


def upload(rows: Rows, frame: Frame, indices: Array, device: Any) -> Tensor:
    """Put the lines of some rows on a device."""
    import torch

    shape = (len(indices), len(frame.centre) + 2)
    lines = torch.empty(shape, dtype=torch.float32, device=device)
    for part in slices(*shape):
        lines[part] = torch.from_numpy(write_lines(rows, frame, indices[part]))
    return lines


def price_on_device(
    rows: Rows,
    frame: Frame,
    indices: Array,
    lines: Tensor,
    on_host: Callable[[Block, Array], Iterator[None]],
    block: Block,
    active: Array,
) -> Iterator[None]:
    """Make an exact pass. A query for which too many rows are in doubt goes ``on_host``."""
    import torch

    probes = write_probes(rows, frame, block, active)
    canary = np.zeros_like(probes.lines[:1])
    canary[0, -1] = _CANARY
    left, row_groups, groups = (
        torch.from_numpy(array).to(lines.device)
        for array in (
            np.vstack([probes.lines, canary]),
            rows.groups[indices],
            block.states["group"][active],
        )
    )
    count, step = min(block.pools.shape[1], len(indices)), max(1024, _SCORES // len(active))
    best = left.new_empty((len(active), 0))
    positions = best.long()
    for start in range(0, len(indices), step):
        scores = _multiply(left, lines[start : start + step])
        scores.masked_fill_(groups[:, None] == row_groups[start : start + step], -np.inf)
        top = scores.topk(min(count, scores.shape[1]), sorted=False)
        best, positions = (
            torch.hstack([best, top[0]]),
            torch.hstack([positions, top[1] + start]),
        )
        best, kept = best.topk(min(count, best.shape[1]))
        positions = positions.gather(1, kept)
        yield

    products = best.cpu().numpy()
    block.pools[active, :count] = indices[positions.cpu().numpy()]
    block.states["count"][active] = np.sum(products > -np.inf, axis=1)
    # No row that stayed behind has a larger violation than this.
    ceilings = bounds(probes, block, products[:, -1] if count < len(indices) else -np.inf)
    is_settled = np.empty(len(active), bool)
    _settle(rows, block, active, ceilings, is_settled)
    if not is_settled.all():
        yield from on_host(block, active[~is_settled])


def _multiply(probes: Tensor, lines: Tensor) -> Tensor:
    """Multiply in true float32 or better, whatever torch's settings; drop the canary."""
    import torch

    with torch.autocast(lines.device.type, enabled=False):
        scores = probes @ lines.T
    expected = lines[:, -1] * _CANARY
    if ((scores[-1] - expected).abs() > 2.0**-21 * expected).any():
        # TF32 is on. That setting is the whole process's, so go round it, in float64.
        device = "cpu" if lines.is_mps else lines.device  # MPS has no float64.
        wide = probes.to(device).double()
        for part in slices(len(lines), max(probes.shape)):
            scores[:, part] = (wide @ lines[part].to(device).double().T).float()
    return scores[:-1]


@kernel
def _settle(
    rows: Rows, block: Block, active: Array, ceilings: Array, is_settled: Array
) -> None:
    """Price the candidates exactly, and tell whether the other rows can be ignored."""
    for position in range(len(active)):
        i, ceiling = active[position], ceilings[position]
        state, pool, violations = block.states[i], block.pools[i], block.violations[i]
        price(rows, pool[: state.count], state, block.origins[i], block.normals[i], violations)
        state.cutoff = -np.inf
        trim(state, pool, violations, len(pool) // 2)
        if state.stage == SEEDING:
            is_settled[position] = ceiling <= state.cutoff
        else:
            is_violated = False
            for violation in violations[: state.count]:
                is_violated |= violation > 0
            is_settled[position] = is_violated or ceiling <= 0
            state.highest = max(state.highest, ceiling)
