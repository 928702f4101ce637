# mypy: disable-error-code="no-any-return"
"""The kernel language: thread ids, memory, atomics, subgroup operations and synchronisation.

These functions emit ops, in Python kernels and in the builder. Their signatures are written
for the author of a kernel, to whom a thread's values are `int`, `float` and `bool`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar, overload

from vyre.dialects import program
from vyre.dialects.attributes import RANK_REDUCTIONS, Collective, IdKind, Order, Reduction, Scope
from vyre.dialects.operators import OPERATORS
from vyre.dialects.operators.intervals import Interval, hull
from vyre.dialects.program import Access, AtomicKind, Ordering, WireType
from vyre.dialects.program.limits import MAX_STATEMENTS
from vyre.dialects.scalars import SUBGROUP_SIZE, U32
from vyre.frontends.builder.arithmetic import logical_not, nominal_type
from vyre.frontends.builder.arrays import Array, allocate, element_of
from vyre.frontends.builder.emitter import (
    current,
    emit,
    emit_once,
    is_building,
    observe,
    refusal,
    too_long,
)
from vyre.frontends.builder.generic import accumulator_for
from vyre.frontends.builder.memory import Buffer, as_buffer, declare_buffer
from vyre.frontends.builder.types import Cast, data_type_of
from vyre.frontends.builder.values import (
    Typing,
    Value,
    as_integer,
    as_number,
    as_type,
    as_value,
    constant_integer,
    constant_word,
    describe,
    result,
    truth,
)

T = TypeVar("T")
N = TypeVar("N", bound=float)
Memory: TypeAlias = Buffer[T] | Array[T]
Index: TypeAlias = int | tuple[int, ...]
ScopeName: TypeAlias = Literal["subgroup", "workgroup", "grid"]
ReductionName: TypeAlias = Literal["add", "min", "max", "and", "or", "xor"]

_WORDS = range(1 << 32)


def _as_any(thing: object) -> Any:
    """Let a `Value` pass for the `int` or `float` that a signature promises."""
    return thing


# Position.


def _axis(axis: int) -> int:
    return constant_integer(axis, "the axis", range(3))


def _id(kind: IdKind, axis: int, bounds: Interval | None = None) -> Any:
    """An id. Each call in the source has its own op, for a report of divergence to point at."""
    value = emit_once(program.IdOp, kind, _axis(axis), key=current().place())
    return Value(value, U32, Typing.UNTYPED, bounds, U32)


def global_id(axis: int = 0) -> int:
    """The thread's position in the grid."""
    return _id(IdKind.GLOBAL, axis)


def local_id(axis: int = 0) -> int:
    """The thread's position in its workgroup."""
    return _id(IdKind.LOCAL, axis, (0, workgroup_size(axis) - 1))


def local_index() -> int:
    """The thread's linear index in its workgroup, with axis 0 fastest."""
    return _id(IdKind.LINEAR, 0, (0, math.prod(current().workgroup) - 1))


