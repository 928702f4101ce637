"""The dependence graph along which divergence spreads.

A node stands for a value, or for the set of threads that get to some point. An edge says that if
threads disagree on one node, they may disagree on the other. `None` is the node of what is always
uniform, and an operator shares the node of its only varying operand, so the graph stays small.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import ConstantLike, is_side_effect_free

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.operators import INTEGER_CASTS
from vyre.dialects.scalars import INTEGERS, SUBGROUP_SIZE, U32, Scalar
from vyre.passes.analysis.affine import linear
from vyre.passes.analysis.kinds import KINDS, Kind, is_speculatable, sync_scope
from vyre.passes.analysis.uniformity.epochs import Epochs
from vyre.passes.gangs import is_serial

WIDTH = {scope: width for width, scope in enumerate(Scope)}
"""Scopes in order: threads that agree at one agree at all narrower ones."""

_SUBGROUP, _WORKGROUP, _GRID = WIDTH.values()


class Node:
    """A value or a set of threads. Threads always agree on it at scopes narrower than `floor`.

    `reason` is the note that it adds to a chain of causes.
    """

    __slots__ = ("floor", "op", "reason", "users")

    def __init__(self, op: Operation | None = None, reason: str = "", floor: int = 0) -> None:
        self.op, self.reason, self.floor = op, reason, floor
        self.users: list[Node] = []

    def follow(self, *inputs: Node | None) -> Node:
        for node in inputs:
            if node is not None:
                node.users.append(self)
        return self


def _merge(*inputs: Node | None) -> Node | None:
    only = None
    for node in inputs:
        if only is None:
            only = node
        elif node is not None and node is not only:
            return Node().follow(*dict.fromkeys(inputs))
    return only


def _link(op: Operation, reason: str, *inputs: Node | None) -> Node | None:
    return Node(op, reason).follow(*inputs) if any(inputs) else None


class Reach(NamedTuple):
    """Which threads get somewhere: of those that have not returned, and of all."""

    living: Node | None = None
    everyone: Node | None = None

    def then(self, other: Reach) -> Reach:
        return Reach(*map(_merge, self, other))


class Control(NamedTuple):
    """Which threads start this iteration of the innermost loop, and which of those get to an op."""

    iteration: Reach = Reach()
    within: Reach = Reach()


class _Exits:
    """The jumps and returns in a loop's body, each with the threads that take it."""

    def __init__(self) -> None:
        self.jumps: list[tuple[Operation, Reach]] = []
        self.returns: list[Node | None] = []


def tested_by(op: Operation) -> Sequence[SSAValue]:
    """The condition of an `if`, the bounds of a `for`, and nothing for a `loop`."""
    return op.operands[: {kernel.IfOp: 1, kernel.ForOp: 2}.get(type(op), 0)]


def _is_same(values: Iterable[SSAValue]) -> bool:
    keys = {value if (bits := kernel.constant_bits(value)) is None else bits for value in values}
    return len(keys) <= 1


def _is_whole_subgroups(value: SSAValue, size: int) -> bool:
    """Whether an integer is a multiple of the subgroup size. Casts keep the bits that tell."""
    name, operands = kernel.operator_of(value)
    if name in INTEGER_CASTS and Scalar.of(operands[0]) in INTEGERS:
        return _is_whole_subgroups(operands[0], size)
    return linear(value).is_multiple_of(size)


def _ignores_low_bits(name: str, position: int, constant: int, size: int) -> bool:
    """Whether an operator with a constant operand ignores the other's bits below `size`."""
    if name == "shr":
        return position == 0 and 1 << constant % U32.bits >= size
    if name in (("le", "gt", "or"), ("lt", "ge", "or"))[position]:
        return constant % size == size - 1
    dividing = (("lt", "ge", "and", "div"), ("le", "gt", "and"))[position]
    return name in dividing and constant % size == 0


