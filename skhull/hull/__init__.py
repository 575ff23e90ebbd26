"""Estimators that ask where a sample lies relative to the hull of the training rows."""

from ._classifier import HullDistanceClassifier
from ._gap import HullGap, hull_gap
from ._membership import HullMembership
from ._projector import ConvexHullProjector
from ._results import HullProjection, HullSeparation

__all__ = [
    "ConvexHullProjector",
    "HullDistanceClassifier",
    "HullGap",
    "HullMembership",
    "HullProjection",
    "HullSeparation",
    "hull_gap",
]
