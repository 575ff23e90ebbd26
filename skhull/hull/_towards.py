"""The point towards which queries are clipped."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy import sparse

from .._containers import as_table, read_numbers
from .._engine import separate
from .._typing import Data
from .._validation import Samples, check_samples


def as_batch(towards: Data, sample_ndim: int) -> Data:
    """Give one sample as a batch of one, with its column names. A batch stays as it is."""
    if is_pandas_series(towards) and towards.index.inferred_type == "string":
        return towards.to_frame().T  # A row of a pandas table.
    if as_table(towards) is not None or sparse.issparse(towards):
        return towards
    towards = [towards] if np.isscalar(towards) else towards
    values = read_numbers(towards, "towards", ensure_2d=False)[0]
    return values[None] if values.ndim <= sample_ndim else values


def weights_towards(estimator: Any, towards: Data) -> sparse.csr_array:
    """Give weights (1, n) on an estimator's rows that rebuild a point, or refuse it."""
    shape, batch = estimator.sample_shape_, as_batch(towards, len(estimator.sample_shape_))
    if np.shape(batch) != (1, *shape):
        raise ValueError(
            f"towards must be one sample of shape {shape}, but has shape {np.shape(towards)}."
        )
    if as_table(batch) is None:  # Bare numbers need no column names.
        values, precision = read_numbers(batch, "towards")
        batch = Samples(values.reshape(1, -1), precision)
    point = check_samples(estimator, batch, reset=False)
    verdict = separate(
        estimator._hull,
        point.rows,
        estimator._quiet_resources(),
        precision=point.coarser(estimator._precision),
        with_proofs=True,
    )
    if not verdict.converged[0]:
        raise ValueError("towards could not be proved inside the hull. Raise max_steps.")
    if not verdict.inside[0]:
        raise ValueError(
            "towards must be a point of the hull, but is outside it. A training row, a mean "
            "of some, or a point from project() would do."
        )
    return verdict.weights
