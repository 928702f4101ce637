"""What each op is to the optimiser, and where values come from.

The passes here visit every op several times, and `isinstance` is slow on xDSL's abstract classes,
so ops are sorted into kinds once per class.
"""

from __future__ import annotations

from enum import Enum, auto

from xdsl.ir import Operation, OpResult, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import PLAIN, Order, OrderAttr


class Kind(Enum):
    CONSTANT = auto()
    OPERATOR = auto()
    QUERY = auto()
    """An id or a length: pure, and fixed for the whole launch."""
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    """An update or a compare-exchange."""
    ALLOC = auto()
    COLLECTIVE = auto()
    """Has no effect, but depends on which lanes run it together, so it stays where it is."""
    IF = auto()
    FOR = auto()
    LOOP = auto()
    YIELD = auto()
    JUMP = auto()
    """A `break` or a `continue`."""
    EXIT = auto()
    """A `return` or a `trap`."""
    OPAQUE = auto()
    """A barrier, a fence, a print, a call or an op of another dialect: nothing crosses it."""


_BASES: dict[type[Operation], Kind] = {
    kernel.ConstantOp: Kind.CONSTANT,
    kernel.OperatorOp: Kind.OPERATOR,
    kernel.IdOp: Kind.QUERY,
    kernel.LengthOp: Kind.QUERY,
    kernel.LoadOp: Kind.LOAD,
    kernel.LoadVectorOp: Kind.LOAD,
    kernel.StoreOp: Kind.STORE,
    kernel.StoreVectorOp: Kind.STORE,
    kernel.AtomicOp: Kind.ATOMIC,
    kernel.CompareExchangeOp: Kind.ATOMIC,
    kernel.AllocOp: Kind.ALLOC,
    kernel.SyncOp: Kind.OPAQUE,
    kernel.SubgroupOp: Kind.COLLECTIVE,
    kernel.AssumeUniformOp: Kind.COLLECTIVE,
    kernel.IfOp: Kind.IF,
    kernel.ForOp: Kind.FOR,
    kernel.LoopOp: Kind.LOOP,
    kernel.YieldOp: Kind.YIELD,
    kernel.JumpOp: Kind.JUMP,
    kernel.TerminatorOp: Kind.EXIT,
}


class _Kinds(dict[type[Operation], Kind]):
    def __missing__(self, cls: type[Operation]) -> Kind:
        matches = (kind for base, kind in _BASES.items() if issubclass(cls, base))
        return self.setdefault(cls, next(matches, Kind.OPAQUE))


KINDS = _Kinds()
"""`KINDS[type(op)]` is the op's kind."""

PURE = (Kind.OPERATOR, Kind.CONSTANT, Kind.QUERY)
ACCESSES = (Kind.LOAD, Kind.STORE, Kind.ATOMIC)
LOOPS = (Kind.FOR, Kind.LOOP)


def producer(value: SSAValue) -> Operation | None:
    """The op that a value is a result of; `None` for a block's argument."""
    return value.op if type(value) is OpResult else None


def is_plain(access: Operation) -> bool:
    """Whether an op is a load or store that no other lane's write is meant to overlap."""
    return access.properties.get("order") == PLAIN


def acquires(access: Operation) -> bool:
    """Whether an op is a load that later accesses may not pass."""
    return access.properties.get("order") == _ACQUIRE


_ACQUIRE = OrderAttr(Order.ACQUIRE)
