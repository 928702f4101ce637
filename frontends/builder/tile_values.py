"""A tile in a kernel, and how any function of numbers becomes one of tiles.

`elementwise` calls the function once, on a number for each tile, while ops go to the body of a
`vyre.tile.map`. So tiles have the operators, the library and the promotion rules of scalars.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from xdsl.ir import Attribute, Block, Region, SSAValue

from vyre.dialects import program, tile
from vyre.dialects.scalars import BOOL, I32, U32, DataType, Element
from vyre.dialects.tile.layouts import along, shrunk
from vyre.dialects.tile.types import MOST_ELEMENTS
from vyre.dialects.tile.values import SUMS
from vyre.frontends.builder.arithmetic import logical_not
from vyre.frontends.builder.emitter import current, emit, inside, refusal, unsupported
from vyre.frontends.builder.foreign_values import ForeignValue
from vyre.frontends.builder.types import DATA_TYPES, Cast, data_type_of
from vyre.frontends.builder.values import (
    PYTHON_OPERATORS,
    Operand,
    Value,
    apply,
    as_value,
    constant_integer,
    describe,
    is_number,
    static,
)

_COMPARISONS = {"<", "<=", ">", ">=", "==", "!="}
_COMPUTING = {
    *(program.ApplyOp, program.BitcastOp, program.CastOp, program.LiteralOp, program.VarOp),
    *(program.TypedOp, program.UntypedOp, program.LetOp, program.AssignOp, program.IfOp),
    *(program.WhileOp, program.ConditionOp, program.ForOp, program.BreakOp, program.ContinueOp),
}


class Tile(Operand, ForeignValue):
    """An immutable array of one or two axes, which the threads of a workgroup hold together."""

    __slots__ = ("ndim",)
    ATTRIBUTES = ("shape", "ndim", "size", "dtype", "T", "astype", "sum", "max", "min")

    def __init__(self, source: SSAValue | str, type: Attribute, ndim: int = 2) -> None:
        super().__init__(source, type)
        self.ndim = ndim

    def __repr__(self) -> str:
        return f"a tile {self.shape} of {self.held.element}"

    @property
    def held(self) -> tile.Tile:
        """Its type in the IR, where a tile of one axis is a row."""
        assert isinstance(self.type, tile.TileType)
        return self.type.data

    @property
    def signature(self) -> tuple[Attribute, int]:
        return self.type, self.ndim

    def held_in(self, source: SSAValue | str) -> Tile:
        return Tile(source, self.type, self.ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.held.shape[-self.ndim :]

    @property
    def size(self) -> int:
        return self.held.size

    @property
    def dtype(self) -> Any:
        return DATA_TYPES[self.held.element.name]

    @property
    def T(self) -> Tile:
        return self if self.ndim == 1 else self._transposed(2)

    def _transposed(self, ndim: int) -> Tile:
        return emit_tile(tile.TransposeOp([self.typed()], [self.held.T.typed()]), ndim)

    def __getitem__(self, index: Any) -> Tile:
        parts = index if isinstance(index, tuple) else (index,)
        is_whole = [isinstance(x, slice) and x.start is x.stop is x.step is None for x in parts]
        form = "".join(
            ":" if y else "+" if x is None else "?" for x, y in zip(parts, is_whole, strict=True)
        )
        if self.ndim == 1 and form in ("+", "+:", ":+"):
            return self._transposed(2) if form == ":+" else Tile(self.source, self.type, 2)
        if form not in (":", ":" * self.ndim):
            fix = "a tile of one axis takes `[:, None]` and `[None, :]`; load the part you need."
            raise unsupported(f"this index into {self!r}", fix)
        return self

    def astype(self, type: Any) -> Tile:
        """Each element cast to another type."""
        cast = data_type_of(type)
        return self if cast is self.dtype else elementwise(cast, self, into=cast)

    def _reduced(self, by: str, axis: Any, keepdims: Any) -> Any:
        is_count = self.dtype.scalar is BOOL
        value = self.astype(DATA_TYPES[I32.name] if is_count else self.dtype.computed)
        axes = range(2 - self.ndim, 2)
        if axis is not None:
            k = axes[constant_integer(axis, "the axis", range(-self.ndim, self.ndim))]
            axes = range(k, k + 1)
        for k in reversed(axes):
            shape = along(k, 1, value.held.shape[1 - k])
            reduced = value.held._replace(shape=shape).typed()
            value = emit_tile(tile.ReduceOp([value.typed()], [reduced], by=by, axis=k), self.ndim)
        if is_count and by != "add":
            value = value.astype(bool)
        if static(keepdims):
            return value
        if len(axes) < self.ndim:
            return value._transposed(1) if axes[0] else Tile(value.source, value.type, 1)
        item = emit(tile.ItemOp([value.typed()], [value.held.scalar.type]))
        return number_in(item.result, value.held.element)

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Any:
        """The sums along an axis, or with no axis a number. Their order is the compiler's."""
        return self._reduced("add", axis, keepdims)

    def max(self, axis: int | None = None, keepdims: bool = False) -> Any:
        """The greatest along an axis, or with no axis a number. A NaN spreads."""
        return self._reduced("max", axis, keepdims)

    def min(self, axis: int | None = None, keepdims: bool = False) -> Any:
        """The least along an axis, or with no axis a number. A NaN spreads."""
        return self._reduced("min", axis, keepdims)

    def lifted(self, function: Callable[..., Any], *operands: Any, **keywords: Any) -> Any:
        """A function of numbers, on each element. This tile is among the operands."""
        if isinstance(function, Cast) and len(operands) == 1:
            return self.astype(function)
        return elementwise(lambda *numbers: function(*numbers, **keywords), *operands)

    def _refuse(self, *_: object) -> NoReturn:
        raise refusal(
            f"{self!r} cannot be tested, printed or taken apart",
            "choose with `tile.where`, reduce it to a number, or store it in an array.",
        )

    def __matmul__(self, other: Any) -> Tile:
        return dot(self, other)

    __bool__ = __format__ = __iter__ = __len__ = _refuse

    def _operate(self, name: str, *operands: Any) -> Tile:
        return elementwise(PYTHON_OPERATORS[name], *operands, weak=name not in _COMPARISONS)

    def __invert__(self) -> Tile:
        return elementwise(logical_not if self.dtype.scalar is BOOL else Value.__invert__, self)


