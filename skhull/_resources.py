"""What the estimators that call the engine share: its resources, and its warnings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from numbers import Integral

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from ._engine import Resources, check_device
from ._options import check_flag, check_integer
from ._typing import Array
from ._warn import warn

UNDECIDED = "They count as inside, since no hyperplane was found, but without a proof."
UPPER_BOUNDS = "Their distances may be too large."

# Kernels count in 64 bits, and no solve comes near this.
_MOST_STEPS = 2**62


class ResourcesMixin:
    """For estimators with the options ``max_steps``, ``device``, ``n_jobs``, ``verbose``."""

    max_steps: int | None
    device: str | None
    n_jobs: int | None
    verbose: bool

    def _check_resources(self) -> None:
        if self.max_steps is not None:
            check_integer(self.max_steps, "max_steps")
        if self.device is not None:
            check_device(self.device)
        if self.n_jobs is not None and not check_integer(self.n_jobs, "n_jobs", minimum=None):
            raise ValueError("n_jobs must not be 0; None follows the limit on BLAS.")
        if not isinstance(self.verbose, Integral):
            check_flag(self.verbose, "verbose")

    def _quiet_resources(self) -> Resources:
        """Give the resources as they are now, with no progress bar."""
        self._check_resources()
        max_steps = self.max_steps and min(int(self.max_steps), _MOST_STEPS)
        return Resources(max_steps, self.n_jobs and int(self.n_jobs), self.device)

    @contextmanager
    def _resources(self, n_solves: int) -> Iterator[Resources]:
        """Give the resources for so many solves, with a progress bar if asked."""
        resources = self._quiet_resources()
        if not self.verbose:
            yield resources
            return
        with tqdm(total=n_solves, desc=type(self).__name__, unit=" queries") as bar:
            yield replace(resources, progress=bar.update)

    def _warn_unless(
        self, converged: Array, consequence: str, resources: Resources | None = None
    ) -> None:
        if not converged.all():
            warn(
                f"{type(self).__name__} did not converge for {np.sum(~converged)} of "
                f"{len(converged)} queries. {consequence} {advice(resources or Resources())}",
                ConvergenceWarning,
            )


def advice(resources: Resources) -> str:
    """Name the limit to raise, after solves with these resources did not converge."""
    if not resources.shortages:
        return "Raising max_steps may help."
    return (
        "A solve needed a dense copy of sparse rows, for which scikit-learn's working_memory "
        f"must be at least {ceil(max(resources.shortages)):,} MiB. Raise it with "
        "sklearn.set_config."
    )
