"""The pure ops of `vyre.kernel`: constants, ids, and one op for each row of the operator table."""

from __future__ import annotations

from abc import ABC
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, UnitAttr
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Commutative, ConditionallySpeculatable, ConstantLike, NoMemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import IdKind, IdKindAttr, NaturalAttr
from vyre.dialects.base import VyreOp
from vyre.dialects.kernel.traits import HasCanonicalizer
from vyre.dialects.operators import OPERATORS, Flag, Operator, Signature
from vyre.dialects.scalars import BY_TYPE, F32, U32, Number, Scalar
from vyre.dialects.symbols import EntryPoint
from vyre.dialects.syntax import (
    format_constant,
    parse_constant,
    parse_operands,
    parse_scalar,
    print_operands,
)


@irdl_op_definition
class ConstantOp(VyreOp, HasFolderInterface):
    """A number, held as its bit pattern: `%c = vyre.kernel.constant 1.5 : f32`."""

    name = "vyre.kernel.constant"
    bits = prop_def(NaturalAttr)
    result = result_def()
    traits = traits_def(Pure(), ConstantLike())

    def __init__(self, bits: int, scalar: Scalar) -> None:
        self._build((), [scalar.type], {"bits": NaturalAttr(bits)})

    @property
    def value(self) -> Number:
        return Scalar.of(self.result).decode(self.bits.data)

    def fold(self) -> Sequence[Attribute]:
        return [self.bits]

    def verify_(self) -> None:
        if self.result.type not in BY_TYPE or self.bits.data >> Scalar.of(self.result).bits:
            raise VerifyException(f"{self.bits.data} is not a bit pattern of {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(*parse_constant(parser))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        scalar = Scalar.of(self.result)
        printer.print_string(" " + format_constant(self.bits.data, scalar, str(scalar.type)))
        printer.print_op_attributes(self.attributes)


def producer(value: SSAValue) -> Operation | None:
    """The op that a value is a result of; `None` for a block's argument."""
    return value.op if type(value) is OpResult else None


def constant_bits(value: SSAValue) -> int | None:
    """The bit pattern of a constant, or `None` for any other value."""
    if type(value) is OpResult and type(op := value.op) is ConstantOp:
        return op.bits.data
    return None


def constant_value(value: SSAValue) -> Number | None:
    """The number that a constant stands for, or `None` for any other value."""
    bits = constant_bits(value)
    return None if bits is None else Scalar.of(value).decode(bits)


def _kernel_of(op: Operation | None) -> Operation | None:
    while op is not None and not op.has_trait(EntryPoint, value_if_unregistered=False):
        op = op.parent_op()
    return op


def flushes(op: Operation) -> bool:
    """Whether f32 subnormals are flushed in a kernel, given it or any op in it."""
    function = _kernel_of(op)
    assert function is not None
    return "subnormals" not in function.properties


def fold_at(
    place: Operation | None, operator: Operator, scalar: Scalar, patterns: Sequence[int]
) -> int | None:
    """An operator's result on constants, in the subnormal mode of the kernel around `place`.

    Code that is in no kernel yet has no mode, so this is `None` there if the modes disagree.
    """
    kept = operator.fold(scalar, patterns)
    if F32 not in (scalar, operator.result(scalar), *operator.leading):
        return kept
    flushed = operator.fold(scalar, patterns, flush=True)
    if (function := _kernel_of(place)) is None:
        return kept if kept == flushed else None
    return flushed if flushes(function) else kept


class Materializer(ConstantMaterializationInterface):
    """Turns what a folder gives into a constant: a bit pattern, or a builtin integer or float."""

    def materialize_constant(self, value: Attribute, type: Attribute) -> Operation | None:
        if (scalar := BY_TYPE.get(type)) is None:
            return None
        if isinstance(value, IntegerAttr | FloatAttr):
            return ConstantOp(scalar.encode(value.value.data), scalar)
        return ConstantOp(value.data, scalar) if isinstance(value, NaturalAttr) else None


@irdl_op_definition
class IdOp(VyreOp):
    """The thread's position: `%i = vyre.kernel.id global 0`. `linear` ignores its axis."""

    name = "vyre.kernel.id"
    kind = prop_def(IdKindAttr)
    axis = prop_def(NaturalAttr)
    result = result_def(U32.type)
    traits = traits_def(Pure())
    assembly_format = "$kind $axis attr-dict"

    def __init__(self, kind: IdKind, axis: int = 0) -> None:
        self._build((), [U32.type], {"kind": IdKindAttr(kind), "axis": NaturalAttr(axis)})

    def verify_(self) -> None:
        if self.axis.data > 2:
            raise VerifyException("the axis is 0, 1 or 2")


_UNIT = UnitAttr()
_GUARDED = ("div", "rem", "shl", "shr")
_KEYWORDS = frozenset({*Flag, "raw"})


def _takes(flag: str, name: str, scalar: Scalar, result: Scalar) -> bool:
    """Whether a flag means anything on an operator with these operand and result types."""
    truncates = scalar.is_float and result.is_integer and name.startswith("to_")
    takes: dict[str, bool] = {
        Flag.PROVEN: truncates or (scalar.is_integer and name in _GUARDED),
        Flag.NO_WRAP: scalar.is_integer and name in ("add", "sub", "mul"),
        Flag.FAST: scalar.is_float and result is scalar,
        Flag.ANY_NAN: name == "bits",
        Flag.NO_CONTRACT: scalar.is_float,
    }
    return takes.get(flag, True)


class OperatorOp(VyreOp, HasFolderInterface, ABC):
    """An operator applied to values: `%sum = vyre.kernel.add %a, %b : ui32`.

    The type written is the operands'. Flags go before the operands, as in `div proven %a, %b`.
    Each lets a target use its own instruction, with no guard around it:

    | Flag | On | Says that |
    |---|---|---|
    | `proven` | Integer `div`, `rem`, `shl`, `shr`; float to integer | The operand is in range |
    | `no_wrap` | Integer `add`, `sub`, `mul` | The exact result fits the type |
    | `fast` | Float arithmetic | It may be contracted, reordered, approximated or flushed |
    | `any_nan` | `bits` | The pattern of any NaN will do |
    | `native` | Any | The code around it allows for the quirks of the target's instruction |
    | `no_contract` | Float arithmetic | A `native` op may not be fused with the next |

    The `raw` of version 0.1 is read as the flag that it stood for. `vyre.define_operator` adds
    operators, whose operands may differ in type; the type written is then the last one's.
    """

    OPERATOR: ClassVar[Operator]
    inputs = var_operand_def()
    proven = opt_prop_def(UnitAttr)
    no_wrap = opt_prop_def(UnitAttr)
    fast = opt_prop_def(UnitAttr)
    any_nan = opt_prop_def(UnitAttr)
    native = opt_prop_def(UnitAttr)
    no_contract = opt_prop_def(UnitAttr)
    result = result_def()
    traits = traits_def(HasCanonicalizer())

    def __init__(self, *operands: SSAValue, flag: Flag | None = None) -> None:
        result = self.operator.result_of([Scalar.of(operand) for operand in operands])
        self._build(operands, [result.type], {} if flag is None else {flag.value: _UNIT})

    @classmethod
    def create(cls, **parts: Any) -> Self:
        """Both syntaxes are read through this, so it is where `raw` migrates."""
        op = super().create(**parts)
        if op.properties.pop("raw", None) or op.attributes.pop("raw", None):
            op.properties.update({flag.value: _UNIT for flag in op._meaning_of_raw()})
        return op

    def _meaning_of_raw(self) -> Sequence[Flag]:
        if self.attributes.pop("exact", None):
            return Flag.NATIVE, Flag.NO_CONTRACT
        types = [BY_TYPE.get(x.type) for x in (*self.operands[-1:], *self.results)]
        name = self.operator.name
        if name == "add" and types == [U32, U32]:
            return (Flag.NO_WRAP,)
        if len(types) == 2 and types[0] and types[1]:
            for flag in (Flag.PROVEN, Flag.ANY_NAN, Flag.FAST):
                if _takes(flag, name, types[0], types[1]):
                    return (flag,)
        return (Flag.NATIVE,)

    @property
    def flags(self) -> Collection[str]:
        """The flags that are set. An op with none has the same meaning on every target."""
        return self.properties.keys()

    @property
    def operator(self) -> Operator:
        """This op's row of the operator table."""
        return self.OPERATOR

    @property
    def scalar(self) -> Scalar:
        """The type that the operator works on."""
        return Scalar.of(self.operands[-1])

    @property
    def signature(self) -> Signature:
        """The key of this op in a table of spellings or of rules."""
        return self.OPERATOR.name, self.scalar

    def fold(self) -> Sequence[Attribute] | None:
        patterns = [bits for x in self.operands if (bits := constant_bits(x)) is not None]
        if len(patterns) < self.operator.arity:
            return None
        bits = fold_at(self, self.operator, self.scalar, patterns)
        return None if bits is None else [NaturalAttr(bits)]

    def verify_(self) -> None:
        try:
            result = self.operator.result_of([Scalar.of(operand) for operand in self.operands])
        except KeyError as error:
            raise VerifyException(f"{error.args[0]} is not a type that computes") from None
        except TypeError as error:
            raise VerifyException(str(error)) from None
        if self.result.type != result.type:
            raise VerifyException(f"the result is {result.type}, not {self.result.type}")
        for flag in self.flags:
            if not _takes(flag, self.operator.name, self.scalar, result):
                raise VerifyException(f"`{flag}` means nothing here, on {self.scalar.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flags = dict.fromkeys(
            iter(lambda: parser.parse_optional_keyword_in(_KEYWORDS), None), _UNIT
        )
        operands, attributes = parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, scalar = parser.pos, parse_scalar(parser)
        if operands and operands[-1].type != scalar.type:
            parser.raise_error(f"the operand is {operands[-1].type}, not {scalar.type}", start)
        return cls.create(
            operands=operands,
            result_types=[cls.OPERATOR.result(scalar).type],
            properties=flags,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string("".join(f" {flag}" for flag in Flag if flag in self.properties))
        print_operands(printer, self.operands)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[-1].type)


class SpeculatableDivision(ConditionallySpeculatable):
    """An unguarded integer division may owe its flag to a branch around it, so it stays there."""

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        assert isinstance(op, OperatorOp)
        if not op.flags or op.scalar.is_float:
            return True
        return 0 < (constant_bits(op.operands[1]) or 0) <= op.scalar.highest


def _define(operator: Operator) -> type[OperatorOp]:
    divides = operator.name in ("div", "rem")
    traits = (NoMemoryEffect(), SpeculatableDivision()) if divides else (Pure(),)
    fields = {
        "name": f"vyre.kernel.{operator.name}",
        "OPERATOR": operator,
        "traits": traits_def(*traits, *[Commutative()] * operator.commutative),
        "__doc__": operator.summary,
        "__module__": __name__,
        "__annotations__": {"OPERATOR": ClassVar[Operator]},
    }
    title = operator.name.title().replace("_", "")
    return irdl_op_definition(type(f"{title}Op", (OperatorOp,), fields))


OPERATOR_OPS = {name: _define(operator) for name, operator in OPERATORS.items()}
"""The op class of each operator: `OPERATOR_OPS["mul"](a, b)` is a `vyre.kernel.mul`."""

OPERATOR_NAMES: dict[type[Operation], str] = {op: name for name, op in OPERATOR_OPS.items()}


def add_operator(operator: Operator) -> None:
    """Add a row to the table, and its op to the dialect, in place of any of the same name."""
    op = OPERATOR_OPS[operator.name] = _define(operator)
    OPERATORS[operator.name], OPERATOR_NAMES[op] = operator, operator.name


def operator_of(value: SSAValue) -> tuple[str, Sequence[SSAValue]]:
    """The name and the operands of the operator that computes a value, or else `""` and none."""
    if type(value) is OpResult and (name := OPERATOR_NAMES.get(type(value.op))):
        return name, [*value.op.operands]
    return "", ()
