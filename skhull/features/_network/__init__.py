"""Running a torch module and reading its layers, leaving no trace on it.

This package imports torch, so it is itself imported on first use.
"""

from .network import Network
from .sentences import is_sentence_transformer

__all__ = ["Network", "is_sentence_transformer"]
