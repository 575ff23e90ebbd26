"""A pipeline that names its own steps and knows the hull methods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from sklearn import get_config, pipeline
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from ._typing import Data
from .hull._geometry import as_batch_like
from .outliers._cross_fit import calibrate_behind

_WITHOUT_QUERIES = """
            Without them, the last step leaves out its training rows in turn. It holds them
            transformed, so the other steps are not run or refitted."""


def _last_step_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: hasattr(self.steps[-1][1], method)


def _forwarded(name: str, *, leaves_out: bool = False) -> Any:
    """Make a method that exists whenever the last step has one of this name."""

    def with_queries(self: "Pipeline", X: Data, **params: Any) -> Any:
        return getattr(self[-1], name)(self._for_last_step(X), **params)

    def with_or_without(self: "Pipeline", X: Data = None, **params: Any) -> Any:
        if X is not None:
            return with_queries(self, X, **params)
        check_is_fitted(self)
        return getattr(self[-1], name)(**params)

    method = with_or_without if leaves_out else with_queries
    method.__name__, method.__qualname__ = name, f"Pipeline.{name}"
    method.__doc__ = f"""Transform the queries, and call ``{name}`` on the last step.

        Parameters
        ----------
        X : array-like of shape (n_queries, ...){", default=None" if leaves_out else ""}
            The queries.{_WITHOUT_QUERIES if leaves_out else ""}

        **params : dict
            Passed to the last step.

        Returns
        -------
        object
            What the last step's ``{name}`` gives.
        """
    return available_if(_last_step_has(name))(method)


def _all_or_nothing(name: str, result: str) -> Any:
    """Make scikit-learn's method of this name leave the steps as they were if it fails."""

    def method(self: "Pipeline", X: Data, y: Data = None, **params: Any) -> Any:
        if "groups" in params and not get_config()["enable_metadata_routing"]:
            groups = params.pop("groups")
            params = _addressed(groups, self) | params
        with _restored_on_failure(self):
            result = getattr(super(Pipeline, self), name)(X, y, **params)
            calibrate_behind(self, X, y, params)
        return result

    method.__name__, method.__qualname__ = name, f"Pipeline.{name}"
    method.__doc__ = f"""Run scikit-learn's ``{name}``; a failure changes no step.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The training samples.

        y : array-like of shape (n_samples, ...), default=None
            Their targets.

        **params : dict
            ``groups`` goes to every step that takes it, and ``step__name`` to one step.
            With scikit-learn's metadata routing on, that decides instead.

        Returns
        -------
        object
            {result}
        """
    return available_if(lambda self: hasattr(super(Pipeline, self), name))(method)


def _addressed(groups: Data, pipe: pipeline.Pipeline) -> dict[str, Data]:
    """Give the parameters of ``fit`` that bring groups to the steps that use them."""
    if groups is None:
        return {}
    if not (names := list(_steps_with_groups(pipe))):
        raise ValueError("groups were given, but no step of the pipeline uses them.")
    return {f"{name}__groups": groups for name in names}


def _steps_with_groups(pipe: pipeline.Pipeline) -> Iterator[str]:
    for name, step in pipe.steps:
        if isinstance(step, pipeline.Pipeline):
            yield from (f"{name}__{inner}" for inner in _steps_with_groups(step))
        elif has_fit_parameter(step, "groups") and getattr(step, "leave_one_out", True):
            yield name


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

    This is :class:`sklearn.pipeline.Pipeline` with five additions. Steps need no names.
    A fit that fails leaves every step as it was. ``fit(X, groups=groups)`` reaches the steps
    that take groups. A final :class:`HullOutlierDetector` is calibrated on rows from which no
    step has learnt. And ``project``, ``contains``, ``separate``, ``depth``, ``clip``,
    ``vertices``, ``weights``, ``envelope``, ``p_values``, ``report``, ``calibrate`` and
    ``audit`` reach the last step, if it has them; their results are in the space that the
    last step sees.

    Parameters
    ----------
    steps : list of estimators or of (str, estimator) pairs
        The steps, in order. One without a name is named after its class, in lower
        case, as by :func:`sklearn.pipeline.make_pipeline`.

    transform_input : list of str
        The metadata to transform on its way to a step. The default is scikit-learn's.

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

    # With no ``__init__`` of its own, it has the options and defaults of any scikit-learn.
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _named(value) if name == "steps" else value)

    fit = _all_or_nothing("fit", "This pipeline, fitted.")
    fit_transform = _all_or_nothing("fit_transform", "The output of the last step.")
    fit_predict = _all_or_nothing("fit_predict", "The predictions of the last step.")

    contains = _forwarded("contains")
    separate = _forwarded("separate")
    depth = _forwarded("depth")
    weights = _forwarded("weights")
    envelope = _forwarded("envelope")
    project = _forwarded("project", leaves_out=True)
    p_values = _forwarded("p_values", leaves_out=True)
    report = _forwarded("report", leaves_out=True)

    @available_if(_last_step_has("clip"))
    def clip(self, X: Data, towards: Data = None) -> Any:
        """Transform the queries and the point, and call ``clip`` on the last step.

        Parameters
        ----------
        X : array-like of shape (n_queries, ...)
            The queries.

        towards : array-like of the shape of one query, default=None
            A sample that the other steps take into the hull. None is the mean of the rows
            that the last step holds.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            Points in the space that the last step sees.
        """
        if towards is not None:
            towards = self._for_last_step(as_batch_like(towards, X))
        return self[-1].clip(self._for_last_step(X), towards)

    @available_if(_last_step_has("vertices"))
    def vertices(self) -> Any:
        """Call ``vertices`` on the last step, which holds the transformed training rows.

        Returns
        -------
        ndarray of shape (n_vertices,)
            The indices of the training rows that are vertices in that space.
        """
        check_is_fitted(self)
        return self[-1].vertices()

    @available_if(_last_step_has("calibrate"))
    def calibrate(self, X: Data) -> Self:
        """Transform held-out samples, and calibrate the last step on them.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Ordinary samples from which no step has learnt.

        Returns
        -------
        self : Pipeline
            This pipeline.
        """
        self[-1].calibrate(self._for_last_step(X))
        return self

    @available_if(_last_step_has("audit"))
    def audit(self, X: Data, y: Data = None, *, model: Any = None, by: Any = None) -> Any:
        """Transform a batch, and audit it with the last step.

        Parameters
        ----------
        X : array-like of shape (n_queries, ...)
            The batch.

        y : array-like of shape (n_queries,), default=None
            Its true targets.

        model : estimator, default=None
            A fitted model that takes what the last step sees: the transformed samples.

        by : str or array-like of shape (n_queries,), default=None
            The periods to judge as well. A name is looked for in ``X``, and then in what the
            last step sees.

        Returns
        -------
        HullAudit
            What the last step's ``audit`` gives.
        """
        if isinstance(by, str) and by in getattr(X, "columns", ()):
            by = X[by]
        return self[-1].audit(self._for_last_step(X), y, model=model, by=by)

    def _for_last_step(self, X: Data) -> Data:
        check_is_fitted(self)
        for _, step in self.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return X


def _named(steps: Any) -> Any:
    """Name the steps that lack a name. If none does, give the same list, as clone needs."""
    if not isinstance(steps, list | tuple):
        return steps  # For fit to refuse.
    bare = [step for step in steps if not isinstance(step, list | tuple)]
    if not bare:
        return steps
    pairs = iter(pipeline.make_pipeline(*bare).steps)
    return [step if isinstance(step, list | tuple) else next(pairs) for step in steps]
