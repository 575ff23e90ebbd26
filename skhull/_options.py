"""Checks of the options that estimators take."""

from collections.abc import Collection
from math import isnan
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar


def check_integer(value: Any, name: str, minimum: int | None = 1) -> int:
    """Require an integer of at least ``minimum``, and give it as Python's own."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value}.")
    return int(check_scalar(value, name, Integral, min_val=minimum))


def check_real(
    value: Any, name: str, low: float = 0, high: float = np.inf, *, closed: str = "left"
) -> None:
    """Require a number between ``low`` and ``high``; ``closed`` names the ends allowed."""
    if isinstance(value, bool) or (isinstance(value, Real) and isnan(value)):
        raise ValueError(f"{name} must be a number, not {value}.")
    check_scalar(value, name, Real, min_val=low, max_val=high, include_boundaries=closed)


def check_flag(value: Any, name: str) -> None:
    """Require True or False."""
    check_scalar(value, name, (bool, np.bool_))


def check_choice(value: Any, name: str, choices: Collection[str | None]) -> None:
    """Require one of the named choices."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
