"""What an op's traits and interfaces say about it, in the terms that the passes ask.

Passes visit every op several times, and a search of its traits is slow, so the answers that depend
only on an op's class are cached.
"""

from __future__ import annotations

from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.traits import (
    ConditionallySpeculatable,
    DefaultResource,
    MemoryEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    get_effects,
)

from vyre.dialects import kernel
from vyre.dialects.attributes import Order, OrderAttr, Scope
from vyre.dialects.kernel.storage import AllocEffect
from vyre.dialects.kernel.traits import INTERLEAVING, ITERATION, READ, State, Writes


class Kind(IntEnum):
    OPERATOR = auto()
    VALUE = auto()
    """Any other op that has no effect and is not convergent: a constant, an id, `arith.addf`."""
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    """An update or a compare-exchange."""
    ALLOC = auto()
    MEMORY = auto()
    """Any other op that declares its effects, which `footprint` gives."""
    CONVERGENT = auto()
    """Has no effect, but depends on which threads run it together, so it stays where it is."""
    IF = auto()
    FOR = auto()
    LOOP = auto()
    YIELD = auto()
    JUMP = auto()
    """A `break` or a `continue`."""
    EXIT = auto()
    """A `return` or a `trap`."""
    OPAQUE = auto()
    """Nothing crosses it: it may write any memory, as a barrier may, or has unknown regions."""


def _kind_of(cls: type[Operation]) -> Kind:
    written = {trait.resource for trait in cls.get_traits_of_type(Writes)}
    if issubclass(cls, kernel.TerminatorOp):
        return Kind.JUMP if ITERATION in written else Kind.EXIT if written else Kind.YIELD
    if issubclass(cls, kernel.LoopLikeOp):
        return Kind.LOOP if INTERLEAVING in written else Kind.FOR
    if issubclass(cls, kernel.IfOp):
        return Kind.IF
    if issubclass(cls, kernel.OperatorOp):
        return Kind.OPERATOR
    if not issubclass(cls, IRDLOperation) or (definition := cls.get_irdl_definition()).regions:
        return Kind.OPAQUE
    if issubclass(cls, kernel.OrderedOp):
        return Kind.LOAD if definition.results else Kind.STORE
    if issubclass(cls, kernel.AccessOp):
        return Kind.ATOMIC
    if cls.has_trait(AllocEffect):
        return Kind.ALLOC
    is_convergent = cls.has_trait(kernel.Convergent)
    effects = [t for t in cls.traits if isinstance(t, MemoryEffect) and t != kernel.Convergent()]
    if effects and all(isinstance(trait, NoMemoryEffect) for trait in effects):
        return Kind.CONVERGENT if is_convergent else Kind.VALUE
    is_opaque = is_convergent or not effects or cls.has_trait(MemoryWriteEffect)
    return Kind.OPAQUE if is_opaque else Kind.MEMORY


class _Kinds(dict[type[Operation], Kind]):
    def __missing__(self, cls: type[Operation]) -> Kind:
        return self.setdefault(cls, _kind_of(cls))


KINDS = _Kinds()
"""`KINDS[type(op)]` is the op's kind."""

PURE = (Kind.OPERATOR, Kind.VALUE)
ACCESSES = (Kind.LOAD, Kind.STORE, Kind.ATOMIC)
LOOPS = (Kind.FOR, Kind.LOOP)
_MEMORY = Kind.MEMORY


@cache
def sync_scope(cls: type[Operation]) -> Scope | None:
    """The threads that must all reach an op of this class, if it synchronises any."""
    trait = cls.get_trait(kernel.Synchronizes)
    return None if trait is None else trait.scope


@cache
def barrier_scope(cls: type[Operation]) -> Scope | None:
    """For a barrier of a workgroup or a grid, the threads whose accesses it orders."""
    scope = sync_scope(cls) if issubclass(cls, kernel.SyncOp) else None
    return None if scope is Scope.SUBGROUP else scope


class Footprint(NamedTuple):
    """The buffers that an op may read and write. `None` stands for every buffer."""

    reads: frozenset[SSAValue | None]
    writes: frozenset[SSAValue | None]

    @property
    def is_opaque(self) -> bool:
        """Whether the op may write anywhere, and so may also synchronise with other threads."""
        return None in self.writes

    def may_write(self, buffer: SSAValue) -> bool:
        return not self.writes.isdisjoint((buffer, None))

    def may_access(self, buffer: SSAValue) -> bool:
        return self.may_write(buffer) or not self.reads.isdisjoint((buffer, None))


def _is_buffer(value: object) -> bool:
    return isinstance(value, SSAValue) and type(value.type) is kernel.BufferType


def footprint(op: Operation) -> Footprint:
    """An op's effects by buffer. An effect on any other value may be one on any buffer."""
    if (effects := get_effects(op)) is None:
        return Footprint(frozenset([None]), frozenset([None]))
    reads: set[SSAValue | None] = set()
    writes: set[SSAValue | None] = set()
    for effect in effects:
        if _is_buffer(effect.value):
            (reads if effect.kind is READ else writes).add(cast(SSAValue, effect.value))
        elif isinstance(effect.resource, DefaultResource | State):
            (reads if effect.kind is READ else writes).add(None)
    return Footprint(frozenset(reads), frozenset(writes))


def block_of(value: SSAValue) -> Block | None:
    """The block that defines a value."""
    return value.op.parent if type(value) is OpResult else cast(Block, value.owner)


def order_of(access: Operation) -> Order:
    """How an access relates to those of other threads. Atomic updates are relaxed."""
    order = access.properties.get("order")
    return Order.RELAXED if order is None else cast(OrderAttr, order).data


def is_plain(access: Operation) -> bool:
    """Whether an access is one that no other thread's write is meant to overlap."""
    return order_of(access) is Order.PLAIN


def _is_read_only(value: object) -> bool:
    return _is_buffer(value) and kernel.layout_of(cast(SSAValue, value)).space is kernel.Space.READ


def reads_constant_memory(op: Operation) -> bool:
    """Whether an op is a plain load of a read-only buffer, which no effect can change."""
    return KINDS[type(op)] is Kind.LOAD and is_plain(op) and _is_read_only(op.operands[0])


def is_pure(op: Operation) -> bool:
    """Whether an op only computes its results, from its operands and read-only buffers.

    Loads are left out, as passes treat their masks and bounds specially.
    """
    if (kind := KINDS[type(op)]) is not _MEMORY:
        return kind in PURE
    effects = get_effects(op)
    return effects is not None and all(e.kind is READ and _is_read_only(e.value) for e in effects)


@cache
def _speculation(cls: type[Operation]) -> ConditionallySpeculatable | None:
    return cls.get_trait(ConditionallySpeculatable)


def is_speculatable(op: Operation) -> bool:
    """Whether an op is pure, and may run where it would not have."""
    trait = _speculation(type(op))
    return trait is not None and is_pure(op) and trait.is_speculatable(op)