class Graph:
    """The graph of a function, built in one walk.

    With `predicated`, threads are taken to run on, idle, through code that they would have skipped.
    They then hold nothing useful for the results of a branch or a loop, or for a promised value.
    """

    def __init__(self, function: kernel.FuncOp, predicated: bool, gang: int = 0) -> None:
        self.values: dict[SSAValue, Node | None] = dict.fromkeys(function.body.args)
        self.branches: dict[Operation, Node | None] = {}
        self.controls: dict[Operation, Control] = {}
        self.divergent: list[Node] = []
        self.unknown: list[Node] = []
        self._function, self._predicated = function, predicated
        self._is_gang, self._size = gang > 0, gang or SUBGROUP_SIZE
        self._upper_bits: dict[SSAValue, Node | None] = {}
        self._exits = _Exits()
        self._control = Control()
        self._visit(function.body)

    @cached_property
    def _barrier_epochs(self) -> Epochs:
        return Epochs(self._function, Scope.WORKGROUP)

    @cached_property
    def _grid_epochs(self) -> Epochs:
        return Epochs(self._function, Scope.GRID)

    def _visit(self, block: Block) -> None:
        for op in ops_in(block):
            self.controls[op] = self._control
            _rule_for(type(op))(self, op)

    def _nodes(self, values: Iterable[SSAValue]) -> list[Node | None]:
        return list(map(self.values.__getitem__, values))

    def _define(self, op: Operation, *inputs: Node | None) -> None:
        node = _merge(*inputs)
        for result in op.results:
            self.values[result] = node

    def _source(self, kind: list[Node], op: Operation, reason: str, floor: int = 0) -> Node:
        kind.append(node := Node(op, reason, floor))
        return node

    def _absent(self) -> Node | None:
        """The node for the set of threads that get here, counting those that have returned."""
        return _merge(self._control.iteration.everyone, self._control.within.everyone)

    def _idle(self) -> Node | None:
        return self._absent() if self._predicated else None

    def _unless_idle(self, op: Operation) -> Node | None:
        """The node of which threads run an op, if predication would keep the idle ones from it."""
        runs_in_all = not self._predicated or sync_scope(type(op)) or is_speculatable(op)
        return None if runs_in_all else self._absent()

    def _pure(self, op: Operation) -> None:
        if op.operands:
            self._define(op, *self._nodes(op.operands), self._unless_idle(op))
        else:
            self._define(op, self._opaque(op))

    def _declared(self, op: Operation) -> None:
        """An op with the trait `Uniform` or `Divergent`."""
        if op.regions:
            self._unknown(op)
        if (divergent := op.get_trait(kernel.Divergent)) is not None:
            self._define(op, self._source(self.divergent, op, divergent.reason))
        elif (uniform := op.get_trait(kernel.Uniform)) is not None:
            reason, operands = f"each {uniform.scope} gets its own result", self._nodes(op.operands)
            across = self._source(self.unknown, op, reason, WIDTH[uniform.scope] + 1)
            across.follow(*operands, self._absent())
            self._define(op, across, *(operands[k] for k in uniform.given), self._unless_idle(op))

    def _opaque(self, op: Operation) -> Node:
        return self._source(self.unknown, op, f"nothing is known of what `{op.name}` does")

    def _unknown(self, op: Operation) -> None:
        if not op.results and not op.regions:
            return
        if KINDS[type(op)] is Kind.MEMORY and is_side_effect_free(op):
            self._pure(op)
            return
        opaque = self._opaque(op)
        self._define(op, opaque, *self._nodes(op.operands))
        before = self._control
        for block in blocks_of(op):
            self.values.update(dict.fromkeys(block.args, opaque))
            self._control = Control(before.iteration, before.within.then(Reach(opaque, opaque)))
            self._visit(block)
        self._control = before

    def _id(self, op: kernel.IdOp) -> None:
        kind, axis, size = op.kind.data, op.axis.data, self._function.interface.workgroup
        threads = self._function.interface.lanes
        stride = (1, size[0], size[0] * size[1])[axis]
        extent, stride = (threads, 1) if kind is IdKind.LINEAR else (size[axis], stride)
        if kind is IdKind.WORKGROUP or (kind is IdKind.GLOBAL and extent == 1):
            node = self._source(self.divergent, op, "each workgroup has its own id", _GRID)
        elif kind is IdKind.WORKGROUP_COUNT or extent == 1:
            node = None
        else:
            reason = f"each lane has its own {kind} id"
            floor = _SUBGROUP if stride % self._size else _WORKGROUP
            node = self._source(self.divergent, op, reason, floor)
            is_linear = extent == threads and kind is not IdKind.GLOBAL
            if stride == 1 and (is_linear or extent % self._size == 0):
                self._upper_bits[op.result] = self._source(self.divergent, op, reason, _WORKGROUP)
        self.values[op.result] = node

    def _operator(self, op: kernel.OperatorOp) -> None:
        operands, (result,) = [*op.operands], op.results
        node = self.values[result] = _merge(*map(self.values.__getitem__, operands))
        if node is None or self._upper_bits.keys().isdisjoint(operands):
            return
        if op.operator.name in INTEGER_CASTS:
            self._upper_bits[result] = self._upper_bits[operands[0]]
        # A signed quotient rounds toward zero, which splits a subgroup of negative numbers.
        if len(operands) != 2 or (op.operator.name in ("div", "rem") and op.scalar.is_signed):
            return
        for position, (value, other) in enumerate((operands, operands[::-1])):
            if value in self._upper_bits:
                self._refine(op, position, self._upper_bits[value], other)

    def _refine(
        self, op: kernel.OperatorOp, position: int, upper: Node | None, other: SSAValue
    ) -> None:
        """An operand is the thread's index in its subgroup, plus `upper` whole subgroups."""
        name, constant = op.operator.name, kernel.constant_bits(other)
        if name == "add" and _is_whole_subgroups(other, self._size):
            self._upper_bits[op.result] = _merge(upper, self.values[other])
        elif name == "sub" and other in self._upper_bits:
            self.values[op.result] = _merge(upper, self._upper_bits[other])
        elif (name, constant) == ("and", self._size - 1) or (
            (name, position, constant) == ("rem", 0, self._size)
        ):
            self._upper_bits[op.result] = None
        elif constant is not None and _ignores_low_bits(name, position, constant, self._size):
            self.values[op.result] = upper

    def _load(self, op: kernel.OrderedOp) -> None:
        space, source = op.layout.space, None
        if space is kernel.Space.PRIVATE:
            source = self._source(self.unknown, op, "each lane has its own local array")
        elif space is not kernel.Space.READ:
            in_workgroup = space is kernel.Space.WORKGROUP
            epochs = self._barrier_epochs if in_workgroup else self._grid_epochs
            if op.order.data is not Order.PLAIN or not epochs.is_settled(op):
                floor = _WORKGROUP if self._is_gang else _SUBGROUP
                source = self._source(self.unknown, op, "a write can overlap this load", floor)
            elif in_workgroup:
                source = self._own_memory(op)
        address = _link(op, "so lanes load different elements here", *self._nodes(op.operands))
        self._define(op, source, address)

    def _own_memory(self, op: Operation) -> Node:
        return self._source(self.unknown, op, "each workgroup has its own memory", _GRID)

    def _assumption(self, op: kernel.AssumeUniformOp) -> None:
        beyond = Node(floor=WIDTH[op.scope.data] + 1).follow(self.values[op.value])
        self._define(op, beyond, self._idle())

    def _jump(self, op: Operation) -> None:
        self._exits.jumps.append((op, self._control.within))

    def _return(self, op: Operation) -> None:
        self._exits.returns.append(
            _link(op, "so only some lanes end here", self._control.within.everyone)
        )

    def _if(self, op: kernel.IfOp) -> None:
        before, exits, idle = self._control, self._exits, self._idle()
        jumps, returns = len(exits.jumps), len(exits.returns)
        taken = _link(op, "so lanes take different arms here", self.values[op.condition])
        if self._is_gang and is_serial(op):
            taken = idle = self._source(self.divergent, op, "lanes run this one after another")
        self.branches[op] = taken
        ends: list[Reach] = []
        for arm, other in ((op.then, op.otherwise), (op.otherwise, op.then)):
            has_all_living = _only_ends(other) and not _only_ends(arm)
            entry = before.within.then(Reach(None if has_all_living else taken, taken))
            self._control = Control(before.iteration, entry)
            self._visit(arm)
            if type(arm.last_op) is kernel.YieldOp:
                ends.append(self._control.within)
        living, everyone = before.within
        if len(exits.jumps) > jumps:
            living = _merge(*(end.living for end in ends))
        if len(exits.jumps) > jumps or len(exits.returns) > returns:
            everyone = _merge(*(end.everyone for end in ends))
        self._control = Control(before.iteration, Reach(living, everyone))
        yields = [x for arm in (op.then, op.otherwise) if type(x := arm.last_op) is kernel.YieldOp]
        for index, result in enumerate(op.results):
            given = [jump.operands[index] for jump in yields]
            chosen = None if _is_same(given) else _link(op, "so its result differs", taken)
            self.values[result] = _merge(chosen, idle, *self._nodes(given))

    def _loop(self, op: kernel.LoopLikeOp) -> None:
        before, outer, idle = self._control, self._exits, self._idle()
        bounds = self._nodes(tested_by(op))
        reason = "so lanes leave this loop on different trips"
        leaves, ends = (Node(op, reason).follow(*bounds) for _ in range(2))
        carried = [Node().follow(node) for node in self._nodes(op.initial)]
        self.values.update(zip(op.body.args, [*bounds[:1], *carried], strict=True))
        self._control = Control(before.iteration.then(before.within).then(Reach(leaves, ends)))
        iteration, exits = self._control.iteration, _Exits()
        self._exits = exits
        self._visit(op.body)
        self._control, self._exits = before, outer

        breaks = [pair for pair in exits.jumps if type(pair[0]) is kernel.BreakOp]
        repeats = [pair for pair in exits.jumps if type(pair[0]) is kernel.ContinueOp]
        leaves.follow(*(reach.living for _, reach in breaks))
        self.branches[op] = ends.follow(*(reach.everyone for _, reach in breaks), *exits.returns)
        self._carry(op, carried, repeats, iteration)
        left = Node(op, "so its results differ").follow(leaves, idle)
        for index, result in enumerate(op.results):
            given = self._nodes(jump.operands[index] for jump, _ in breaks)
            self.values[result] = _merge(left, carried[index] if bounds else None, *given)
        if exits.returns:
            self._control = Control(before.iteration, before.within.then(Reach(None, ends)))
            outer.returns.append(self._control.within.everyone)

    def _carry(
        self,
        op: Operation,
        carried: Sequence[Node],
        repeats: Sequence[tuple[Operation, Reach]],
        iteration: Reach,
    ) -> None:
        """Close the back edges. Threads that take different ones bring different values."""
        paths = [reach.living for _, reach in repeats]
        if self._predicated:
            paths.append(iteration.everyone)
        mixed = _link(op, "so lanes start the next trip with different values", *paths)
        for index, node in enumerate(carried):
            given = [jump.operands[index] for jump, _ in repeats]
            node.follow(None if _is_same(given) else mixed, *self._nodes(given))


