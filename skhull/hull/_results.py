"""What the hull estimators give back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .._containers import read_array
from .._engine import Groups, Hull, Matrix, Packing, Solution, as_dense, as_sparse, chunks
from .._options import check_integer
from .._typing import Array, Data

# Weights are made dense if one in so many is used, and the rows have at most so many values.
_DENSE_SHARE, _DENSE_ROWS = 32, 2**22


@dataclass(frozen=True, eq=False)
class HullProjection:
    """The nearest points of a hull, with the evidence that they are nearest.

    The true distance of each query lies between ``lower_bounds`` and ``distances``,
    converged or not. The weights prove the upper bound. The lower one is the gap between
    the query and the training rows along the residual. A ``solver`` other than the default
    may have found a better normal on its way.

    Attributes
    ----------
    distances : ndarray of shape (n_queries,)
        From each query to its point. Exactly 0 inside the hull, with the default solver.
    lower_bounds : ndarray of shape (n_queries,)
        No point of the hull is nearer than this.
    converged : ndarray of shape (n_queries,)
        Whether the bounds are as close as was asked.
    weights : scipy.sparse.csr_array of shape (n_queries, n_samples)
        The training rows that make each point. A row of it is non-negative and sums to 1.
    points : ndarray or scipy.sparse.csr_array of shape (n_queries, n_features)
        The points of the hull. Sparse if both the training rows and the queries are.
    residuals : ndarray or scipy.sparse.csr_array of shape (n_queries, n_features)
        Each query minus its point.

    Examples
    --------
    >>> import numpy as np
    >>> from skhull import ConvexHullProjector
    >>> X, query = np.array([[0, 0], [4, 0], [0, 4]]), np.array([3, 3])
    >>> result = ConvexHullProjector().fit(X).project([query])
    >>> normal = result.residuals[0] / result.distances[0]
    >>> gap = query @ normal - (X @ normal).max()
    >>> bool(np.isclose(gap, result.distances[0]))
    True
    """

    distances: Array
    lower_bounds: Array
    converged: Array
    weights: sparse.csr_array
    points: Matrix
    residuals: Matrix

    def supports(self, n_top: int | None = None, **columns: Data) -> Array:
        """Tabulate the training rows that make each point, heaviest first.

        Parameters
        ----------
        n_top : int, default=None
            The most rows to list for each query. By default, all that have weight.

        **columns : dict of array-like of shape (n_samples,)
            More columns, each with a value for every training row, as in ``label=y``.

        Returns
        -------
        structured ndarray of shape (n_lines,)
            The fields ``query``, ``row`` and ``weight``, and then the ``columns``. Queries
            and rows are positions. ``pandas.DataFrame`` and ``polars.DataFrame`` take it.

        Examples
        --------
        >>> from skhull import ConvexHullProjector
        >>> result = ConvexHullProjector().fit([[0, 0], [4, 0], [0, 4]]).project([[2, 4]])
        >>> for line in result.supports(corner=["origin", "east", "north"]):
        ...     print(line["row"], line["corner"], line["weight"].round(2))
        2 north 0.75
        1 east 0.25
        """
        if not sparse.issparse(self.weights):
            raise TypeError("This result is lazy. Call dask.compute(result) first.")
        weights = self.weights.tocoo()
        order = heaviest_first(self.weights)
        if n_top is not None:
            ranks = np.arange(len(order)) - self.weights.indptr[weights.row]
            order = order[ranks < check_integer(n_top, "n_top")]
        rows = weights.col[order].astype(np.intp)
        fields = {
            "query": weights.row[order].astype(np.intp),
            "row": rows,
            "weight": weights.data[order],
        }
        for name, values in columns.items():
            if name in fields:
                raise ValueError(
                    f"The table has a column {name!r} already. Choose another name."
                )
            fields[name] = _by_row(values, name, weights.shape[1])[rows]
        table = np.empty(len(rows), [(name, values.dtype) for name, values in fields.items()])
        for name, values in fields.items():
            table[name] = values
        return table

    @classmethod
    def _from_solution(
        cls,
        solution: Solution,
        hull: Hull,
        packing: Packing,
        Q: Matrix,
        groups: Groups | None = None,
    ) -> Self:
        assert solution.residuals is not None
        return cls(
            distances=solution.distances,
            lower_bounds=solution.lower_bounds,
            converged=solution.converged,
            weights=hull.shared(solution.weights, groups),
            points=packing.unpack(nearest_points(solution, hull, packing.pack(Q)), Q),
            residuals=packing.unpack(solution.residuals, Q),
        )


def heaviest_first(weights: sparse.csr_array) -> Array:
    """Order the entries by weight and then by row. Each query's keep the places they had."""
    return np.lexsort((weights.indices, -weights.data, weights.tocoo().row))


