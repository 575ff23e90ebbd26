"""What a user meets before any estimator: the version, the citation and ``./run``."""

import shutil
import subprocess
from pathlib import Path

import pytest

import skhull

ROOT = Path(__file__).parents[1]


def test_the_citation_names_this_version():
    citation = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\nversion: {skhull.__version__}\n" in citation


@pytest.mark.parametrize(
    ("job", "has_torch", "is_told"),
    [("test", False, True), ("test", True, False), ("demo", False, False)],
)
def test_run_tells_of_torch_before_it_installs(job, has_torch, is_told, tmp_path):
    shutil.copy(ROOT / "run", tmp_path)
    (tools := tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pip", "python"):
        script = f'[ "$1" = show ] && exit {int(not has_torch)}; echo "{name} $1"'
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    output = subprocess.check_output(
        [tmp_path / "run", job], stderr=subprocess.STDOUT, text=True
    )
    before, _ = output.split("pip install\n")
    assert ("large download" in before and "whl/cpu" in before) == is_told
