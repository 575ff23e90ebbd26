"""What the project declares: its dependencies, its layers, and the tests that it may skip."""

import ast
import os
import subprocess
import sys
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

from skhull import _engine

ROOT = Path(__file__).parents[1]
ENGINE = _engine.__name__


def imported_packages():
    for path in (ROOT / "skhull").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_declared_with_a_lower_bound():
    pins = subprocess.check_output(
        [sys.executable, ROOT / ".ci/requirements.py", "minimums"], text=True
    )
    declared = {pin.partition("==")[0].lower() for pin in pins.split()}
    installed = packages_distributions()
    for package in set(imported_packages()) - sys.stdlib_module_names:
        assert declared & {name.lower() for name in installed.get(package, [package])}, package


def internal_imports():
    """Give the full names of each module, and of each thing of skhull's that it imports."""
    for path in (ROOT / "skhull").rglob("*.py"):
        *folders, stem = path.relative_to(ROOT).with_suffix("").parts
        package = ".".join(folders)
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{source}.{alias.name}" for alias in node.names]
            yield from ((f"{package}.{stem}", name) for name in names if is_in(name, "skhull"))


def is_in(name, package):
    return f"{name}.".startswith(f"{package}.")


def test_the_engine_is_entered_by_its_front_door_alone():
    entering = {
        name
        for module, name in internal_imports()
        if is_in(name, ENGINE) and not is_in(module, ENGINE)
    }
    assert f"{ENGINE}.solve" in entering
    assert entering <= {f"{ENGINE}.{name}" for name in _engine.__all__}


def test_the_engine_imports_nothing_of_the_rest():
    imported = {name for module, name in internal_imports() if is_in(module, ENGINE)}
    assert f"{ENGINE}.problem.Problem" in imported
    assert {name for name in imported if not is_in(name, ENGINE)} == set()


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("def test(): pytest.skip('needs scikit-learn 9')", "1 skipped"),
        ("def test(): pytest.xfail('is known')", "1 xfailed"),
        ("def test(): pytest.skip('is awkward')", "1 failed"),
        ("pytest.importorskip('an_absent_package')", "1 error"),
    ],
)
def test_an_undeclared_skip_fails(line, outcome, tmp_path):
    (tmp_path / "test_example.py").write_text(f"import pytest\n{line}")
    settings = {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "strict_skips"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert outcome in done.stdout.splitlines()[-1]
