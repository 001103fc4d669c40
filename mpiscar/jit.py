"""How every numba kernel is compiled, and the instructions that numba lacks: SIMD vectors and atomic counters.

A vector is a value of `width` lanes that lives in registers. Kernels get one from `load` or `splat`,
combine them with `+`, `-` and `*`, and put them back with `store`. LLVM maps any width onto the CPU at hand.
Lanes may be complex, and real ones also have `/`.
"""

import hashlib
import operator
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, is_jitted, models, overload, register_model
from numpy.typing import DTypeLike

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE = 64  # bytes
_FUSABLE = ("contract",)  # allows fused multiply-add
_PACKAGE = __name__.partition(".")[0]


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that other threads stay alive."""
    return _compiled(function, nogil=True)


def inline(function: Function) -> Function:
    """A small helper that LLVM pastes into the kernels that call it."""
    return _compiled(function, forceinline=True)


def load_runtime() -> None:
    """Do now what the first call of a kernel would otherwise wait for: a seventh of a second of numba's imports."""
    cpu_target.target_context.refresh()


def aligned_empty(size: int, dtype: DTypeLike) -> np.ndarray:
    """Uninitialised numbers that start on a cache line's edge, so that no vector straddles two lines."""
    length = size * np.dtype(dtype).itemsize
    raw = np.empty(length + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + length].view(dtype)


def _compiled(function: Function, **options: Any) -> Function:
    """numba watches only a kernel's own file, so the cache's folder is named after everything else that it reads."""
    root = _cache_root()
    if root is None:
        return cast(Function, numba.njit(error_model="numpy", **options)(function))
    settings: Any = numba.config
    users_folder = settings.CACHE_DIR
    settings.CACHE_DIR = str(root / f"kernels-{_imports_digest(function.__module__)}")
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    finally:
        settings.CACHE_DIR = users_folder


@cache
def _cache_root() -> Path | None:
    """The first folder that can be written. Installations, and on compute nodes even homes, are often read-only."""
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    for folder in (os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).parent / "__pycache__", users_cache / _PACKAGE):
        with suppress(OSError):
            if folder:
                Path(folder).mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return Path(folder)
    return None


@cache
def _imports_digest(module: str) -> str:
    """Of this file, and of the kernels and constants that a module holds when its first kernel is defined."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for name, value in sorted(vars(sys.modules[module]).items()):
        if name.isupper() and isinstance(value, int | float | tuple):
            digest.update(f"{name}={value!r}".encode())
        source = _defining_module(value)
        if source is not None and source.__name__ != module:
            digest.update(Path(source.__file__ or __file__).read_bytes())
            digest.update(_imports_digest(source.__name__).encode())
    return digest.hexdigest()[:12]


def _defining_module(value: Any) -> ModuleType | None:
    if is_jitted(value):
        return sys.modules[value.__module__]
    if isinstance(value, ModuleType) and value.__name__.startswith(f"{_PACKAGE}."):
        return value
    return None


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Code that is emitted in place. Callers leave out the first argument, and constants arrive as literals."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.is_complex = isinstance(dtype, types.Complex)
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        number = vector.dtype.underlying_float if vector.is_complex else vector.dtype
        count = 2 * vector.width if vector.is_complex else vector.width
        super().__init__(manager, vector, ir.VectorType(manager.lookup(number).get_value_type(), count))


def _width(width: Any) -> int:
    """A constant, or a tuple of that length: numba compiles a kernel anew for each length that it is passed."""
    return len(width) if isinstance(width, types.BaseTuple) else width.literal_value


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


@_instruction
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`load(array, offset, width)`: the lanes at a flat, unchecked offset."""
    vector = Vector(array.dtype, _width(width))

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
    vector = Vector(value, _width(width))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, args[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, vector.width)(None))

    return vector(value, width), emit


@_instruction
def zip_pairs(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """`zip_pairs(left, i, right, j)`: each pair of lanes becomes (left's pair[i], right's pair[j])."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _zipped(builder, args[0], i.literal_value, args[2], j.literal_value)

    return left(left, i, right, j), emit


def _zipped(builder: Any, left: Any, i: int, right: Any, j: int) -> Any:
    count = left.type.count
    picks = [place for pair in range(0, count, 2) for place in (pair + i, count + pair + j)]
    return builder.shuffle_vector(left, right, ir.VectorType(cgutils.int32_t, count)(picks))


@_instruction
def conjugate(_: Any, vector: Any) -> Any:
    """`conjugate(vector)`: of each lane. Real ones stay as they are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _zipped(builder, args[0], 0, builder.fneg(args[0]), 1) if vector.is_complex else args[0]

    return vector(vector), emit


@_instruction
def where_zero(_: Any, test: Any, if_zero: Any, otherwise: Any) -> Any:
    """`where_zero(test, if_zero, otherwise)`: a choice in each lane of three real vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", args[0], args[0].type(None)), args[1], args[2])

    return test(test, test, test), emit


def _counter(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@_instruction
def atomic_read(_: Any, counters: Any, index: Any) -> Any:
    """`atomic_read(counters, index)`: an int64, and with it all that its writers wrote before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, counters, *args), "acquire", 8)

    return types.int64(counters, types.intp), emit


@_instruction
def atomic_increment(_: Any, counters: Any, index: Any) -> Any:
    """`atomic_increment(counters, index)`: add 1, and return the value before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        return builder.atomic_rmw("add", _counter(context, builder, counters, *args), one, "acq_rel")

    return types.int64(counters, types.intp), emit


@_instruction
def atomic_advance(_: Any, counters: Any, index: Any, expected: Any) -> Any:
    """`atomic_advance(counters, index, expected)`: add 1 only if the counter is `expected`, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _counter(context, builder, counters, args[0], args[1])
        following = builder.add(args[2], context.get_constant(types.int64, 1))
        return builder.extract_value(builder.cmpxchg(address, args[2], following, "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.intp, types.int64), emit


@_instruction
def yield_core(_: Any) -> Any:
    """`yield_core()`: let another process run, if one is waiting for this core."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        prototype = ir.FunctionType(cgutils.int32_t, [])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "sched_yield"), [])

    return types.none(), emit


def _complex_product(builder: Any, left: Any, right: Any) -> Any:
    """(a + ib) z = a z + b (i z). What is done to `left` alone moves out of a loop in which it stays the same."""
    real = _zipped(builder, left, 0, left, 0)
    signed_imaginary = _zipped(builder, builder.fneg(left), 1, left, 1)
    straight = builder.fmul(real, right, flags=_FUSABLE)
    crossed = builder.fmul(signed_imaginary, _zipped(builder, right, 1, right, 0), flags=_FUSABLE)
    return builder.fadd(straight, crossed, flags=_FUSABLE)


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if left.is_complex and symbol is operator.mul:
                return _complex_product(builder, *args)
            return getattr(builder, instruction)(*args, flags=_FUSABLE)

        return left(left, right), emit

    @overload(symbol, jit_options={"forceinline": True})
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # numba matches this against the lambda
        if not isinstance(left, Vector) or left != right or (left.is_complex and symbol is operator.truediv):
            return None
        return lambda left, right: apply(left, right)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")
