"""Inlining the calls that will run on the device, while their arguments are still memrefs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import CallSiteLoc, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from vyre.common.errors import CompileError
from vyre.dialects.base import place_of
from vyre.dialects.program.limits import MAX_INLINED_OPS
from vyre.passes.edits import replace
from vyre.passes.upstream.base import is_on_device
from vyre.passes.upstream.builder import Builder
from vyre.passes.upstream.symbols import name_of, target_of

_PARALLEL = ("scf.parallel", "linalg.generic")


def _callee(op: Operation) -> Operation | None:
    """The function that an op calls, if its body is one block."""
    callee = target_of(op) if op.name == "func.call" else None
    return callee if callee is not None and len(callee.regions[0].blocks) == 1 else None


def _is_in_parallel_loop(op: Operation | None) -> bool:
    return op is not None and (op.name in _PARALLEL or _is_in_parallel_loop(op.parent_op()))


class _Inliner:
    def __init__(self) -> None:
        self.sizes: dict[Operation, float] = {}

    def size(self, function: Operation) -> float:
        """The number of a function's ops with all calls inlined; infinite if it is recursive."""
        if function not in self.sizes:
            self.sizes[function] = math.inf
            callees = map(_callee, function.walk())
            self.sizes[function] = sum(self.size(each) if each else 1 for each in callees)
        return self.sizes[function]

    def inline(self, call: Operation, callee: Operation) -> None:
        b, last = Builder.before(call), call.prev_op
        results = b.inline(callee.regions[0].block, call.operands)
        copies = [*takewhile(lambda op: op is not last, _before(call))]
        replace(call, *results)
        for op in [inner for copy in copies for inner in copy.walk()]:
            op.location = CallSiteLoc(op.location, b.location)
            if inner_callee := _callee(op):
                self.inline(op, inner_callee)


def _before(op: Operation) -> Iterator[Operation]:
    while (previous := op.prev_op) is not None:
        yield (op := previous)


@dataclass(frozen=True)
class InlineDeviceCallsPass(ModulePass):
    """Inline each `func.call` in a kernel or in a parallel loop. Host functions stay."""

    name = "vyre-inline-device-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        inliner = _Inliner()
        for call, callee in [(each, callee) for each in op.walk() if (callee := _callee(each))]:
            if not (is_on_device(call) or _is_in_parallel_loop(call)):
                continue
            if (size := inliner.size(callee)) <= MAX_INLINED_OPS:
                inliner.inline(call, callee)
            elif is_on_device(call):
                is_recursive = size == math.inf
                cause = "is recursive" if is_recursive else f"has over {MAX_INLINED_OPS:,} ops"
                raise CompileError(
                    f"@{name_of(callee)} {cause}, so a kernel cannot inline it",
                    code="E-RECURSION" if is_recursive else "V019",
                    fix="use a loop.",
                    place=place_of(call),
                )
