"""The public API is documented in numpydoc form, and listed in the reference."""

import inspect
from pathlib import Path

import pytest

import skhull

validate = pytest.importorskip("numpydoc.validate").validate

# An extended summary and "See Also" are optional, a summary starts on the first line, and a
# lone return value may be named, as "self" is in scikit-learn.
OPTIONAL = {"ES01", "SA01", "GL01", "RT02"}


def public_methods():
    """Name the methods that skhull itself writes, not those of scikit-learn."""
    for name in skhull.__all__:
        if not inspect.isclass(owner := getattr(skhull, name)):
            continue
        for method, function in inspect.getmembers(owner, inspect.isroutine):
            if not method.startswith("_") and function.__module__.startswith("skhull"):
                yield f"{name}.{method}"


def faults(name, *allowed):
    errors = validate(f"skhull.{name}")["errors"]
    return [f"{code}: {text}" for code, text in errors if code not in {*OPTIONAL, *allowed}]


@pytest.mark.parametrize("name", skhull.__all__)
def test_class_or_function(name):
    # Users only read a result, so its fields are attributes, not parameters.
    is_result = hasattr(getattr(skhull, name), "__dataclass_fields__")
    assert faults(name, *(["PR01", "EX01"] if is_result else [])) == []


@pytest.mark.parametrize("name", list(public_methods()))
def test_method(name):
    assert faults(name, "EX01") == []


def test_the_reference_lists_every_public_name():
    lines = (Path(__file__).parents[1] / "docs" / "api.rst").read_text().splitlines()
    listed = {line.strip() for line in lines if line.startswith("   ") and ":" not in line}
    assert listed == set(skhull.__all__)
