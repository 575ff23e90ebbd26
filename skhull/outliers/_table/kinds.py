"""Inferring what a training column holds. What is ambiguous is refused."""

import re
from collections import Counter
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, NoReturn, get_args

import numpy as np

from ..._options import check_choice
from ..._warn import warn
from .columns import Column
from .values import Form, are_alike, measured, measured_array

Kind = Literal["number", "category", "time", "ignore"]

# A column that takes no more values than this loses little if they are read as levels.
FEW_VALUES = 20
# A column with more distinct values than this share of its rows may only name them.
_IDENTIFIER_SHARE = 0.9
_NULL_WORDS = {"na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "?", "-", "."}
_CODE = re.compile(r"0\d+|\d{16,}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CODES = "usd|eur|gbp|chf|jpy|cny|inr|aud|cad|nzd|hkd|sgd|sek|nok|dkk|pln|brl|mxn|zar|krw|rub"
_CURRENCY = rf"([a-z]{{0,3}}[$€£¥₹₩₽]|{_CODES}|rs\.?|kr\.?)\s?"
_DIGITS = r"(\d+([,.'’\s]\d{2,3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
_UNIT = r"\s?((sq|cu|square|cubic|fl)\.? )?([^\W\d]|[%‰°/²³$€£¥₹₩₽\"']){1,12}(\.|(?<=m)[23])?"
_TWO_UNITS = r"\d+\s?(h|hr|hrs|m|min|d|ft|st|lb|')\s?\d+\s?(m|min|s|sec|h|in|lb|oz|\"|'')?"
_MEASUREMENT = re.compile(
    rf"{_TWO_UNITS}|[-+−(<>~]?\s?({_CURRENCY})?[-−(]?{_DIGITS}({_UNIT})?[-)]?", re.I
)
_MOMENT = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d{4}|\d{4}-?[QW]\d\d?"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/ ]?\d[\w,]*( \d{{4}})?"
    rf"|\d{{4}}[-/ ]{_MONTH}([-/ ]\d\d?)?|\d{{8}}(?=T\d)"
    r"|\d+:\d\d(:[\d.]+)?|-?\d+ days?,?)([T :].*|[ap]m)?",
    re.I,
)


class Reading(NamedTuple):
    """How a column is read. ``null_words`` stood for missing values among its numbers."""

    kind: Kind
    form: Form = "number"
    levels: tuple[Any, ...] = ()
    null_words: tuple[str, ...] = ()


def infer(column: Column, declared: Kind | None) -> Reading:
    """Tell how to read a training column, as the ``declared`` kind if there is one."""
    if declared == "ignore":
        return Reading("ignore", "unread")
    _refuse_strange_values(column)
    if declared == "category":
        return _as_category(column.factorised()[0])
    if not column.is_categorical and (typed := measured_array(column.values)):
        return _as_measure(typed[0], declared)

    distinct, codes = column.factorised()
    values = [value for value in distinct if value is not None]
    nulls = {x for x in values if isinstance(x, str) and x.strip().lower() in _NULL_WORDS}
    found = {value: measured(value) for value in values if value not in nulls}
    forms = Counter(each[0] for each in found.values() if each)
    form: Form = forms.most_common(1)[0][0] if forms else "number"
    at_fault = [x for x, each in found.items() if not (each and are_alike(each[0], form))]
    are_codes = any(isinstance(x, str) and _CODE.fullmatch(x) for x in values)
    are_labels = not declared and (column.is_categorical or are_codes)
    if not at_fault and not are_labels and (found or declared or not nulls):
        return _as_measure(form, declared)._replace(null_words=tuple(sorted(nulls)))
    if declared:
        _refuse(column, f"is declared a {declared}", at_fault[0])
    if at_fault and not column.is_categorical:
        _check_labels(column, list(found), at_fault)
    n_present = np.array([value is not None for value in distinct])[codes].sum()
    if len(values) > max(_IDENTIFIER_SHARE * n_present, min(FEW_VALUES, 0.9 * len(codes))):
        return Reading("ignore", "identifier")
    return _as_category(values)


def is_named_identifier(name: Any, cells: np.ndarray) -> bool:
    """Tell whether a column holds mostly distinct integers, under a name like ``order_id``."""
    if words(name)[-1:] != ["id"] or (cells % 1 > 0).any():
        return False
    return len(np.unique(cells)) > _IDENTIFIER_SHARE * len(cells)


def words(name: Any) -> list[str]:
    """Split a column's name.

    >>> words("customerID"), words("AMOUNT_PAID")
    (['customer', 'id'], ['amount', 'paid'])
    """
    return [word.lower() for word in _WORD.findall(name)] if isinstance(name, str) else []


def check_declarations(column_kinds: Any, categorical: Any) -> bool:
    """Check the two options that declare kinds, and tell whether they declare any."""
    if not isinstance(column_kinds, Mapping | None):
        raise TypeError(
            'column_kinds must map columns to kinds, as {"zip": "category"} does; got '
            f"{column_kinds!r}."
        )
    for name, kind in (column_kinds or {}).items():
        check_choice(kind, f"column_kinds[{name!r}]", get_args(Kind))
    if _is_default(categorical):
        return bool(column_kinds)
    if isinstance(categorical, str) or np.ndim(np.array(categorical, object)) != 1:
        raise ValueError(
            'categorical_features must be "from_dtype", None, or a list of names, of positions '
            f"or of booleans; got {categorical!r}."
        )
    return True


def declared_kinds(column_kinds: Any, categorical: Any, names: Any) -> dict[int, Kind]:
    """Give the kinds that the options declare, by the position of their columns."""
    if not check_declarations(column_kinds, categorical):
        return {}
    listed = [] if _is_default(categorical) else list(categorical)
    if listed and all(isinstance(each, bool | np.bool_) for each in listed):
        if len(listed) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(listed)} columns, but X has "
                f"{len(names)}."
            )
        listed = np.flatnonzero(listed).tolist()
    positions, labels = {j: j for j in range(len(names))}, {x: j for j, x in enumerate(names)}
    declared: dict[int, Any] = {}
    # An integer may be a label and a position too. As in scikit-learn, a list means positions.
    for option, kinds, places in [
        ("categorical_features", dict.fromkeys(listed, "category"), labels | positions),
        ("column_kinds", column_kinds or {}, positions | labels),
    ]:
        if unknown := [each for each in kinds if each not in places]:
            raise ValueError(f"{option} lists {unknown}, which X does not have.")
        declared |= {places[each]: kind for each, kind in kinds.items()}
    return declared


