"""Prints a legal function as PTX. Each value gets a register; `ptxas` allocates the real ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from string import punctuation
from typing import NamedTuple, cast
from urllib.parse import quote

from xdsl.ir import Operation, SSAValue

from vyre.backends.emitter import Emitter
from vyre.backends.ptx.memory import (
    ALIGNMENT,
    IN_CONSTANT_BANK,
    MOST_STATIC_SHARED_BYTES,
    alignment_of,
    dynamic_offsets,
)
from vyre.backends.ptx.spellings import (
    FLAGGED_SPELLINGS,
    FLUSHING_SPELLINGS,
    SPELLINGS,
    immediate,
    typed,
    untyped,
)
from vyre.backends.ptx.tensor_maps import TENSOR_MAP_BYTES
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, NaturalAttr, Order, Reduction, Scope
from vyre.dialects.interface import Role
from vyre.dialects.kernel.storage import bytes_in
from vyre.dialects.scalars import BOOL, SCALARS, SUBGROUP_SIZE, Element, Scalar
from vyre.passes.optimize.batch import BATCHED
from vyre.passes.tile.allocate import RESIDENT

ENTRY = "vyre_main"
"""The entry point's name. A user's names appear only in the interface, as JSON."""

_REGISTERS = {"pred": "%p", "b32": "%r", "b64": "%rd"}
_PREFIXES = {scalar: _REGISTERS[untyped(scalar)] for scalar in SCALARS}
_IDS = {IdKind.LOCAL: "%tid", IdKind.WORKGROUP: "%ctaid"}
_SCOPES = {Scope.SUBGROUP: "cta", Scope.WORKGROUP: "cta", Scope.GRID: "gpu"}
_STATE_SPACES = {
    kernel.Space.READ: "global.nc",
    kernel.Space.READ_WRITE: "global",
    kernel.Space.WORKGROUP: "shared",
    kernel.Space.PRIVATE: "local",
}
_FULL_MASK = "0xFFFFFFFF"
_MOST_OFFSET = 1 << 27
_VERSIONS = {
    "7.1": range(87),
    "7.8": range(87, 91),
    "8.6": (100, 101),
    "8.7": (120,),
    "8.8": (103, 121),
}
"""The compute capabilities that get each version of PTX. `ptxas` refuses one that is too old."""
_NEWEST_VERSION = "9.0"
_IN_STRINGS = punctuation.replace('"', " ")
"""A string of PTX is ASCII and has no escapes, so any other character is written as in a URL."""


class _Exit(NamedTuple):
    """Where a jump goes, and the registers that take its values."""

    label: str
    registers: Sequence[str]


class _Access(NamedTuple):
    """The operands of a memory instruction."""

    element: Element
    space: str
    address: str
    data: list[str]
    mask: str | None


def _state_space(buffer: SSAValue) -> str:
    """Where a plain access finds a buffer."""
    is_constant = (
        type(table := buffer.owner) is kernel.TableOp and IN_CONSTANT_BANK in table.attributes
    )
    return "const" if is_constant else _STATE_SPACES[kernel.layout_of(buffer).space]


def _qualifiers(space: str, order: Order) -> str:
    """Of an access. Only atomic ones need a scope."""
    if order is Order.PLAIN:
        return space
    name, scope = (space, "cta") if space == "shared" else ("global", "gpu")
    return name if order is Order.STALE_OK else f"{order}.{scope}.{name}"


def _split_index(index: SSAValue) -> tuple[SSAValue, int]:
    """A value and a constant for the address's own offset, if their sum cannot wrap."""
    op = index.owner
    if type(op) is kernel.OPERATOR_OPS["add"] and op.no_wrap is not None:
        offset = kernel.constant_bits(op.operands[1])
        if offset is not None and offset < _MOST_OFFSET:
            return op.operands[0], offset
    return index, 0


def _version(sm: int) -> str:
    return next((name for name, targets in _VERSIONS.items() if sm in targets), _NEWEST_VERSION)


def _branch(op: Operation) -> str:
    return "bra.uni" if "uniform" in op.attributes else "bra"


