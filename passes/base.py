"""The base of passes on lowered IR, and the edits that many of them make."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from vyre.dialects import kernel, program
from vyre.dialects.base import place_of
from vyre.dialects.errors import CompileError

OpT = TypeVar("OpT", bound=Operation)


@dataclass(frozen=True)
class KernelPass(ModulePass, ABC):
    """A pass that rewrites each `vyre.kernel.func` of a module."""

    @abstractmethod
    def run(self, function: kernel.FuncOp) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in lowered_functions(op, self.name):
            self.run(function)


def lowered_functions(module: ModuleOp, user: str) -> Sequence[kernel.FuncOp]:
    """The module's kernel functions. It is an error for a program to be still unlowered."""
    for op in module.ops:
        if isinstance(op, program.KernelOp):
            raise CompileError(
                f"`{user}` works on `vyre.kernel`, and this program is not lowered",
                code="E-NOT-LOWERED",
                fix="run `vyre-lower` first.",
                place=place_of(op),
            )
    return kernel.functions_of(module)


def walk(block: Block) -> Iterator[Operation]:
    """Every op under a block, in pre-order, at a cost that does not grow with the depth."""
    stack: list[Operation | None] = [block.first_op]
    while stack:
        if (op := stack.pop()) is not None:
            stack.append(op.next_op)
            if op.regions:
                stack += [region.block.first_op for region in reversed(op.regions)]
            yield op


def ops_of(function: kernel.FuncOp, kind: type[OpT]) -> list[OpT]:
    """The function's ops of one kind, in pre-order: a list, so the IR may change meanwhile."""
    # `isinstance` is slow on abstract base classes, which all xDSL ops are.
    return [op for op in walk(function.body) if kind in type(op).__mro__]  # type: ignore[misc]


def replace(op: Operation, *values: SSAValue | kernel.Value) -> None:
    """Erase an op, and give its users these values in place of its results."""
    for result, value in zip(op.results, values, strict=True):
        new = value.ssa if isinstance(value, kernel.Value) else value
        if new.name_hint is None and result.name_hint is not None:
            new.name_hint = result.name_hint
        result.replace_all_uses_with(new)
    op.detach()
    op.erase()
