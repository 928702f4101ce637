"""The typing and lowering of the ops that name a buffer, and of those that order accesses."""

from __future__ import annotations

import re

from xdsl.ir import SSAValue

from vyre.dialects import kernel, program
from vyre.dialects.attributes import Collective, IdKind, Order, Reduction
from vyre.dialects.interface import Indirect
from vyre.dialects.kernel import Update, Value
from vyre.dialects.kernel.arrays import OUTSIDE
from vyre.dialects.kernel.types import Space
from vyre.dialects.program import Access, AtomicKind, Ordering
from vyre.dialects.scalars import ELEMENTS, FLOATS, INTEGERS, U32, DataType
from vyre.passes.lower import casts
from vyre.passes.lower.async_copies import note_synchronisation, note_write
from vyre.passes.lower.buffers import Buffer
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import UNSUPPORTED, AlreadyReported, Fault
from vyre.passes.lower.types import BYTES, Typed, typed
from vyre.passes.lower.variables import Kind

_COMPARING = (AtomicKind.COMPARE_EXCHANGE, AtomicKind.COMPARE_EXCHANGE_WEAK)


def _accessible(cx: Lowering, name: str) -> Buffer:
    buffer = cx.buffer(name)
    if not buffer.type.words:
        raise Fault(UNSUPPORTED, f"{name!r} holds {buffer.type}, a type that only describes")
    if buffer.type is BYTES and buffer.op.bytes_extraction is None:
        raise Fault("V013", f"{name!r} holds bytes, and is not declared for their extraction")
    return buffer


def _require_atomic(buffer: Buffer, code: str, *, floats: bool = False) -> None:
    if buffer.type.scalar not in (FLOATS if floats else INTEGERS) or buffer.type.bits < 32:
        raise Fault(code, f"{buffer.name!r} holds {buffer.type}, which is not accessed atomically")
    if buffer.units > 1:
        message = f"{buffer.name!r} is the subject of both async copies and 64-bit atomics"
        raise Fault(UNSUPPORTED, message, "copy it with loads and stores.")


def _check_order(buffer: Buffer, order: Order, wrong: Order) -> None:
    if order is wrong:
        raise Fault("E-ORDER", f"this access cannot have the order `{order}`")
    if order is not Order.PLAIN and order is not Order.STALE_OK:
        _require_atomic(buffer, "E-ORDER")


def _integer_index(cx: Lowering, expression: SSAValue, code: str) -> SSAValue:
    value = cx.value(expression)
    if not value.type.is_integer:
        raise Fault(code, f"the index is {value.type}, not an integer", "cast it to u32.")
    return casts.index(cx.b, value, "an index")


def _load(cx: Lowering, op: program.LoadOp) -> Typed:
    if (variable := cx.frame.names.get(("buffer", op.buffer.data))) is not None:
        if variable.value is None:
            raise AlreadyReported
        return variable.value
    buffer, order = _accessible(cx, op.buffer.data), op.order.data
    _check_order(buffer, order, Order.RELEASE)
    index = casts.index(cx.b, cx.value(op.index), "an index")
    if buffer.type is not BYTES:
        return buffer.load(cx.b, index, order)
    # All the bytes from the index on: the first four of them, and where to find the rest.
    tail = BYTES.variant(key=buffer, words=(U32.type, U32.type))
    return Typed(tail, (buffer.bytes_from(cx.b, cx.b[index]).ssa, index))


def _store_bytes(
    cx: Lowering, buffer: Buffer, start: Value, value: Typed, *, is_fresh: bool
) -> None:
    """`is_fresh` says that nothing has happened since the value was loaded."""
    b = cx.b
    if value.type.key == "u32":
        for k in range(4):
            b.store(buffer.ssa, start.apply("saturating_add", k), b[value.words[0]] >> 8 * k)
        return
    if not isinstance(source := value.type.key, Buffer):
        raise Fault("E-TYPE", f"{buffer.name!r} holds bytes, and the value is {value.type}")
    if source.space is not Space.READ and not is_fresh:
        message = f"the bytes of {source.name!r} may have changed since they were loaded"
        raise Fault(UNSUPPORTED, message, "load them in the statement that stores them.")
    first = b[value.words[1]]
    left = b.length(source.ssa).apply("saturating_sub", first)
    count = left.apply("min", b.length(buffer.ssa).apply("saturating_sub", start))

    def move(k: Value) -> None:
        if source is buffer:
            k = (start > first).apply("select", count - 1 - k, k)
        b.store(buffer.ssa, start + k, b.load(source.ssa, first + k))

    b.for_(0, count, move)


