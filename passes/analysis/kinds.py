"""What each op is to the optimiser.

The passes here visit every op several times, and `isinstance` is slow on xDSL's abstract classes,
so ops are sorted into kinds once per class.
"""

from __future__ import annotations

from enum import IntEnum, auto
from typing import cast

from xdsl.ir import Block, Operation, OpResult, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order, OrderAttr
from vyre.dialects.kernel import OPERATOR_NAMES, constant_bits
from vyre.dialects.scalars import Scalar


class Kind(IntEnum):
    CONSTANT = auto()
    OPERATOR = auto()
    QUERY = auto()
    """An id or a length: pure, and fixed for the whole launch."""
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    """An update or a compare-exchange."""
    ALLOC = auto()
    CONVERGENT = auto()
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
    kernel.SubgroupOp: Kind.CONVERGENT,
    kernel.AssumeUniformOp: Kind.CONVERGENT,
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


def block_of(value: SSAValue) -> Block | None:
    """The block that defines a value."""
    return value.op.parent if type(value) is OpResult else cast(Block, value.owner)


def order_of(access: Operation) -> Order:
    """How an access relates to those of other lanes. Atomic updates are relaxed."""
    order = access.properties.get("order")
    return Order.RELAXED if order is None else cast(OrderAttr, order).data


def is_plain(access: Operation) -> bool:
    """Whether an access is one that no other lane's write is meant to overlap."""
    return order_of(access) is Order.PLAIN


def reads_constant_memory(op: Operation) -> bool:
    """Whether an op is a plain load of a read-only buffer, which no effect can change."""
    return (
        KINDS[type(op)] is Kind.LOAD
        and is_plain(op)
        and kernel.layout_of(op.operands[0]).space is kernel.Space.READ
    )


def is_speculatable(op: Operation) -> bool:
    """Whether an op may run where it would not have.

    An unguarded integer division may owe its flag to a branch around it, and a zero divisor is
    undefined behaviour. Other flags only give a wrong value, which only that branch uses.
    """
    if OPERATOR_NAMES.get(type(op)) in ("div", "rem") and op.properties:
        divisor, scalar = constant_bits(op.operands[1]), Scalar.of(op.operands[1])
        return scalar.is_float or 0 < (divisor or 0) <= scalar.highest
    return KINDS[type(op)] in PURE
