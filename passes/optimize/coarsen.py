"""Thread coarsening: one thread does the work of several, if threads do not communicate.

A *logical thread* is one that the caller asked for, and a *thread* one that is launched. A logical
thread that never synchronises, and observes no other's writes, knows its place only by its ids. Any
thread may then do its work, interleaved in any way with that of others. One launched workgroup
takes a *chunk* of consecutive global ids, which is several of the caller's workgroups:

- Tiny workgroups are joined, a logical thread to a thread, so that subgroups are full.
- In short straight code each thread runs four logical ones, op by op, so that it issues all of
  their loads before it needs any. One test for the whole chunk stands for the guards and bounds
  checks on the global id. A chunk that fails it, as the last one may, runs the original code.
- If the code's atomics can be combined, a workgroup takes several chunks in turn.

    i = global_id()                 if the whole chunk is below len(y) and len(x):
    if i < len(y):          →           x0, x1, x2, x3 = x[i0], x[i1], x[i2], x[i3]
        y[i] = 2 * x[i]                 y[i0], y[i1], y[i2], y[i3] = 2 * x0, …
                                    else: …

A thread's four ids are consecutive if that makes every access a vector. Otherwise they are a
workgroup apart, so that each access stays coalesced.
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

_FACTOR = 4
"""The logical threads that one thread interleaves."""
_ROUNDS = 8
_THREADS, _JOINED_THREADS = 256, 64
_MOST_COST, _MOST_OPS = 128, 96
_FEWEST_CHUNKS = 256
"""A launch of fewer chunks leaves part of a large GPU idle."""


def _is_small(interface: Interface, chunk_size: int) -> bool:
    """Whether the declared counts suggest a grid that is too small for chunks of this size."""
    counts = [argument.count for argument in interface.arguments if argument.role in CALLER_BUFFERS]
    return all(0 < count < _FEWEST_CHUNKS * chunk_size for count in counts)


def _may_know_its_thread(op: Operation) -> bool:
    """Whether a pure op, other than an id, may depend on more than its operands."""
    if KINDS[type(op)] is not Kind.VALUE or type(op) in (kernel.ConstantOp, kernel.IdOp):
        return False
    is_function = op.operands or op.has_trait(ConstantLike)
    return not is_function or op.has_trait(kernel.Divergent) or op.has_trait(kernel.Uniform)


def _logical_thread(function: kernel.FuncOp) -> Block:
    """A copy of the body whose argument is the global id on x, from which its other ids follow."""
    size = function.interface.workgroup[0]
    code = copy_block(function.body, {})
    for argument, original in reversed(list(zip(code.args, function.body.args, strict=True))):
        argument.replace_all_uses_with(original)
        code.erase_arg(argument)
    global_id = code.insert_arg(U32.type, 0)
    ops = walk(code)
    for op in ops:
        if OPERATOR_NAMES.get(type(op)) == "add" and _is_global_id(op.results[0], size):
            op.results[0].replace_all_uses_with(global_id)
    for op in ops:
        if type(op) is kernel.IdOp and (op.axis.data == 0 or op.kind.data is IdKind.LINEAR):
            b = kernel.Builder.before(op)
            if op.kind.data is IdKind.GLOBAL:
                replace(op, global_id)
            elif op.kind.data is not IdKind.WORKGROUP_COUNT:
                name = "div" if op.kind.data is IdKind.WORKGROUP else "rem"
                replace(op, b[global_id].apply(name, size))
    return code


def _is_global_id(value: SSAValue, size: int) -> bool:
    terms, offset = linear(value)
    ids = {
        (op.kind.data, factor)
        for term, factor in terms
        if type(op := producer(term)) is kernel.IdOp and op.axis.data == 0
    }
    return (len(terms), offset) == (2, 0) and ids == {(IdKind.WORKGROUP, size), (IdKind.LOCAL, 1)}


def _entry_conditions(block: Block) -> Iterator[tuple[SSAValue, bool]]:
    """The conditions under which a logical thread does its work, split at `and`, `or` and `not`."""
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
            yield from _entry_conditions(op.then)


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
    """The accesses of a chunk's fast form."""

    streams: bool
    """Some index rises by one with the id."""
    in_vectors: bool
    """Every access that follows the id could be a vector, were a thread's ids consecutive."""
    combines: bool
    """It has atomics that are worth combining over several chunks."""


def _is_aligned(index: SSAValue, global_id: SSAValue) -> bool:
    """Whether an index that rises with the id is a multiple of `_FACTOR` wherever the id is."""
    terms, offset = linear(index)
    return Linear(terms - {(global_id, 1)}, offset).is_multiple_of(_FACTOR)