def _store(cx: Lowering, op: program.StoreOp) -> None:
    name, order = op.buffer.data, op.order.data
    if (result := cx.frame.names.get(("buffer", name))) is not None:
        if result.kind is not Kind.RESULT or result.type is None:
            raise Fault("E-READ-ONLY", f"{name!r} is a parameter")
        words = casts.stored(cx.b, cx.value(op.value), result.type, name)
        if result.type.scalar is not None:
            words = casts.cast(cx.b, typed(words[0]), result.type).words
        cx.variables.assign(result, Typed(result.type, words))
        return
    buffer = _accessible(cx, name)
    literal, count = op.index.owner, buffer.op.count.data
    if type(literal) is program.LiteralOp and literal.scalar.is_integer and count:
        position = literal.scalar.decode(literal.bits.data)
        if not 0 <= position < count:
            message = f"index {position} is outside {name!r}, which has {count} elements"
            cx.report(op, Fault("V036", message))
    note_write(cx, buffer)
    _check_order(buffer, order, Order.ACQUIRE)
    if order is Order.RELEASE:
        note_synchronisation(cx)
    index, value = _integer_index(cx, op.index, "E-TYPE"), cx.value(op.value)
    if buffer.type is BYTES:
        is_fresh = type(load := op.prev_op) is program.LoadOp and op.value is load.result
        _store_bytes(cx, buffer, cx.b[index], value, is_fresh=is_fresh)
    else:
        buffer.store(cx.b, index, casts.stored(cx.b, value, buffer.type, name), order)


def _clear(cx: Lowering, op: program.ClearOp) -> None:
    if (buffer := cx.buffer(op.buffer.data)).space is not Space.PRIVATE:
        message = f"{buffer.name!r} is {buffer.op.access.data}, and only private memory is cleared"
        raise Fault("E-BUFFER", message, "store zeros to its elements.")
    note_write(cx, buffer)
    cx.b.insert(kernel.ClearOp(buffer.ssa))


def _length(cx: Lowering, op: program.LengthOp) -> Typed:
    if ("buffer", op.buffer.data) in cx.frame.names:
        return typed(cx.b.constant(1).ssa)
    return typed(cx.buffer(op.buffer.data).length(cx.b).ssa)


def _buffer_ref(cx: Lowering, op: program.BufferRefOp) -> Buffer:
    buffer = cx.buffer(op.buffer.data)
    buffer.uses -= 1  # what the callee does with it counts instead
    return buffer


def _atomic(cx: Lowering, op: program.AtomicOp) -> Typed:
    kind = op.operator.data
    if op.ordering.data is Ordering.GRID_SYNC:
        cx.report(op, Fault("V042", "an atomic cannot have the ordering `grid_sync`"))
    if isinstance(kind, int):
        raise Fault(UNSUPPORTED, f"the atomic 0x{kind:X} is an extension")
    buffer = cx.buffer(op.buffer.data)
    if buffer.space is Space.PRIVATE:
        message = f"no other thread sees {buffer.name!r}, so it has no atomics"
        raise Fault("V009", message, "use a load and a store.")
    if (access := buffer.op.access.data) not in (Access.READ_WRITE, Access.WORKGROUP):
        cx.report(op, Fault("V009", f"an atomic needs to read and write {buffer.name!r}: {access}"))
    else:
        note_write(cx, buffer)
    floats = kind in program.FLOAT_ATOMICS
    _require_atomic(buffer, "V013" if buffer.type is BYTES else "V014", floats=floats)
    if (op.expected is not None) != (kind in _COMPARING):
        need = "needs an" if op.expected is None else "takes no"
        raise Fault("E-EXPECTED", f"the atomic `{kind}` {need} expected value")
    index, data = _integer_index(cx, op.index, "V027"), list[SSAValue]()
    for value in map(cx.value, op.operands[1:]):
        if value.type.key != buffer.type.key:
            message = f"{buffer.name!r} holds {buffer.type}, and the operand is {value.type}"
            raise Fault("E-TYPE", message)
        data += value.words
    cx.has_atomics = True
    if kind in _COMPARING:
        return typed(cx.b.compare_exchange(buffer.ssa, index, *data).ssa)
    if floats and kind != program.ADD_FLOAT:
        name = kind.removesuffix("_float")
        return typed(_float_extremum(cx.b, name, buffer.ssa, index, cx.b[data[0]]).ssa)
    if floats:
        old = cx.b.atomic(Update.ADD_FLOAT, buffer.ssa, index, cx.b[data[0]].apply("bits"))
        return typed(old.apply("from_bits").ssa)
    update = Update.MAX if kind == AtomicKind.LRU_UPDATE else Update(kind)
    return typed(cx.b.atomic(update, buffer.ssa, index, *data).ssa)


