"""Finding out what a device does where its API leaves a choice, by running one small kernel.

The kernel's operators are the device's own instructions, and it loads their operands, so that
no compiler computes the answers. A wrong answer only selects slower, portable code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.backends.device import Device
from vyre.backends.shader.conversion import ShaderConversionPass
from vyre.backends.shader.driver import Driver
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.interface import Interface
from vyre.dialects.operators import Flag
from vyre.dialects.operators.fields import number, pattern
from vyre.dialects.scalars import F32, SUBGROUP_SIZE
from vyre.dialects.syntax import Size

_WORDS = kernel.BufferType(kernel.Layout(kernel.ELEMENTS["u32"], kernel.Space.READ_WRITE))
# Mesa's llvmpipe gives a function this many iterations for all of its loops together.
_LLVMPIPE_ITERATIONS = 65535
_UNEVEN_WORKGROUP = (6, 5, 3)


def describe(
    device: Device[Any], driver: Driver, conversion: ShaderConversionPass
) -> ShaderConversionPass:
    """The conversion with this device's options."""

    def run(body: Callable[..., None], size: Size, words: list[int]) -> list[int]:
        memory = device.allocate(4 * len(words), zeroed=False)
        device.write(memory, np.array(words, np.uint32).view(np.uint8))
        device.load(_binary(conversion, body, size)).dispatch([memory], (1, 1, 1))
        return list(map(int, device.read(memory, 0, memory.nbytes).view(np.uint32)))

    operands = [1 + 2**-12, -1 - 2**-11, 2.0**-100, 2.0**-30, 2.0**-131]
    fused, *tiny = run(_arithmetic, (1, 1, 1), [F32.encode(x) for x in operands])
    threads = range(np.prod(_UNEVEN_WORKGROUP))
    return replace(
        conversion,
        subgroups=driver.fixed_subgroups
        and run(_neighbours, _UNEVEN_WORKGROUP, [0] * len(threads)) == [i ^ 1 for i in threads],
        fused_fma=fused == F32.encode(2.0**-24),
        subnormals=set(tiny) == {F32.encode(2.0**-130)},
        int64=not driver.features.isdisjoint(("shader-int64", "Int64")),
        loop_budget=_LLVMPIPE_ITERATIONS if "llvmpipe" in device.name else 0,
    )


def _binary(
    conversion: ShaderConversionPass, body: Callable[..., None], size: Size
) -> kernel.ObjectOp:
    block = Block(arg_types=[_WORDS])
    builder = kernel.Builder(InsertPoint.at_end(block))
    body(builder, block.args[0])
    builder.insert(kernel.ReturnOp())
    interface = Interface("probe", size, (kernel.default_argument("words", _WORDS),))
    function = kernel.FuncOp(interface, block)
    return kernel.ObjectOp(conversion.TARGET, interface, conversion.print(function))


def _arithmetic(b: kernel.Builder, words: SSAValue) -> None:
    """A sum that only a fused multiply-add keeps, then 2^−130 from normal and subnormal terms."""
    a, c, x, y, z = (number(b.load(words, index, in_bounds=True)) for index in range(5))
    native = partial(kernel.Value.apply, flag=Flag.NATIVE)
    results = (
        native(a, "fma", a, c),
        native(x, "mul", y),
        native(x, "fma", y, native(native(a, "floor"), "sub", 1)),
        native(z, "add", z),
        native(z, "mul", native(a, "ceil")),
    )
    for index, result in enumerate(results):
        b.store(words, index, pattern(result), in_bounds=True)


def _neighbours(b: kernel.Builder, words: SSAValue) -> None:
    """Each thread shuffles in its neighbour's linear index, from the lane it should be in."""
    x, y, z = (b.id(IdKind.LOCAL, axis) for axis in range(3))
    width, height, _ = _UNEVEN_WORKGROUP
    linear = (z * height + y) * width + x
    neighbour = (linear ^ 1) & SUBGROUP_SIZE - 1
    found = b.value(kernel.ShuffleOp(linear.ssa, neighbour.ssa, all_threads=True))
    b.store(words, linear, found, in_bounds=True)
