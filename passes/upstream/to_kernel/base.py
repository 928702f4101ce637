"""What every conversion pattern shares. It works as MLIR's dialect conversion does.

A pattern converts one op at a time. Between a converted op and one that is not yet converted
stands a `builtin.unrealized_conversion_cast`, which the next pattern looks through:

    %s = arith.addi %a, %b : i8             %w = vyre.kernel.add %a1, %b1 : si32
                                    →       %s1 = (%w wrapped to 8 bits)
                                            %s = builtin.unrealized_conversion_cast %s1 : si32 to i8

A vector is cast from all its elements, and a memref from its descriptor. In the end all casts go.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from vyre.dialects import kernel
from vyre.dialects.kernel import Value, producer
from vyre.dialects.upstream.base import element_of
from vyre.passes.upstream.to_kernel.types import fit, parts_of

Formula: TypeAlias = Callable[..., Any]
Reading: TypeAlias = Callable[[Value, Attribute], Value]


def cast_sources(value: SSAValue) -> Sequence[SSAValue]:
    """What a value is an unrealized cast of, if it is one."""
    source = producer(value)
    is_cast = isinstance(source, UnrealizedConversionCastOp) and len(source.results) == 1
    return source.operands if source and is_cast else ()


class Converter(kernel.Builder):
    """A builder of `vyre.kernel` that also moves between MLIR's values and those that hold them."""

    def cast(self, values: Iterable[SSAValue], types: Sequence[Attribute]) -> Sequence[SSAValue]:
        op = UnrealizedConversionCastOp.create(operands=list(values), result_types=types)
        return self.insert(op).results

    def parts(self, value: SSAValue) -> list[Value]:
        """The kernel values that hold a number or a vector. Any other value is its own part."""
        types = [scalar.type for scalar in parts_of(value.type)]
        if types in ([], [value.type]):
            return [self[value]]
        sources = cast_sources(value)
        if [source.type for source in sources] != types:
            sources = self.cast([value], types)
        return [self[source] for source in sources]

    def number(self, value: SSAValue) -> Value:
        (part,) = self.parts(value)
        return part

    def join(self, parts: Sequence[Value], type: Attribute) -> SSAValue:
        """The inverse of `parts`."""
        if len(parts) == 1 and parts[0].ssa.type == type:
            return parts[0].ssa
        return self.cast((part.ssa for part in parts), [type])[0]

    def all_parts(self, values: Iterable[SSAValue]) -> list[Value]:
        return [part for value in values for part in self.parts(value)]

    def join_all(self, parts: Iterable[Value], types: Iterable[Attribute]) -> list[SSAValue]:
        rest = iter(parts)
        return [
            self.join([next(rest) for _ in range(len(parts_of(type)) or 1)], type) for type in types
        ]

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Move a block's ops here, to be converted in turn. Gives its terminator's operands."""
        values = self.join_all(arguments, block.arg_types)
        for argument, value in zip(block.args, values, strict=True):
            argument.replace_all_uses_with(value)
        *ops, end = block.ops
        for op in ops:
            location = op.location
            self.insert(block.detach_op(op)).location = location
        return self.all_parts(end.operands)

    def inline_copy(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        assert block.parent is not None
        copy = block.parent.clone()
        results = self.inline(copy.block, arguments)
        copy.drop_all_references()
        return results

    @property
    def function(self) -> Operation:
        """The function that is being converted."""
        op = self.point.block.parent_op()
        while op is not None and not op.name.endswith("func"):
            op = op.parent_op()
        assert op is not None
        return op


class Conversion(RewritePattern, ABC):
    """A pattern that replaces the ops of some names by `vyre.kernel`."""

    @property
    @abstractmethod
    def names(self) -> Collection[str]: ...

    @abstractmethod
    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue] | None:
        """Build what replaces the op, and give its results. `None` leaves the op as it is."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (
            op.name in self.names
            and (results := self.convert(op, Converter.before(op))) is not None
        ):
            rewriter.replace(op, [], results)


class OpConversion(Conversion, ABC):
    """A conversion whose class lists its ops."""

    OPS: ClassVar[tuple[str, ...]]

    @property
    def names(self) -> Collection[str]:
        return self.OPS


def as_is(x: Value, type: Attribute) -> Value:
    return x


@dataclass(frozen=True)
class Elementwise(Conversion):
    """Ops that are each a formula on numbers, which applies to every element of a vector.

    A formula is an operator's name, or a function of values. One that is marked `typed` is given
    the op first.
    """

    formulas: Mapping[str, Formula | str]
    read: Reading = as_is
    """How the operands are read: `signed` or `unsigned`, for integers."""
    write: Reading = fit
    """How a result is wrapped or rounded to its type; `as_is` if it always fits already."""

    @property
    def names(self) -> Collection[str]:
        return self.formulas.keys()

    def _apply(self, op: Operation, operands: Sequence[Value]) -> list[Value]:
        first, *rest = map(self.read, operands, map(element_of, op.operand_types))
        formula = self.formulas[op.name]
        if isinstance(formula, str):
            results: Any = first.apply(formula, *rest)
        else:
            results = formula(*[op] * hasattr(formula, "is_typed"), first, *rest)
        results = results if isinstance(results, tuple) else (results,)
        return list(map(self.write, results, map(element_of, op.result_types)))

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue] | None:
        if not all(map(parts_of, (*op.operand_types, *op.result_types))):
            return None
        elements = zip(*map(b.parts, op.operands), strict=True)
        results = zip(*(self._apply(op, each) for each in elements), strict=True)
        return list(map(b.join, results, op.result_types))


def typed(formula: Formula) -> Formula:
    """Mark a formula that needs its op, for a width or a property."""
    vars(formula)["is_typed"] = True
    return formula


def operand_type(op: Operation) -> Attribute:
    return element_of(op.operands[0].type)


def result_type(op: Operation) -> Attribute:
    return element_of(op.results[0].type)
