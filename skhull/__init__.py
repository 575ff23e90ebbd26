"""Exact, certified convex-hull projection for scikit-learn."""

__all__: list[str] = []
