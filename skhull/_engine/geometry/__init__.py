"""Depth, clipping, envelopes, vertices and gaps, each as a few projections."""
