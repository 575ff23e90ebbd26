"""Weights in pandas and polars tables, which scikit-learn fills only from dense arrays."""

from functools import wraps
from typing import Any, cast

from scipy import sparse
from sklearn import get_config

from .._base import Method
from ._dask import transform_output


def check_frame_size(projector: Any, n_queries: int) -> None:
    """Refuse weights that must go in a table and would not fit, before they are computed."""
    container, n_rows = transform_output(projector), projector.rows_.shape[0]
    needed, allowed = 8 * n_queries * n_rows / 2**20, get_config()["working_memory"]
    if container != "default" and "weights" in projector._outputs and needed > allowed:
        raise ValueError(
            f"The weights of {n_queries:,} queries on {n_rows:,} training rows take "
            f"{needed:,.0f} MiB in a {container} table, more than scikit-learn's "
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
        check_frame_size(self, features.shape[0])  # Dask's blocks were checked one by one.
        return features.toarray()

    return cast(Method, answer)
