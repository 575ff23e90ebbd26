"""Exact, certified convex-hull projection for scikit-learn."""

from ._pipeline import Pipeline
from .features import TorchEmbedder, WaveletTransformer
from .hull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    HullProjection,
    HullSeparation,
)
from .inspection import PairwiseSummary, pairwise_summary
from .interpolation import (
    HilbertKernelClassifier,
    HilbertKernelRegressor,
    InterpolatingNeighborsClassifier,
    InterpolatingNeighborsRegressor,
    SimplicialClassifier,
    SimplicialRegressor,
)

__all__ = [
    "ConvexHullProjector",
    "HilbertKernelClassifier",
    "HilbertKernelRegressor",
    "HullDistanceClassifier",
    "HullMembership",
    "HullProjection",
    "HullSeparation",
    "InterpolatingNeighborsClassifier",
    "InterpolatingNeighborsRegressor",
    "PairwiseSummary",
    "Pipeline",
    "SimplicialClassifier",
    "SimplicialRegressor",
    "TorchEmbedder",
    "WaveletTransformer",
    "pairwise_summary",
]
