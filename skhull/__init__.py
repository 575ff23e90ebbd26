"""Exact, certified convex-hull projection for scikit-learn."""

from ._pipeline import Pipeline
from .features import TorchEmbedder, WaveletTransformer
from .hull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullGap,
    HullMembership,
    HullProjection,
    HullSeparation,
    hull_gap,
)
from .inspection import (
    FarthestSamplesDisplay,
    HullBoundaryDisplay,
    HullDistanceDisplay,
    HullErrorDisplay,
    PairwiseSummary,
    PerturbationDisplay,
    SupportDisplay,
    pairwise_summary,
)
from .interpolation import (
    HilbertKernelClassifier,
    HilbertKernelRegressor,
    InterpolatingNeighborsClassifier,
    InterpolatingNeighborsRegressor,
    SimplicialClassifier,
    SimplicialRegressor,
)
from .outliers import HullAudit, HullOutlierDetector

__version__ = "0.1.0"

__all__ = [
    "ConvexHullProjector",
    "FarthestSamplesDisplay",
    "HilbertKernelClassifier",
    "HilbertKernelRegressor",
    "HullAudit",
    "HullBoundaryDisplay",
    "HullDistanceClassifier",
    "HullDistanceDisplay",
    "HullErrorDisplay",
    "HullGap",
    "HullMembership",
    "HullOutlierDetector",
    "HullProjection",
    "HullSeparation",
    "InterpolatingNeighborsClassifier",
    "InterpolatingNeighborsRegressor",
    "PairwiseSummary",
    "PerturbationDisplay",
    "Pipeline",
    "SimplicialClassifier",
    "SimplicialRegressor",
    "SupportDisplay",
    "TorchEmbedder",
    "WaveletTransformer",
    "hull_gap",
    "pairwise_summary",
]
