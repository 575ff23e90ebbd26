"""A pipeline that names its own steps and knows the hull methods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from sklearn import pipeline
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._typing import Data


def _last_step_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: hasattr(self.steps[-1][1], method)


def _forwarded(name: str) -> Any:
    """Make a method that exists whenever the last step has one of this name."""

    def method(self: "Pipeline", X: Data, **params: Any) -> Any:
        return self._forward(name, X, params)

    method.__name__, method.__qualname__ = name, f"Pipeline.{name}"
    method.__doc__ = f"""Transform the queries, and call ``{name}`` on the last step.

        Parameters
        ----------
        X : array-like of shape (n_queries, ...)
            The queries.

        **params : dict
            Passed to the last step.

        Returns
        -------
        object
            What the last step's ``{name}`` gives.
        """
    return available_if(_last_step_has(name))(method)


def _all_or_nothing(name: str) -> Any:
    """Make scikit-learn's method of this name leave the steps as they were if it fails."""

    def method(self: "Pipeline", X: Data, y: Data = None, **params: Any) -> Any:
        with _restored_on_failure(self):
            return getattr(super(Pipeline, self), name)(X, y, **params)

    method.__name__, method.__qualname__ = name, f"Pipeline.{name}"
    method.__doc__ = getattr(pipeline.Pipeline, name).__doc__
    return available_if(lambda self: hasattr(super(Pipeline, self), name))(method)


@contextmanager
def _restored_on_failure(pipe: "Pipeline") -> Iterator[None]:
    """A last step keeps its old fit if a refit fails, so the steps before it must too."""
    parts = [pipe, *pipe.get_params().values()]
    states = [(part, part.__dict__.copy()) for part in parts if isinstance(part, BaseEstimator)]
    try:
        yield
    except BaseException:
        for part, state in states:
            part.__dict__ = state
        raise


class Pipeline(pipeline.Pipeline):
    """Chain transformers and a final estimator, hull methods included.

    This is :class:`sklearn.pipeline.Pipeline` with three additions. Steps need no names.
    A fit that fails leaves every step as it was. And ``project``, ``contains``, ``separate``,
    ``weights``, ``p_values`` and ``report`` reach the last step, if it has them; their
    results are in the space that the last step sees.

    Parameters
    ----------
    steps : list of estimators or of (str, estimator) pairs
        The steps, in order. One without a name is named after its class, in lower
        case, as by :func:`sklearn.pipeline.make_pipeline`.

    transform_input : list of str, default=None
        The metadata to transform on its way to a step, as in scikit-learn.

    memory : str or joblib.Memory, default=None
        Where to cache the fitted transformers.

    verbose : bool, default=False
        Whether to print the time that each step takes to fit.

    See Also
    --------
    sklearn.pipeline.Pipeline : Everything else that a pipeline does.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from skhull import Pipeline, WaveletTransformer
    >>> pipe = Pipeline([WaveletTransformer(), PCA(n_components=5)])
    >>> list(pipe.named_steps)
    ['wavelettransformer', 'pca']
    >>> pipe.fit_transform(load_digits().images).shape
    (1797, 5)
    """

    def __init__(
        self,
        steps: list[Any],
        *,
        transform_input: list[str] | None = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            _named(steps), transform_input=transform_input, memory=memory, verbose=verbose
        )

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of the pipeline and of its steps.

        Parameters
        ----------
        **params : dict
            As in scikit-learn. Here too, ``steps`` need no names.

        Returns
        -------
        self : Pipeline
            This pipeline.
        """
        if "steps" in params:
            params["steps"] = _named(params["steps"])
        return super().set_params(**params)

    @available_if(_last_step_has("project"))
    def project(self, X: Data = None, **params: Any) -> Any:
        """Transform the queries, and project them with the last step.

        Parameters
        ----------
        X : array-like of shape (n_queries, ...), default=None
            The queries. Without them, the last step leaves out its training rows in
            turn. It holds them transformed, so the other steps are not run or refitted.

        **params : dict
            Passed to the last step, such as ``groups``.

        Returns
        -------
        HullProjection or dict
            What the last step's ``project`` gives.
        """
        if X is None:
            check_is_fitted(self)
            return self[-1].project(**params)
        return self._forward("project", X, params)

    fit = _all_or_nothing("fit")
    fit_transform = _all_or_nothing("fit_transform")
    fit_predict = _all_or_nothing("fit_predict")

    contains = _forwarded("contains")
    separate = _forwarded("separate")
    weights = _forwarded("weights")
    p_values = _forwarded("p_values")
    report = _forwarded("report")

    def _forward(self, method: str, X: Data, params: dict[str, Any]) -> Any:
        check_is_fitted(self)
        for _, step in self.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return getattr(self[-1], method)(X, **params)


def _named(steps: Any) -> Any:
    """Name the steps that lack a name. If none does, give the same list, as clone needs."""
    if not isinstance(steps, list | tuple):
        return steps  # For fit to refuse.
    bare = [step for step in steps if not isinstance(step, list | tuple)]
    if not bare:
        return steps
    pairs = iter(pipeline.make_pipeline(*bare).steps)
    return [step if isinstance(step, list | tuple) else next(pairs) for step in steps]
