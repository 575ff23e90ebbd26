"""Keeping a network's features in a folder, under a hash of all that they depend on.

A file is named by the module, the pooling and the layer. Within it, a sample is known by what
the module receives for it. So ``preprocess`` always runs, and needs no fingerprint: whatever
it reads, from a global to an image on disk, shows in its result.

This package imports torch, so it is itself imported on first use.
"""

from .memory import Memory

__all__ = ["Memory"]
