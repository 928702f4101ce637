"""Prints a legal function as PTX. Each value gets a register; `ptxas` allocates the real ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.ir import Block, Operation, SSAValue

from vyre.backends.conversion import unprintable
from vyre.backends.ptx.spellings import RAW_SPELLINGS, SPELLINGS, immediate, typed, untyped
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Reduction, Scope
from vyre.dialects.scalars import BOOL, SUBGROUP_SIZE, Scalar
from vyre.passes.base import ops_of

ENTRY = "vyre_main"
"""The entry point's name. A user's names appear only in the interface, as JSON."""

_REGISTERS = {"pred": "%p", "b32": "%r", "b64": "%rd"}
_IDS = {IdKind.LOCAL: "%tid", IdKind.WORKGROUP: "%ctaid"}
_SCOPES = {Scope.SUBGROUP: "cta", Scope.WORKGROUP: "cta", Scope.GRID: "gpu"}
_ALL_LANES = "0xFFFFFFFF"
_MOST_OFFSET = 1 << 27
_BATCH = 16


@dataclass(frozen=True)
class _Exit:
    """Where a jump goes, and the registers that take its values."""

    label: str
    registers: Sequence[str]


def _split_index(index: SSAValue) -> tuple[SSAValue, int]:
    """A value and a constant for the address's own offset. A raw sum is one that cannot wrap."""
    op = index.owner
    if isinstance(op, kernel.OPERATOR_OPS["add"]) and op.raw is not None:
        offset = kernel.constant_bits(op.operands[1])
        if offset is not None and offset < _MOST_OFFSET:
            return op.operands[0], offset
    return index, 0


def _batches_loads(function: kernel.FuncOp) -> bool:
    """Whether a loop issues many loads at once. To save registers, `ptxas` would serialise them."""
    return any(
        sum(isinstance(op, kernel.LoadOp | kernel.LoadVectorOp) for op in loop.body.ops) >= _BATCH
        for loop in ops_of(function, kernel.LoopLikeOp)
    )