class _Chunk:
    """The code of one logical thread, and a fast form of it for the chunks that pass `admits`."""

    def __init__(self, code: Block, threads: int) -> None:
        self.code, self.threads, self.size = code, threads, threads * _FACTOR
        self.strides = RangeChecks(code, code.args[0])
        contents, copies = BlockSummary(code), Copies()
        self.guards = {op: side for op in contents.ops if (side := self._moving_side(op)) >= 0}
        self.checked = [op for op in contents.accesses if self.strides.can_check(op)]
        conditions = *_entry_conditions(code), *((x, True) for x in _axis_tests(contents))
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
        """What a guard gives in most chunks: the id is above small constants, below all else."""
        side = self.guards[guard]
        bound = constant_bits(guard.operands[1 - side])
        is_below = bound is None or bound >= self.size
        return is_below == ((OPERATOR_NAMES[type(guard)] in ("lt", "le")) == (side == 0))

    def admits(self, b: kernel.Builder, first: kernel.Value, exists: kernel.Value) -> kernel.Value:
        """Whether the fast form is right for the whole chunk that starts at this id."""
        steps, test = b.constant(self.size - 1), exists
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
        contents, global_id = BlockSummary(self.fast), self.fast.args[0]
        strides = Strides(self.fast, global_id)
        if contents.has(Kind.EXIT) or type(self.fast.last_op) is not kernel.ReturnOp:
            return _Survey(False, False, False)
        streams = [op for op in contents.accesses if strides.stride(op.index) == 1]
        placed = [op for op in contents.accesses if self._follows_id(op.index, strides)]
        in_vectors = all(
            op in streams
            and op.parent is self.fast
            and suits_a_vector(op)
            and _is_aligned(op.index, global_id)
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

    def run_together(self, b: kernel.Builder, ids: list[kernel.Value]) -> None:
        threads: list[Copies] = [{self.fast.args[0]: x.ssa} for x in ids]
        strides = Strides(self.fast, self.fast.args[0])
        for op in statements(self.fast):
            if op.results and strides.varying.isdisjoint(op.results):
                copy(b, [op], threads[0])
                for copies in threads:
                    copies.update({result: threads[0][result] for result in op.results})
            else:
                for copies in threads:
                    copy(b, [op], copies)


def _run_alone(b: kernel.Builder, code: Block, global_id: kernel.Value) -> None:
    """Insert one logical thread's code, with its terminator."""
    copy(b, code.ops, {code.args[0]: global_id.ssa})


def _restart(
    function: kernel.FuncOp, threads: int, chunk_size: int, rounds: int = 1
) -> kernel.Builder:
    """Empty the function, for workgroups of `threads` that each take chunks of `chunk_size` ids."""
    declared, location = function.interface.workgroup, kernel.terminator_of(function.body).location
    while (op := function.body.last_op) is not None:
        erase(op)
    function.update(
        workgroup=(threads, 1, 1),
        declared_workgroup=declared if threads != declared[0] else None,
        coarsening=rounds * chunk_size // declared[0],
        least_grid=_FEWEST_CHUNKS * chunk_size // declared[0],
    )
    function.body.add_op(end := kernel.ReturnOp())
    return kernel.Builder(InsertPoint.before(end), location)


def _join(function: kernel.FuncOp, threads: int) -> None:
    size, code = function.interface.workgroup[0], _logical_thread(function)
    b = _restart(function, threads, threads)
    chunk, thread = b.id(IdKind.WORKGROUP), b.id(IdKind.LOCAL)
    exists = chunk * (threads // size) + thread / size < b.id(IdKind.WORKGROUP_COUNT)
    b.if_(exists, lambda: _run_alone(b, code, chunk * threads + thread))
    code.drop_all_references()


def _interleave(function: kernel.FuncOp, chunk: _Chunk, adjacent: bool, rounds: int) -> None:
    size, threads = function.interface.workgroup[0], chunk.threads
    b = _restart(function, threads, chunk.size, rounds)
    thread, count = b.id(IdKind.LOCAL), b.id(IdKind.WORKGROUP_COUNT)

    def run(number: kernel.Value) -> None:
        first, workgroup = number * chunk.size, number * (chunk.size // size)

        def together() -> None:
            start = first + (thread * _FACTOR if adjacent else thread)
            step = 1 if adjacent else threads
            chunk.run_together(
                b, [start.apply("add", k * step, flag=Flag.NO_WRAP) for k in range(_FACTOR)]
            )

        def alone(turn: kernel.Value) -> None:
            offset = turn * threads + thread
            b.if_(
                workgroup + offset / size < count, lambda: _run_alone(b, chunk.code, first + offset)
            )

        def one_by_one() -> None:
            b.for_(0, _FACTOR, alone)

        b.if_(chunk.admits(b, first, workgroup + chunk.size // size <= count), together, one_by_one)

    launched = b.id(IdKind.WORKGROUP)
    if rounds == 1:
        run(launched)
    else:
        b.for_(0, rounds, lambda turn: run(launched * rounds + turn))
    # Where a logical thread returns, its thread goes on to the next one.
    for op in BlockSummary(function.body).ops:
        if type(op) is kernel.ReturnOp:
            kernel.Builder.before(op).insert(kernel.ContinueOp())
            erase(op)


def _try_interleave(function: kernel.FuncOp, threads: int, vectors: bool) -> bool:
    chunk = _Chunk(_logical_thread(function), threads)
    streams, in_vectors, combines = chunk.survey()
    if streams:
        _interleave(function, chunk, vectors and in_vectors, _ROUNDS if combines else 1)
    chunk.code.drop_all_references()
    chunk.fast.drop_all_references()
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
        # All threads share the tables, so those stay out of the code that is copied.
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
        interleaves = is_short and not _is_small(interface, threads * _FACTOR)
        joins = size < SUBGROUP_SIZE and not _is_small(interface, joined)
        if self.announce:
            if interleaves or joins:
                chunk_size = threads * _FACTOR if interleaves else joined
                function.update(least_grid=_FEWEST_CHUNKS * chunk_size // size)
            return False
        if interleaves and _try_interleave(function, threads, self.vectors):
            return True
        if joins:
            _join(function, joined)
        return joins
