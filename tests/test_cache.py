"""The cache of compiled kernels, on toy kernels: here, and in a small engine of their own."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time

import numba
import pytest
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from skhull._engine.runtime import cache, compiler, jit

KERNEL = """
from .runtime.jit import kernel
from .parts.constants import FACTOR

@kernel
def scale(x):
    return FACTOR * x
"""
PROGRAM = """
import sys
from engine.kernels import scale
print([scale(eval(x)) for x in sys.argv[1:]], "compiled", len(scale.stats.cache_misses))
"""
# Root writes to read-only folders, unless it gives up the right to.
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
AS_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * IS_ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
needs_permissions = pytest.mark.skipif(
    sys.platform != "linux" or (IS_ROOT and not shutil.which("setpriv")),
    reason="needs Linux, and setpriv if run as root",
)


def double(x):
    return 2 * x


def run_anew(*values):
    """Call a kernel that this process has not seen. Give its answers, and count compiles."""
    compiled = jit.kernel(double)
    return [repr(compiled(value)) for value in values], len(compiled.stats.cache_misses)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_, **__: tmp_path / "home")
    return tmp_path / "skhull"


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored[:512] + bytes(512) + stored[1024:],
    ],
    ids=["empty", "half", "zeroed machine code"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage):
    assert run_anew(1) == (["2"], 1)
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run_anew(1), run_anew(1)] == [(["2"], 1), (["2"], 0)]


def test_the_code_of_another_signature_is_not_loaded(folder):
    run_anew(1, 1.5)
    first, second = folder.iterdir()
    shutil.copy(first, second)
    assert run_anew(1, 1.5) == (["2", "3.0"], 1)


def test_saves_that_overlap_each_keep_their_own(folder, monkeypatch):
    def slow_replace(*paths):
        monkeypatch.setattr(os, "replace", replace)
        assert run_anew(1.5, 1) == (["3.0", "2"], 2)
        replace(*paths)

    replace = os.replace
    monkeypatch.setattr(os, "replace", slow_replace)
    run_anew(1)
    assert run_anew(1, 1.5) == (["2", "3.0"], 0)
    assert len(list(folder.iterdir())) == 2


def test_kernels_with_bounds_checks_are_kept_apart(folder, monkeypatch):
    run_anew(1)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert run_anew(1) == (["2"], 1)


def in_forked_child(function):
    """Tell whether a function ends well in a child process."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode == 0


@needs_fork
def test_a_full_cache_costs_a_compile_and_leaves_nothing(folder):
    import resource

    def child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        assert run_anew(1) == (["2"], 1)

    assert in_forked_child(child)
    assert folder.is_dir()
    assert not [path for path in folder.parent.rglob("*") if path.is_file()]


@needs_fork
@pytest.mark.parametrize("lock", [global_compiler_lock, ffi.lib._lock], ids=["Numba", "LLVM"])
def test_a_child_compiles_after_a_fork_during_a_compile(folder, lock):
    has_begun = threading.Event()

    def compile_slowly():
        with lock:
            has_begun.set()
            time.sleep(0.2)

    threading.Thread(target=compile_slowly).start()
    has_begun.wait()
    assert in_forked_child(lambda: run_anew(1))


def test_without_the_jit_skhull_imports_and_says_why_it_cannot_solve():
    code = "import skhull; print('imported'); skhull.HullMembership().fit([[0]])"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    found = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert found.stdout == "imported\n"
    assert "cannot run with NUMBA_DISABLE_JIT" in found.stderr


@pytest.fixture
def image(tmp_path):
    for package in ("engine", "engine/parts", "engine/runtime"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "engine/parts/constants.py").write_text("FACTOR = 2")
    (tmp_path / "engine/kernels.py").write_text(KERNEL)
    for module in (cache, compiler, jit):
        shutil.copy(module.__file__, tmp_path / "engine/runtime")
    yield tmp_path
    set_mode(tmp_path, 0o755)


def set_mode(folder, mode):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(mode)


def launch(image, *arguments, cache="", prefix=()):
    command = [*prefix, sys.executable, "-B", "-c", PROGRAM, *arguments]
    folders = {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": str(image / "home")}
    folders["PYTHONPATH"] = str(image / "packed.zip")
    return subprocess.check_output(
        command, cwd=image, env=os.environ | folders, text=True
    ).strip()


@needs_permissions
@pytest.mark.parametrize("cache", ["", "warmed"], ids=["beside_the_package", "named"])
def test_a_read_only_cache_loads(image, cache):
    assert launch(image, "1", cache=cache) == "[2] compiled 1"
    os.utime(image / "engine/kernels.py", (0, 0))  # Images do not keep exact times.
    set_mode(image, 0o555)
    files = set(image.rglob("*"))
    assert launch(image, "1", "1.5", cache=cache, prefix=AS_USER) == "[2, 3.0] compiled 1"
    assert set(image.rglob("*")) == files


@needs_permissions
def test_what_a_read_only_cache_lacks_is_kept_elsewhere(image):
    launch(image, "1")
    set_mode(image / "engine", 0o555)
    assert launch(image, "1", "1.5", prefix=AS_USER) == "[2, 3.0] compiled 1"
    assert launch(image, "1", "1.5", prefix=AS_USER) == "[2, 3.0] compiled 0"


def test_an_engine_in_a_zip_is_cached_until_a_subpackage_changes(image):
    source = (image / "source").absolute()
    source.mkdir()
    (image / "engine").rename(source / "engine")
    for factor, n_compiled in [(2, 1), (2, 0), (3, 1)]:
        (source / "engine/parts/constants.py").write_text(f"FACTOR = {factor}")
        shutil.make_archive(image / "packed", "zip", source)
        assert launch(image, "1") == f"[{factor}] compiled {n_compiled}"


def test_compiling_is_announced_once_and_loading_not_at_all(image, capfd):
    launch(image, "1", "1.5")
    assert capfd.readouterr().err == "skhull is compiling for this machine. It does so once.\n"
    launch(image, "1", "1.5")
    assert not capfd.readouterr().err


def test_an_edit_to_a_kernel_outside_the_engine_compiles_anew(image):
    (image / "engine/kernels.py").write_text("from outside import scale")
    for factor in (2, 3):
        source = KERNEL.replace("from .", "from engine.").replace("FACTOR *", f"{factor} *")
        (image / "outside.py").write_text(source)
        assert launch(image, "1") == f"[{factor}] compiled 1"
