"""Buffers and scalar parameters: their declarations, and access to elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar, cast

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from vyre.common.errors import CompileError
from vyre.dialects import program
from vyre.dialects.attributes import IdKind, Order, Threads
from vyre.dialects.operators.intervals import FULL
from vyre.dialects.program import Access, WireType
from vyre.dialects.program.types import DataTypeAttr
from vyre.dialects.scalars import F64, U32
from vyre.dialects.syntax import Size, size_of
from vyre.frontends.builder.emitter import current, default_float, emit, refusal, unsupported
from vyre.frontends.builder.types import DATA_TYPES, Cast, data_type_of
from vyre.frontends.builder.values import (
    Typing,
    Value,
    apply,
    as_integer,
    as_type,
    constant_integer,
    describe,
    literal,
    result,
    select,
    static,
)

T = TypeVar("T")

_COOPERATIVE = {
    *(program.SubgroupIdOp, program.SubgroupSizeOp, program.BallotOp, program.ShuffleOp),
    *(program.ReduceOp, program.SubgroupBarrierOp, program.BarrierOp, program.CollectiveOp),
}


@dataclass(eq=False, repr=False)
class Buffer(Generic[T]):
    """An array on the device. `vyre.Buffer[vyre.f32]` annotates a kernel's argument.

    Out of bounds, a load gives zero and a store does nothing.
    """

    name: str
    element: Cast
    location: LocationAttr
    access: Access | None = None
    """If this is None, the buffer is read-only unless it is written."""
    options: dict[str, Any] = field(default_factory=dict)
    """The keywords of its `BufferOp`."""
    written: bool = False
    reads_zeros: bool = False
    """Whether the code reads or updates an element before it has stored to any."""

    def __repr__(self) -> str:
        return f"<buffer {self.name} of {self.element.type}>"

    def __getitem__(self, index: int) -> T:
        return cast(T, self.load(self.position(index)))

    def __setitem__(self, index: int, value: T) -> None:
        self.store(self.position(index), value)

    def __len__(self) -> int:
        raise refusal("Python's `len` cannot give a lane's value", "use `buffer.size`.")

    def __iter__(self) -> NoReturn:
        raise not_a_sequence()

    @property
    def size(self) -> int:
        """The number of elements, which a kernel also gets from `len`."""
        return cast(int, static(self.length()))

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    @property
    def ndim(self) -> int:
        return 1

    @property
    def dtype(self) -> Any:
        """The type of the elements, which is a cast too."""
        return self.element

    @property
    def is_argument(self) -> bool:
        return self.access is None or self.access.is_argument

    @property
    def is_workgroup(self) -> bool:
        return self.access is Access.WORKGROUP

    def length(self) -> Value:
        if not self.is_argument:
            return Value(self.options.get("count", 0), U32, Typing.LITERAL)
        return result(program.LengthOp(self.name), U32).untyped()

    def position(self, index: Any) -> Value:
        """The element that an index names, as a u32."""
        if isinstance(index, tuple) and len(index) == 1:
            (index,) = index
        if isinstance(index, tuple | slice):
            raise unsupported(
                f"indexing a buffer with {describe(index)}",
                "a buffer is flat: give one integer, or declare it as a `vyre.Array2D`.",
            )
        return position_in(self.length, index)

    def note_read(self) -> None:
        self.reads_zeros |= not self.written

    def note_write(self) -> None:
        if self.access is Access.CONSTANT:
            raise refusal(f"the table `{self.name}` is read-only", "pass it as an argument.")
        self.written = True

    def load(self, position: Value, order: Order = Order.PLAIN) -> Value:
        element = self.element
        self.note_read()
        op = program.LoadOp(self.name, position.read(), order)
        if not element.is_narrow:
            return result(op, element.scalar)
        widen = program.CastOp(emit(op).result, WireType(element.scalar.name))
        bounds = (element.type.lowest, element.type.highest) if element.type.is_integer else None
        return result(widen, element.scalar, bounds)

    def store(self, position: Value, value: Any, order: Order = Order.PLAIN) -> None:
        self.note_write()
        index, operand = position.read(), self.operand(value)
        if self.element.is_narrow and self.element.scalar.is_float:
            operand = emit(program.CastOp(operand, WireType(self.element.type.name))).result
        emit(program.StoreOp(self.name, index, operand, order))

    def operand(self, value: Any) -> SSAValue:
        """A value in the type that this buffer's elements compute in."""
        role = f"a value for `{self.name}`, a buffer of {self.element.type},"
        return as_type(value, self.element.scalar, role).read()

    def declaration(self, binding: int) -> program.BufferOp:
        access = self.access or (Access.READ_WRITE if self.written else Access.READ_ONLY)
        options = {"binding": binding if self.is_argument else 0, **self.options}
        op = program.BufferOp(self.name, access, WireType(self.element.type.name), **options)
        return op.at(self.location)


