"""Printing a legal function as WGSL.

A value is a `let`. A result of a region is a `var` that its jumps assign. A loop's body starts by
copying its variables to `let`s, so a jump's assignments cannot disturb each other:

    var v1 = a; var v2 = b;
    loop { let v3 = v1; let v4 = v2; …; v1 = v4; v2 = v3; }

Constants are literals. WGSL evaluates an expression of literals while compiling, and refuses what
would merely wrap, overflow or miss an array at run time. Where that could happen, the literal
passes through a function, `held_u32(7u)`, which no constant expression may call.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from vyre.backends.emitter import Emitter
from vyre.backends.shader.abi import abi_of
from vyre.backends.wgsl.spellings import FLAGGED_SPELLINGS, SPELLINGS
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.scalars import BOOL, F32, F64, I32, I64, U32, U64, Scalar
from vyre.passes.base import ops_of

_LITERALS = {U32: "{}u", I32: "i32({})", U64: "{}lu", I64: "i64({})", F32: "{}f", F64: "{}lf"}
_IDS = {IdKind.LOCAL: "local_id", IdKind.WORKGROUP: "group_id"}
_SHIFTS = ("shl", "shr")
_UPDATES = {u: f"atomic{u.title()}" for u in kernel.Update if u not in ("nand", "add_float")}


def atomic_buffers(function: kernel.FuncOp) -> set[SSAValue]:
    """The buffers whose elements are `atomic`, which makes every access to them atomic."""
    return {
        op.buffer
        for op in ops_of(function, kernel.AccessOp)
        if op.is_atomic and op.layout.space is not kernel.Space.READ
    }


class WgslEmitter(Emitter):
    TARGET, LANGUAGE = "wgsl", "WGSL"
    SPELLINGS = SPELLINGS
    FLAGGED_SPELLINGS = FLAGGED_SPELLINGS
    LINE_MARKER = "// file {file}, line {line}"

    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.atomic = atomic_buffers(function)
        self.numbers = itertools.count()
        self.declarations: list[str] = []
        self.held: set[Scalar] = set()
        self.loops: list[kernel.LoopLikeOp] = []

    def text(self) -> str:
        interface = self.function.interface
        self.arguments()
        self.block(self.function.body)
        holders = sorted(f"fn held_{t}(x: {t}) -> {t} {{ return x; }}" for t in self.held)
        return "\n".join(
            [
                f"// {interface.to_json()}",
                *(f"// file {number}: {name}" for name, number in self.files.items()),
                *self.declarations,
                *holders,
                "",
                f"@compute @workgroup_size{interface.workgroup}",
                "fn main(@builtin(local_invocation_id) local_id: vec3<u32>,",
                "        @builtin(workgroup_id) group_id: vec3<u32>) {",
                *self.lines,
                "}\n",
            ]
        )

    def arguments(self) -> None:
        abi, values = abi_of(self.function.interface), self.function.body.args
        if abi.parameters:
            self.declarations += [
                "struct Parameters {",
                *(f"  a{p.argument}: {p.scalar}," for p in abi.parameters),
                "}",
                "@group(0) @binding(0) var<uniform> parameters: Parameters;",
            ]
        for place, _, _ in abi.parameters:
            if (value := values[place]).first_use is not None:
                test = " != 0u" if Scalar.of(value) is BOOL else ""
                self.let(value, f"parameters.a{place}{test}")
        for place, number, writable in abi.bindings:
            self.names[values[place]] = name = f"buffer{number}"
            self.declarations.append(
                f"@group(0) @binding({number}) var<storage, {'read_write' if writable else 'read'}>"
                f" {name}: array<{self.element(values[place])}>;"
            )

    def element(self, buffer: SSAValue) -> str:
        name = kernel.layout_of(buffer).element.name
        return f"atomic<{name}>" if buffer in self.atomic else name

    # Values.

    def define(self, value: SSAValue, prefix: str = "v") -> str:
        name = self.names[value] = f"{prefix}{next(self.numbers)}"
        return name

    def let(self, value: SSAValue, expression: str) -> None:
        self.line(f"let {self.define(value)} = {expression};")

    def hold(self, text: str, scalar: Scalar) -> str:
        self.held.add(scalar)
        return f"held_{scalar}({text})"

    def emit_constant(self, op: kernel.ConstantOp) -> None:
        scalar, number = Scalar.of(op.result), op.value
        if scalar is BOOL:
            text = str(number).lower()
        elif scalar.is_float and op.bits.data and not 1e-30 < abs(number) < math.inf:
            word = scalar.unsigned
            pattern = self.hold(_LITERALS[word].format(hex(op.bits.data)), word)
            text = f"bitcast<{scalar}>({pattern})"
        elif scalar is I64 and number == scalar.lowest:
            text = f"i64({number + 1} - 1)"
        else:
            is_mask = scalar is scalar.unsigned and number > 0xFFFF
            text = _LITERALS[scalar].format(hex(op.bits.data) if is_mask else number)
        self.names[op.result] = f"({text})" if text.startswith("-") else text

    def emit_operator(self, op: kernel.OperatorOp) -> None:
        name, spelling = op.operator.name, self.spelling(op)
        operands = [self[operand] for operand in op.operands]
        if _is_const_evaluated(op):
            operands[-1] = self.hold(operands[-1], op.scalar)
        elif name in _SHIFTS and (count := kernel.constant_bits(op.operands[1])) is not None:
            # naga cannot narrow a 64-bit literal.
            spelling, operands[1] = SPELLINGS[name, U32], f"{count}u"
        self.let(op.result, spelling.format(*operands))

    def emit_id(self, op: kernel.IdOp) -> None:
        if op.kind.data not in _IDS:
            raise self.unprintable(op)
        self.let(op.result, f"{_IDS[op.kind.data]}.{'xyz'[op.axis.data]}")

    def emit_assume_uniform(self, op: kernel.AssumeUniformOp) -> None:
        text, is_literal = self[op.value], kernel.constant_bits(op.value) is not None
        self.names[op.result] = self.hold(text, Scalar.of(op.value)) if is_literal else text

    # Memory.

    def emit_alloc(self, op: kernel.AllocOp) -> None:
        array = f"array<{self.element(op.result)}, {kernel.layout_of(op.result).count}>"
        if op.layout.space is kernel.Space.PRIVATE:
            self.line(f"var {self.define(op.result, 'local')}: {array};")
        else:
            self.declarations.append(f"var<workgroup> {self.define(op.result, 'tile')}: {array};")

    def place(self, op: kernel.AccessOp) -> str:
        if op.mask is not None or op.layout.element.bits < 32:
            raise self.unprintable(op)
        index, (_, space, count) = self[op.index], op.layout
        known = kernel.constant_bits(op.index)
        if known is not None and known >= (1 << 28 if space.is_global else count):
            index = self.hold(index, U32)
        return f"{self[op.buffer]}[{index}]"

    def emit_load(self, op: kernel.LoadOp) -> None:
        place = self.place(op)
        self.let(op.result, f"atomicLoad(&{place})" if op.buffer in self.atomic else place)

    def emit_store(self, op: kernel.StoreOp) -> None:
        spelling = "atomicStore(&{}, {});" if op.buffer in self.atomic else "{} = {};"
        self.line(spelling.format(self.place(op), self[op.value]))

    def emit_atomic(self, op: kernel.AtomicOp) -> None:
        if op.update.data not in _UPDATES:
            raise self.unprintable(op)
        self.let(op.result, f"{_UPDATES[op.update.data]}(&{self.place(op)}, {self[op.value]})")

    def emit_compare_exchange(self, op: kernel.CompareExchangeOp) -> None:
        """A loop, since WGSL's compare-exchange may fail although it found the expected value."""
        old, expected = self.define(op.result), self[op.expected]
        call = f"atomicCompareExchangeWeak(&{self.place(op)}, {expected}, {self[op.value]})"
        self.line(f"var {old}: {Scalar.of(op.result)};")
        self.line("loop {")
        self.line(f"  let attempt = {call};")
        self.line(f"  {old} = attempt.old_value;")
        self.line(f"  if (attempt.exchanged | ({old} != {expected})) {{ break; }}")
        self.line("}")

    # Cooperation.

    def emit_barrier(self, op: kernel.BarrierOp) -> None:
        if op.workgroup_only is None:
            self.line("storageBarrier();")
        self.line("workgroupBarrier();")

    def emit_uniform_load(self, op: kernel.UniformLoadOp) -> None:
        self.let(op.result, f"workgroupUniformLoad(&{self[op.buffer]}[0])")

    def subgroup(self, op: kernel.SubgroupOp) -> None:
        if op.all_threads is None:
            raise self.unprintable(op)
        operands = ", ".join(self[operand] for operand in op.operands)
        if isinstance(op, kernel.BallotOp):
            self.let(op.result, f"subgroupBallot({operands}).x")
        elif isinstance(op, kernel.ShuffleOp):
            self.let(op.result, f"subgroupShuffle({operands})")
        elif isinstance(op, kernel.ReduceOp):
            self.let(op.result, f"subgroup{op.reduction.data.title()}({operands})")
        else:
            self.line("subgroupBarrier();")

    emit_subgroup_ballot = emit_subgroup_shuffle = emit_subgroup_reduce = subgroup
    emit_subgroup_barrier = subgroup

    # Control flow.

    def nested(self, block: Block, copies: Sequence[tuple[SSAValue, SSAValue]] = ()) -> None:
        self.indent += "  "
        for value, source in copies:
            self.let(value, self[source])
        self.block(block)
        self.indent = self.indent[:-2]

    def emit_if(self, op: kernel.IfOp) -> None:
        for result in op.results:
            self.line(f"var {self.define(result)}: {Scalar.of(result)};")
        self.line(f"if ({self[op.condition]}) {{")
        self.nested(op.then)
        self.line("} else {")
        self.nested(op.otherwise)
        if self.lines[-1].endswith("} else {"):
            self.lines.pop()
        self.line("}")

    def emit_loop(self, op: kernel.LoopLikeOp) -> None:
        for result, initial in zip(op.results, op.initial, strict=True):
            self.line(f"var {self.define(result)} = {self[initial]};")
        if isinstance(op, kernel.ForOp):
            i = self.define(op.counter, "n")
            self.line(f"for (var {i} = {self[op.lower]}; {i} < {self[op.upper]}; {i}++) {{")
        else:
            self.line("loop {")
        self.loops.append(op)
        self.nested(op.body, list(zip(op.carried, op.results, strict=True)))
        self.loops.pop()
        self.line("}")

    emit_for = emit_loop

    def jump(self, op: kernel.JumpOp) -> None:
        owner = op.parent_op()
        target = owner if isinstance(op, kernel.YieldOp) else self.loops[-1]
        assert target is not None
        for variable, value in zip(target.results, op.operands, strict=True):
            self.line(f"{self[variable]} = {self[value]};")
        if isinstance(op, kernel.BreakOp):
            self.line("break;")
        elif target is not owner:
            self.line("continue;")

    emit_yield = emit_break = emit_continue = jump

    def emit_return(self, op: kernel.ReturnOp) -> None:
        if op.parent is not self.function.body:
            self.line("return;")


def _is_const_evaluated(op: kernel.OperatorOp) -> bool:
    """Whether WGSL evaluates the op, its divisor or its count at compile time, and may refuse."""
    last = kernel.constant_bits(op.operands[-1])
    if last is None:
        return False
    name = op.operator.name
    return (
        all(kernel.constant_bits(operand) is not None for operand in op.operands)
        or (name in ("div", "rem") and not last)
        or (name in _SHIFTS and last >= op.scalar.bits)
    )
