"""Vectors of floats for compiled code, a whole number of registers wide.

Numba vectorises one loop at a time and keeps nothing in registers between loops. The kernel
sweeps and SMO need both, so they name their vectors. LLVM maps these to any processor.

Vectors support `+ - * /`, with a scalar on either side. Offsets count elements from the start
of a contiguous array, and nothing checks them.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike, NDArray

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = llvmlite.binding.get_host_cpu_features().flatten()
_FEATURES = _FEATURES.split(",")

REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTER_COUNT = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
TAG_LIMIT = 1 << 12  # `tag` numbers this many positions.
WIDEST = 64  # Lanes in the widest vector in use on any processor: pad arrays to a multiple.

_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """The next length that whole vectors cover."""
    return -(-length // WIDEST) * WIDEST


def aligned_empty(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, but no vector straddles two cache lines."""
    spare: Any = np.empty(length + 16, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(spare)) % 64 // spare.itemsize
    return spare[skip : skip + length]


class Vector(types.Type):
    """Numba's type for `lanes` floats."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class _Emitter:
    """Writes LLVM instructions for one call."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values, self.result = signature.args, values, signature.return_type

    def address(self, kind: Any) -> Any:
        """A pointer to a `kind` in the first argument, at the offset given by the second."""
        model = self.context.data_model_manager[self.kinds[0]]
        data = model.get(self.builder, self.values[0], "data")
        offset = self.context.cast(self.builder, self.values[1], self.kinds[1], types.intp)
        element = self.builder.gep(data, [offset], inbounds=True)
        return self.builder.bitcast(element, self.context.get_value_type(kind).as_pointer())

    def shuffle(self, vector: Any, picks: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_INDEX, len(picks)), picks)
        return self.builder.shuffle_vector(vector, vector, mask)

    def repeat(self, scalar: Any, lanes: int) -> Any:
        single = ir.Constant(ir.VectorType(scalar.type, 1), None)
        return self.shuffle(self.builder.insert_element(single, scalar, _INDEX(0)), [0] * lanes)

    def operands(self) -> list[Any]:
        """All arguments as vectors of the result's type."""
        dtype, lanes = self.result.dtype, self.result.lanes
        return [
            value
            if isinstance(kind, Vector)
            else self.repeat(self.context.cast(self.builder, value, kind, dtype), lanes)
            for kind, value in zip(self.kinds, self.values, strict=True)
        ]

    def constant(self, number: float) -> Any:
        return self.repeat(self.context.get_constant(self.result.dtype, number), self.result.lanes)

    def call(self, name: str, *vectors: Any) -> Any:
        kind = vectors[0].type
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind] * len(vectors)),
            f"llvm.{name}.v{kind.count}f{self.result.dtype.bitwidth}",
        )
        return self.builder.call(function, vectors)

    def choose(self, comparison: str, first: Any, second: Any) -> Any:
        holds = self.builder.fcmp_ordered(comparison, first, second)
        return self.builder.select(holds, first, second)

    def bits(self, vector: Any, dtype: Any) -> Any:
        integers = ir.VectorType(ir.IntType(dtype.bitwidth), vector.type.count)
        return self.builder.bitcast(vector, integers)


