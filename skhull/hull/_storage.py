"""Keeping the training rows: as a copy, or as a reference to a file too large to copy."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .._engine import Matrix, chunks
from .._maps import mapped_file, not_in_place, oversized_map
from .._typing import Array

# Where the rows are: "path", "offset", "shape", "dtype", and their "sha256".
RowFile = dict[str, Any]


def keep_rows(rows: Matrix) -> tuple[Matrix, RowFile | None]:
    """Give rows that the user's later edits cannot reach, and their file if they stay in it."""
    if sparse.issparse(rows):  # Reading them has made a copy.
        return rows, None
    source = oversized_map(rows)
    if source is None:
        return np.array(rows, order="C"), None
    if source.mode != "r" or not rows.flags.c_contiguous:
        raise not_in_place(rows, "X", "be opened with mode='r' and be C-contiguous")
    return rows, {
        "path": str(source.filename),
        "offset": source.offset + rows.ctypes.data - source.ctypes.data,
        "shape": rows.shape,
        "dtype": rows.dtype.str,
        "sha256": _digest(rows),
    }


def store_rows(rows: Array, file: RowFile) -> tuple[Array | None, RowFile | None]:
    """Give what a pickle needs of mapped rows: their file if it has them, or else a copy."""
    if _map(file) is not None:
        return None, file
    # The file was deleted, replaced or rewritten. In the first two cases the map still holds
    # the rows. Its size is checked first, as reading past a file's end kills the process.
    source: Any = mapped_file(rows)
    if source.base.size() >= file["offset"] + rows.nbytes and _digest(rows) == file["sha256"]:
        return np.array(rows), None
    raise ValueError(
        f"The rows in {file['path']} have changed since this estimator was fitted on them, so "
        "it cannot be stored. Restore the file, or refit."
    )


def reopen_rows(file: RowFile) -> Array:
    """Map the rows again, and make sure that they are the same."""
    if (rows := _map(file)) is not None:
        return rows
    path = Path(file["path"])
    problem = f"This estimator was fitted on rows in {path}, which its pickle does not hold"
    if not path.exists():
        raise FileNotFoundError(f"{problem}, and the file is gone. Put it back, or refit.")
    raise ValueError(f"{problem}, and they have changed. Restore the file, or refit.")


def _map(file: RowFile) -> Array | None:
    """Give the rows, if the file still has them."""
    path, size = Path(file["path"]), np.prod(file["shape"]) * np.dtype(file["dtype"]).itemsize
    if not path.exists() or path.stat().st_size < file["offset"] + size:
        return None
    rows = np.memmap(path, file["dtype"], "r", file["offset"], file["shape"])
    return rows if _digest(rows) == file["sha256"] else None


def _digest(rows: Array) -> str:
    digest = hashlib.sha256()
    for part in chunks(*rows.shape):  # In pieces, so that Ctrl-C need not wait for the whole.
        digest.update(rows[part].data)
    return digest.hexdigest()
