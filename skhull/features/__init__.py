"""Feature spaces in which to build a hull."""

from ._torch import TorchEmbedder
from ._wavelets import WaveletTransformer

__all__ = ["TorchEmbedder", "WaveletTransformer"]
