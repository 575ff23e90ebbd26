"""Sparse features in pandas and polars tables, which scikit-learn fills only densely."""

from functools import wraps
from typing import Any, cast

from scipy import sparse
from sklearn import get_config

from .._base import Method
from ._dask import transform_output


def check_frame_size(projector: Any, n_queries: int, n_columns: int) -> None:
    """Refuse sparse features that must go in a table and would not fit."""
    container = transform_output(projector)
    needed, allowed = 8 * n_queries * n_columns / 2**20, get_config()["working_memory"]
    if container != "default" and needed > allowed:
        raise ValueError(
            f"{n_columns:,} columns of output={projector._options.output!r} for {n_queries:,} "
            f"queries take {needed:,.0f} MiB in a {container} table, more than scikit-learn's "
            f"working_memory of {allowed:,} MiB. Keep them sparse with "
            "set_output(transform='default'), or raise the limit with sklearn.set_config."
        )


def dense_in_frames(method: Method) -> Method:
    """Make a projector's sparse features dense where ``set_output`` asks for a table."""

    @wraps(method)
    def answer(self: Any, *args: Any, **kwargs: Any) -> Any:
        features = method(self, *args, **kwargs)
        if not sparse.issparse(features) or transform_output(self) == "default":
            return features
        check_frame_size(self, *features.shape)  # Dask's blocks were checked one by one.
        return features.toarray()

    return cast(Method, answer)
