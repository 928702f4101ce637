"""The attributes that describe gangs, which passes and analyses share with the CPU backend.

A *gang* is a few consecutive threads that one CPU core runs in the lanes of its vector registers,
as in ISPC (Pharr and Mark, 2012). It lies within a subgroup, and stands in for it: code that is
right when 32 threads vote is right when 8 do. These marks change nothing on the reference.
"""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.scalars import SUBGROUP_SIZE

WIDTH = "vyre.gang"
"""On a function: the number of threads in a gang."""
SERIAL = "vyre.serial"
"""On an `if`: the threads that take it run it one after another, as scalar code. None jumps out,
and the other arm gives zeros."""
YIELD = "vyre.yield"
"""On a fence: the gang may be waiting, so the others of its workgroup take their turns."""

WIDTHS = [1 << bits for bits in range(SUBGROUP_SIZE.bit_length())]


def gang_width(function: kernel.FuncOp) -> int:
    """The threads in a gang. Until gangs are formed, each thread is alone."""
    mark = function.attributes.get(WIDTH)
    return mark.value.data if isinstance(mark, IntegerAttr) and mark.value.data in WIDTHS else 1


def set_gang_width(function: kernel.FuncOp, width: int) -> None:
    function.attributes[WIDTH] = IntegerAttr(width, i32)


def is_serial(op: Operation) -> bool:
    return SERIAL in op.attributes


def suspends(op: Operation) -> bool:
    """Whether a gang stops at an op, for the core to run another."""
    return type(op) is kernel.BarrierOp or YIELD in op.attributes


def varies_along_x(op: Operation) -> bool:
    """Whether an op is an id that changes along a row of the grid."""
    if type(op) is not kernel.IdOp or op.kind.data is IdKind.WORKGROUP_COUNT:
        return False
    return op.axis.data == 0 or op.kind.data is IdKind.LINEAR
