"""The methods of the convex-hull paper, on the engine's pricing, blocks and threads."""

from .solve import check_solver, solve_with

__all__ = ["check_solver", "solve_with"]
