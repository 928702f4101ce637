"""Thread coarsening: one thread does the work of several, if threads do not communicate.

Here a *lane* is one of the caller's threads, and a *thread* one that is launched. A lane that never
synchronises, and observes no other's writes, knows its place only by its ids. Its work may then be
done by any thread, interleaved in any way with that of other lanes. One launched workgroup takes a
*tile*, which is several of the caller's workgroups:

- Workgroups of a few lanes are joined, a lane to a thread, so that subgroups are full.
- Short straight code gives each thread four lanes, op by op, so that it issues all of their loads
  before it needs any. One test for the whole tile stands for the guards and bounds checks on the
  global id. A tile that fails it, as the last one may, runs the original code lane by lane.
- If the code's atomics can be combined, a workgroup takes several tiles in turn.

    i = global_id()                 if the whole tile is below len(y) and len(x):
    if i < len(y):          →           x0, x1, x2, x3 = x[i0], x[i1], x[i2], x[i3]
        y[i] = 2 * x[i]                 y[i0], y[i1], y[i2], y[i3] = 2 * x0, …
                                    else: …

A thread's lanes are neighbours if that makes every access a vector. Otherwise they are a workgroup
apart, so that each access stays coalesced.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import ConstantLike

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.interface import CALLER_BUFFERS, Interface
from vyre.dialects.kernel import OPERATOR_NAMES, constant_bits, operator_of, producer
from vyre.dialects.operators import Flag
from vyre.dialects.scalars import BOOL, SUBGROUP_SIZE, U32
from vyre.passes.analysis.affine import Linear, Strides, linear, slice_of
from vyre.passes.analysis.block_summary import BlockSummary
from vyre.passes.analysis.kinds import KINDS, LOOPS, Kind
from vyre.passes.base import RewritePass, ops_of, statements, walk
from vyre.passes.cloning import Copies, copy, copy_block
from vyre.passes.edits import erase, replace
from vyre.passes.legalize.threads import GuardThreadsPass
from vyre.passes.optimize.atomics import combinable, private_size
from vyre.passes.optimize.range_checks import RangeChecks
from vyre.passes.optimize.simplify import simplify
from vyre.passes.optimize.vectorize import suits_a_vector

_LANES_A_THREAD = 4
_ROUNDS = 8
_THREADS, _JOINED_THREADS = 256, 64
_MOST_COST, _MOST_OPS = 128, 96
_FEWEST_TILES = 256
"""A launch of fewer tiles leaves part of a large GPU idle."""


def _is_small(interface: Interface, lanes: int) -> bool:
    """Whether the declared counts suggest a grid that is too small for tiles of so many lanes."""
    counts = [argument.count for argument in interface.arguments if argument.role in CALLER_BUFFERS]
    return all(0 < count < _FEWEST_TILES * lanes for count in counts)


def _may_know_its_thread(op: Operation) -> bool:
    """Whether a pure op, other than an id, may depend on more than its operands."""
    if KINDS[type(op)] is not Kind.VALUE or type(op) in (kernel.ConstantOp, kernel.IdOp):
        return False
    is_function = op.operands or op.has_trait(ConstantLike)
    return not is_function or op.has_trait(kernel.Divergent) or op.has_trait(kernel.Uniform)


def _lane_code(function: kernel.FuncOp) -> Block:
    """A copy of the body whose argument is the global id on x, from which its other ids follow."""
    size = function.interface.workgroup[0]
    code = copy_block(function.body, {})
    for argument, original in reversed(list(zip(code.args, function.body.args, strict=True))):
        argument.replace_all_uses_with(original)
        code.erase_arg(argument)
    lane = code.insert_arg(U32.type, 0)
    ops = walk(code)
    for op in ops:
        if OPERATOR_NAMES.get(type(op)) == "add" and _is_global_id(op.results[0], size):
            op.results[0].replace_all_uses_with(lane)
    for op in ops:
        if type(op) is kernel.IdOp and (op.axis.data == 0 or op.kind.data is IdKind.LINEAR):
            b = kernel.Builder.before(op)
            if op.kind.data is IdKind.GLOBAL:
                replace(op, lane)
            elif op.kind.data is not IdKind.WORKGROUP_COUNT:
                name = "div" if op.kind.data is IdKind.WORKGROUP else "rem"
                replace(op, b[lane].apply(name, size))
    return code


def _is_global_id(value: SSAValue, size: int) -> bool:
    terms, offset = linear(value)
    ids = {
        (op.kind.data, factor)
        for term, factor in terms
        if type(op := producer(term)) is kernel.IdOp and op.axis.data == 0
    }
    return (len(terms), offset) == (2, 0) and ids == {(IdKind.WORKGROUP, size), (IdKind.LOCAL, 1)}


def _ways_in(block: Block) -> Iterator[tuple[SSAValue, bool]]:
    """The conditions that a lane must meet to get to its work, split at `and`, `or` and `not`."""
    for op in block.ops:
        if type(op) is not kernel.IfOp:
            continue
        is_last = op.next_op is block.last_op and type(op.otherwise.first_op) is kernel.YieldOp
        leaves = KINDS[type(kernel.terminator_of(op.then))] is Kind.EXIT
        pending = [(op.condition, not leaves)] if is_last or leaves else []
        for condition, holds in islice(pending, _MOST_OPS):
            name, operands = operator_of(condition)
            if name in ("not", "and" if holds else "or"):
                pending += [(operand, holds != (name == "not")) for operand in operands]
            else:
                yield condition, holds
        if is_last and not leaves:
            yield from _ways_in(op.then)


def _axis_tests(code: BlockSummary) -> Iterator[SSAValue]:
    """The parts of the masks that stand in for bounds checks, as those of arrays do."""
    for access in code.accesses:
        pending = [] if None in (access.mask, access.in_bounds) else [*access.operands[-1:]]
        for condition in islice(pending, _MOST_OPS):
            name, operands = operator_of(condition)
            pending += operands if name == "and" else ()
            if name == "lt":
                yield condition


class _Survey(NamedTuple):
    """What the fast form of a tile does."""

    streams: bool
    """Some index rises by one with the id."""
    in_vectors: bool
    """Every access that follows the id could be a vector, were a thread's lanes neighbours."""
    combines: bool
    """It has atomics that are worth combining over several tiles."""


