"""Arrays in, results out. The engine imports nothing else from skhull."""

from .device import check_device
from .hull import Hull
from .separate import DEFAULT_TOLERANCE, Verdict, separate
from .shadow import Shadow, shadow_of
from .solve import Problem, Resources, Solution, solve

__all__ = [
    "DEFAULT_TOLERANCE",
    "Hull",
    "Problem",
    "Resources",
    "Shadow",
    "Solution",
    "Verdict",
    "check_device",
    "separate",
    "shadow_of",
    "solve",
]
