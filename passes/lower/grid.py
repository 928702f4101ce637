"""The grid of a lowered kernel: its last id, and the buffers from which it is inferred."""

from __future__ import annotations

from enum import IntEnum, auto

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel, program, tile
from vyre.dialects.attributes import IdKind, Threads
from vyre.dialects.kernel import OPERATOR_NAMES
from vyre.dialects.operators import INTEGER_CASTS
from vyre.passes.base import walk
from vyre.passes.edits import redirect
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import Fault
from vyre.passes.lower.types import Typed, typed
from vyre.passes.thread_guard import last_thread

_KEEP_STRIDE = {"min", "max", "select", *INTEGER_CASTS}


class _Dependence(IntEnum):
    """How a value follows the thread's ids, other than through memory."""

    UNIT = auto()
    """It is the global id plus an offset."""
    OTHER = auto()


def _last_id(cx: Lowering, op: program.LastIdOp) -> Typed:
    if (axis := op.axis.data) > 2:
        raise Fault("E-AXIS", f"there is no axis {axis}")
    last = cx.b.id(IdKind.WORKGROUP_COUNT, axis) * cx.workgroup[axis] - 1
    cx.last_ids.append((axis, last.ssa))
    return typed(last.ssa)


HANDLERS: dict[type, Handler] = {program.LastIdOp: _last_id}


def describe_grid(cx: Lowering, function: kernel.FuncOp, threads: Threads) -> None:
    """Apply the rules of a kernel that states its `threads`."""
    function.update(threads=threads)
    for axis, whole in cx.last_ids if threads is Threads.EXACT else ():
        uses = list(whole.uses)
        if isinstance(op := whole.owner, Operation) and function.is_ancestor(op):
            b = kernel.Builder.after(op)
            redirect(uses, b[whole].apply("min", last_thread(b, function, axis)).ssa)
    _choose_sizing_buffers(function)


def _choose_sizing_buffers(function: kernel.FuncOp) -> None:
    """An inferred grid has a thread for each element of the longest buffer that ids index.

    A buffer that is only read, and at another stride, counts only if there is no other: a matrix
    whose rows are summed, say, needs no thread for each item. Where a workgroup shares out the
    work, the buffers that would size a blob's grid count too. Lengths say nothing of a second axis,
    or of the workgroups that tiles need.
    """
    follows: dict[SSAValue, _Dependence] = {}
    accesses: list[kernel.AccessOp] = []
    for op in walk(function.body):
        if type(op) is kernel.IdOp and op.kind.data in (IdKind.GLOBAL, IdKind.WORKGROUP):
            if op.axis.data:
                function.update(infers_grid=False)
                return
            is_global = op.kind.data is IdKind.GLOBAL
            follows[op.result] = _Dependence.UNIT if is_global else _Dependence.OTHER
        elif type(op) is kernel.IndexOp and len(op.results) == 1:
            follows[op.results[0]] = _Dependence.UNIT
        elif isinstance(op, kernel.IndexOp | tile.BoxOp) or _follows_on_a_later_axis(op, follows):
            function.update(infers_grid=False)
            return
        elif not follows.keys().isdisjoint(op.operands):
            _spread(op, follows)
            if isinstance(op, kernel.AccessOp) and op.index in follows:
                accesses.append(op)
    accesses = [op for op in accesses if op.buffer.owner is function.body]
    chief = [op for op in accesses if op.writes or follows[op.index] is _Dependence.UNIT]
    cooperates = function.interface.threads is Threads.ROUNDED
    if sizing := {op.buffer for op in chief or accesses}:
        for value in function.body.args:
            is_kept = cooperates and function.argument_of(value).sizes_grid
            function.describe(value, sizes_grid=is_kept or value in sizing)


def _follows_on_a_later_axis(op: Operation, follows: dict[SSAValue, _Dependence]) -> bool:
    """An array's length is that of its first axis."""
    is_argument = type(op) is kernel.LinearizeOp and op.metadata is not None
    return is_argument and not follows.keys().isdisjoint(op.operands[1:])


def _spread(op: Operation, follows: dict[SSAValue, _Dependence]) -> None:
    """Note what an op makes of operands that follow the ids. A condition passes nothing on."""
    if name := OPERATOR_NAMES.get(type(op)):
        moving = [follows[x] for x in op.operands[name == "select" :] if x in follows]
        is_offset = name == "add" or (name == "sub" and op.operands[0] in follows)
        if moving:
            keeps_stride = name in _KEEP_STRIDE or (is_offset and len(moving) == 1)
            follows[op.results[0]] = max(moving) if keeps_stride else _Dependence.OTHER
    elif type(op) is kernel.LinearizeOp and op.operands[0] in follows:
        follows[op.result] = follows[op.operands[0]]
    elif isinstance(op, kernel.LoopLikeOp):
        for start, argument in zip(op.starts, op.body.args, strict=True):
            if start in follows:
                follows[argument] = follows[start]
    elif type(op) is kernel.YieldOp and op.parent and (branch := op.parent_op()):
        pairs = zip(op.operands, branch.results, strict=True)
        follows.update({result: follows[x] for x, result in pairs if x in follows})
