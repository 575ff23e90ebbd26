"""Type aliases."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# Whatever scikit-learn takes as data: lists, arrays, DataFrames, sparse matrices.
Data = Any
