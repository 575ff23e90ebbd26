"""What skhull assumes of other libraries beyond their public API, so that a change is named.

Numba and llvmlite are capped instead. Most of these would otherwise fail in silence.
"""

import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

from skhull import _maps
from skhull._engine.runtime.threads import _set_count
from skhull.hull._dask import transform_output


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("package", ["numba", "llvmlite"])
def test_the_compiler_is_capped(package):
    declared = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    (line,) = (x for x in declared["project"]["dependencies"] if x.startswith(package))
    assert ",<" in line


def test_scikit_learn_keeps_the_choice_of_set_output_on_the_estimator():
    assert transform_output(StandardScaler().set_output(transform="pandas")) == "pandas"


def test_joblib_names_the_folder_of_its_maps():
    (path,) = Parallel(2, max_nbytes=0)([delayed(getattr)(np.ones(9), "filename")])
    assert _maps._JOBLIB_FOLDER in Path(path).parent.name


def test_threadpoolctl_lets_any_thread_set_a_count():
    loaded = ThreadpoolController().select(user_api="blas")
    with loaded.limit(limits=2), ThreadPoolExecutor(1) as other:
        for library in loaded.lib_controllers:
            other.submit(_set_count, library, 1).result()
            assert other.submit(library.get_num_threads).result() == 1


def test_torch_compiles_with_dynamo_and_adds_a_level_to_names(torch):
    compiled = torch.compile(torch.nn.Sequential(torch.nn.ReLU()), backend="eager")
    assert "torch._dynamo" in sys.modules
    assert "_orig_mod.0" in dict(compiled.named_modules())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", ["exported", "unflattened", "traced"])
def test_torch_graphs_name_their_operators_and_arguments(torch, form):
    from skhull.features._network import graphs

    module, example = torch.nn.Dropout(0.25).eval(), (torch.ones(2, 3),)
    if form == "traced":
        layer = torch.jit.trace(module, example)
    else:
        program = torch.export.export(module, example)
        layer = program.module() if form == "exported" else torch.export.unflatten(program)
    assert "aten::dropout" in graphs.operators(layer)
    assert [(step["p"], step["train"]) for step in graphs._arguments(layer)] == [(0.25, False)]
