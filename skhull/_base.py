"""What every estimator shares: its options, its tags, and a fitted state that is whole."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ._typing import Array, Data

Method = TypeVar("Method", bound=Callable[..., Any])

# The options that say how to work, not what to answer.
_RESOURCES = ("max_steps", "device", "n_jobs", "verbose", "batch_size", "memory")
# The layout of a pickle. Raise it, and add a step of migration, whenever that changes.
_FORMAT = 4


def atomic_fit(fit: Method) -> Method:
    """Make a method that fits read the options first, and succeed whole or change nothing.

    It works on a twin, whose state the estimator takes over in one assignment at the end.
    So it must replace attributes, never edit them in place.
    """

    @wraps(fit)
    def method(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        draft = self._twin()
        draft._check_options()
        draft._check_resources()
        draft._keep_options()
        result = fit(draft, *args, **kwargs)
        draft._freeze()
        self.__dict__ = draft.__dict__
        return self if result is draft else result

    return cast(Method, method)


class Estimator(BaseEstimator):
    """The base of all estimators. Their ``fit`` is an `atomic_fit`.

    Options that shape an answer are read from ``_options``, which holds them as they were
    at the last fit. Resources are read from the estimator itself, and checked, at each call.

    Fitted arrays are read-only. A pickle holds them, but none of the ``_caches``, which
    `_build` makes again on loading.
    """

    _options: SimpleNamespace
    _caches: ClassVar[tuple[str, ...]] = ()

    def _check_options(self) -> None:
        """Refuse bad values of the options that shape an answer."""

    def _check_resources(self) -> None:
        """Refuse bad values of the resources."""

    def _build(self) -> None:
        """Derive the ``_caches`` from the fitted state."""

    def _migrate_from_1(self) -> None:
        """Add what a pickle of format 1 lacks."""
        if self.__sklearn_is_fitted__():
            self._keep_options()

    def _migrate_from_3(self) -> None:
        """Add what a pickle of format 3 lacks, or one that has been brought that far."""

    def _keep_options(self) -> None:
        options = self.get_params(deep=False).items()
        self._options = SimpleNamespace(
            **{name: _plain(value) for name, value in options if name not in _RESOURCES}
        )

    def _freeze(self) -> None:
        for name, value in list(vars(self).items()):
            if name.endswith("_") and isinstance(value, np.ndarray):
                setattr(self, name, read_only(value))
            elif name.endswith("_") and sparse.issparse(value):
                value.data = read_only(value.data)

    def _twin(self) -> Self:
        """Give a shallow copy, caches included."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__().items()
        return {k: v for k, v in state if k not in self._caches} | {"_format": _FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored_format = self.__dict__.pop("_format", 1)
        if stored_format > _FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored by a later release of skhull, in "
                f"format {stored_format}. Upgrade skhull to load it."
            )
        if stored_format == 2:
            raise ValueError(
                f"This {type(self).__name__} was stored in format 2, by a version of skhull "
                "that was never released. Fit it again."
            )
        if stored_format == 1:
            self._migrate_from_1()
        if stored_format <= 3:
            self._migrate_from_3()
        if self.__sklearn_is_fitted__():
            self._freeze()
            self._build()


class Transformer(TransformerMixin, Estimator):
    """A transformer that treats its training samples as it does any others."""

    @atomic_fit
    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """Fit, and transform the same samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The samples.

        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            As from `transform`.
        """
        return self.fit(X, y).transform(X)


def read_only(array: Array) -> Array:
    """Give a view that refuses writes. The flags of ``array`` stay as they are."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def _plain(option: Any) -> Any:
    """Give NumPy's scalars as Python's, which do not wrap around, and lists as tuples."""
    if isinstance(option, list):
        return tuple(option)
    return option.item() if isinstance(option, np.generic) else option
