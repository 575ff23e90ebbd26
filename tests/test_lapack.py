"""The calls to LAPACK, with a stand-in for a SciPy that is built with 64-bit integers."""

import ctypes

import numpy as np
import pytest
from llvmlite import binding
from numba import njit

from skhull._engine.runtime.lapack import cholesky


@pytest.mark.parametrize("integer", [ctypes.c_int32, ctypes.c_int64])
def test_integers_of_either_width_arrive_and_return(integer):
    seen, pointer = [], ctypes.POINTER(integer)

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, pointer, ctypes.c_void_p, pointer, pointer)
    def dpotrf(_, size, __, width, info):
        seen.append((size[0], width[0]))
        info[0] = 2

    real = binding.address_of_symbol("skhull_dpotrf")
    binding.add_symbol("skhull_dpotrf", ctypes.cast(dpotrf, ctypes.c_void_p).value)
    try:
        assert njit(lambda matrix, size: cholesky(matrix, size))(np.eye(5), 3) == 1
    finally:
        binding.add_symbol("skhull_dpotrf", real)
    assert seen == [(3, 5)]
