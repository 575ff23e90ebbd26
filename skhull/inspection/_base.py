"""What all Displays share: their axes, the way through a pipeline, and what they measure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._typing import Array, Data
from ..hull import ConvexHullProjector
from ..outliers import HullOutlierDetector

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class BaseDisplay:
    """A Display stores computed values. Only its ``plot`` imports matplotlib."""

    def _use_axes(self, ax: "Axes | None", size: tuple[float, float] | None = None) -> "Axes":
        """Record ``ax_`` and ``figure_``, making a figure of ``size`` ems if need be."""
        if ax is None:
            ax = _new_axes(size)
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def _new_axes(size: tuple[float, float] | None) -> "Axes":
    import matplotlib.pyplot as plt

    if size is None:
        return plt.subplots(layout="constrained")[1]
    inches = tuple(np.multiply(size, plt.rcParams["font.size"] / 72))
    # Fill the figure, below a title, even before the layout engine has run.
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.01, "top": 1 - 2.2 / size[1]}
    return plt.subplots(figsize=inches, layout="constrained", gridspec_kw=margins)[1]


@dataclass(frozen=True)
class Chain:
    """A fitted estimator, as the transformers before its last step, and that step."""

    steps: list[Any]
    last: Any

    @classmethod
    def of(cls, estimator: Any, *kinds: type) -> Self:
        """Take apart a pipeline or a bare estimator, which must end in one of ``kinds``."""
        *steps, last = _leaves(estimator) or [None]
        if not isinstance(last, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise TypeError(
                f"estimator must be a {wanted}, or a pipeline that ends in one; "
                f"got {type(last).__name__}."
            )
        check_is_fitted(last)
        return cls(steps, last)

    def transform(self, X: Data) -> Data:
        """Give samples as the last step sees them."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def inverse_transform(self, X: Data, advice: str = "") -> Data:
        """Give the last step's features as samples."""
        for step in reversed(self.steps):
            if not hasattr(step, "inverse_transform"):
                raise ValueError(
                    f"{type(step).__name__} has no inverse_transform, so the points of its "
                    f"hull cannot be shown as images. {advice}".strip()
                )
            X = step.inverse_transform(X)
        return X

    @property
    def is_penalised(self) -> bool:
        """Whether the last step's distances include a ``locality``."""
        return (
            not isinstance(self.last, HullOutlierDetector) and self.last._options.locality > 0
        )


class Measure(NamedTuple):
    """How far out some queries are, by a projector's distance or a detector's score."""

    values: Array
    threshold: float | None  # A detector flags the values above this.
    penalised: bool

    @classmethod
    def of(cls, estimator: Any, X: Data) -> Self:
        chain = Chain.of(estimator, ConvexHullProjector, HullOutlierDetector)
        values = 0.0 - np.asarray(chain.last.score_samples(chain.transform(X)))
        is_detector = isinstance(chain.last, HullOutlierDetector)
        return cls(
            values, 0.0 - chain.last.offset_ if is_detector else None, chain.is_penalised
        )


def measure_label(threshold: float | None, *, penalised: bool) -> str:
    """Name what is measured. Only a detector has a threshold, and its score is no distance."""
    if threshold is not None:
        return "Outlier score"
    return "Penalised distance" if penalised else "Distance to the hull"


def number(value: float) -> str:
    """Write a distance with about three digits."""
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}").replace("-", "−")


def _leaves(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator):
        return _leaves(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [leaf for _, step in estimator.steps for leaf in _leaves(step)]
    return [] if estimator in (None, "passthrough") else [estimator]
