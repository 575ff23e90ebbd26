"""What a function, a class or a Python module consists of, for its fingerprint.

Installed libraries are known by name and version. All other code is read, with the globals
that it names, since it may be edited or defined again at any time.
"""

import dis
import sys
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

# Built-in functions and attributes through which code reads what no fingerprint can follow.
_OPAQUE_GLOBALS = {"__import__", "eval", "exec", "globals", "input", "open"}
_OPAQUE_NAMES = {"environ", "getenv", "import_module"}
_PLAIN = (bool, int, float, str)


def function_parts(function: FunctionType) -> dict[str, Any]:
    code, scope = function.__code__, function.__globals__
    parts = {"code": code, "defaults": (function.__defaults__, function.__kwdefaults__)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            parts[f"closure {name}"] = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    if release := release_of(scope.get("__name__")):
        return parts | {"release": release}
    steps = list(_instructions(code))
    for index, step in enumerate(steps):
        is_global = step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        if step.opcode not in dis.hasname:
            continue
        if is_global and step.argval in scope and step.argval not in _OPAQUE_NAMES:
            parts[f"global {step.argval}"] = scope[step.argval]
        elif step.argval in _OPAQUE_NAMES or (is_global and step.argval in _OPAQUE_GLOBALS):
            raise TypeError(f"it uses {step.argval}, whose result cannot be known")
        elif step.opname == "IMPORT_NAME":
            dots = "." * steps[index - 2].argval  # The level of a relative import.
            name = resolve_name(dots + step.argval, scope.get("__package__"))
            parts[f"import {name}"] = _imported(name)
    return parts | {"attributes": vars(function)}


def code_parts(code: CodeType) -> dict[str, Any]:
    """Leave out the file and the line numbers, which change no result."""
    fields = ("code", "consts", "names", "varnames", "freevars", "cellvars", "exceptiontable")
    counts = ("argcount", "posonlyargcount", "kwonlyargcount", "flags")
    return {name: getattr(code, f"co_{name}") for name in fields + counts}


def class_parts(cls: type) -> dict[str, Any]:
    release = release_of(cls.__module__)
    parts = {"name": (cls.__name__, release), "bases": cls.__bases__}
    for name, value in sorted(vars(cls).items()):
        if release:  # Only what a user may have set on a library's class.
            is_patch = isinstance(value, FunctionType) and not release_of(
                value.__globals__.get("__name__")
            )
            counts = is_patch or (type(value) in _PLAIN and not name.startswith("_"))
        else:
            is_special = name.startswith("__") and name.endswith("__")
            counts = name != "_abc_impl" and (callable(value) or not is_special)
        if counts:
            parts[f"attribute {name}"] = value
    return parts


def python_module_parts(module: ModuleType) -> dict[str, Any]:
    if release := release_of(module.__name__):
        return {"release": release}
    return {name: value for name, value in sorted(vars(module).items()) if name[:2] != "__"}


@lru_cache(maxsize=1024)
def release_of(name: str | None) -> str | None:
    """Name the release of an installed Python module. Give None for any other."""
    package = sys.modules.get(top := (name or "").partition(".")[0])
    if package is None or top == "__main__":
        return None
    if top in sys.builtin_module_names:
        return name
    path = Path(getattr(package, "__file__", None) or next(iter(_folders(package)), ""))
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    if not (is_installed or path.is_relative_to(sysconfig.get_path("stdlib"))):
        return None
    return f"{name} {getattr(package, '__version__', None) or path.stat().st_mtime_ns}"


def _folders(package: ModuleType) -> list[str]:
    return list(getattr(package, "__path__", ()))


def _imported(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
