"""A hull in the plane, over a model's decision boundary."""

from typing import TYPE_CHECKING, Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy.spatial import ConvexHull, QhullError
from sklearn.inspection import DecisionBoundaryDisplay

from .._containers import as_table
from .._options import check_integer, check_real
from .._typing import Array, Data
from .._validation import check_floats
from ._base import BaseDisplay

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HullBoundaryDisplay(BaseDisplay):
    """The hull of 2-D training rows, over what a model predicts inside and outside it.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    X : array-like of shape (n_samples, 2)
        The training rows.

    boundary : sklearn.inspection.DecisionBoundaryDisplay, default=None
        What to draw beneath the hull. Without it, only the hull is drawn.

    Attributes
    ----------
    vertices : ndarray of shape (n_vertices, 2)
        The corners of the hull, anticlockwise.

    outline_ : matplotlib.patches.Polygon
        The drawn hull.

    ax_ : matplotlib.axes.Axes
        The axes drawn on.

    figure_ : matplotlib.figure.Figure
        Their figure.

    See Also
    --------
    sklearn.inspection.DecisionBoundaryDisplay : The layer beneath.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skhull import HullBoundaryDisplay
    >>> X, y = [[0, 0], [4, 0], [0, 4], [1, 1]], [0, 1, 1, 0]
    >>> model = LogisticRegression().fit(X, y)
    >>> len(HullBoundaryDisplay.from_estimator(model, X).vertices)
    3
    """

    def __init__(self, X: Data, *, boundary: DecisionBoundaryDisplay | None = None) -> None:
        self.vertices = _vertices(X)
        self.boundary = boundary

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        margin: float = 0.5,
        grid_resolution: int = 200,
        response_method: str = "predict",
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Evaluate a model on a grid around its training rows, and draw both.

        Parameters
        ----------
        estimator : estimator or pipeline
            Any fitted classifier or regressor that takes two features.

        X : array-like of shape (n_samples, 2)
            The training rows.

        margin : float, default=0.5
            How far the grid reaches past the rows, as a share of each column's range.

        grid_resolution : int, default=200
            The number of grid points along each axis.

        response_method : str, default="predict"
            What to draw: ``"predict"``, ``"predict_proba"`` or ``"decision_function"``.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`sklearn.inspection.DecisionBoundaryDisplay.plot`.

        Returns
        -------
        HullBoundaryDisplay
            The hull, the boundary and the drawing.
        """
        from matplotlib.figure import Figure

        check_real(margin, "margin")
        grid_resolution = check_integer(grid_resolution, "grid_resolution", minimum=2)
        display = cls(X)
        low, high = display.vertices.min(axis=0), display.vertices.max(axis=0)
        reach = np.where(high > low, margin * (high - low), 1)
        corners = np.array([low - reach, high + reach])
        if (table := as_table(X)) is not None:
            columns = dict(zip(table.columns, corners.T, strict=True))
            corners = nw.from_dict(columns, backend=table.implementation).to_native()
        display.boundary = DecisionBoundaryDisplay.from_estimator(
            estimator,
            corners,
            eps=0,
            grid_resolution=grid_resolution,
            response_method=response_method,
            ax=Figure().subplots(),  # It cannot compute without drawing.
        )
        return display.plot(ax, **kwargs)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the boundary, if there is one, and the hull over it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`sklearn.inspection.DecisionBoundaryDisplay.plot`.

        Returns
        -------
        self : HullBoundaryDisplay
            This display.
        """
        ax = self._use_axes(ax)
        if self.boundary is not None:
            self.boundary.plot(ax=ax, **({"alpha": 0.3} | kwargs))
        (self.outline_,) = ax.fill(*self.vertices.T, fill=False, label="Hull", zorder=2)
        return self


def _vertices(X: Data) -> Array:
    X = check_floats(X, "X")
    if X.shape[1:] != (2,):
        raise ValueError(f"X must have 2 columns to be drawn; got shape {X.shape}.")
    ranges = np.ptp(X, axis=0)
    unit_free = (X - X.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    try:
        return X[ConvexHull(unit_free).vertices]
    except QhullError:  # The rows lie on a line.
        along = unit_free[:, ranges.argmax()]
        return X[[along.argmin(), along.argmax()]]
