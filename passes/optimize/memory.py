"""Load forwarding and dead stores.

A sweep remembers what the thread last read from or wrote to each address. Buffers do not overlap;
within one, two indices are different only if they are a constant apart. Plain accesses do not
race, so what is remembered holds until the thread writes there, or may learn of another thread's
write: at a barrier, a fence, an atomic, or any access that is not plain. Private memory outlasts
a barrier and an atomic, as no other thread writes there. Nothing writable is remembered into or out
of a loop, so a loop that polls still does. An op of another dialect affects only the buffers on
which it declares effects.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, SSAValue

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.operators import select
from vyre.passes.analysis.affine import Terms, linear
from vyre.passes.analysis.kinds import ACCESSES, KINDS, LOOPS, PURE, Kind, footprint, is_plain
from vyre.passes.base import RewritePass
from vyre.passes.edits import erase, masked, replace, set_mask

_MOST_REMEMBERED = 32


class _Address(NamedTuple):
    buffer: SSAValue
    terms: Terms
    offset: int

    def may_be(self, other: _Address) -> bool:
        return self.buffer is other.buffer and (
            self.offset == other.offset or self.terms != other.terms
        )


_Memory: TypeAlias = dict[_Address, kernel.LoadOp | kernel.StoreOp]


def _in_spaces(known: _Memory, *spaces: kernel.Space) -> _Memory:
    return {at: op for at, op in known.items() if op.layout.space in spaces}


def _remember(memory: _Memory, at: _Address, op: kernel.LoadOp | kernel.StoreOp) -> None:
    memory[at] = op
    if len(memory) > _MOST_REMEMBERED:
        del memory[next(iter(memory))]


def _forget(memory: _Memory, at: _Address) -> None:
    for other in [other for other in memory if at.may_be(other)]:
        del memory[other]


def _value_for(load: kernel.LoadOp, last: kernel.LoadOp | kernel.StoreOp) -> SSAValue | None:
    """What a load gives, after this access to its address."""
    if last.mask is not None and last.mask is not load.mask:
        return None
    if last.writes and load.layout.element.bits < 32:
        return None
    b = kernel.Builder.before(load)
    value = b[last.data[0] if last.writes else last.results[0]]
    if last.writes and last.in_bounds is None and load.in_bounds is None:
        return select(masked(load, b[load.index] < b.length(load.buffer)), value, 0).ssa
    if load.mask is not None and (last.writes or last.mask is None):
        return select(b[load.mask], value, 0).ssa
    return value.ssa


def _absorbs(store: kernel.StoreOp, earlier: kernel.AccessOp) -> bool:
    """Make a store do the work of an earlier one to its address too, if it can."""
    if store.mask is None or store.mask is earlier.mask:
        return True
    if earlier.mask is not None:
        return False
    b = kernel.Builder.before(store)
    store.operands[2] = select(b[store.mask], b[store.value], b[earlier.data[0]]).ssa
    set_mask(store, None)
    # What was known of its own index may hold only under the mask.
    store.operands[1] = earlier.index
    store.in_bounds = earlier.in_bounds
    return True


class _Forwarder:
    changed = False

    def visit(self, block: Block, known: _Memory) -> _Memory:
        """Gives what is still known at the block's end."""
        unread: _Memory = {}
        for op in ops_in(block):
            if (kind := KINDS[type(op)]) in PURE:
                continue
            if type(op) is kernel.LoadOp and is_plain(op):
                self._load(op, known, unread)
            elif type(op) is kernel.StoreOp and is_plain(op):
                self._store(op, known, unread)
            elif kind is Kind.IF:
                ends = [self.visit(arm.block, dict(known)) for arm in op.regions]
                known = {at: x for at, x in known.items() if all(e.get(at) is x for e in ends)}
                unread = {}
            elif kind is Kind.MEMORY and not (effects := footprint(op)).is_opaque:
                known = {at: x for at, x in known.items() if not effects.may_write(at.buffer)}
                unread = {at: x for at, x in unread.items() if not effects.may_access(at.buffer)}
            elif kind in ACCESSES or type(op) is kernel.BarrierOp:
                known, unread = _in_spaces(known, kernel.Space.READ, kernel.Space.PRIVATE), {}
                if kind is Kind.STORE:
                    known = {at: x for at, x in known.items() if at.buffer is not op.operands[0]}
            elif kind in (Kind.MEMORY, Kind.OPAQUE, *LOOPS):
                known, unread = _in_spaces(known, kernel.Space.READ), {}
                for inner in blocks_of(op):
                    self.visit(inner, dict(known) if kind in LOOPS else {})
        return known

    def _load(self, op: kernel.LoadOp, known: _Memory, unread: _Memory) -> None:
        at = _Address(op.operands[0], *linear(op.operands[1]))
        if at in known and (value := _value_for(op, known[at])) is not None:
            replace(op, value)
            self.changed = True
        else:
            _forget(unread, at)
            _remember(known, at, op)

    def _store(self, op: kernel.StoreOp, known: _Memory, unread: _Memory) -> None:
        at = _Address(op.operands[0], *linear(op.operands[1]))
        if at in unread and _absorbs(op, unread[at]):
            erase(unread[at])
            self.changed = True
        _forget(known, at)
        _forget(unread, at)  # to absorb one of those would move its write past this one
        _remember(known, at, op)
        _remember(unread, at, op)


@dataclass(frozen=True)
class ForwardMemoryPass(RewritePass):
    """Reuse values that the thread has just loaded or stored, and drop overwritten stores."""

    name = "vyre-forward-memory"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        forwarder = _Forwarder()
        forwarder.visit(function.body, {})
        return forwarder.changed
