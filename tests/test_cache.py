"""The cache of compiled kernels, on a small engine that each test runs in new processes."""

import os
import shutil
import subprocess
import sys

import pytest

from skhull._engine.runtime import compiler, jit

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

needs_permissions = pytest.mark.skipif(
    sys.platform != "linux" or (IS_ROOT and not shutil.which("setpriv")),
    reason="needs Linux, and setpriv if run as root",
)


@pytest.fixture
def image(tmp_path):
    (tmp_path / "engine/parts").mkdir(parents=True)
    (tmp_path / "engine/parts/constants.py").write_text("FACTOR = 2")
    (tmp_path / "engine/kernels.py").write_text(KERNEL)
    (tmp_path / "engine/runtime").mkdir()
    for module in (jit, compiler):
        shutil.copy(module.__file__, tmp_path / "engine/runtime")
    yield tmp_path
    set_mode(tmp_path, 0o755)


def set_mode(folder, mode):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(mode)


def launch(image, *arguments, cache="", prefix=()):
    command = [*prefix, sys.executable, "-B", "-c", PROGRAM, *arguments]
    folders = {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": str(image / "home")}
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


def test_compiling_is_announced_once_and_loading_not_at_all(image, capfd):
    launch(image, "1", "1.5")
    assert capfd.readouterr().err == "skhull is compiling for this machine. It does so once.\n"
    launch(image, "1", "1.5")
    assert not capfd.readouterr().err


def test_an_empty_named_cache_or_an_edit_to_a_subpackage_compiles_anew(image):
    launch(image, "1")
    assert launch(image, "1", cache="empty") == "[2] compiled 1"
    (image / "engine/parts/constants.py").write_text("FACTOR = 3")
    assert launch(image, "1") == "[3] compiled 1"


def test_an_edit_to_a_kernel_outside_the_engine_compiles_anew(image):
    (image / "engine/kernels.py").write_text("from outside import scale")
    for factor in (2, 3):
        source = KERNEL.replace("from .", "from engine.").replace("FACTOR *", f"{factor} *")
        (image / "outside.py").write_text(source)
        assert launch(image, "1") == f"[{factor}] compiled 1"