def _only_ends(arm: Block) -> bool:
    """Whether every thread that enters an arm returns or traps in it."""
    return type(arm.last_op) in (kernel.ReturnOp, kernel.TrapOp) and not _jumps_out(arm)


def _jumps_out(block: Block) -> bool:
    arms = (arm for op in block.ops if type(op) is kernel.IfOp for arm in (op.then, op.otherwise))
    return type(block.last_op) in (kernel.BreakOp, kernel.ContinueOp) or any(map(_jumps_out, arms))


_Rule: TypeAlias = Callable[[Graph, Any], None]
_RULES: dict[Kind, _Rule] = {
    Kind.OPERATOR: Graph._operator,
    Kind.VALUE: Graph._pure,
    Kind.LOAD: Graph._load,
    Kind.ALLOC: Graph._define,
    Kind.IF: Graph._if,
    Kind.FOR: Graph._loop,
    Kind.LOOP: Graph._loop,
    Kind.JUMP: Graph._jump,
    Kind.EXIT: Graph._return,
}


@cache
def _rule_for(cls: type[Operation]) -> _Rule:
    if cls is kernel.IdOp:
        return Graph._id
    if cls is kernel.AssumeUniformOp:
        return Graph._assumption
    if cls.get_trait(ConstantLike):
        return Graph._define
    if cls.get_trait(kernel.Uniform) or cls.get_trait(kernel.Divergent):
        return Graph._declared
    return _RULES.get(KINDS[cls], Graph._unknown)
