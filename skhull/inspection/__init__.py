"""Tools for looking at a data set and its hull."""

from ._boundary import HullBoundaryDisplay
from ._distances import HullDistanceDisplay
from ._error import HullErrorDisplay
from ._farthest import FarthestSamplesDisplay
from ._pairwise import PairwiseSummary, pairwise_summary
from ._perturbation import PerturbationDisplay
from ._support import SupportDisplay

__all__ = [
    "FarthestSamplesDisplay",
    "HullBoundaryDisplay",
    "HullDistanceDisplay",
    "HullErrorDisplay",
    "PairwiseSummary",
    "PerturbationDisplay",
    "SupportDisplay",
    "pairwise_summary",
]
