"""What kernels are written with, and their compilation. Memory access assumes a little-endian processor."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.extending import intrinsic

from haulage.machine_code import target_machine

Function = TypeVar("Function", bound=Callable[..., Any])
_WORD = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()


def kernel(function: Function) -> Function:
    """Marks an entry point. All its arguments and its result are 64-bit integers."""
    function.is_kernel = True  # type: ignore[attr-defined]
    return function


def helper(function: Function) -> Function:
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)(function))


def _instruction(arity: int, emit: Callable[..., Any]) -> Callable[..., int]:
    """A function of integers whose body is the LLVM code that `emit` builds."""
    signature = numba.int64(*[numba.int64] * arity)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *arguments) or _WORD(0)

    typers = {
        1: lambda context, a: (signature, generate),
        2: lambda context, a, b: (signature, generate),
        3: lambda context, a, b, c: (signature, generate),
    }
    return cast(Callable[..., int], intrinsic(typers[arity]))


def _loader(bits: int, *, big_endian: bool = False) -> Callable[..., int]:
    def emit(builder: Any, address: Any) -> Any:
        value = builder.load(builder.inttoptr(address, ir.IntType(bits).as_pointer()), align=1)
        return builder.sext(builder.bswap(value) if big_endian else value, _WORD)

    return _instruction(1, emit)


def _storer(bits: int, *, big_endian: bool = False) -> Callable[..., int]:
    def emit(builder: Any, address: Any, value: Any) -> None:
        value = builder.trunc(value, ir.IntType(bits))
        pointer = builder.inttoptr(address, ir.IntType(bits).as_pointer())
        builder.store(builder.bswap(value) if big_endian else value, pointer, align=1)

    return _instruction(2, emit)


def _emit_copy(builder: Any, to: Any, source: Any, length: Any) -> None:
    memcpy = builder.module.declare_intrinsic("llvm.memcpy", [_BYTES, _BYTES, _WORD])
    builder.call(memcpy, [builder.inttoptr(to, _BYTES), builder.inttoptr(source, _BYTES), length, ir.IntType(1)(0)])


def _emit_high_product(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide(64)), _WORD)


# Loads extend the sign.
load8, load16, load32, load64 = (_loader(bits) for bits in (8, 16, 32, 64))
store8, store16, store32, store64 = (_storer(bits) for bits in (8, 16, 32, 64))
load16_be, load32_be, load64_be = (_loader(bits, big_endian=True) for bits in (16, 32, 64))
store16_be, store32_be, store64_be = (_storer(bits, big_endian=True) for bits in (16, 32, 64))
copy = _instruction(3, _emit_copy)

# Numba's own operators tell LLVM that they never overflow. These wrap around, and take their operands as unsigned.
wrapping_add = _instruction(2, lambda builder, left, right: builder.add(left, right))
wrapping_multiply = _instruction(2, lambda builder, left, right: builder.mul(left, right))
high_product = _instruction(2, _emit_high_product)
divide = _instruction(2, lambda builder, left, right: builder.udiv(left, right))
below = _instruction(2, lambda builder, left, right: builder.zext(builder.icmp_unsigned("<", left, right), _WORD))


@helper
def is_null(validity: int, position: int) -> bool:
    """Reads an Arrow validity bitmap, whose address is 0 where all values are valid."""
    return validity != 0 and (load8(validity + (position >> 3)) >> (position & 7)) & 1 == 0


def object_code(module_name: str, machine: Any) -> bytes:
    """The module's kernels as one object file, each under the symbol `module.kernel`."""
    linked = llvm.parse_assembly("")
    for name, function in vars(importlib.import_module(module_name)).items():
        if not getattr(function, "is_kernel", False):
            continue
        signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
        compiled = numba.cfunc(signature, error_model="numpy")(function)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        for part in module.functions:
            if part.name == compiled.native_name:
                part.name = f"{module_name}.{name}"
            elif not part.is_declaration:
                part.linkage = "internal"
        linked.link_in(module)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(linked, builder)
    needed = [part.name for part in linked.functions if part.is_declaration and not part.name.startswith("llvm.")]
    assert not needed, f"kernels must not call into Numba's runtime: {needed}"
    return bytes(machine.emit_object(linked))


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code(sys.argv[1], target_machine()))