def _primitive(result_of: Callable[..., Any]) -> Callable[[Callable[[_Emitter], Any]], Any]:
    """Make a function for compiled code from its result type and its instructions."""

    def define(emit: Callable[[_Emitter], Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            unpacked = signature.return_type(*signature.args[0])
            values = cgutils.unpack_tuple(builder, packed[0])
            return emit(_Emitter(context, builder, unpacked, values))

        def resolve(_: Any, *kinds: Any) -> Any:
            return result_of(*kinds)(types.StarArgTuple.from_types(kinds)), generate

        resolve.__name__ = emit.__name__
        return intrinsic(prefer_literal=True)(resolve)

    return define


def _registers_of(array: Any, registers: Any) -> Vector:
    return Vector(array.dtype, registers.literal_value * REGISTER_BYTES * 8 // array.dtype.bitwidth)


def _first_vector(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


@_primitive(lambda array, registers: types.intp)
def lanes(out: _Emitter) -> Any:
    """`lanes(array, registers)`: how many of the array's elements fill so many registers."""
    return out.context.get_constant(types.intp, _registers_of(*out.kinds).lanes)


@_primitive(lambda array, registers: types.Array(array.dtype, 1, "C"))
def scratch(out: _Emitter) -> Any:
    """`scratch(array, registers)`: an aligned, unset array of that dtype on the stack."""
    size = _registers_of(*out.kinds)
    element = out.context.get_value_type(size.dtype)
    data = cgutils.alloca_once(out.builder, element, size=size.lanes)
    data.align = 64
    array = out.context.make_array(out.result)(out.context, out.builder)
    step = size.dtype.bitwidth // 8
    length, step = (out.context.get_constant(types.intp, value) for value in (size.lanes, step))
    out.context.populate_array(
        array, data=data, shape=[length], strides=[step], itemsize=step, meminfo=None
    )
    return array._getvalue()


@_primitive(_registers_of)
def zeros(out: _Emitter) -> Any:
    """`zeros(array, registers)`: a vector of zeros in the array's dtype."""
    return out.constant(0.0)


@_primitive(lambda array, offset, registers: _registers_of(array, registers))
def load(out: _Emitter) -> Any:
    """`load(array, offset, registers)`."""
    return out.builder.load(out.address(out.result), align=4)


@_primitive(lambda array, offset: array.dtype)
def element(out: _Emitter) -> Any:
    """`element(array, offset)`: one scalar, without the test for a negative index."""
    return out.builder.load(out.address(out.result))


@_primitive(lambda array, offset: types.none)
def prefetch(out: _Emitter) -> Any:
    """`prefetch(array, offset)`: start to load an element into the cache. Any offset is safe."""
    address = out.address(types.int8)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
    function = cgutils.get_or_insert_function(out.builder.module, kind, "llvm.prefetch.p0")
    out.builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])
    return out.context.get_dummy_value()


@_primitive(lambda array, offset, scalar: types.none)
def set_element(out: _Emitter) -> Any:
    """`set_element(array, offset, scalar)`: the counterpart of `element`."""
    dtype = out.kinds[0].dtype
    scalar = out.context.cast(out.builder, out.values[2], out.kinds[2], dtype)
    out.builder.store(scalar, out.address(dtype))
    return out.context.get_dummy_value()


@_primitive(lambda array, offset, vector: types.none)
def store(out: _Emitter) -> Any:
    """`store(array, offset, vector)`."""
    out.builder.store(out.values[2], out.address(out.kinds[2]), align=4)
    return out.context.get_dummy_value()


@_primitive(lambda array, offset, vector: types.none)
def add_to(out: _Emitter) -> Any:
    """`add_to(array, offset, vector)`: add in place."""
    address = out.address(out.kinds[2])
    total = out.builder.fadd(out.builder.load(address, align=4), out.values[2])
    out.builder.store(total, address, align=4)
    return out.context.get_dummy_value()


@_primitive(lambda vector: Vector(types.float64, vector.lanes))
def widen(out: _Emitter) -> Any:
    """`widen(vector)`: the same lanes in float64."""
    return out.builder.fpext(out.values[0], out.context.get_value_type(out.result))


@_primitive(_first_vector)
def fma(out: _Emitter) -> Any:
    """`fma(a, b, c)`: a * b + c, rounded once where the processor can."""
    return out.call("fmuladd", *out.operands())


@_primitive(_first_vector)
def maximum(out: _Emitter) -> Any:
    """`maximum(a, b)`, which is b where either is NaN."""
    return out.choose(">", *out.operands())


@_primitive(_first_vector)
def minimum(out: _Emitter) -> Any:
    """`minimum(a, b)`, which is b where either is NaN."""
    return out.choose("<", *out.operands())


@_primitive(_first_vector)
def absolute(out: _Emitter) -> Any:
    """`absolute(vector)`."""
    return out.call("fabs", *out.operands())


@_primitive(_first_vector)
def exp2(out: _Emitter) -> Any:
    """`exp2(t)`: 2 ** t to the last digit or so, for t between -100 and 100."""
    builder, dtype, (exponent,) = out.builder, out.result.dtype, out.values
    mantissa_bits, degree = (23, 6) if dtype.bitwidth == 32 else (52, 11)
    # Adding this constant rounds to a whole number and leaves it in the lowest bits.
    rounder = out.constant(1.5 * 2.0**mantissa_bits)
    whole = builder.fadd(exponent, rounder)
    fraction = builder.fsub(exponent, builder.fsub(whole, rounder))

    # (2^r - 1) / r as a long Taylor series, economised on [-1/2, 1/2]; 2^0 stays exactly 1.
    series = Polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 20)])
    short = series.convert(domain=[-0.5, 0.5], kind=Chebyshev).truncate(degree)
    *rest, highest = 1.0, *np.asarray(short.convert(kind=Polynomial).coef, float)
    power = out.constant(highest)
    for coefficient in reversed(rest):
        power = out.call("fmuladd", power, fraction, out.constant(coefficient))

    shift = out.repeat(ir.IntType(dtype.bitwidth)(mantissa_bits), out.result.lanes)
    scaled = builder.add(out.bits(power, dtype), builder.shl(out.bits(whole, dtype), shift))
    return builder.bitcast(scaled, power.type)


@_primitive(_first_vector)
def tag(out: _Emitter) -> Any:
    """`tag(vector, offset)`: each lane's position replaces its lowest bits.

    A running `maximum` of tagged vectors then carries its own arg-max. The offset must be a
    multiple of the vector's width.
    """
    builder, dtype, width = out.builder, out.result.dtype, out.result.lanes
    bits = out.bits(out.values[0], dtype)
    integer = bits.type.element
    offset = out.repeat(builder.trunc(out.values[1], integer), width)
    positions = builder.or_(offset, ir.Constant(bits.type, list(range(width))))
    cleared = builder.and_(bits, out.repeat(integer(-TAG_LIMIT), width))
    return builder.bitcast(builder.or_(cleared, positions), out.values[0].type)


@_primitive(lambda scalar: types.intp)
def tag_of(out: _Emitter) -> Any:
    """`tag_of(scalar)`: the position that `tag` wrote into it."""
    integer = ir.IntType(out.kinds[0].bitwidth)
    position = out.builder.and_(out.builder.bitcast(out.values[0], integer), integer(TAG_LIMIT - 1))
    return out.builder.zext(position, out.context.get_value_type(types.intp))


@_primitive(lambda vector: vector.dtype)
def largest(out: _Emitter) -> Any:
    """`largest(vector)`: its greatest lane."""
    (vector,) = out.values
    while (half := vector.type.count // 2) > 0:
        low, high = (out.shuffle(vector, list(range(at, at + half))) for at in (0, half))
        vector = out.choose(">", low, high)
    return out.builder.extract_element(vector, _INDEX(0))


def _define_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda left, right: _first_vector(left, right))

    def generate(*call: Any) -> Any:
        out = _Emitter(*call)
        return getattr(out.builder, instruction)(*out.operands())

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