def _float_extremum(
    b: kernel.Builder, name: str, buffer: SSAValue, index: SSAValue, value: Value
) -> Value:
    """A compare-exchange loop on the bits. A thread that would change nothing only reads."""

    def attempt(old: Value) -> list[Value]:
        new = old.apply("from_bits").apply(name, value).apply("bits")
        b.break_if(new == old, old)
        found = b.compare_exchange(buffer, index, old, new)
        b.break_if(found == old, old)
        return [found]

    (old,) = b.loop(attempt, [b.load(buffer, index, order=Order.RELAXED)])
    return old.apply("from_bits")


def _barrier(cx: Lowering, op: program.BarrierOp) -> None:
    ordering = op.ordering.data
    if ordering is Ordering.RELAXED:
        raise Fault("V043", "a barrier cannot be `relaxed`")
    note_synchronisation(cx)
    cx.b.insert(kernel.GridSyncOp() if ordering is Ordering.GRID_SYNC else kernel.BarrierOp())


def _subgroup_barrier(cx: Lowering, op: program.SubgroupBarrierOp) -> None:
    note_synchronisation(cx)
    cx.b.insert(kernel.SubgroupBarrierOp())


def _fence(cx: Lowering, op: program.FenceOp) -> None:
    note_synchronisation(cx)
    cx.b.insert(kernel.FenceOp(op.scope.data))


def _indirect_dispatch(cx: Lowering, op: program.IndirectDispatchOp) -> None:
    if (offset := op.offset.data) % 4:
        cx.report(op, Fault("E-INDIRECT", f"the grid's offset, {offset}, is not a multiple of 4"))
    buffer = cx.buffer(op.buffer.data)
    if not (access := buffer.op.access.data).is_argument:
        raise Fault("E-INDIRECT", f"the grid cannot come from {access} memory, {buffer.name!r}")
    if cx.indirect not in (None, indirect := Indirect(buffer.name, offset)):
        raise Fault("E-INDIRECT", "the program already takes its grid from elsewhere")
    cx.indirect = indirect


def _exchanged(cx: Lowering, name: str) -> Buffer:
    if name not in cx.frame.buffers or not (buffer := cx.buffer(name)).op.access.data.is_argument:
        raise Fault("V046", f"a collective needs a storage buffer, and {name!r} is none")
    return buffer


def _combined(element: DataType, reduction: Reduction) -> str:
    """The element's name if its `dtype` hides it. A vector is combined component by component."""
    name = re.sub(r"^vec\((\w+), \d+\)$", r"\1", element.name)
    if name not in (*ELEMENTS, "bool", "f16", "bf16", "bytes", "vec2u32", "vec4u32"):
        raise Fault(UNSUPPORTED, f"ranks can move {element}, but not combine it")
    if name.startswith(("f", "bf")) and reduction.is_bitwise:
        raise Fault("V046", f"`{reduction}` cannot combine {element}", "use add, min or max.")
    return name if name in ("bool", "bf16") else ""


def _collective(cx: Lowering, op: program.CollectiveOp) -> None:
    b, kind, root, group = cx.b, op.kind.data, op.root.data, op.group.data
    source = destination = _exchanged(cx, op.source.data)
    if op.destination is not None:
        destination = _exchanged(cx, op.destination.data)
    if source.type.name != destination.type.name:
        raise Fault("V046", f"`{kind}` cannot move {source.type} into {destination.type}")
    if not cx.distributed and (root or group):
        message = f"`{kind}` with root {root} in group {group} needs more than one rank"
        raise Fault(UNSUPPORTED, message, "compile it for several ranks, or use root and group 0.")
    if not cx.distributed and op.destination is None:
        return
    if destination.space is Space.READ:
        raise Fault("V046", f"`{kind}` cannot write to {destination.name!r}")
    if not source.type.words:
        raise Fault(UNSUPPORTED, f"`{kind}` cannot move {source.type}")
    note_write(cx, destination)
    if cx.distributed:
        note_synchronisation(cx)
        reduction = op.reduction.data
        combines = kind in (Collective.ALL_REDUCE, Collective.REDUCE_SCATTER)
        how = reduction, root, group, _combined(source.type, reduction) if combines else ""
        b.insert(kernel.CollectiveOp(kind, source.ssa, destination.ssa, *how))
        return
    thread = b.id(IdKind.GLOBAL)
    index = (thread < source.length(b)).apply("select", thread, OUTSIDE).ssa
    words = casts.stored(b, source.load(b, index), destination.type, destination.name)
    destination.store(b, index, words)


HANDLERS: dict[type, Handler] = {
    program.LoadOp: _load,
    program.StoreOp: _store,
    program.ClearOp: _clear,
    program.LengthOp: _length,
    program.BufferRefOp: _buffer_ref,
    program.AtomicOp: _atomic,
    program.BarrierOp: _barrier,
    program.SubgroupBarrierOp: _subgroup_barrier,
    program.FenceOp: _fence,
    program.IndirectDispatchOp: _indirect_dispatch,
    program.CollectiveOp: _collective,
}