class Emitter:
    """The state of printing one function."""

    def __init__(self, function: kernel.FuncOp, sm: int) -> None:
        self.function, self.sm = function, sm
        self.lines: list[str] = []
        self.declarations: list[str] = []
        self.names: dict[SSAValue, str] = {}
        self.counts: Counter[str] = Counter()
        self.exits: dict[type[Operation], _Exit] = {}

    def text(self) -> str:
        interface = self.function.interface
        parameters = [self._parameter(argument) for argument in self.function.body.args]
        self._block(self.function.body)
        used = {kind: name for kind, name in _REGISTERS.items() if self.counts[name]}
        lines = [
            f"// {interface.to_json()}",
            f".version {'7.8' if self.sm > 86 else '7.1'}",
            f".target sm_{self.sm}",
            ".address_size 64",
            "",
            f".visible .entry {ENTRY}(",
            ",\n".join(parameters),
            ")",
            f".reqntid {', '.join(map(str, interface.workgroup))}",
            *([".minnctapersm 1"] if _batches_loads(self.function) else []),
            "{",
            *(f"\t.reg .{kind} {name}<{self.counts[name]}>;" for kind, name in used.items()),
            *self.declarations,
            *self.lines,
            "}",
        ]
        return "\n".join(lines) + "\n"

    def _fresh(self, prefix: str) -> str:
        self.counts[prefix] += 1
        return f"{prefix}{self.counts[prefix] - 1}"

    def _register(self, scalar: Scalar) -> str:
        return self._fresh(_REGISTERS[untyped(scalar)])

    def _define(self, value: SSAValue) -> str:
        self.names[value] = name = self._register(Scalar.of(value))
        return name

    def _emit(self, text: str) -> None:
        self.lines.append("\t" + text)

    def _label(self, label: str) -> None:
        self.lines.append(f"{label}:")

    def _parameter(self, value: SSAValue) -> str:
        name = self._fresh("arg")
        if isinstance(value.type, kernel.BufferType):
            self.names[value] = pointer = self._fresh("%rd")
            self._emit(f"ld.param.u64 {pointer}, [{name}];")
            self._emit(f"cvta.to.global.u64 {pointer}, {pointer};")
            return f"\t.param .u64 {name}"
        if (scalar := Scalar.of(value)) is BOOL:
            word = self._fresh("%r")
            self._emit(f"ld.param.u32 {word}, [{name}];")
            self._emit(f"setp.ne.u32 {self._define(value)}, {word}, 0;")
            return f"\t.param .u32 {name}"
        self._emit(f"ld.param.{typed(scalar)} {self._define(value)}, [{name}];")
        return f"\t.param .{typed(scalar)} {name}"

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if (printer := self._PRINTERS.get(type(op))) is None:
                raise unprintable(op, "PTX")
            printer(self, op)

    # Values.

    def _constant(self, op: kernel.ConstantOp) -> None:
        scalar = Scalar.of(op.result)
        self._emit(
            f"mov.{untyped(scalar)} {self._define(op.result)}, {immediate(op.bits.data, scalar)};"
        )

    def _operator(self, op: kernel.OperatorOp) -> None:
        signature = op.operator.name, op.scalar
        shortcut = RAW_SPELLINGS.get(signature) if op.raw is not None else None
        if (template := shortcut or SPELLINGS.get(signature)) is None:
            raise unprintable(op, "PTX")
        operands = [self.names[operand] for operand in op.operands]
        self._emit(template.format(*operands, d=self._define(op.results[0])))

    def _id(self, op: kernel.IdOp) -> None:
        source = f"{_IDS[op.kind.data]}.{'xyz'[op.axis.data]}"
        self._emit(f"mov.u32 {self._define(op.result)}, {source};")

    def _copy(self, op: kernel.AssumeUniformOp) -> None:
        self.names[op.result] = self.names[op.value]

    # Memory.

    def _alloc(self, op: kernel.AllocOp) -> None:
        element, _, count = kernel.layout_of(op.result)
        name, self.names[op.result] = self._fresh("shared"), self._fresh("%r")
        self.declarations.append(f"\t.shared .align 16 .b8 {name}[{count * element.bits // 8}];")
        self._emit(f"mov.u32 {self.names[op.result]}, {name};")

    def _address(self, op: kernel.AccessOp) -> str:
        """An index is widened before it is scaled, so buffers may pass 4 GiB."""
        element, space, _ = op.layout
        register, width = ("%r", "lo") if space is kernel.Space.WORKGROUP else ("%rd", "wide")
        address, base, size = self._fresh(register), self.names[op.buffer], element.bits // 8
        index, offset = _split_index(op.index)
        self._emit(f"mad.{width}.u32 {address}, {self.names[index]}, {size}, {base};")
        return f"[{address}+{offset * size}]" if offset else f"[{address}]"

    def _space(self, op: kernel.AccessOp, order: Order) -> str:
        """The qualifiers of an access. Only atomic ones need a scope."""
        space = op.layout.space
        name, scope = ("shared", "cta") if space is kernel.Space.WORKGROUP else ("global", "gpu")
        if order is Order.STALE_OK or (order is Order.PLAIN and space is not kernel.Space.READ):
            return name
        return "global.nc" if order is Order.PLAIN else f"{order}.{scope}.{name}"

    def _masked(self, op: kernel.AccessOp, instruction: str, results: Sequence[str]) -> None:
        if (mask := op.mask) is None:
            self._emit(instruction)
            return
        for register in results:
            self._emit(f"mov.{untyped(op.layout.element.scalar)} {register}, 0;")
        self._emit(f"@{self.names[mask]} {instruction}")

    def _transfer(self, op: kernel.OrderedOp) -> None:
        address, results = self._address(op), [self._define(result) for result in op.results]
        registers = results or [self.names[value] for value in op.data]
        vector = f".v{len(registers)}" if len(registers) > 1 else ""
        data = f"{{{', '.join(registers)}}}" if vector else registers[0]
        how = f"{self._space(op, op.order.data)}{vector}.{op.layout.element.name.replace('i', 's')}"
        instruction = f"ld.{how} {data}, {address};" if results else f"st.{how} {address}, {data};"
        self._masked(op, instruction, results)

    def _atomic(self, op: kernel.AtomicOp | kernel.CompareExchangeOp) -> None:
        scalar = op.layout.element.scalar
        update = str(op.update.data) if isinstance(op, kernel.AtomicOp) else "cas"
        types = {"add": typed(scalar.unsigned), "min": typed(scalar), "max": typed(scalar)}
        types["add_float"] = f"f{scalar.bits}"
        name = update.replace("exchange", "exch").removesuffix("_float")
        opcode = f"{name}.{types.get(update, untyped(scalar))}"
        how = f"{self._space(op, Order.RELAXED)}.{opcode}"
        operands = ", ".join([self._address(op), *(self.names[value] for value in op.data)])
        if op.result.first_use is None and update not in ("cas", "exchange"):
            self._masked(op, f"red.{how} {operands};", [])
        else:
            result = self._define(op.result)
            self._masked(op, f"atom.{how} {result}, {operands};", [result])

    # Cooperation.

    def _barrier(self, op: kernel.BarrierOp) -> None:
        self._emit("bar.sync 0;")

    def _fence(self, op: kernel.FenceOp) -> None:
        self._emit(f"fence.acq_rel.{_SCOPES[op.scope.data]};")

    def _subgroup_barrier(self, op: kernel.SubgroupBarrierOp) -> None:
        self._emit(f"bar.warp.sync {_ALL_LANES};")

    def _ballot(self, op: kernel.BallotOp) -> None:
        operands = f"{self._define(op.result)}, {self.names[op.condition]}"
        self._emit(f"vote.sync.ballot.b32 {operands}, {_ALL_LANES};")

    def _shuffle(self, op: kernel.ShuffleOp) -> None:
        operands = f"{self._define(op.result)}, {self.names[op.value]}, {self.names[op.lane]}"
        self._emit(f"shfl.sync.idx.b32 {operands}, {SUBGROUP_SIZE - 1}, {_ALL_LANES};")

    def _reduce(self, op: kernel.ReduceOp) -> None:
        reduction, scalar = op.reduction.data, Scalar.of(op.value)
        is_bitwise = reduction in (Reduction.AND, Reduction.OR, Reduction.XOR)
        opcode = f"redux.sync.{reduction}.{untyped(scalar) if is_bitwise else typed(scalar)}"
        self._emit(f"{opcode} {self._define(op.result)}, {self.names[op.value]}, {_ALL_LANES};")

    # Control flow.

    def _move(self, registers: Sequence[str], values: Sequence[SSAValue]) -> None:
        """A parallel copy: a source that is also a destination is saved first."""
        moves = [(r, self.names[v], Scalar.of(v)) for r, v in zip(registers, values, strict=True)]
        moves = [move for move in moves if move[0] != move[1]]
        written, staged = {register for register, _, _ in moves}, []
        for register, source, scalar in moves:
            if source in written:
                saved = self._register(scalar)
                self._emit(f"mov.{untyped(scalar)} {saved}, {source};")
                source = saved
            staged.append(f"mov.{untyped(scalar)} {register}, {source};")
        for line in staged:
            self._emit(line)

    def _jump(self, op: kernel.JumpOp) -> None:
        exit = self.exits[type(op)]
        self._move(exit.registers, op.operands)
        self._emit(f"bra {exit.label};")

    def _return(self, op: kernel.ReturnOp) -> None:
        self._emit("ret;")

    def _region(self, block: Block, exits: dict[type[Operation], _Exit]) -> None:
        outer, self.exits = self.exits, self.exits | exits
        self._block(block)
        self.exits = outer

    def _branch_unless(self, predicate: str, label: str, op: Operation) -> None:
        self._emit(f"@!{predicate} bra{'.uni' if 'uniform' in op.attributes else ''} {label};")

    def _land(self, label: str) -> None:
        """Place a label, and drop a jump to it that stands just before."""
        if self.lines[-1] == f"\tbra {label};":
            self.lines.pop()
        self._label(label)

    def _if(self, op: kernel.IfOp) -> None:
        name = self._fresh("$if")
        end = _Exit(f"{name}_end", [self._define(result) for result in op.results])
        has_else = bool(op.results) or not isinstance(op.otherwise.first_op, kernel.YieldOp)
        self._branch_unless(self.names[op.condition], f"{name}_else" if has_else else end.label, op)
        self._region(op.then, {kernel.YieldOp: end})
        if has_else:
            self._label(f"{name}_else")
            self._region(op.otherwise, {kernel.YieldOp: end})
        self._land(end.label)

    def _enter_loop(self, op: kernel.LoopLikeOp, name: str, again: str) -> dict[Any, _Exit]:
        """The carried values and the results share their registers."""
        registers = [self._define(argument) for argument in op.carried]
        self._move(registers, op.initial)
        self.names.update(zip(op.results, registers, strict=True))
        return {
            kernel.ContinueOp: _Exit(again, registers),
            kernel.BreakOp: _Exit(f"{name}_end", registers),
        }

    def _loop(self, op: kernel.LoopOp) -> None:
        name = self._fresh("$loop")
        exits = self._enter_loop(op, name, name)
        self._label(name)
        self._region(op.body, exits)
        self._land(f"{name}_end")

    def _for(self, op: kernel.ForOp) -> None:
        name, counter, more = self._fresh("$for"), self._define(op.counter), self._fresh("%p")
        exits = self._enter_loop(op, name, f"{name}_next")
        test = f"setp.lt.u32 {more}, {counter}, {self.names[op.upper]};"
        self._move([counter], [op.lower])
        self._emit(test)
        self._branch_unless(more, f"{name}_end", op)
        self._label(name)
        self._region(op.body, exits)
        self._land(f"{name}_next")
        self._emit(f"add.u32 {counter}, {counter}, 1;")
        self._emit(test)
        self._emit(f"@{more} bra{'.uni' if 'uniform' in op.attributes else ''} {name};")
        self._label(f"{name}_end")

    _PRINTERS: ClassVar[dict[type[Operation], Callable[[Any, Any], None]]] = {
        **dict.fromkeys(kernel.OPERATOR_OPS.values(), _operator),
        **dict.fromkeys([kernel.LoadOp, kernel.LoadVectorOp], _transfer),
        **dict.fromkeys([kernel.StoreOp, kernel.StoreVectorOp], _transfer),
        **dict.fromkeys([kernel.AtomicOp, kernel.CompareExchangeOp], _atomic),
        **dict.fromkeys([kernel.YieldOp, kernel.BreakOp, kernel.ContinueOp], _jump),
        kernel.ConstantOp: _constant,
        kernel.IdOp: _id,
        kernel.AssumeUniformOp: _copy,
        kernel.AllocOp: _alloc,
        kernel.BarrierOp: _barrier,
        kernel.FenceOp: _fence,
        kernel.SubgroupBarrierOp: _subgroup_barrier,
        kernel.BallotOp: _ballot,
        kernel.ShuffleOp: _shuffle,
        kernel.ReduceOp: _reduce,
        kernel.ReturnOp: _return,
        kernel.IfOp: _if,
        kernel.LoopOp: _loop,
        kernel.ForOp: _for,
    }