def _is_default(categorical: Any) -> bool:
    return categorical is None or (isinstance(categorical, str) and categorical == "from_dtype")


def _as_measure(form: Form, declared: Kind | None) -> Reading:
    return Reading(declared or ("time" if form == "date" else "number"), form)


def _as_category(values: list[Any]) -> Reading:
    """Sort the levels, so that their codes do not depend on the order of the rows."""

    def rank(level: Any) -> tuple[int, Any]:
        return (0, level) if isinstance(level, Real) else (1, str(level))

    levels = sorted((value for value in values if value is not None), key=rank)
    return Reading("category", levels=tuple(levels))


def _refuse_strange_values(column: Column) -> None:
    if column.values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {column.name!r} of X.")
    types = set(map(type, column.values)) if column.values.dtype.kind == "O" else set()
    if containers := sorted(each.__name__ for each in types if each.__hash__ is None):
        # scikit-learn's checks look for the words with which float() would refuse.
        raise TypeError(
            f"Column {column.name!r} of X holds containers ({containers[0]}), where each "
            "argument must be a string or a real number, a date or missing. Split it, or "
            f'pass column_kinds={{{column.name!r}: "ignore"}}.'
        )


def _check_labels(column: Column, values: list[Any], at_fault: list[Any]) -> None:
    """Refuse labels that look like measurements or dates. If there are few, only warn."""
    unread = set(at_fault)
    for what, pattern in (("dates or times", _MOMENT), ("measurements", _MEASUREMENT)):
        alike = [x for x in values if pattern.fullmatch(str(x).strip())]
        if 2 * len(alike) <= len(values):
            continue
        example = next((x for x in alike if x in unread), at_fault[0])
        if len(alike) > min(FEW_VALUES, len(column.values) / 2):
            _refuse(column, f"looks like {what}", example)
        shapes = Counter(re.sub(r"\d[\d.,]*", "0", str(x)) for x in values)
        is_whole = all(isinstance(x, Integral) or str(x).isdigit() for x in set(alike) - unread)
        if max(shapes.values()) > 0.75 * len(values) and (example in alike or not is_whole):
            warn(
                f"Column {column.name!r} of X looks like {what}, such as {example!r}, but has "
                f"only {len(values)} values. They are taken as levels, without order or size. "
                "Convert them, or confirm that with "
                f'column_kinds={{{column.name!r}: "category"}}.'
            )
        return


def _refuse(column: Column, problem: str, value: Any) -> NoReturn:
    raise ValueError(
        f"Column {column.name!r} of X {problem}, but {value!r} is not a plain number or an ISO "
        "date like the rest, and will not be guessed at. Convert the column, for example with "
        "the decimal, thousands or na_values of read_csv, or the format of to_datetime. If it "
        f'holds labels, pass column_kinds={{{column.name!r}: "category"}}, or "ignore".'
    )
