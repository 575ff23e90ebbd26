"""The distance between two convex hulls."""

from dataclasses import dataclass

from sklearn.exceptions import ConvergenceWarning

from .._containers import as_table, read_numbers
from .._engine import Matrix, Packing, find_gap
from .._resources import ResourcesMixin, advice
from .._typing import Array, Data
from .._warn import warn


@dataclass(frozen=True, eq=False)
class HullGap:
    """The gap between two hulls, with the evidence that it is no wider and no narrower.

    The true distance lies between ``lower_bound`` and ``distance``, converged or not.

    Attributes
    ----------
    distance : float
        From ``weights_a @ A`` to ``weights_b @ B``. Exactly 0 if that is a common point.
    lower_bound : float
        The room between the two sets along ``normal``. If it is positive, they are linearly
        separable.
    converged : bool
        Whether the bounds meet.
    weights_a : ndarray of shape (n_samples_a,)
        Convex weights on the rows of ``A``. Equal rows share theirs equally.
    weights_b : ndarray of shape (n_samples_b,)
        The same for ``B``.
    normal : ndarray of shape (n_features,)
        The unit normal of the widest separating plane, pointing from ``A`` to ``B``. NaN if
        there is none.
    offset : float
        The middle of the gap: ``A @ normal < offset < B @ normal``. NaN if there is none.
    """

    distance: float
    lower_bound: float
    converged: bool
    weights_a: Array
    weights_b: Array
    normal: Array
    offset: float


def hull_gap(
    A: Data, B: Data, *, max_steps: int | None = None, verbose: bool = False
) -> HullGap:
    r"""Measure the distance between the convex hulls of two sets of rows.

    It solves

    .. math:: \min_{\alpha, \beta} \Big\| \sum_i \alpha_i a_i - \sum_j \beta_j b_j \Big\|

    over convex weights. The distance is positive exactly if the sets are linearly separable,
    and is then twice the margin of a hard-margin support vector machine.

    Read more in the :ref:`user guide <gaps>`.

    Parameters
    ----------
    A : array-like of shape (n_samples_a, n_features) or (n_samples_a, ...)
        The first set. Images are flattened, and sparse rows stay sparse.

    B : array-like of shape (n_samples_b, n_features) or (n_samples_b, ...)
        The second, with samples of the same shape.

    max_steps : int, default=None
        The most steps to take for each of a few projections, as in
        :class:`ConvexHullProjector`.

    verbose : bool, default=False
        Whether to show a count of those projections.

    Returns
    -------
    HullGap
        The distance, the nearest pair of points and the widest separating plane.

    See Also
    --------
    ConvexHullProjector : The distance from single points to a hull.

    Examples
    --------
    >>> from skhull import hull_gap
    >>> gap = hull_gap([[0, 0], [4, 0], [0, 4]], [[3, 3], [5, 4]])
    >>> round(gap.distance, 3), gap.weights_a.round(3), gap.normal.round(3)
    (1.414, array([0. , 0.5, 0.5]), array([0.707, 0.707]))
    >>> hull_gap([[0, 0], [2, 2]], [[0, 2], [2, 0]]).distance
    0.0
    """
    a, b = _read_sets(A, B)
    packing = Packing(a, b)
    with GapSearch(max_steps, verbose)._resources(0) as resources:  # 0: the total is unknown.
        gap = find_gap(packing.pack(a), packing.pack(b), resources)
    if not gap.converged:
        warn(
            f"hull_gap did not converge: the distance is between {gap.lower_bound:.6g} and "
            f"{gap.distance:.6g}. {advice(resources)}",
            ConvergenceWarning,
        )
    return HullGap(*gap._replace(normal=packing.unpack(gap.normal[None], a[:1])[0]))


@dataclass
class GapSearch(ResourcesMixin):
    """The resources of one query, which needs no threads. A progress bar shows this name."""

    max_steps: int | None
    verbose: bool
    device: str | None = None
    n_jobs: int | None = None


def _read_sets(A: Data, B: Data) -> tuple[Matrix, Matrix]:
    names = [table.columns for data in (A, B) if (table := as_table(data)) is not None]
    if len(names) == 2 and names[0] != names[1]:
        raise ValueError(
            f"A and B must have the same columns in the same order, but A has {names[0]} and B "
            f"has {names[1]}."
        )
    for name, data in zip("AB", (A, B), strict=True):
        if getattr(data, "shape", ())[:1] == (0,):
            raise ValueError(f"{name} has no samples, and so no hull. Is its class missing?")
    a, b = read_numbers(A, "A", keep_sparse=True)[0], read_numbers(B, "B", keep_sparse=True)[0]
    if a.shape[1:] != b.shape[1:]:
        raise ValueError(
            f"A has samples of shape {a.shape[1:]}, but B has samples of shape {b.shape[1:]}."
        )
    return a.reshape(a.shape[0], -1), b.reshape(b.shape[0], -1)