class PtxEmitter(Emitter):
    TARGET, LANGUAGE = "ptx", "PTX"
    SPELLINGS = SPELLINGS
    FLAGGED_SPELLINGS = FLAGGED_SPELLINGS
    LINE_MARKER = ".loc {file} {line} {column}"

    def __init__(self, function: kernel.FuncOp, debuginfo: bool, sm: int) -> None:
        super().__init__(function, debuginfo, sm)
        self.indent, self.flushes = "\t", kernel.flushes(function)
        self.versions, self.is_batched = {_version(sm)}, False
        self.declarations: list[str] = []
        self.globals: list[str] = []
        self.suffix = ""
        """What follows the target's number: `a` if the code runs on that architecture alone."""
        self.is_dynamic = bytes_in(function, kernel.Space.WORKGROUP) > MOST_STATIC_SHARED_BYTES
        self.dynamic_offsets = dynamic_offsets(function)
        if self.is_dynamic:
            widest = max(map(alignment_of, self.dynamic_offsets))
            self.globals.append(f".extern .shared .align {widest} .b8 dynamic[];")
        self.counts: dict[str, int] = defaultdict(int)
        self.templates: dict[tuple[object, ...], tuple[str, str]] = {}
        """For each kind of operator op met so far: its text, and its result's kind of register."""

    def text(self) -> str:
        interface = self.function.interface
        parameters = [self.parameter(argument) for argument in self.function.body.args]
        self.block(self.function.body)
        attributes = self.function.attributes
        resident = cast(NaturalAttr, attributes.get(RESIDENT, NaturalAttr(1))).data
        used = {kind: name for kind, name in _REGISTERS.items() if self.counts[name]}
        lines = [
            f"// {interface.to_json()}",
            f".version {max(self.versions, key=float)}",
            f".target sm_{self.architecture}{self.suffix}",
            ".address_size 64",
            *(f'.file {n} "{quote(name, _IN_STRINGS)}"' for name, n in self.files.items()),
            *self.globals,
            "",
            f".visible .entry {ENTRY}(",
            ",\n".join(parameters),
            ")",
            f".reqntid {', '.join(map(str, interface.workgroup))}",
            # To save registers, `ptxas` would serialise the loads of a batch.
            *([f".minnctapersm {resident}"] if self.is_batched or resident > 1 else []),
            "{",
            *(f"\t.reg .{kind} {name}<{self.counts[name]}>;" for kind, name in used.items()),
            *self.declarations,
            *self.lines,
            "}",
        ]
        return "\n".join(lines) + "\n"

    def fresh(self, prefix: str) -> str:
        number = self.counts[prefix]
        self.counts[prefix] = number + 1
        return f"{prefix}{number}"

    def define(self, value: SSAValue) -> str:
        self.names[value] = name = self.fresh(_PREFIXES[Scalar.of(value)])
        return name

    def label(self, label: str) -> None:
        self.lines.append(f"{label}:")

    def parameter(self, value: SSAValue) -> str:
        name = self.fresh("arg")
        if self.function.argument_of(value).role is Role.TENSOR_MAP:
            self.names[value] = pointer = self.fresh("%rd")
            self.line(f"mov.b64 {pointer}, {name};")
            self.line(f"cvta.param.u64 {pointer}, {pointer};")
            return f"\t.param .align 64 .b8 {name}[{TENSOR_MAP_BYTES}]"
        if isinstance(value.type, kernel.BufferType):
            self.names[value] = pointer = self.fresh("%rd")
            self.line(f"ld.param.u64 {pointer}, [{name}];")
            self.line(f"cvta.to.global.u64 {pointer}, {pointer};")
            return f"\t.param .u64 {name}"
        if (scalar := Scalar.of(value)) is BOOL:
            word = self.fresh("%r")
            self.line(f"ld.param.u32 {word}, [{name}];")
            self.line(f"setp.ne.u32 {self.define(value)}, {word}, 0;")
            return f"\t.param .u32 {name}"
        self.line(f"ld.param.{typed(scalar)} {self.define(value)}, [{name}];")
        return f"\t.param .{typed(scalar)} {name}"

    # Values.

    def emit_constant(self, op: kernel.ConstantOp) -> None:
        (result,) = op.results
        scalar = Scalar.of(result)
        self.names[result] = name = self.fresh(_PREFIXES[scalar])
        self.line(f"mov.{untyped(scalar)} {name}, {immediate(op.bits.data, scalar)};")

    def spelling(self, op: kernel.OperatorOp) -> str:
        if self.flushes and not op.flags and op.signature in FLUSHING_SPELLINGS:
            return FLUSHING_SPELLINGS[op.signature]
        text = super().spelling(op)
        if own := op.operator.spellings:
            self.versions.add(own[self.TARGET].version)
        return text.replace("{ftz}", ".ftz" if self.flushes else "")

    def emit_operator(self, op: kernel.OperatorOp) -> None:
        names, (*operands,), (result,) = self.names, op.operands, op.results
        kind = type(op), id(operands[-1].type), *op.properties
        if kind not in self.templates:
            self.templates[kind] = self.spelling(op), _PREFIXES[Scalar.of(result)]
        text, prefix = self.templates[kind]
        names[result] = name = self.fresh(prefix)
        self.line(text.format(*map(names.__getitem__, operands), d=name))

    def emit_id(self, op: kernel.IdOp) -> None:
        source = f"{_IDS[op.kind.data]}.{'xyz'[op.axis.data]}"
        self.line(f"mov.u32 {self.define(op.result)}, {source};")

    # Memory.

    def emit_alloc(self, op: kernel.AllocOp) -> None:
        space, size = _state_space(op.result), op.layout.nbytes
        if space == "shared" and self.is_dynamic:
            name = f"dynamic+{self.dynamic_offsets[op]}"
        else:
            name = self.fresh(space)
            self.declarations.append(f"\t.{space} .align {alignment_of(op)} .b8 {name}[{size}];")
        self.address_of(op.result, name)

    def emit_table(self, op: kernel.TableOp) -> None:
        space, name = _state_space(op.result).removesuffix(".nc"), self.fresh("table")
        array = f"{name}[{op.layout.nbytes}] = {{{', '.join(map(str, op.contents.data))}}}"
        self.globals.append(f".{space} .align {ALIGNMENT} .b8 {array};")
        self.address_of(op.result, name)

    def address_of(self, buffer: SSAValue, variable: str) -> None:
        register, bits = ("%rd", 64) if _state_space(buffer).startswith("global") else ("%r", 32)
        self.names[buffer] = self.fresh(register)
        self.line(f"mov.u{bits} {self[buffer]}, {variable};")

    def address(self, buffer: SSAValue, index: SSAValue, size: int) -> str:
        """An index is widened before it is scaled, so buffers may pass 4 GiB."""
        is_global = _state_space(buffer).startswith("global")
        register, width = ("%rd", "wide") if is_global else ("%r", "lo")
        (index, offset), address = _split_index(index), self.fresh(register)
        self.line(f"mad.{width}.u32 {address}, {self[index]}, {size}, {self[buffer]};")
        return f"[{address}+{offset * size}]" if offset else f"[{address}]"

    def access(self, op: kernel.AccessOp) -> _Access:
        buffer, index, *rest = op.operands
        element, space = kernel.layout_of(buffer).element, _state_space(buffer)
        address = self.address(buffer, index, element.bits // 8)
        data = [self[value] for value in rest]
        mask = data.pop() if rest and Scalar.of(rest[-1]) is BOOL else None
        return _Access(element, space, address, data, mask)

    def masked(self, access: _Access, instruction: str, results: Sequence[str]) -> None:
        if access.mask is None:
            self.line(instruction)
            return
        for register in results:
            self.line(f"mov.{untyped(access.element.scalar)} {register}, 0;")
        self.line(f"@{access.mask} {instruction}")

    def transfer(self, op: kernel.OrderedOp) -> None:
        access, results = self.access(op), [self.define(result) for result in op.results]
        registers, address = results or access.data, access.address
        vector = f".v{len(registers)}" if len(registers) > 1 else ""
        data = f"{{{', '.join(registers)}}}" if vector else registers[0]
        type = access.element.name.replace("i", "s")
        how = f"{_qualifiers(access.space, op.order.data)}{vector}.{type}"
        instruction = f"ld.{how} {data}, {address};" if results else f"st.{how} {address}, {data};"
        self.masked(access, instruction, results)

    emit_load = emit_load_vector = emit_store = emit_store_vector = transfer

    def emit_atomic(self, op: kernel.AtomicOp | kernel.CompareExchangeOp) -> None:
        scalar = (access := self.access(op)).element.scalar
        update = str(op.update.data) if isinstance(op, kernel.AtomicOp) else "cas"
        types = {"add": typed(scalar.unsigned), "min": typed(scalar), "max": typed(scalar)}
        types["add_float"] = f"f{scalar.bits}"
        name = update.replace("exchange", "exch").removesuffix("_float")
        opcode = f"{name}.{types.get(update, untyped(scalar))}"
        how = f"{_qualifiers(access.space, Order.RELAXED)}.{opcode}"
        operands = ", ".join([access.address, *access.data])
        if op.result.first_use is None and update not in ("cas", "exchange"):
            self.masked(access, f"red.{how} {operands};", [])
        else:
            result = self.define(op.result)
            self.masked(access, f"atom.{how} {result}, {operands};", [result])

    emit_compare_exchange = emit_atomic

    # Cooperation.

    def emit_barrier(self, op: kernel.BarrierOp) -> None:
        self.line("bar.sync 0;")

    def emit_fence(self, op: kernel.FenceOp) -> None:
        self.line(f"fence.acq_rel.{_SCOPES[op.scope.data]};")

    def emit_subgroup_barrier(self, op: kernel.SubgroupBarrierOp) -> None:
        self.line(f"bar.warp.sync {_FULL_MASK};")

    def emit_subgroup_ballot(self, op: kernel.BallotOp) -> None:
        operands = f"{self.define(op.result)}, {self[op.condition]}"
        self.line(f"vote.sync.ballot.b32 {operands}, {_FULL_MASK};")

    def emit_subgroup_shuffle(self, op: kernel.ShuffleOp) -> None:
        operands = f"{self.define(op.result)}, {self[op.value]}, {self[op.lane]}"
        self.line(f"shfl.sync.idx.b32 {operands}, {SUBGROUP_SIZE - 1}, {_FULL_MASK};")

    def emit_subgroup_reduce(self, op: kernel.ReduceOp) -> None:
        reduction, scalar = op.reduction.data, Scalar.of(op.value)
        is_bitwise = reduction in (Reduction.AND, Reduction.OR, Reduction.XOR)
        opcode = f"redux.sync.{reduction}.{untyped(scalar) if is_bitwise else typed(scalar)}"
        self.line(f"{opcode} {self.define(op.result)}, {self[op.value]}, {_FULL_MASK};")

    # Control flow.

    def move(self, registers: Sequence[str], values: Sequence[SSAValue]) -> None:
        """A parallel copy: a source that is also a destination is saved first."""
        pairs = zip(registers, values, strict=True)
        moves = [(r, source, Scalar.of(v)) for r, v in pairs if (source := self.names[v]) != r]
        written, staged = {register for register, _, _ in moves}, []
        for register, source, scalar in moves:
            if source in written:
                saved = self.fresh(_PREFIXES[scalar])
                self.line(f"mov.{untyped(scalar)} {saved}, {source};")
                source = saved
            staged.append(f"mov.{untyped(scalar)} {register}, {source};")
        for line in staged:
            self.line(line)

    def jump(self, op: kernel.JumpOp) -> None:
        exit = self.exits[type(op)]
        if exit.registers:
            self.move(exit.registers, op.operands[:])
        self.line(f"bra {exit.label};")

    emit_yield = emit_break = emit_continue = jump

    def emit_return(self, op: kernel.ReturnOp) -> None:
        self.line("ret;")

    def branch_unless(self, predicate: str, label: str, op: Operation) -> None:
        self.line(f"@!{predicate} {_branch(op)} {label};")

    def land(self, label: str) -> None:
        """Place a label, and drop a jump to it that stands just before."""
        if self.lines[-1] == f"\tbra {label};":
            self.lines.pop()
        self.label(label)

    def emit_if(self, op: kernel.IfOp) -> None:
        name = self.fresh("$if")
        end = _Exit(f"{name}_end", [self.define(result) for result in op.results])
        has_else = bool(op.results) or type(op.otherwise.first_op) is not kernel.YieldOp
        self.branch_unless(self[op.condition], f"{name}_else" if has_else else end.label, op)
        self.region(op.then, {kernel.YieldOp: end})
        if has_else:
            self.label(f"{name}_else")
            self.region(op.otherwise, {kernel.YieldOp: end})
        self.land(end.label)

    def enter(self, op: kernel.LoopLikeOp, name: str, again: str) -> dict[type[Operation], _Exit]:
        """Start a loop. Its loop-carried values and its results share their registers."""
        registers = [self.define(argument) for argument in op.carried]
        self.is_batched |= BATCHED in op.attributes
        self.move(registers, op.initial)
        self.names.update(zip(op.results, registers, strict=True))
        return {
            kernel.ContinueOp: _Exit(again, registers),
            kernel.BreakOp: _Exit(f"{name}_end", registers),
        }

    def emit_loop(self, op: kernel.LoopOp) -> None:
        name = self.fresh("$loop")
        exits = self.enter(op, name, name)
        self.label(name)
        self.region(op.body, exits)
        self.land(f"{name}_end")

    def emit_for(self, op: kernel.ForOp) -> None:
        name, counter, more = self.fresh("$for"), self.define(op.counter), self.fresh("%p")
        exits = self.enter(op, name, f"{name}_next")
        test = f"setp.lt.u32 {more}, {counter}, {self[op.upper]};"
        self.move([counter], [op.lower])
        self.line(test)
        self.branch_unless(more, f"{name}_end", op)
        self.label(name)
        self.region(op.body, exits)
        self.land(f"{name}_next")
        self.line(f"add.u32 {counter}, {counter}, 1;")
        self.line(test)
        self.line(f"@{more} {_branch(op)} {name};")
        self.label(f"{name}_end")
