"""Clipping and vertices, for the projector."""

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._containers import as_table, read_numbers
from .._engine import clipped, separate, vertices
from .._resources import advice
from .._typing import Array, Data
from .._validation import Samples, check_samples
from ._base import BaseHullEstimator
from ._dask import blockwise


class BaseHullGeometry(BaseHullEstimator):
    """What a projector tells of its hull, whatever its options."""

    def clip(self, X: Data, towards: Data = None) -> Array:
        """Move each query that is outside straight towards a point, until it is on the hull.

        ``locality``, ``solver`` and ``tol`` play no part. Read more in the
        :ref:`user guide <clipping>`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        towards : array-like of the shape of one query, default=None
            A point of the hull. None is the mean of the training rows.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            Points of the hull. A query inside is unchanged, and one off the span of a flat
            hull goes all the way.
        """
        check_is_fitted(self)
        return self._clip(X, None if towards is None else self._weights_of(towards))

    def vertices(self) -> Array:
        """Find the training rows that are no mixture of the others.

        ``locality``, ``solver`` and ``tol`` play no part. Read more in the
        :ref:`user guide <vertices>`.

        Returns
        -------
        ndarray of shape (n_vertices,)
            Their indices, in rising order. Of equal rows, only the first is listed.
        """
        check_is_fitted(self)
        frame = self._frame()
        with self._resources(self.rows_.shape[0]) as resources:
            rows, is_proved = vertices(frame, resources)
        self._warn_unless(is_proved, "Those rows are listed, but may not be vertices.")
        return rows

    @blockwise
    def _clip(self, X: Data, towards: sparse.csr_array | None) -> Array:
        queries = check_samples(self, X, reset=False)
        frame = self._frame()
        Q, precision = self._packed(queries)
        with self._resources(Q.shape[0]) as resources:
            points, converged = clipped(frame, Q, towards, precision, resources)
        self._warn_unless(converged, "Their points are in the hull, but may be off their rays.")
        return self._packing.unpack(points, queries.rows)

    def _weights_of(self, towards: Data) -> sparse.csr_array:
        """Give weights (1, n) on the rows that rebuild a point, or refuse it."""
        batch = _as_batch(towards, len(self.sample_shape_))
        _check_shape(batch, self.sample_shape_)
        if as_table(batch) is None:  # Bare numbers need no column names.
            values, precision = read_numbers(batch, "towards")
            batch = Samples(values.reshape(1, -1), precision)
        point, precision = self._packed(check_samples(self, batch, reset=False))
        resources = self._quiet_resources()
        verdict = separate(self._hull, point, resources, precision=precision, with_proofs=True)
        if not verdict.converged[0]:
            raise ValueError(
                f"towards could not be proved inside the hull. {advice(resources)}"
            )
        if not verdict.inside[0]:
            raise ValueError(
                "towards must be a point of the hull, but is outside it. A training row, a "
                "mean of some, or a point from project() would do."
            )
        return verdict.weights


def as_batch_like(towards: Data, X: Data) -> Data:
    """Give one sample as a batch of one. Bare numbers get the column names of a table."""
    if isinstance(towards, str):
        return [towards]
    if isinstance(towards, list) and all(isinstance(each, str) for each in towards):
        return towards
    batch, table = _as_batch(towards, np.ndim(X) - 1), as_table(X)
    if table is None or not isinstance(batch, np.ndarray):
        return batch
    _check_shape(batch, table.shape[1:])
    columns = dict(zip(table.columns, batch.T, strict=True))
    return nw.from_dict(columns, backend=table.implementation).to_native()


def _check_shape(batch: Data, shape: tuple[int, ...]) -> None:
    if (found := np.shape(batch)) != (1, *shape):
        raise ValueError(
            f"towards must be one sample of shape {shape}, not {found[0]} of shape {found[1:]}."
        )


def _as_batch(towards: Data, sample_ndim: int) -> Data:
    """Give one sample as a batch of one, with its column names. A batch stays as it is."""
    if is_pandas_series(towards) and towards.index.inferred_type == "string":
        return towards.to_frame().T  # A row of a pandas table.
    if as_table(towards) is not None:
        return towards
    if sparse.issparse(towards):
        return towards.reshape(-1, towards.shape[-1])
    towards = [towards] if np.isscalar(towards) else towards
    values = read_numbers(towards, "towards", ensure_2d=False)[0]
    return values[None] if values.ndim <= sample_ndim else values
