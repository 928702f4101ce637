"""Specialising a kernel for launches of about one size, so that its integers narrow.

`row * width + column` needs 64 bits in general, and 32 if the grid and `width` are below 2^15. A
variant states such bounds in its interface, where the range analysis reads them and the launcher
checks them. They start from the sizes of an actual launch, and grow for as long as the narrowing
stays as good, so that few launches need a variant of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vyre.common.errors import InputError
from vyre.dialects import kernel
from vyre.dialects.interface import CALLER_BUFFERS, Argument, Interface, Role
from vyre.dialects.syntax import size_of
from vyre.passes.base import KernelPass
from vyre.passes.optimize.narrow import Narrowing, has_wide_integers

_MOST_BITS = 30
"""The sum of two such numbers still fits in an i32."""
_MODEST_BITS = 6


def size_class(number: int) -> int:
    """The number's bit length, with its sign."""
    return -number.bit_length() if number < 0 else number.bit_length()


def _bounded_argument(argument: Argument, size: int, bits: int) -> Argument:
    is_integer = argument.role is Role.SCALAR and np.dtype(argument.dtype).kind in "iu"
    is_length = argument.role in (*CALLER_BUFFERS, Role.EXTENT, Role.SHAPE)
    if not (is_integer or is_length) or bits > _MOST_BITS + 1:
        return argument
    highest = (1 << bits) - 1
    return replace(argument, bounds=(min(size, 1) if size >= 0 else -highest, highest))


def _bounded(function: kernel.FuncOp, sizes: Sequence[int], bits: Sequence[int]) -> Interface:
    """The interface for launches whose sizes have these signs, and at most so many bits."""
    interface = function.interface
    grid = [
        max((1 << n) // extent, 1) for n, extent in zip(bits, interface.workgroup, strict=False)
    ]
    arguments = list(interface.arguments)
    for k, (size, most) in enumerate(zip(sizes[3:], bits[3:], strict=True)):
        value = function.body.args[k]
        is_buffer = arguments[k].role in CALLER_BUFFERS
        if not is_buffer or kernel.layout_of(value).element.bits == arguments[k].bits:
            arguments[k] = _bounded_argument(arguments[k], size, most)
    return replace(interface, most_workgroups=size_of(grid), arguments=tuple(arguments))


@dataclass(frozen=True)
class SpecializeSizesPass(KernelPass):
    """Bound the grid and the arguments around those of one launch, for `vyre-narrow-integers`.

    Without `sizes`, it only says in the interface whether a small launch would gain.
    """

    name = "vyre-specialize-sizes"
    sizes: tuple[int, ...] = ()
    """The bit length and sign of the threads on each axis, then of each length and integer."""

    def run(self, function: kernel.FuncOp) -> None:
        if function.interface.most_workgroups is not None or not has_wide_integers(function):
            return
        count = 3 + len(function.interface.given_arguments)
        sizes = self.sizes or (_MODEST_BITS,) * count
        if len(sizes) != count:
            fix = "give one for each of the three axes, and one for each argument."
            raise InputError(f"there are {len(sizes)} sizes, not {count}", code="E-OPTION", fix=fix)

        def cost(bits: Sequence[int]) -> int:
            return Narrowing(function, _bounded(function, sizes, bits)).cost

        bits = [min(abs(size), 64) for size in sizes]
        if not self.sizes:
            general = Narrowing(function).cost
            function.update(narrows=general > 0 and cost(bits) < general)
            return
        least, widest = cost(bits), [max(n, _MOST_BITS) for n in bits]
        if cost(widest) > least:
            for k in range(count):
                if cost(trial := [*bits[:k], widest[k], *bits[k + 1 :]]) <= least:
                    bits = trial
            for step in (8, 4, 2, 1):
                trial = [min(n + step, most) for n, most in zip(bits, widest, strict=True)]
                if cost(trial) <= least:
                    bits = trial
        else:
            bits = widest
        bounded = _bounded(function, sizes, bits)
        function.update(most_workgroups=bounded.most_workgroups, arguments=bounded.arguments)
