"""Predictors that pass through their training data."""

from ._hilbert import HilbertKernelClassifier, HilbertKernelRegressor
from ._neighbors import InterpolatingNeighborsClassifier, InterpolatingNeighborsRegressor
from ._simplicial import SimplicialClassifier, SimplicialRegressor

__all__ = [
    "HilbertKernelClassifier",
    "HilbertKernelRegressor",
    "InterpolatingNeighborsClassifier",
    "InterpolatingNeighborsRegressor",
    "SimplicialClassifier",
    "SimplicialRegressor",
]