def _is_aligned(index: SSAValue, lane: SSAValue) -> bool:
    """Whether an index that rises with the id is a multiple of a thread's lanes where that is."""
    terms, offset = linear(index)
    return Linear(terms - {(lane, 1)}, offset).is_multiple_of(_LANES_A_THREAD)


class _Tile:
    """The code of one lane, and a faster form of it that holds where `admits` does."""

    def __init__(self, code: Block, threads: int) -> None:
        self.code, self.threads, self.lanes = code, threads, threads * _LANES_A_THREAD
        self.strides = RangeChecks(code, code.args[0])
        contents, copies = BlockSummary(code), Copies()
        self.guards = {op: side for op in contents.ops if (side := self._moving_side(op)) >= 0}
        self.checked = [op for op in contents.accesses if self.strides.can_check(op)]
        conditions = *_ways_in(code), *((x, True) for x in _axis_tests(contents))
        self.assumed = {x: holds for x, holds in conditions if x not in self.strides.varying}
        self.fast = copy_block(code, copies)
        expected = {op.results[0]: self._expected(op) for op in self.guards} | self.assumed
        known = {copies.get(condition, condition): holds for condition, holds in expected.items()}
        for op in walk(self.fast):
            for k, operand in enumerate(op.operands):
                if operand in known:
                    op.operands[k] = kernel.Builder.before(op).ssa(known[operand], BOOL)
        pairs = zip(contents.accesses, BlockSummary(self.fast).accesses, strict=True)
        for access, twin in pairs:
            if access in self.checked:
                twin.in_bounds = UnitAttr()
        simplify(self.fast, {})

    def _moving_side(self, op: Operation) -> int:
        """Which operand rises with the id, in a comparison with something fixed; else −1."""
        if OPERATOR_NAMES.get(type(op)) in ("lt", "le", "gt", "ge"):
            for side in (0, 1):
                moving, fixed = op.operands[side], op.operands[1 - side]
                if self.strides.stride(moving) == 1 and fixed not in self.strides.varying:
                    return side
        return -1

    def _expected(self, guard: Operation) -> bool:
        """What a guard gives in most tiles: the id is above small constants, below all else."""
        side = self.guards[guard]
        bound = constant_bits(guard.operands[1 - side])
        is_below = bound is None or bound >= self.lanes
        return is_below == ((OPERATOR_NAMES[type(guard)] in ("lt", "le")) == (side == 0))

    def admits(self, b: kernel.Builder, first: kernel.Value, exists: kernel.Value) -> kernel.Value:
        """Whether the fast form is right for the whole tile that starts at this id."""
        steps, test = b.constant(self.lanes - 1), exists
        for guard, side in self.guards.items():
            *ends, rises = self.strides.ends(b, guard.operands[side], first, steps)
            bound = self.strides.at(b, guard.operands[1 - side], first)
            test &= rises
            for end in ends:
                left, right = (bound, end) if side else (end, bound)
                holds = left.apply(OPERATOR_NAMES[type(guard)], right)
                test &= holds if self._expected(guard) else ~holds
        for condition, is_true in self.assumed.items():
            value = self.strides.at(b, condition, first)
            test &= value if is_true else ~value
        for access in self.checked:
            test &= self.strides.is_inside(b, access, first, steps)
        return test

    def survey(self) -> _Survey:
        contents, lane = BlockSummary(self.fast), self.fast.args[0]
        strides = Strides(self.fast, lane)
        if contents.has(Kind.EXIT) or type(self.fast.last_op) is not kernel.ReturnOp:
            return _Survey(False, False, False)
        streams = [op for op in contents.accesses if strides.stride(op.index) == 1]
        placed = [op for op in contents.accesses if self._follows_id(op.index, strides)]
        in_vectors = all(
            op in streams
            and op.parent is self.fast
            and suits_a_vector(op)
            and _is_aligned(op.index, lane)
            for op in placed
        )
        combines = any(
            private_size(sites) or all(op.index not in strides.varying for op in sites)
            for sites in combinable(contents)
        )
        return _Survey(bool(streams), in_vectors, combines)

    def _follows_id(self, index: SSAValue, strides: Strides) -> bool:
        """Whether an index comes from the id by arithmetic alone, and so may be coalesced."""
        needed = slice_of(self.fast, filter(None, [producer(index)]))
        return index in strides.varying and not any(KINDS[type(op)] is Kind.LOAD for op in needed)

    def run_together(self, b: kernel.Builder, lanes: list[kernel.Value]) -> None:
        threads: list[Copies] = [{self.fast.args[0]: lane.ssa} for lane in lanes]
        strides = Strides(self.fast, self.fast.args[0])
        for op in statements(self.fast):
            if op.results and strides.varying.isdisjoint(op.results):
                copy(b, [op], threads[0])
                for copies in threads:
                    copies.update({result: threads[0][result] for result in op.results})
            else:
                for copies in threads:
                    copy(b, [op], copies)


