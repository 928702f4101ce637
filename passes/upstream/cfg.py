"""Blocks and branches as structured control flow.

The blocks run in reverse post-order, each under a test of `next`, the number of the block to run.
Whatever one block hands to another is carried beside it. Only a graph with a cycle needs the loop:

    entry block
    while next != exit:
        if next == 1: block 1
        if next == 2: block 2
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, scf, ub
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.post_order import PostOrderIterator
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from vyre.dialects.upstream import is_upstream
from vyre.dialects.upstream.base import segments
from vyre.passes.upstream.builder import Builder, Values
from vyre.passes.upstream.errors import unsupported

BRANCHES = ("cf.br", "cf.cond_br", "cf.switch")
State = dict[Any, SSAValue]
"""Keyed by `"next"`, by the position of each result, and by each value that crosses blocks."""


def _edges(b: Builder, op: Any, flag: Any) -> list[tuple[SSAValue | None, Block, Values]]:
    """A branch's successors, with their conditions and operands. The last has no condition."""
    if op.name == "cf.br":
        return [(None, op.successors[0], op.operands)]
    _, first, others = segments(op)
    if op.name == "cf.cond_br":
        return [(flag, op.successors[0], first), (None, op.successors[1], others)]
    starts = list(accumulate(op.case_operand_segments.get_values(), initial=0))
    cases = op.case_values.get_values() if op.case_values else ()
    tests = [
        b.result(arith.CmpiOp(flag, b.constant(IntegerAttr(k, flag.type)), "eq")) for k in cases
    ]
    edges = [
        (test, op.successors[k + 1], others[starts[k] : starts[k + 1]])
        for k, test in enumerate(tests)
    ]
    return [*edges, (None, op.successors[0], first)]


def _is_used_elsewhere(value: SSAValue, block: Block) -> bool:
    return any(not block.is_ancestor(use.operation) for use in value.uses)


class _Structurizer:
    def __init__(self, region: Region, owner: Operation) -> None:
        self.entry, *self.blocks = reversed(list(PostOrderIterator(region.blocks[0])))
        self.numbers = {block: k for k, block in enumerate(self.blocks, 1)}
        self.ends: dict[Block, Any] = {block: block.last_op for block in (self.entry, *self.blocks)}
        self.exit: Any = next((end for end in self.ends.values() if end.name not in BRANCHES), None)
        self.body = Block(arg_types=self.entry.arg_types)
        self.b = Builder(InsertPoint.at_end(self.body), owner.location)
        self.fixed: dict[SSAValue, SSAValue] = dict(
            zip(self.entry.args, self.body.args, strict=True)
        )
        """The copies of the entry block's values, which are in scope everywhere."""

    def run(self, block: Block, state: State) -> State:
        """Copy a block, and give the state after its terminator."""
        b, (*ops, end) = self.b, block.ops
        copies = self.fixed if block is self.entry else self.fixed | state
        b.copy(ops, copies)
        state = {key: copies.get(key, value) for key, value in state.items()}
        operands = [copies.get(value, value) for value in end.operands]
        if end.name not in BRANCHES:
            return state | {"next": self.number(0)} | dict(enumerate(operands))

        def follow(edges: Sequence[tuple[SSAValue | None, Block, Values]]) -> Values:
            (condition, target, passed), *rest = edges
            arguments = dict(zip(target.args, (copies.get(x, x) for x in passed), strict=True))
            taken = [*(state | arguments | {"next": self.number(self.numbers[target])}).values()]
            return taken if condition is None else b.if_(condition, lambda: taken, follow(rest))

        return dict(zip(state, follow(_edges(b, end, operands and operands[0])), strict=True))

    def number(self, block: int) -> SSAValue:
        return self.b.constant(IntegerAttr(block, i32))

    def is_next(self, state: State, predicate: str, block: int) -> SSAValue:
        return self.b.result(arith.CmpiOp(state["next"], self.number(block), predicate))

    def sweep(self, state: State) -> State:
        for block, number in self.numbers.items():
            run = lambda: [*self.run(block, state).values()]  # noqa: B023, E731
            values = self.b.if_(self.is_next(state, "eq", number), run, [*state.values()])
            state = dict(zip(state, values, strict=True))
        return state

    def build(self) -> Block:
        b = self.b
        types: dict[Any, Attribute] = {"next": i32}
        types |= enumerate(self.exit.operand_types)
        for block in self.blocks:
            results = (x for op in block.ops for x in op.results if _is_used_elsewhere(x, block))
            types |= {value: value.type for value in (*block.args, *results)}
        undefined = {key: b.result(ub.PoisonOp(type)) for key, type in types.items()}
        state = self.run(self.entry, undefined)
        edges = ((k, to) for block, k in self.numbers.items() for to in self.ends[block].successors)
        if any(self.numbers[to] <= k for k, to in edges):
            with b.inside(test := Block(arg_types=types.values())):
                continues = self.is_next({"next": test.args[0]}, "ne", 0)
                b.insert(scf.ConditionOp(continues, *test.args))
            body = b.region(
                test.arg_types,
                lambda *values: [*self.sweep(dict(zip(types, values, strict=True))).values()],
            )
            loop = b.insert(scf.WhileOp([*state.values()], test.arg_types, Region(test), body))
            state = dict(zip(types, loop.results, strict=True))
        else:
            state = self.sweep(state)
        b.insert(self.exit.create(operands=[state[k] for k in range(len(self.exit.operands))]))
        return self.body


@dataclass(frozen=True)
class StructurizePass(ModulePass):
    """Turn each region of several blocks into one block of `scf.if` and `scf.while`."""

    name = "vyre-structurize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for owner in [each for each in op.walk(region_first=True) if is_upstream(each)]:
            for region in (region for region in owner.regions if len(region.blocks) > 1):
                if (structurizer := _Structurizer(region, owner)).exit is None:
                    raise unsupported(owner, "has blocks that never return", "give it an exit.")
                body = structurizer.build()
                for block in list(region.blocks):
                    region.detach_block(block).drop_all_references()
                region.add_block(body)
