"""Exact, certified convex-hull projection for scikit-learn."""

from ._pipeline import Pipeline
from .features import TorchEmbedder, WaveletTransformer

__all__ = ["Pipeline", "TorchEmbedder", "WaveletTransformer"]
