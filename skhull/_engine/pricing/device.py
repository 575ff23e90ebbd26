"""Pricing in torch, on a GPU: the `products`, of which only the highest come back."""

from typing import Any

import numpy as np

from ..data.hull import Hull
from ..runtime.batching import chunks
from ..runtime.interrupts import check_interrupt
from ..runtime.vectors import Array
from ..tuning import DEVICE_SCORES
from .augmented import ERROR, N_EXTRA, augmented_duals, augmented_rows
from .duals import Duals
from .products import ProductPricer
from .protocol import Guarantee, WorkingSets, Workload, offer_bounds, price_again

Tensor = Any
# TF32 and half precision round this to 1.
_CANARY = 1 + 2.0**-18


def check_device(device: Any) -> None:
    """Make sure that torch is there and can use a device."""
    try:
        import torch
    except ImportError as error:
        raise ImportError(
            f"device={device!r} needs torch. Install torch, or use device=None."
        ) from error
    try:
        torch.zeros(1, device=device).item()
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"torch cannot use device={device!r} ({str(error).splitlines()[0]}). "
            "Use device=None to price on the CPU."
        ) from error


class DevicePricer(ProductPricer):
    """A query for which too many rows are in doubt is priced again on the host."""

    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        self.augmented = hull.cached(_upload, workload.device)

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        headers, empty_headers = sets.headers, sets.headers.copy()
        vectors, gains, shifts = augmented_duals(self.hull, duals, headers["query"])
        count = min(2 * int(headers["size"].max()), len(self.hull.distinct))
        products, positions = self._highest(vectors, duals.terms[headers["query"]], count)
        bounds = products * gains[:, None] + shifts[:, None]
        offer_bounds(self.rows, duals, sets, self.hull.distinct[positions], bounds)
        if count == len(self.hull.distinct):
            return

        # No row that stayed on the device has a larger violation than the last bound.
        harmless = headers["cutoff"]
        if sets.guarantee != Guarantee.RANKED:
            harmless = np.maximum(harmless, headers["best_score"])
        price_again(super().price, duals, sets, empty_headers, bounds[:, -1] > harmless)
        headers["cutoff"] = np.maximum(headers["cutoff"], np.minimum(bounds[:, -1], harmless))

    def _highest(self, vectors: Array, terms: Array, count: int) -> tuple[Array, Array]:
        """Give each query's highest products in falling order, and their rows' positions."""
        import torch

        device, m = self.augmented.device, len(vectors)
        canary = np.zeros_like(vectors[:1])
        canary[0, ERROR] = _CANARY
        duals = torch.from_numpy(np.vstack([vectors, canary])).to(device)
        best = duals.new_empty((m, 0))
        positions = best.long()
        for part in chunks(len(self.augmented), m, limit=DEVICE_SCORES):
            check_interrupt()
            products = _multiply(duals, self.augmented[part])
            if terms["leaves_group_out"].any():
                groups = terms["group"].copy(), self.workload.groups[self.hull.distinct[part]]
                of_queries, of_rows = (torch.from_numpy(each).to(device) for each in groups)
                products.masked_fill_(of_queries[:, None] == of_rows, -np.inf)
            top = products.topk(min(count, products.shape[1]), sorted=False)
            best = torch.hstack([best, top.values])
            best, kept = best.topk(min(count, best.shape[1]))
            positions = torch.hstack([positions, top.indices + part.start]).gather(1, kept)
        return best.cpu().numpy(), positions.cpu().numpy()


def _upload(hull: Hull, device: Any) -> Tensor:
    """Put the augmented rows on a device."""
    import torch

    shape = (len(hull.distinct), len(hull.scale) + N_EXTRA)
    augmented = torch.empty(shape, dtype=torch.float32, device=device)
    for part in chunks(*shape):
        augmented[part] = torch.from_numpy(augmented_rows(hull, hull.distinct[part]))
    return augmented


def _multiply(duals: Tensor, rows: Tensor) -> Tensor:
    """Multiply in true float32 or better, whatever torch's settings; drop the canary."""
    import torch

    with torch.autocast(rows.device.type, enabled=False):
        scores = duals @ rows.T
    expected = rows[:, ERROR] * _CANARY
    if ((scores[-1] - expected).abs() > 2.0**-21 * expected).any():
        # TF32 is on. That setting is the whole process's, so go round it, in float64.
        device = "cpu" if rows.is_mps else rows.device  # MPS has no float64.
        wide = duals.to(device).double()
        for part in chunks(len(rows), max(duals.shape)):
            scores[:, part] = (wide @ rows[part].to(device).double().T).float()
    return scores[:-1]
