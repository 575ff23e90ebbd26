"""The projections behind a classifier's decision."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._engine import solve
from .._resources import UPPER_BOUNDS
from .._typing import Data
from .._validation import check_rows
from ..hull import HullDistanceClassifier, HullProjection
from ..hull._scores import local_problem


def leading_projections(model: HullDistanceClassifier, X: Data) -> dict[Any, HullProjection]:
    """Project one query for the predicted class, and then for the runner-up, if there is one.

    Unlike the classifier's ``project``, this heeds ``n_neighbors`` and ``locality``.
    """
    decisions = np.ravel(model.decision_function(X))
    if len(model.classes_) == 2:
        decisions = np.r_[0, decisions]
    leaders = np.argsort(-decisions, kind="stable")[:2]
    problem = local_problem(model._options.n_neighbors, model._options.locality)
    # These choose among tied weights as a projector does.
    problem = replace(
        problem, most_local=True, reproducible=problem.locality > 0, with_residuals=True
    )
    query, packing, projections = check_rows(model, X, reset=False), model._packing, {}
    with model._resources(len(leaders)) as resources:
        for label, position in zip(model.classes_[leaders].tolist(), leaders, strict=True):
            hull = model._class_hulls.parts[position]
            solution = solve(hull, packing.pack(query), problem, resources)
            projections[label] = HullProjection._from_solution(solution, hull, packing, query)
    converged = np.all([each.converged for each in projections.values()], axis=0)
    model._warn_unless(converged, UPPER_BOUNDS, resources)
    return projections
