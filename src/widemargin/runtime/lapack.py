"""SciPy's BLAS and LAPACK, for compiled code. Fortran sees our matrices transposed."""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from widemargin.arrays import Floats
from widemargin.runtime.jit import subroutine

_U, _L, _N, _T = map(ord, "ULNT")


def _routine(library: str, name: str) -> Any:
    """A function that passes everything by reference, and returns its last argument (`info`)."""
    symbol = f"widemargin_{name}"  # Cached code finds it by name, wherever it is loaded.
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(symbol, address)

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = cgutils.unpack_tuple(builder, packed[0])
        pointers = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(signature.args[0], values, strict=True)
        ]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)
        return builder.load(pointers[-1])

    return intrinsic(lambda _, *kinds: (types.intp(types.StarArgTuple(kinds)), generate))


_syrk, _trsv = _routine("blas", "dsyrk"), _routine("blas", "dtrsv")
_potrf = _routine("lapack", "dpotrf")


@subroutine
def add_gram(block: Floats, count: int, factor: float, out: Floats) -> None:
    """The lower triangle of out += factor · block[:count]ᵀ @ block[:count]."""
    _syrk(_U, _N, len(out), count, factor, block, len(out), 1.0, out, len(out))


@subroutine
def cholesky(matrix: Floats) -> bool:
    """Replace the upper triangle by U, where UᵀU is the matrix; say whether there is one."""
    return bool(_potrf(_L, len(matrix), matrix, len(matrix), 0) == 0)


@subroutine
def solve_factored(upper: Floats, rhs: Floats) -> None:
    """Replace `rhs` by the solution."""
    _trsv(_L, _N, _N, len(rhs), upper, len(rhs), rhs, 1)
    _trsv(_L, _T, _N, len(rhs), upper, len(rhs), rhs, 1)
