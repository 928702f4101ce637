"""The inliner of `vyre.kernel`: each call of a `device_func` becomes a copy of its body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import CallSiteLoc, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, place_of
from vyre.dialects.program.limits import MAX_INLINED_OPS, MAX_TOTAL_NESTING
from vyre.dialects.scalars import BOOL
from vyre.passes import edits
from vyre.passes.base import statements, walk
from vyre.passes.cloning import Copies, copy, copy_block


@dataclass(frozen=True)
class InlinePass(ModulePass):
    """Replace each call of a `device_func` by its body, and erase the functions.

    A call of any other name stays. Recursion is refused.
    """

    name = "vyre-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [child for child in op.ops if isinstance(child, kernel.DeviceFuncOp)]
        if not functions:
            return
        for function in functions:
            _return_at_end(function)
        graph = _CallGraph(op, functions)
        for root in graph.roots:
            calls, storage = graph.calls_in(root), Copies()
            while calls:
                call = calls.pop()
                calls += graph.inline(call, root, storage)
        for function in functions:
            edits.erase(function)


class _Size(NamedTuple):
    """The size of a body, with its calls inlined."""

    ops: int
    nesting: int


class _CallGraph:
    """Who calls whom in a module. Recursion and blow-ups are refused before they cost anything."""

    def __init__(self, module: ModuleOp, functions: Sequence[kernel.DeviceFuncOp]) -> None:
        self.functions: dict[str, kernel.DeviceFuncOp] = {}
        for function in functions:
            if self.functions.setdefault(function.symbol_name, function) is not function:
                message = f"two functions have the name {function.symbol_name!r}"
                raise _error(function, "E-DUPLICATE", message, "rename one.")
        self.roots = [op for op in module.ops if not isinstance(op, kernel.DeviceFuncOp)]
        callees = {op: [*map(self._callee, self.calls_in(op))] for op in module.ops}
        try:
            bottom_up = list(TopologicalSorter(callees).static_order())
        except CycleError as error:
            function = error.args[1][0]
            message = f"{function.symbol_name!r} calls itself, so it cannot be inlined"
            raise _error(function, "E-RECURSION", message, "use a loop.") from None
        self._sizes: dict[Operation, _Size] = {}
        for op in bottom_up:
            self._sizes[op] = self._measure(op)
        for root in filter(callees.get, self.roots):
            _check_limits(root, self._sizes[root])

    def calls_in(self, op: Operation) -> list[kernel.CallOp]:
        """The calls of this module's functions under an op."""
        calls = (inner for inner in op.walk() if isinstance(inner, kernel.CallOp))
        return [call for call in calls if call.callee.data in self.functions]

    def _callee(self, call: kernel.CallOp) -> kernel.DeviceFuncOp:
        function = self.functions[call.callee.data]
        wanted = function.body.arg_types, function.returns.data
        if (call.operand_types, call.result_types) != wanted:
            takes, gives = (", ".join(map(str, types)) for types in wanted)
            message = f"{function.symbol_name!r} takes ({takes}) and gives ({gives})"
            raise _error(call, "E-CALL", message, "give the call these types.")
        return function

    def _measure(self, op: Operation) -> _Size:
        if isinstance(op, kernel.CallOp) and op.callee.data in self.functions:
            ops, nesting = self._sizes[self.functions[op.callee.data]]
            return _Size(ops, nesting - 1)
        inner = [self._measure(child) for block in blocks_of(op) for child in block.ops]
        nesting = max((size.nesting + 1 for size in inner), default=0)
        return _Size(1 + sum(size.ops for size in inner), nesting)

    def inline(self, call: kernel.CallOp, root: Operation, storage: Copies) -> list[kernel.CallOp]:
        """Replace one call, and give the calls that came with the copy.

        What a function declares moves to the top of the root, once: its calls never overlap.
        """
        original = self.functions[call.callee.data].body
        body = copy_block(original, {})
        for op, twin in zip(original.ops, list(body.ops), strict=True):
            if not isinstance(op, kernel.StorageOp):
                continue
            if op.result not in storage:
                copy(kernel.Builder.at_start(root), [op], storage)
            if type(op) is kernel.AllocOp and op.uninitialized is None:
                kernel.Builder.before(twin).insert(kernel.ClearOp(storage[op.result]))
            edits.replace(twin, storage[op.result])
        for parameter, argument in zip(body.args, call.operands, strict=True):
            parameter.replace_all_uses_with(argument)
        for op in walk(body):
            op.location = CallSiteLoc(op.location, call.location)
        code, end = statements(body), kernel.terminator_of(body)
        edits.move_before(code, call)
        edits.replace(call, *end.operands)
        edits.erase(end)
        return [inner for op in code for inner in self.calls_in(op)]


def _error(op: Operation, code: str, message: str, fix: str) -> CompileError:
    return CompileError(message, code=code, fix=fix, place=place_of(op))


def _check_limits(root: Operation, size: _Size) -> None:
    excesses = {
        "V019": size.ops > MAX_INLINED_OPS and f"has more than {MAX_INLINED_OPS:,} ops",
        "V018": size.nesting > MAX_TOTAL_NESTING and f"nests more than {MAX_TOTAL_NESTING} deep",
    }
    for code, excess in excesses.items():
        if excess:
            message = f"with its calls inlined, the kernel {excess}"
            raise _error(root, code, message, "split it, or turn repeated calls into a loop.")


def _returns_in(block: Block) -> list[kernel.ReturnOp]:
    return [op for op in walk(block) if isinstance(op, kernel.ReturnOp)]


def _jump_instead(op: Operation, *values: SSAValue) -> None:
    kernel.Builder.before(op).insert(kernel.BreakOp(*values))
    edits.erase(op)


def _return_at_end(function: kernel.DeviceFuncOp) -> None:
    """Give a function one `return`, at its end. Early ones break out of a loop that runs once."""
    body = function.body
    if _returns_in(body) == [body.last_op]:
        return
    code = [op for op in body.ops if not isinstance(op, kernel.StorageOp)]
    once = Block(arg_types=function.returns)
    for op in code:
        op.detach()
        once.add_op(op)
    b = kernel.Builder(InsertPoint.at_end(body), function.location)
    placeholders = edits.zeros(b, once.args)
    wrapper = b.insert(kernel.LoopOp(placeholders, once))
    b.insert(kernel.ReturnOp(*wrapper.results))
    loops = [op for op in walk(once) if isinstance(op, kernel.LoopLikeOp)]
    for loop in reversed(loops):
        if returns := _returns_in(loop.body):
            _return_after(loop, returns, placeholders)
    for op in _returns_in(once):
        _jump_instead(op, *op.operands)


def _return_after(
    loop: kernel.LoopLikeOp, returns: Sequence[kernel.ReturnOp], placeholders: Sequence[SSAValue]
) -> None:
    """Have a loop break where it returned, with a flag and the results, and return after it."""
    b = kernel.Builder.before(loop)
    unset, carried = [b.ssa(False, BOOL), *placeholders], loop.carried
    for jump in kernel.jumps_of(loop):
        jump.operands = [*jump.operands, *unset]
    for op in returns:
        _jump_instead(op, *carried, b.ssa(True, BOOL), *op.operands)
    for value in unset:
        loop.body.insert_arg(value.type, len(loop.body.args))
    loop = edits.add_results(loop, [value.type for value in unset], unset)
    returned, *results = loop.results[len(carried) :]
    b = kernel.Builder.after(loop)

    def leave() -> None:
        b.insert(kernel.ReturnOp(*results))

    b.if_(returned, leave)