def position_in(length: Callable[[], Value], index: Any) -> Value:
    """An index as a u32. A negative one counts from the end; a huge one stays out of bounds."""
    value = clamped = as_integer(index, "an index")
    if value.high > U32.highest:
        clamped = apply("min", clamped, literal(U32.highest, value.scalar))
    if value.low < -(1 << 32):
        clamped = apply("max", clamped, literal(-(1 << 32), value.scalar))
    if value.low >= 0:
        return clamped.to(U32)
    position = clamped.to(U32).with_facts(Typing.TYPED, FULL[U32])
    from_end = apply("add", position, length())
    return from_end if value.high < 0 else select(value < 0, from_end, position)


def not_a_sequence() -> CompileError:
    return unsupported("taking all items of a buffer at once", "write a `for` loop over them.")


def as_buffer(thing: object) -> Buffer[Any]:
    if not isinstance(thing, Buffer):
        raise refusal(
            f"a buffer is needed here, not {describe(thing)}",
            "pass the buffer itself, and an index as an argument of its own.",
        )
    return thing


def declare_buffer(
    name: str, element: object, access: Access | None = None, **options: Any
) -> Buffer[Any]:
    emitter, data_type = current(), data_type_of(element)
    buffer = Buffer[Any](emitter.fresh(name), data_type, emitter.location(), access, options)
    _declare(buffer, data_type)
    return buffer


def declare_parameter(name: str, kind: object) -> Value:
    emitter, data_type = current(), data_type_of(kind)
    if data_type.is_narrow:
        raise refusal(
            f"a parameter cannot be {data_type.type}", f"make it `vyre.{data_type.scalar}`."
        )
    if kind is float:
        data_type = DATA_TYPES[default_float().name]
    name = emitter.fresh(name)
    _declare(
        program.ParameterOp(name, WireType(data_type.type.name)).at(emitter.location()), data_type
    )
    value = Value(name, data_type.scalar)
    return value.untyped() if kind is int or kind is float else value


def _declare(declaration: Buffer[Any] | program.ParameterOp, data_type: Cast) -> None:
    emitter = current()
    emitter.declarations.append(declaration)
    emitter.has_wide_data |= data_type.type.bits == 64
    if data_type.scalar is F64:
        emitter.default_float = F64


def workgroup_size_of(workgroup: int | Sequence[int]) -> Size:
    extents = list(workgroup) if isinstance(workgroup, Sequence) else [workgroup]
    if not 1 <= len(extents) <= 3:
        raise refusal("a workgroup has one to three extents", "give `256` or `(16, 16)`, say.")
    allowed = range(1, 1 << 32)
    return size_of([constant_integer(n, "a workgroup's extent", allowed) for n in extents])


def _cooperates(op: Operation) -> bool:
    """Whether an op uses the workgroup or the subgroup, so that a launch needs whole ones."""
    if type(op) is program.IdOp:
        return op.kind.data is not IdKind.GLOBAL
    if type(op) is program.BufferOp:
        return op.access.data is Access.WORKGROUP
    return type(op) in _COOPERATIVE


def _holds_64_bits(op: Operation) -> bool:
    form = op.properties.get("target") or op.properties.get("data_type")
    return isinstance(form, DataTypeAttr) and form.data.name in ("i64", "u64")


def finish(name: str, functions: Sequence[program.FunctionOp] = ()) -> ModuleOp:
    """The module of all that has been declared and emitted."""
    emitter, body, binding = current(), Block(), 0
    for declared in emitter.declarations:
        if isinstance(declared, Buffer):
            body.add_op(declared.declaration(binding))
            binding += declared.is_argument
        else:
            body.add_op(declared)
    body.add_op(program.RegionOp(name, emitter.block).at(emitter.location()))
    ops = [op for block in (body, *(f.body for f in functions)) for op in block.walk()]
    kernel = program.KernelOp(
        emitter.workgroup,
        body,
        op_id=name,
        subnormals=True,
        threads=Threads.ROUNDED
        if emitter.uses_workgroup or any(map(_cooperates, ops))
        else Threads.EXACT,
        widened=not emitter.has_wide_data and any(map(_holds_64_bits, ops)),
    )
    return ModuleOp([*functions, kernel.at(emitter.location())])