def _by_row(values: Data, name: str, n_rows: int) -> Array:
    # As an array of text, every document would take the room of the longest.
    is_text = isinstance(values, list | tuple) and any(isinstance(v, str) for v in values)
    array = np.array(values, object) if is_text else read_array(values, name)[0]
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows} training rows, but has shape "
            f"{array.shape}."
        )
    return array


@dataclass(frozen=True, eq=False)
class HullSeparation:
    """Whether each query is inside a hull, with a proof either way.

    Attributes
    ----------
    inside : ndarray of shape (n_queries,)
        False where a hyperplane separates the query from the training rows.
    converged : ndarray of shape (n_queries,)
        False where neither proof was found. Such a query counts as inside.
    normals : ndarray or scipy.sparse.csr_array of shape (n_queries, n_features)
        For a query outside, the unit normal of that hyperplane; otherwise NaN. Sparse if
        both the training rows and the queries are, and then empty for a query inside.
    offsets : ndarray of shape (n_queries,)
        The middle of the gap: ``row @ normal <= offset < query @ normal`` for every
        training row. NaN for a query inside.
    weights : scipy.sparse.csr_array of shape (n_queries, n_samples)
        For a query inside, convex weights on the training rows that rebuild it;
        otherwise an empty row.

    Examples
    --------
    >>> from skhull import HullMembership
    >>> proof = HullMembership().fit([[0, 0], [4, 0], [0, 4]]).separate([[3, 3], [1, 2]])
    >>> proof.normals[0].round(3), proof.offsets[0].round(3)
    (array([0.707, 0.707]), np.float64(3.536))
    >>> proof.weights[[1]].toarray().round(3)
    array([[0.25, 0.25, 0.5 ]])
    """

    inside: Array
    converged: Array
    normals: Matrix
    offsets: Array
    weights: sparse.csr_array


def nearest_points(solution: Solution, hull: Hull, Q: Matrix) -> Matrix:
    """Give ``weights @ X`` without widening all of ``X``; a query inside is its own point."""
    (m, d), weights = Q.shape, solution.weights
    stays_sparse = hull.table.has_sparse_results and sparse.issparse(Q)
    points, pieces = np.empty(0 if stays_sparse else Q.shape), []
    has_few_rows = len(hull.table) <= min(
        _DENSE_ROWS // d, _DENSE_SHARE * weights.nnz // max(m, 1)
    )
    if has_few_rows and not sparse.issparse(Q):
        rows = as_dense(hull.table[hull.members]).astype(np.float64)
        for part in chunks(m, d + len(hull.table)):
            np.matmul(weights[part].toarray()[:, hull.members], rows, out=points[part])
            is_inside = solution.distances[part] == 0
            points[part][is_inside] = Q[part][is_inside]
        return points
    widest = int(np.diff(solution.weights.indptr).max(initial=1))
    for part in chunks(Q.shape[0], widest * hull.table.row_size, limit=2**22):
        is_inside, some = solution.distances[part, None] == 0, solution.weights[part]
        gather = sparse.csr_array((some.data, np.arange(some.nnz), some.indptr))
        mixed = gather @ hull.table[some.indices].astype(np.float64)
        if stays_sparse:
            pieces.append(sparse.csr_array(Q[part] * is_inside + as_sparse(mixed) * ~is_inside))
            pieces[-1].sort_indices()
        else:
            points[part] = np.where(is_inside, as_dense(Q[part]), as_dense(mixed))
    return sparse.vstack(pieces) if stays_sparse else points