def emit_tile(op: tile.TileOp, ndim: int) -> Tile:
    """Emit an op, and give its tile."""
    current().uses_workgroup = True
    return Tile(emit(op).result, op.result.type, ndim)


def tile_type(shape: Sequence[int], element: DataType) -> tile.TileType:
    rows, columns = (1, *shape)[-2:]
    if rows * columns > MOST_ELEMENTS:
        fitting = shrunk((rows, columns), MOST_ELEMENTS)
        raise refusal(
            f"a tile of {tuple(shape)} has more than the {MOST_ELEMENTS:,} elements that any"
            " device's workgroup holds",
            f"make it smaller, such as {fitting[-len(shape) :]}, and loop.",
            "E-LIMIT",
        )
    return tile.Tile((rows, columns), element).typed()


def number_in(element: SSAValue, type: DataType) -> Value:
    """An element of a tile as a number; a 16-bit float is widened."""
    held = type.scalar or U32
    bounds = (type.lowest, type.highest) if type.is_integer else None
    value = Value(emit(program.UntypedOp(element)).result, held, bounds=bounds)
    return value if isinstance(type, Element) else apply(f"from_{type}", value)


def element_for(number: Any, cast: Cast) -> Value:
    """A number converted to an element of a tile; a 16-bit float is its bits."""
    if isinstance(cast.type, Element):
        return cast(number)
    return apply(f"to_{cast.type}", as_value(number).to(cast.scalar))


def _broadcast(tiles: Sequence[Tile]) -> tuple[int, ...]:
    rows, columns = (max(t.held.shape[k] for t in tiles) for k in range(2))
    if any(t.held.shape[0] not in (1, rows) or t.held.shape[1] not in (1, columns) for t in tiles):
        raise refusal(
            f"tiles of the shapes {' and '.join(str(t.shape) for t in tiles)} do not broadcast",
            "give them one shape, or turn a row into a column with `t[:, None]`.",
            "E-SHAPE",
        )
    return (rows, columns)[-max(t.ndim for t in tiles) :]