def _run_alone(b: kernel.Builder, code: Block, lane: kernel.Value) -> None:
    """Insert one lane's code, terminator and all."""
    copy(b, code.ops, {code.args[0]: lane.ssa})


def _restart(function: kernel.FuncOp, threads: int, lanes: int, rounds: int = 1) -> kernel.Builder:
    """Empty the function, for workgroups of so many threads that take tiles of so many lanes."""
    declared, location = function.interface.workgroup, kernel.terminator_of(function.body).location
    while (op := function.body.last_op) is not None:
        erase(op)
    function.update(
        workgroup=(threads, 1, 1),
        declared_workgroup=declared if threads != declared[0] else None,
        coarsening=rounds * lanes // declared[0],
        least_grid=_FEWEST_TILES * lanes // declared[0],
    )
    function.body.add_op(end := kernel.ReturnOp())
    return kernel.Builder(InsertPoint.before(end), location)


def _join(function: kernel.FuncOp, threads: int) -> None:
    size, code = function.interface.workgroup[0], _lane_code(function)
    b = _restart(function, threads, threads)
    tile, thread = b.id(IdKind.WORKGROUP), b.id(IdKind.LOCAL)
    exists = tile * (threads // size) + thread / size < b.id(IdKind.WORKGROUP_COUNT)
    b.if_(exists, lambda: _run_alone(b, code, tile * threads + thread))
    code.drop_all_references()


def _interleave(function: kernel.FuncOp, tile: _Tile, adjacent: bool, rounds: int) -> None:
    size, threads = function.interface.workgroup[0], tile.threads
    b = _restart(function, threads, tile.lanes, rounds)
    thread, count = b.id(IdKind.LOCAL), b.id(IdKind.WORKGROUP_COUNT)

    def run(number: kernel.Value) -> None:
        first, workgroup = number * tile.lanes, number * (tile.lanes // size)

        def together() -> None:
            start = first + (thread * _LANES_A_THREAD if adjacent else thread)
            step = 1 if adjacent else threads
            tile.run_together(
                b, [start.apply("add", k * step, flag=Flag.NO_WRAP) for k in range(_LANES_A_THREAD)]
            )

        def alone(turn: kernel.Value) -> None:
            offset = turn * threads + thread
            b.if_(
                workgroup + offset / size < count, lambda: _run_alone(b, tile.code, first + offset)
            )

        def one_by_one() -> None:
            b.for_(0, _LANES_A_THREAD, alone)

        b.if_(tile.admits(b, first, workgroup + tile.lanes // size <= count), together, one_by_one)

    launched = b.id(IdKind.WORKGROUP)
    if rounds == 1:
        run(launched)
    else:
        b.for_(0, rounds, lambda turn: run(launched * rounds + turn))
    # A lane that returns makes way for its thread's next one.
    for op in BlockSummary(function.body).ops:
        if type(op) is kernel.ReturnOp:
            kernel.Builder.before(op).insert(kernel.ContinueOp())
            erase(op)


def _give_several(function: kernel.FuncOp, threads: int, vectors: bool) -> bool:
    tile = _Tile(_lane_code(function), threads)
    streams, in_vectors, combines = tile.survey()
    if streams:
        _interleave(function, tile, vectors and in_vectors, _ROUNDS if combines else 1)
    tile.code.drop_all_references()
    tile.fast.drop_all_references()
    return streams


@dataclass(frozen=True)
class CoarsenPass(RewritePass):
    """Let one launched workgroup do the work of several, if their threads never communicate."""

    name = "vyre-coarsen"
    vectors: bool = False
    announce: bool = False
    """Change no code, and only set `least_grid` if a coarsened form may exist."""

    def rewrite(self, function: kernel.FuncOp) -> bool:
        GuardThreadsPass().run(function)
        # All lanes share the tables, so those stay out of the code that is copied.
        tables = [function.body.detach_op(op) for op in ops_of(function, kernel.TableOp)]
        try:
            return self._coarsen(function)
        finally:
            Rewriter.insert_op(tables, InsertPoint.at_start(function.body))

    def _coarsen(self, function: kernel.FuncOp) -> bool:
        interface, code = function.interface, BlockSummary(function.body)
        size = interface.workgroup[0]
        if interface.lanes != size or interface.coarsening > 1:
            return False
        if code.has(Kind.ALLOC, Kind.CONVERGENT) or code.communicates or not code.accesses:
            return False
        if code.has(Kind.MEMORY) or any(map(_may_know_its_thread, code.ops)):
            return False
        threads, joined = max(_THREADS // size, 1) * size, _JOINED_THREADS // size * size
        is_short = code.cost <= _MOST_COST and len(code.ops) <= _MOST_OPS and not code.has(*LOOPS)
        interleaves = is_short and not _is_small(interface, threads * _LANES_A_THREAD)
        joins = size < SUBGROUP_SIZE and not _is_small(interface, joined)
        if self.announce:
            if interleaves or joins:
                lanes = threads * _LANES_A_THREAD if interleaves else joined
                function.update(least_grid=_FEWEST_TILES * lanes // size)
            return False
        if interleaves and _give_several(function, threads, self.vectors):
            return True
        if joins:
            _join(function, joined)
        return joins
