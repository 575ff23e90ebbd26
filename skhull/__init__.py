"""Exact, certified convex-hull projection for scikit-learn."""

from ._pipeline import Pipeline
from .features import TorchEmbedder, WaveletTransformer
from .inspection import PairwiseSummary, pairwise_summary
from .interpolation import (
    HilbertKernelClassifier,
    HilbertKernelRegressor,
    InterpolatingNeighborsClassifier,
    InterpolatingNeighborsRegressor,
)

__all__ = [
    "HilbertKernelClassifier",
    "HilbertKernelRegressor",
    "InterpolatingNeighborsClassifier",
    "InterpolatingNeighborsRegressor",
    "PairwiseSummary",
    "Pipeline",
    "TorchEmbedder",
    "WaveletTransformer",
    "pairwise_summary",
]
