"""Recognising memory maps that are too large to copy."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import get_config

from ._typing import Array

# joblib hands an array in memory to its workers as a map of a file that it soon deletes.
_JOBLIB_FOLDER = "joblib_memmapping_folder_"


def mapped_file(array: Any) -> np.memmap | None:
    """Find the map of the user's own file of which an array is a view."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            path = array.filename
            return array if path and _JOBLIB_FOLDER not in Path(path).parent.name else None
        array = array.base
    return None


def oversized_map(array: Array) -> np.memmap | None:
    """As `mapped_file`, but only for an array larger than ``working_memory``."""
    return mapped_file(array) if array.nbytes > get_config()["working_memory"] * 2**20 else None


def not_in_place(array: Array, name: str, requirement: str) -> ValueError:
    """Give the error for an oversized map that does not meet a requirement."""
    return ValueError(
        f"{name} is a memory map of {array.nbytes / 2**20:,.0f} MiB, more than scikit-learn's "
        f"working_memory of {get_config()['working_memory']:,} MiB, so it is read in place. "
        f"For that it must {requirement}. To copy it instead, pass np.array({name})."
    )
