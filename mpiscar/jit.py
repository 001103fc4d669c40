"""How every numba kernel is compiled, and SIMD vectors for those that LLVM will not vectorise.

A vector is a value of `width` lanes that lives in registers. Kernels get one from `load` or `splat`,
combine them with `+`, `-` and `*`, and put them back with `store`. LLVM maps any width onto the CPU at hand.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that Dask's threads stay alive."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A small helper that LLVM pastes into the kernels that call it."""
    return cast(Function, numba.njit(cache=True, forceinline=True, error_model="numpy")(function))


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Code that is emitted in place. Callers leave out the first argument, and constants arrive as literals."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


@_instruction
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`load(array, offset, width)`: the lanes at a flat, unchecked offset. `width` is a constant."""
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], vector)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return vector(array, types.intp, width), emit


@_instruction
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`store(array, offset, vector)`: the inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], vector)
        builder.store(args[2], address, align=array.dtype.bitwidth // 8)

    return types.none(array, types.intp, vector), emit


@_instruction
def splat(_: Any, value: Any, width: Any) -> Any:
    """`splat(value, width)`: a float32 or float64 in every lane."""
    vector = Vector(value, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, args[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, vector.width)(None))

    return vector(value, width), emit


@_instruction
def zip_pairs(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """`zip_pairs(left, i, right, j)`: each pair of lanes becomes (left's pair[i], right's pair[j])."""
    pairs = range(0, left.width, 2)
    picks = [lane for pair in pairs for lane in (pair + i.literal_value, left.width + pair + j.literal_value)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.shuffle_vector(args[0], args[2], ir.VectorType(cgutils.int32_t, left.width)(picks))

    return left(left, i, right, j), emit


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))  # allows fused multiply-add

        return left(left, right), emit

    @overload(symbol, jit_options={"forceinline": True})
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # numba matches this against the lambda
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) and left == right else None


for _symbol, _opcode in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_arithmetic(_symbol, _opcode)
