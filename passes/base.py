"""The base of passes on lowered IR, and the walks that many of them make."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from vyre.common.errors import CompileError
from vyre.dialects import kernel, program
from vyre.dialects.base import blocks_of, ops_in, place_of

OpT = TypeVar("OpT", bound=Operation)


@dataclass(frozen=True)
class KernelPass(ModulePass, ABC):
    """A pass that rewrites each `vyre.kernel.func` of a module."""

    @abstractmethod
    def run(self, function: kernel.FuncOp) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for child in op.ops:
            if isinstance(child, program.KernelOp):
                raise CompileError(
                    f"`{self.name}` works on `vyre.kernel`, and this program is not lowered",
                    code="E-NOT-LOWERED",
                    fix="run `vyre-lower` first.",
                    place=place_of(child),
                )
        for function in kernel.functions_of(op):
            self.run(function)


@dataclass(frozen=True)
class RewritePass(KernelPass, ABC):
    """A pass that says whether it changed anything, so that needless clean-up can be skipped."""

    @abstractmethod
    def rewrite(self, function: kernel.FuncOp) -> bool: ...

    def run(self, function: kernel.FuncOp) -> None:
        self.rewrite(function)


def walk(block: Block) -> list[Operation]:
    """Every op under a block, in pre-order: a list, so the IR may change meanwhile."""
    ops, stack = [], [block.first_op]
    while stack:
        op = stack.pop()
        while op is not None:
            ops.append(op)
            if op.regions:
                stack += [op.next_op, *[inner.first_op for inner in reversed(blocks_of(op))]]
                break
            op = op.next_op
    return ops


def ops_of(function: kernel.FuncOp, kind: type[OpT]) -> list[OpT]:
    """The function's ops of one kind, in pre-order."""
    # `isinstance` is slow on abstract base classes, which all xDSL ops are.
    return [op for op in walk(function.body) if kind in type(op).__mro__]  # type: ignore[misc]


def statements(block: Block) -> list[Operation]:
    """A block's ops, without its terminator."""
    return list(ops_in(block))[:-1]


def mark_around(op: Operation, marked: set[Operation], stop: Operation) -> None:
    """Add an op to a set, with all the ops around it that are inside `stop`."""
    at: Operation | None = op
    while at is not None and at is not stop and at not in marked:
        marked.add(at)
        at = at.parent_op()