def elementwise(
    function: Callable[..., Any], *operands: Any, into: Cast | None = None, weak: bool = True
) -> Tile:
    """A function of numbers, on each element. With `into`, a cast of the one operand instead.

    As in NumPy, an untyped integer is `weak`: it takes the type of a tile of integers.
    """
    if others := [x for x in operands if not isinstance(x, Tile) and not is_number(x)]:
        fix = "compute with tiles and numbers; `tile.load` gives a tile of an array."
        raise refusal(f"a tile is combined with {describe(others[0])}", fix)
    tiles = [x for x in operands if isinstance(x, Tile)]
    shape, kinds = _broadcast(tiles), list({t.dtype.scalar for t in tiles} - {BOOL})
    things, inputs = list(operands), dict[int, SSAValue]()
    for k, thing in enumerate(things):
        if isinstance(thing, Tile):
            inputs[k] = thing.typed()
        elif isinstance(thing, Value) and thing.constant is None:
            is_weak = weak and not thing.is_typed and thing.scalar.is_integer
            if is_weak and len(kinds) == 1 and kinds[0].is_integer:
                things[k] = thing = thing.to(kinds[0])
            inputs[k] = thing.typed()
    types = [tile.tile_of(x).scalar.type if tile.is_tile(x) else x.type for x in inputs.values()]
    with inside(Block(arg_types=types)) as body:
        for k, argument in zip(inputs, body.args, strict=True):
            if isinstance(thing := things[k], Tile):
                things[k] = number_in(argument, thing.held.element)
            else:
                things[k] = thing.held_in(emit(program.UntypedOp(argument)).result)
        number = things[0] if into else function(*things)
        if not is_number(number) or not all(type(op) in _COMPUTING for op in body.walk()):
            fix = "call it on numbers; only a function that computes one number is elementwise."
            raise unsupported("giving a tile to this function", fix)
        value = as_value(number)
        is_small = not value.is_typed and value.scalar is U32 and value.high <= I32.highest
        cast = into or DATA_TYPES[(I32 if is_small else value.scalar).name]
        emit(tile.YieldOp([element_for(value, cast).typed()]))
    result = tile_type(shape, cast.type)
    return emit_tile(tile.MapOp(list(inputs.values()), [result], [Region(body)]), len(shape))


def as_tile(thing: object, role: str) -> Tile:
    if not isinstance(thing, Tile):
        fix = "make one with `tile.load`, `tile.zeros`, `tile.full` or `tile.arange`."
        raise refusal(f"{role} must be a tile, not {describe(thing)}", fix)
    return thing


def filled(shape: Sequence[int], value: Any, cast: Cast) -> Tile:
    full = tile.FullOp([element_for(value, cast).typed()], [tile_type(shape, cast.type)])
    return emit_tile(full, len(shape))


def dot(a: Tile, b: Tile, total: Tile | None = None) -> Tile:
    """`total + a @ b`: f16, bf16 or f32 summed in f32, or i8 in i32, in the compiler's order."""
    a, b = (as_tile(x, "an operand of a product") for x in (a, b))
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        fix = "multiply a tile of (m, k) by one of (k, n); `t.T` transposes."
        raise refusal(f"tiles of {a.shape} and {b.shape} have no product", fix, "E-SHAPE")
    if a.dtype is not b.dtype or a.held.element not in SUMS:
        message = f"a product of {a.held.element} and {b.held.element} is not defined"
        raise refusal(message, "make both f16, bf16, f32 or i8, with `t.astype(…)`.")
    shape, cast = (a.shape[0], b.shape[1]), DATA_TYPES[SUMS[a.held.element].name]
    total = filled(shape, 0, cast) if total is None else as_tile(total, "the total")
    if total.shape != shape or total.dtype is not cast:
        raise refusal(
            f"the product is {shape} of {cast.type}, and its total is {total!r}",
            f"start from `tile.zeros({shape}, {cast!r})`.",
            "E-TYPE" if total.shape == shape else "E-SHAPE",
        )
    return emit_tile(tile.DotOp([a.typed(), b.typed(), total.typed()], [total.type]), 2)
