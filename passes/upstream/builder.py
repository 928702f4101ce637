"""Building upstream IR, with Python's operators on indices.

An index is a Python `int` where it is static, so `rows * columns` builds an op only if it must.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Self, TypeAlias, TypeVar

from xdsl.dialects import arith, cf, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    NoneAttr,
    UnitAttr,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineMap
from xdsl.rewriter import InsertPoint

from vyre.dialects.kernel import producer
from vyre.dialects.upstream import arith as extended_arith
from vyre.dialects.upstream.base import INDEX
from vyre.dialects.upstream.memref import DistinctObjectsOp
from vyre.passes.upstream.aliasing import ALLOCS

OpT = TypeVar("OpT", bound=Operation)
Index: TypeAlias = "int | Dynamic"
Values: TypeAlias = Sequence[SSAValue]
_NONE = NoneAttr()
MAY_COINCIDE = "vyre.may_coincide"
"""The attribute of a `memref.distinct_objects` whose memrefs may also be the very same view."""


class Dynamic:
    """An index known only at run time. `//` and `%` assume that neither side is negative."""

    def __init__(self, builder: Builder, value: SSAValue) -> None:
        self.builder, self.value = builder, value

    def apply(self, name: str, other: Index) -> Dynamic:
        b = self.builder
        return Dynamic(b, b.arith(f"arith.{name}", [self.value, b.value(other)]))

    def __add__(self, other: Index) -> Dynamic:
        return self if other == 0 else self.apply("addi", other)

    def __sub__(self, other: Index) -> Dynamic:
        return self if other == 0 else self.apply("subi", other)

    def __rsub__(self, other: int) -> Dynamic:
        return self.builder.dynamic(other) - self

    def __mul__(self, other: Index) -> Index:
        return 0 if other == 0 else self if other == 1 else self.apply("muli", other)

    def __floordiv__(self, other: Index) -> Dynamic:
        return self if other == 1 else self.apply("divui", other)

    def __rfloordiv__(self, other: int) -> Dynamic:
        return self.builder.dynamic(other) // self

    def __mod__(self, other: Index) -> Index:
        return 0 if other == 1 else self.apply("remui", other)

    def __rmod__(self, other: int) -> Index:
        return self.builder.dynamic(other) % self

    __radd__, __rmul__ = __add__, __mul__


def ceil_div(x: Index, y: Index) -> Index:
    return (x + (y - 1)) // y


def minimum(x: Index, y: Index) -> Index:
    if isinstance(x, int):
        return min(x, y) if isinstance(y, int) else y.apply("minsi", x)
    return x.apply("minsi", y)


def maximum(x: Index, y: Index) -> Index:
    if isinstance(x, int):
        return max(x, y) if isinstance(y, int) else y.apply("maxsi", x)
    return x.apply("maxsi", y)


def delinearize(flat: Index, extents: Sequence[Index]) -> list[Index]:
    """The indices of an element, from its number in C order."""
    indices: list[Index] = []
    for extent in extents[:0:-1]:
        indices.insert(0, flat % extent)
        flat //= extent
    return [flat, *indices][: len(extents)]


@cache
def _arith_ops() -> dict[str, type[Operation]]:
    return {op.name: op for op in extended_arith.DIALECT.operations}


class Builder:
    """Inserts ops at one point, with one location."""

    def __init__(self, point: InsertPoint, location: LocationAttr) -> None:
        self.point, self.location = point, location

    @classmethod
    def before(cls, op: Operation) -> Self:
        return cls(InsertPoint.before(op), op.location)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Insert at the end of a block for a while."""
        previous, self.point = self.point, InsertPoint.at_end(block)
        try:
            yield
        finally:
            self.point = previous

    def insert(self, op: OpT, location: LocationAttr | None = None) -> OpT:
        op.location = location or self.location
        if (anchor := self.point.insert_before) is None:
            self.point.block.add_op(op)
        else:
            self.point.block.insert_op_before(op, anchor)
        return op

    def result(self, op: Operation) -> SSAValue:
        return self.insert(op).results[0]

    def copy(self, ops: Iterable[Operation], copies: dict[SSAValue, SSAValue]) -> None:
        for op in ops:
            self.insert(op.clone(copies), op.location)

    def inline(self, block: Block, arguments: Values) -> list[SSAValue]:
        """Copy a block's ops here, and give its terminator's operands."""
        copies, (*ops, end) = dict(zip(block.args, arguments, strict=True)), block.ops
        self.copy(ops, copies)  # type: ignore[arg-type]
        return [copies.get(value, value) for value in end.operands]  # type: ignore[call-overload]

    # Numbers.

    def constant(self, value: Any) -> SSAValue:
        return self.result(arith.ConstantOp(value))

    def arith(self, name: str, operands: Values, type: Attribute | None = None) -> SSAValue:
        types = [type or operands[-1].type]
        return self.result(_arith_ops()[name].create(operands=operands, result_types=types))

    def value(self, index: Index) -> SSAValue:
        return self.constant(IntegerAttr(index, INDEX)) if isinstance(index, int) else index.value

    def values(self, indices: Iterable[Index]) -> list[SSAValue]:
        return [self.value(index) for index in indices]

    def index(self, value: SSAValue | int) -> Index:
        if isinstance(value, int):
            return value
        op = producer(value)
        number = op and op.name in ("arith.constant", "index.constant") and op.properties["value"]
        return number.value.data if isinstance(number, IntegerAttr) else Dynamic(self, value)

    def indices(self, values: Iterable[SSAValue | int]) -> list[Index]:
        return [self.index(value) for value in values]

    def dynamic(self, index: Index) -> Dynamic:
        return Dynamic(self, self.value(index))

    def compare(self, predicate: str, x: Index, y: Index) -> SSAValue:
        return self.result(arith.CmpiOp(self.value(x), self.value(y), predicate))

    def all_of(self, conditions: Values) -> SSAValue:
        result, *rest = conditions
        for condition in rest:
            result = self.arith("arith.andi", [result, condition])
        return result

    def require(self, condition: SSAValue, message: str) -> None:
        self.insert(cf.AssertOp(condition, message))

    def narrow(self, index: Index) -> Callable[[], Index]:
        """Truncate an index to 32 bits here. Returns a function that extends it in a kernel."""
        if isinstance(index, int):
            return lambda: index
        word = self.arith("arith.index_castui", [index.value], i32)
        return lambda: Dynamic(self, self.arith("arith.index_castui", [word], INDEX))

    def evaluate(self, map: AffineMap, operands: Sequence[Index]) -> list[Index]:
        """An affine map's results, on its dimensions and then its symbols."""

        def visit(expr: Any) -> Index:
            if not isinstance(expr, AffineBinaryOpExpr):
                result: Index = expr.eval(operands[: map.num_dims], operands[map.num_dims :])
                return result
            x, y = visit(expr.lhs), visit(expr.rhs)
            if expr.kind in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul):
                return x + y if expr.kind is AffineBinaryOpKind.Add else x * y
            return self.divide(expr.kind, x, y)

        return [visit(result) for result in map.results]

    def divide(self, kind: AffineBinaryOpKind, x: Index, y: Index) -> Index:
        """`floordiv`, `ceildiv` or `mod`, of an index that may be negative."""
        if kind is AffineBinaryOpKind.CeilDiv:
            return 0 - self.divide(AffineBinaryOpKind.FloorDiv, 0 - x, y)
        if isinstance(x, int) and isinstance(y, int) and y:
            return x // y if kind is AffineBinaryOpKind.FloorDiv else x % y
        quotient = self.dynamic(x).apply("floordivsi", y)
        return quotient if kind is AffineBinaryOpKind.FloorDiv else x - quotient * y

    # Memory.

    def shape(self, value: SSAValue) -> list[Index]:
        """The extents of a memref. Those of an allocation are its operands."""
        type: Any = value.type
        op = producer(value)
        sizes = (x for x in op.operands if x.type == INDEX) if op and op.name in ALLOCS else None

        def extent(axis: int) -> Index:
            if sizes is not None:
                return self.index(next(sizes))
            return self.index(self.result(memref.DimOp(value, self.value(axis))))

        return [extent(k) if n == DYNAMIC_INDEX else n for k, n in enumerate(type.get_shape())]

    def alloc(self, type: Any, shape: Sequence[Index]) -> SSAValue:
        """A new memref of a type, whose dynamic extents are taken from a shape."""
        sizes = [
            n for n, static in zip(shape, type.get_shape(), strict=True) if static == DYNAMIC_INDEX
        ]
        return self.result(memref.AllocOp(self.values(sizes), [], type))

    def require_distinct(self, x: SSAValue, y: SSAValue, *, may_coincide: bool = False) -> None:
        attributes = {MAY_COINCIDE: UnitAttr()} if may_coincide else {}
        types = x.type, y.type
        self.insert(
            DistinctObjectsOp.create(operands=[x, y], result_types=types, attributes=attributes)
        )

    def load(self, source: SSAValue, indices: Sequence[Index]) -> SSAValue:
        return self.result(memref.LoadOp.get(source, self.values(indices)))

    def store(self, value: SSAValue, target: SSAValue, indices: Sequence[Index]) -> Operation:
        return self.insert(memref.StoreOp.get(value, target, self.values(indices)))

    # Control flow.

    def region(self, types: Sequence[Attribute], body: Callable[..., Values | None]) -> Region:
        """A block that `body` fills. What that returns is yielded."""
        with self.inside(block := Block(arg_types=types)):
            self.insert(scf.YieldOp(*body(*block.args) or ()))
        return Region(block)

    def if_(
        self, condition: SSAValue, then: Callable[[], Values | None], otherwise: Values = ()
    ) -> Values:
        arms = self.region([], then), self.region([], lambda: otherwise)
        return self.insert(scf.IfOp(condition, [x.type for x in otherwise], *arms)).results

    def only_if(
        self, conditions: Values, then: Callable[[], Values | None], otherwise: Values = ()
    ) -> Values:
        return self.if_(self.all_of(conditions), then, otherwise) if conditions else then() or ()

    def for_(
        self,
        bounds: Sequence[Index],
        body: Callable[[Index, Values], Values | None],
        initial: Values = (),
    ) -> Values:
        """A loop with a lower bound, an upper bound and a step."""
        lower, upper, step = bounds
        if isinstance(lower, int) and upper == lower + 1 and isinstance(step, int):
            return body(lower, initial) or ()
        limits, types = self.values(bounds), [INDEX, *(value.type for value in initial)]
        region = self.region(types, lambda k, *carried: body(Dynamic(self, k), carried))
        return self.insert(scf.ForOp(limits[0], limits[1], limits[2], initial, region)).results

    def nest(
        self,
        extents: Sequence[Index],
        body: Callable[[list[Index], Values], Values | None],
        initial: Values = (),
    ) -> Values:
        """Loops from 0 to each extent, the last innermost."""

        def level(outer: list[Index], carried: Values) -> Values:
            if len(outer) == len(extents):
                return body(outer, carried) or ()
            bounds = 0, extents[len(outer)], 1
            return self.for_(bounds, lambda k, values: level([*outer, k], values), carried)

        return level([], initial)


def memref_type(element: Attribute, shape: Sequence[Index], space: Attribute = _NONE) -> Any:
    static = [n if isinstance(n, int) else DYNAMIC_INDEX for n in shape]
    return MemRefType(element, static, _NONE, space)
