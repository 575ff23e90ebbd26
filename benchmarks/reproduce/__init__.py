"""The experiments of the convex-hull paper: ``python -m benchmarks.reproduce --help``."""
