"""Print lines for pip, from pyproject.toml: ``requirements.py minimums | without-torch``."""

import re
import sys
import tomllib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]


def minimums() -> Iterator[str]:
    """Give constraints that hold each dependency and extra at its declared lower bound."""
    for requirement in chain(project["dependencies"], *extras.values()):
        if match := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)(?:,<[\d.]+)?", requirement):
            yield "==".join(match.groups())
        elif not requirement.startswith("skhull["):
            sys.exit(f"pyproject.toml: {requirement!r} must have the form 'name>=version'.")


def without_torch() -> Iterator[str]:
    """Give this checkout and what its tests need, other than for networks."""
    for requirement in extras["test"]:
        if requirement.startswith("skhull["):
            yield "--editable ." + requirement.removeprefix("skhull").replace(",torch", "")
        elif "transformers" not in requirement:
            yield requirement


print(*{"minimums": minimums, "without-torch": without_torch}[sys.argv[1]](), sep="\n")
