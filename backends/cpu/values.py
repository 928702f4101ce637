"""The first layer of the LLVM emitter: values in their shapes, operators, and basic blocks.

A value with a stride is printed as the scalar of its first lane, and widened where a vector is
needed. Any other is a vector. In a loop over the lanes, and in a gang of one, all are scalars.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from xdsl.ir import SSAValue

from vyre.backends.cpu.frames import MemoryLayout
from vyre.backends.cpu.spellings import (
    FLAGGED_SPELLINGS,
    SPELLINGS,
    VECTOR_DIVISIONS,
    element_type,
    literal,
    shaped,
    suffix,
)
from vyre.backends.emitter import Emitter
from vyre.dialects import kernel
from vyre.dialects.attributes import Reduction
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import U32, Scalar
from vyre.passes.analysis.lane_strides import LaneStrides
from vyre.passes.gangs import gang_width

LIKELY = ', !prof !{!"branch_weights", i32 2000, i32 1}'


@dataclass
class Join:
    """A block that several jumps lead to. Its phis are printed once they are all known."""

    label: str
    types: Sequence[str]
    names: Sequence[str]
    arrivals: list[tuple[str, Sequence[str]]] = field(default_factory=list)
    line: int = 0

    def text(self) -> str:
        lines = [f"{self.label}:"]
        for k, (name, type) in enumerate(zip(self.names, self.types, strict=True)):
            sources = ", ".join(f"[{values[k]}, %{label}]" for label, values in self.arrivals)
            lines.append(f"  {name} = phi {type} {sources}")
        return "\n".join(lines)


def splat_constant(text: str, type: str, lanes: int) -> str:
    return text if lanes == 1 else f"splat ({type} {text})"


def vector_constant(numbers: Iterable[int], type: str = "i32") -> str:
    return f"<{', '.join(f'{type} {number}' for number in numbers)}>"


@cache
def _fields(scalar: Scalar, result: Scalar, lanes: int) -> dict[str, str]:
    type, wide = element_type(scalar), f"i{2 * scalar.bits}"
    types = {"t": type, "r": element_type(result), "bool": "i1", "wide": wide, "f64": "double"}
    return {name: shaped(each, lanes) for name, each in types.items()} | {
        "s": suffix(scalar, lanes),
        "ones": splat_constant("-1", type, lanes),
        "half": splat_constant(str(scalar.bits), wide, lanes),
    }


class ValueEmitter(Emitter):
    TARGET, LANGUAGE = "llvm", "LLVM IR"
    SPELLINGS = SPELLINGS
    FLAGGED_SPELLINGS = FLAGGED_SPELLINGS
    LINE_MARKER = "; file {file}, line {line}"

    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.width = self.lanes = gang_width(function)
        """The threads of a gang, and how many of them run the current op: all, or one."""
        self.lane = "0"
        """In a loop over the lanes, the current one."""
        self.strides = LaneStrides(function, self.width)
        self.memory = MemoryLayout(function, self.width, self.strides)
        self.lane_values: dict[SSAValue, str] = {}
        """In such a loop, the current lane's element of each of the gang's values."""
        self.current, self.joins, self.numbers = "entry", list[Join](), count()
        self.slots: dict[tuple[str, int], str] = {}

    # Instructions and blocks.

    def fresh(self, prefix: str = "%v") -> str:
        return f"{prefix}{next(self.numbers)}"

    def let(self, instruction: str) -> str:
        self.line(f"{(name := self.fresh())} = {instruction}")
        return name

    def slot(self, type: str, number: int) -> str:
        """A place on the stack. Ops share them, so that a long kernel does not overflow it."""
        return self.slots.setdefault((type, number), f"%slot{len(self.slots)}")

    def label(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.current = label

    def join(self, prefix: str, *types: str) -> Join:
        self.joins.append(Join(self.fresh(prefix), types, [self.fresh() for _ in types]))
        return self.joins[-1]

    def arrive(self, join: Join, *values: str) -> str:
        """The label of a join, for a branch from here that hands it these values."""
        join.arrivals.append((self.current, values))
        return join.label

    def jump(self, join: Join, *values: str) -> None:
        self.line(f"br label %{self.arrive(join, *values)}")

    def land(self, join: Join) -> Sequence[str]:
        """Begin a join's block, and give the names of its phis."""
        join.line = len(self.lines)
        self.label(join.label)
        return join.names

    def go_on_if(self, condition: str, otherwise: str, weights: str = "") -> None:
        then = self.fresh("b")
        self.line(f"br i1 {condition}, label %{then}, label %{otherwise}{weights}")
        self.label(then)

    def choose(
        self,
        condition: str,
        then: Callable[[], str | None],
        otherwise: Callable[[], str | None] | None = None,
        type: str = "",
        weights: str = "",
    ) -> str:
        """A branch, with a result if it has a `type`. A missing arm gives zero."""
        end = self.join("end", *filter(None, [type]))
        other = self.fresh("b") if otherwise else self.arrive(end, "zeroinitializer")
        self.go_on_if(condition, other, weights)
        self.jump(end, then() or "")
        if otherwise:
            self.label(other)
            self.jump(end, otherwise() or "")
        return "".join(self.land(end))

    # Values.

    def stride(self, value: SSAValue) -> int | None:
        return 0 if self.lanes == 1 else self.strides[value]

    def lanes_of(self, value: SSAValue) -> int:
        return self.lanes if self.stride(value) is None else 1

    def type_of(self, value: SSAValue) -> str:
        return shaped(element_type(Scalar.of(value)), self.lanes_of(value))

    def define(self, value: SSAValue, name: str) -> None:
        self.names[value] = name
        if value in self.memory.kept:
            self.line(f"store {self.type_of(value)} {name}, ptr {self._in_frame(value)}, align 1")

    def __getitem__(self, value: SSAValue) -> str:
        if value in self.lane_values:
            return self.lane_values[value]
        if value in self.memory.kept:
            return self.let(f"load {self.type_of(value)}, ptr {self._in_frame(value)}, align 1")
        return self.names[value]

    def _in_frame(self, value: SSAValue) -> str:
        return self.let(f"getelementptr i8, ptr %frame, i64 {self.memory.frame[value]}")

    def splat(self, text: str, type: str) -> str:
        if not text.startswith("%"):
            return splat_constant(text, type, self.lanes)
        vector = shaped(type, self.lanes)
        one = self.let(f"insertelement {vector} poison, {type} {text}, i32 0")
        order = f"{shaped('i32', self.lanes)} zeroinitializer"
        return self.let(f"shufflevector {vector} {one}, {vector} poison, {order}")

    def number(self, number: int, lanes: int, scalar: Scalar = U32) -> str:
        return splat_constant(str(number), element_type(scalar), lanes)

    def ramp(self, first: str, stride: int, scalar: Scalar = U32) -> str:
        """The vector `first + stride * lane`."""
        type = element_type(scalar)
        if not stride:
            return self.splat(first, type)
        steps = (stride * lane % (1 << scalar.bits) for lane in range(self.lanes))
        return self.apply(
            "add", scalar, self.lanes, self.splat(first, type), vector_constant(steps, type)
        )

    def shape(self, value: SSAValue, lanes: int) -> str:
        """A value as the scalar of its first lane, or as a vector."""
        text, stride = self[value], self.stride(value)
        if stride is not None:
            return text if lanes == 1 else self.ramp(text, stride, Scalar.of(value))
        if lanes > 1:
            return text
        return self.let(f"extractelement {self.type_of(value)} {text}, i32 0")

    def like(self, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> list[str]:
        """Values in the shapes of those that they are handed to."""
        pairs = zip(targets, values, strict=True)
        return [self.shape(value, self.lanes_of(target)) for target, value in pairs]

    def lane_bits(self, mask: str) -> str:
        """A vector of bools as an integer, with a bit for each lane."""
        return self.let(f"bitcast {shaped('i1', self.lanes)} {mask} to i{self.lanes}")

    # Operators.

    def apply(self, name: str, scalar: Scalar, lanes: int, *operands: str, text: str = "") -> str:
        fields, result = _fields(scalar, OPERATORS[name].result(scalar), lanes), self.fresh()
        template = text or SPELLINGS[name, scalar]
        for line in template.format(*operands, d=result, **fields).split("\n"):
            self.line(line)
        return result

    def reduce(self, reduction: Reduction, scalar: Scalar, integers: str) -> str:
        if self.lanes == 1:
            return integers
        is_extremum, type = reduction in (Reduction.MIN, Reduction.MAX), element_type(scalar)
        sign = ("s" if scalar.is_signed else "u") * is_extremum
        name = f"llvm.vector.reduce.{sign}{reduction}.{suffix(scalar, self.lanes)}"
        return self.let(f"call {type} @{name}({shaped(type, self.lanes)} {integers})")

    def emit_constant(self, op: kernel.ConstantOp) -> None:
        self.names[op.result] = literal(op.bits.data, Scalar.of(op.result))

    def emit_operator(self, op: kernel.OperatorOp) -> None:
        (*inputs,), (result,) = op.operands, op.results
        if result in self.names:  # It is the same for a whole row, and was printed before that.
            return
        name, lanes, text = op.OPERATOR.name, self.lanes_of(result), self.spelling(op)
        if lanes > 1 and kernel.constant_bits(inputs[-1]) is None:
            text = VECTOR_DIVISIONS.get(op.signature, text)
        operands = [self.shape(value, lanes) for value in inputs]
        self.define(result, self.apply(name, op.scalar, lanes, *operands, text=text))

    def emit_assume_uniform(self, op: kernel.AssumeUniformOp) -> None:
        self.define(op.result, *self.like(op.results, op.operands))