def workgroup_id(axis: int = 0) -> int:
    """The workgroup's position in the grid."""
    return _id(IdKind.WORKGROUP, axis, (0, max((1 << 32) // workgroup_size(axis) - 1, 0)))


def workgroup_count(axis: int = 0) -> int:
    """The number of workgroups in the grid."""
    return _id(IdKind.WORKGROUP_COUNT, axis, (1, U32.highest))


def workgroup_size(axis: int = 0) -> int:
    """The number of threads in a workgroup: a constant."""
    current().uses_workgroup = True
    return current().workgroup[_axis(axis)]


def global_size(axis: int = 0) -> int:
    """The number of threads in the grid: the step of a grid-stride loop."""
    return result(program.LastIdOp(_axis(axis)), U32).untyped() + 1


def subgroup_lane() -> int:
    """The thread's index in its subgroup."""
    return _as_any(result(program.SubgroupIdOp(), U32, (0, SUBGROUP_SIZE - 1)).untyped())


def subgroup_size() -> int:
    """32, on every device: a constant."""
    if is_building():
        current().uses_workgroup = True
    return SUBGROUP_SIZE


# Memory.


def _allocate(name: str, access: Access, element: object, shape: object) -> Any:
    def declare(unit: Cast, count: int) -> Buffer[Any]:
        return declare_buffer(name, unit, access, count=count)

    return allocate(declare, access, element, shape)


@overload
def workgroup_array(element: type[T], shape: int) -> Buffer[T]: ...
@overload
def workgroup_array(element: type[T], shape: tuple[int, ...]) -> Array[T]: ...
def workgroup_array(element: object, shape: object) -> Any:
    """An array that the threads of a workgroup share. It is zero when the workgroup starts."""
    return _allocate("shared", Access.WORKGROUP, element, shape)


@overload
def local_array(element: type[T], shape: int) -> Buffer[T]: ...
@overload
def local_array(element: type[T], shape: tuple[int, ...]) -> Array[T]: ...
def local_array(element: object, shape: object) -> Any:
    """An array of zeros for each thread. It is in registers if all its indices are constants."""
    return _allocate("local", Access.PRIVATE, element, shape)


def _load(buffer: object, index: Index, order: Order) -> Any:
    memory, position = element_of(buffer, index)
    return memory.load(position, order)


def _store(buffer: object, index: Index, value: object, order: Order) -> None:
    memory, position = element_of(buffer, index)
    memory.store(position, value, order)


def load_stale(buffer: Memory[T], index: Index) -> T:
    """A plain, cacheable load of an element that other threads may be writing. It is no race."""
    return _load(buffer, index, Order.STALE_OK)


def store_stale(buffer: Memory[T], index: Index, value: T) -> None:
    """A plain store to an element that other threads may be using. It is no race."""
    _store(buffer, index, value, Order.STALE_OK)


def atomic_load(
    buffer: Memory[T], index: Index, order: Literal["relaxed", "acquire"] = "relaxed"
) -> T:
    """Read an element afresh. Later accesses stay after an `"acquire"`."""
    return _load(buffer, index, Order(constant_word(order, "the order", ["relaxed", "acquire"])))


def atomic_store(
    buffer: Memory[T], index: Index, value: T, order: Literal["relaxed", "release"] = "relaxed"
) -> None:
    """Write an element for all to see. Earlier accesses stay before a `"release"`."""
    _store(buffer, index, value, Order(constant_word(order, "the order", ["relaxed", "release"])))


def _atomic(kind: AtomicKind, buffer: object, index: Index, *values: object) -> Any:
    memory, place = element_of(buffer, index)
    element = memory.element
    on_floats = element.scalar.is_float and f"{kind}_float" in program.FLOAT_ATOMICS
    if memory.access in (Access.PRIVATE, Access.CONSTANT):
        message = f"`{memory.name}` is a local array or a table, which no other thread changes"
        raise refusal(message, "use an atomic on an argument or a workgroup array.")
    if element.is_narrow or not (element.scalar.is_integer or on_floats):
        raise refusal(
            f"`{memory.name}` holds {element.type}, and atomics need integers of 32 or 64 bits",
            "use an integer buffer; `atomic_add`, `_sub`, `_min` and `_max` also take f32 and f64.",
        )
    position = place.read()
    operands = [memory.operand(value) for value in values]
    memory.note_read()
    memory.note_write()
    expected = operands[0] if len(operands) == 2 else None
    operator = f"{kind}_float" if on_floats else kind.value
    op = program.AtomicOp(operator, memory.name, position, operands[-1], expected)
    return result(op, element.scalar)


def atomic_add(buffer: Memory[N], index: Index, value: N) -> N:
    """Add to an element, and give its old value. A float sum depends on the threads' order."""
    return _atomic(AtomicKind.ADD, buffer, index, value)


def atomic_sub(buffer: Memory[N], index: Index, value: N) -> N:
    """Subtract from an element, and give its old value."""
    memory = as_buffer(buffer.buffer if isinstance(buffer, Array) else buffer)
    amount = as_type(value, memory.element.scalar, "the amount")
    return _atomic(AtomicKind.ADD, buffer, index, -amount)


def atomic_min(buffer: Memory[N], index: Index, value: N) -> N:
    """Lower an element to `value`, and give its old value. Floats compare as in `fmin`."""
    return _atomic(AtomicKind.MIN, buffer, index, value)


def atomic_max(buffer: Memory[N], index: Index, value: N) -> N:
    """Raise an element to `value`, and give its old value. Floats compare as in `fmax`."""
    return _atomic(AtomicKind.MAX, buffer, index, value)


def atomic_and(buffer: Memory[int], index: Index, value: int) -> int:
    """Clear the bits of an element that `value` lacks, and give its old value."""
    return _atomic(AtomicKind.AND, buffer, index, value)


def atomic_or(buffer: Memory[int], index: Index, value: int) -> int:
    """Set bits of an element, and give its old value."""
    return _atomic(AtomicKind.OR, buffer, index, value)


def atomic_xor(buffer: Memory[int], index: Index, value: int) -> int:
    """Flip bits of an element, and give its old value."""
    return _atomic(AtomicKind.XOR, buffer, index, value)


def atomic_nand(buffer: Memory[int], index: Index, value: int) -> int:
    """Replace an element by `~(old & value)`, and give its old value."""
    return _atomic(AtomicKind.NAND, buffer, index, value)


def atomic_exchange(buffer: Memory[int], index: Index, value: int) -> int:
    """Replace an element, and give its old value."""
    return _atomic(AtomicKind.EXCHANGE, buffer, index, value)


def atomic_compare_exchange(buffer: Memory[int], index: Index, expected: int, value: int) -> int:
    """Replace an element if it is `expected`, and give its old value either way."""
    return _atomic(AtomicKind.COMPARE_EXCHANGE, buffer, index, expected, value)


def bitcast(value: float, target: type[T]) -> T:
    """The same bits as another type of the same width."""
    source, data_type = as_number(value), data_type_of(target)
    if source.scalar.is_integer and source.nominal is not None:
        source = source.to(nominal_type([source]))
    elif not source.is_typed:
        alike = (s for s in OPERATORS["add"].types if s.is_float == source.scalar.is_float)
        source = source.to(next((s for s in alike if s.bits == data_type.type.bits), source.scalar))
    if source.scalar.bits != data_type.type.bits:
        raise refusal(
            f"{source.scalar} and {data_type.type} differ in width",
            "cast to the same width first; for 16-bit floats use `vyre.to_f16` and the like.",
        )
    if source.scalar.is_float == data_type.scalar.is_float:
        return _as_any(source.to(data_type.scalar))
    return _as_any(
        result(program.BitcastOp(source.read(), WireType(data_type.type.name)), data_type.scalar)
    )


# Subgroups.


def subgroup_ballot(condition: object) -> int:
    """A u32 with bit k set if thread k of the subgroup is active and its condition holds."""
    return _as_any(result(program.BallotOp(truth(condition).read()), U32))


def subgroup_any(condition: object) -> bool:
    """Whether the condition holds for any active thread of the subgroup."""
    return subgroup_ballot(condition) != 0


def subgroup_all(condition: object) -> bool:
    """Whether the condition holds for every active thread of the subgroup."""
    return subgroup_ballot(logical_not(condition)) == 0


def subgroup_shuffle(value: N, lane: int) -> N:
    """The value that another thread of the subgroup holds; zero if that thread is inactive."""
    own, source = as_value(value), as_integer(lane, "the lane").to(U32)
    moved = result(program.ShuffleOp(own.read(), source.read()), own.scalar)
    return _as_any(moved.with_facts(own.typing, hull(own.bounds, (0, 0)), own.nominal))


def _reduce(reduction: Reduction, thing: object) -> Any:
    role = "a value whose bits are combined"
    value = as_integer(thing, role) if reduction.is_bitwise else as_number(thing)
    total = accumulator_for(value, reduction, SUBGROUP_SIZE)
    operand = total.operand(value)
    return total.result(result(program.ReduceOp(reduction, operand.read()), operand.scalar))


def subgroup_sum(value: N) -> N:
    """The sum over the active threads of the subgroup."""
    return _reduce(Reduction.ADD, value)


def subgroup_product(value: N) -> N:
    """The product over the active threads of the subgroup."""
    return _reduce(Reduction.MUL, value)


def subgroup_min(value: N) -> N:
    """The least value among the active threads of the subgroup."""
    return _reduce(Reduction.MIN, value)


def subgroup_max(value: N) -> N:
    """The greatest value among the active threads of the subgroup."""
    return _reduce(Reduction.MAX, value)


def subgroup_and(value: int) -> int:
    """The bits that are set in all active threads of the subgroup."""
    return _reduce(Reduction.AND, value)


def subgroup_or(value: int) -> int:
    """The bits that are set in any active thread of the subgroup."""
    return _reduce(Reduction.OR, value)


def subgroup_xor(value: int) -> int:
    """The bits that are set in an odd number of the active threads of the subgroup."""
    return _reduce(Reduction.XOR, value)


# Synchronisation.


def _scope(name: object) -> Scope:
    return Scope(constant_word(name, "the scope", list(Scope)))


def subgroup_barrier() -> None:
    """The active threads of the subgroup see each other's earlier writes."""
    emit(program.SubgroupBarrierOp())


def barrier() -> None:
    """The workgroup's threads synchronise, and see each other's earlier writes."""
    emit(program.BarrierOp())


def grid_sync() -> None:
    """All threads of the grid synchronise, and see each other's earlier writes."""
    emit(program.BarrierOp(Ordering.GRID_SYNC))


def fence(scope: ScopeName = "grid") -> None:
    """No access of this thread moves across the fence, as the scope's threads see it."""
    emit(program.FenceOp(_scope(scope)))


def assume_uniform(value: N, scope: ScopeName = "workgroup") -> N:
    """The value itself, with a promise that all threads of the scope agree on it."""
    own = as_value(value)
    return _as_any(own.held_in(emit(program.AssumeUniformOp(_scope(scope), own.read())).result))


# Ranks.


def _collective(
    kind: Collective, buffers: list[object], group: int, by: str = "add", root: int = 0
) -> None:
    source, *others = memories = [as_buffer(buffer) for buffer in buffers]
    memories[-1].note_write()
    op = program.CollectiveOp(
        kind,
        source.name,
        others[0].name if others else None,
        Reduction(constant_word(by, "the reduction", RANK_REDUCTIONS)),
        constant_integer(root, "the root", _WORDS),
        constant_integer(group, "the group", _WORDS),
    )
    emit(op)


def all_reduce(buffer: Buffer[T], by: ReductionName = "add", *, group: int = 0) -> None:
    """Every rank's buffer becomes the combination of all ranks' buffers."""
    _collective(Collective.ALL_REDUCE, [buffer], group, by)


def all_gather(source: Buffer[T], destination: Buffer[T], *, group: int = 0) -> None:
    """Every rank's destination becomes all ranks' sources, in the order of the ranks."""
    _collective(Collective.ALL_GATHER, [source, destination], group)


def reduce_scatter(
    source: Buffer[T], destination: Buffer[T], by: ReductionName = "add", *, group: int = 0
) -> None:
    """All ranks' sources are combined, and each rank's destination gets its share."""
    _collective(Collective.REDUCE_SCATTER, [source, destination], group, by)


def broadcast(buffer: Buffer[T], root: int = 0, *, group: int = 0) -> None:
    """Every rank's buffer becomes the root's."""
    _collective(Collective.BROADCAST, [buffer], group, root=root)


# The host.


def trap(tag: str, address: int = 0) -> NoReturn:  # type: ignore[misc]
    """Fail the launch with a `TrapError` that carries the tag and the address."""
    if not isinstance(tag, str):
        raise refusal(
            f"a trap's tag is a constant string, not {describe(tag)}",
            "put a number of the lane in the second argument, the address.",
        )
    emit(program.TrapOp(tag, as_integer(address, "the address").to(U32).read()))


def unroll(items: Iterable[T]) -> tuple[T, ...]:
    """Unroll a `for`: its body is repeated for each item, with the variable a constant."""
    return items_of(items)


def items_of(thing: Any) -> tuple[Any, ...]:
    """The items of something whose length is known at translation."""
    if not isinstance(thing, Iterable) or getattr(thing, "ndim", None) == 0:
        raise refusal(f"{describe(thing)} has no items", "give a tuple, a list or a range.")
    items: tuple[Any, ...] = observe(_first_items, thing)
    if len(items) > MAX_STATEMENTS:
        raise too_long()
    return items


def _first_items(thing: Iterable[T]) -> tuple[T, ...]:
    return tuple(islice(thing, MAX_STATEMENTS + 1))
