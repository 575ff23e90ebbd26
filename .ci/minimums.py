"""Print pip constraints that hold each dependency and extra at its declared lower bound."""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]

for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if match := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)(?:,<[\d.]+)?", requirement):
        print("==".join(match.groups()))
    elif not requirement.startswith(f"{project['name']}["):
        sys.exit(f"pyproject.toml: {requirement!r} must have the form 'name>=version'.")
