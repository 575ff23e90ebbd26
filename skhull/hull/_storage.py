"""Keeping the training rows: as a copy, or as a reference to a file too large to copy."""

import hashlib
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import get_config

from .._typing import Array

# Where the rows are: "path", "offset", "shape", "dtype", and their "sha256".
RowFile = dict[str, Any]


def keep_rows(rows: Array) -> tuple[Array, RowFile | None]:
    """Give rows that the user's later edits cannot reach, and their file if they stay in it."""
    limit = get_config()["working_memory"]
    source = _mapped_file(rows) if rows.nbytes > limit * 2**20 else None
    if source is None:
        return np.array(rows, order="C"), None
    if source.mode != "r" or not rows.flags.c_contiguous:
        raise ValueError(
            f"X is a memory map of {rows.nbytes / 2**20:,.0f} MiB, more than scikit-learn's "
            f"working_memory of {limit:,} MiB, so it is read in place. For that it must be "
            "opened with mode='r' and be C-contiguous. To copy it instead, pass np.array(X)."
        )
    return rows, {
        "path": str(source.filename),
        "offset": source.offset + rows.ctypes.data - source.ctypes.data,
        "shape": rows.shape,
        "dtype": rows.dtype.str,
        "sha256": _digest(rows),
    }


def reopen_rows(file: RowFile) -> Array:
    """Map the rows again, and make sure that they are the same."""
    path = Path(file["path"])
    problem = f"This estimator was fitted on rows in {path}, which its pickle does not hold"
    if not path.exists():
        raise FileNotFoundError(f"{problem}, and the file is gone. Put it back, or refit.")
    size = int(np.prod(file["shape"])) * np.dtype(file["dtype"]).itemsize
    if path.stat().st_size >= file["offset"] + size:
        rows = np.asarray(np.memmap(path, file["dtype"], "r", file["offset"], file["shape"]))
        if _digest(rows) == file["sha256"]:
            return rows
    raise ValueError(f"{problem}, and they have changed. Restore the file, or refit.")


def _mapped_file(array: Any) -> np.memmap | None:
    """Find the map of a named file of which an array is a view."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array if array.filename else None
        array = array.base
    return None


def _digest(rows: Array) -> str:
    digest, step = hashlib.sha256(), max(1, 2**26 // rows[0].nbytes)
    for start in range(0, len(rows), step):  # In pieces, for the sake of Ctrl-C.
        digest.update(rows[start : start + step].data)
    return digest.hexdigest()
