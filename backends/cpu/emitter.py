"""Prints a legal function as LLVM IR: its control flow, and the loops that take a core through it.

`@vyre_main` runs the workgroups `first` to `last − 1` along x, at one y and z, on one core:

    for each band:                      where workgroups share nothing, a row of all of them
      for each workgroup:
        zero its memory
        for each round:                 where gangs stop: until all have finished
          for each gang:
            the kernel, from where the gang stopped

In a round, the gangs that yielded go on. Once none has, those at a barrier do. Every loop spends
*fuel*, and when that runs out the core reports to its launcher, which may end the launch.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import cast

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from vyre.backends.cpu.records import RecordEmitter
from vyre.backends.cpu.spellings import element_type, shaped
from vyre.backends.cpu.values import LIKELY, Join, vector_constant
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Space, operator_of
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import BOOL, I32, U32, Array, Scalar
from vyre.passes.base import ops_of, walk
from vyre.passes.gangs import YIELD, is_serial, varies_along_x

ENTRY, MEMORY_BYTES = "vyre_main", "vyre_memory_bytes"
"""The symbols of the module. A user's names appear only in the interface, as JSON."""

_AT_BARRIER, _YIELDED, _FINISHED = 0, 1, -1
"""The low two bits of a gang's state. The others number its stop, from 1."""
_LONGEST_UNMETERED = 256
_BYTES_A_STEP = 1024
"""Zeroing the memory is paid for at this rate by each gang."""
_PLACE = "i32 %first, i32 %last, i32 %y, i32 %z"


def _is_metered(op: Operation) -> bool:
    """Whether an op spends fuel itself. A short innermost loop is paid for in advance."""
    if type(op) is not kernel.ForOp:
        return type(op) is kernel.LoopOp
    is_short = op.trip_count is not None and op.trip_count <= _LONGEST_UNMETERED
    return not is_short or any(isinstance(inner, kernel.LoopLikeOp) for inner in walk(op.body))


def _fuel_for(block: Block) -> int:
    total = 0
    for op in ops_in(block):
        times = op.trip_count or 0 if type(op) is kernel.ForOp else 1
        total += 1 if _is_metered(op) else 1 + times * sum(map(_fuel_for, blocks_of(op)))
    return total


class LlvmEmitter(RecordEmitter):
    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.globals: list[str] = []
        self.resumptions = {op: self.fresh("resume") for op in self.memory.stops}
        self.state = ""
        """The address of the gang's state."""

    def text(self) -> str:
        unpacking, parameters = self.parameters()
        self.workgroups()
        for join in self.joins:
            self.lines[join.line] = join.text()
        plain = ", ".join(parameter.replace(" noalias", "") for parameter in parameters)
        lines = [
            f"; {self.function.interface.to_json()}",
            *(f"; file {number}: {name}" for name, number in self.files.items()),
            f"@{MEMORY_BYTES} = constant i64 {self.memory.nbytes}",
            *self.globals,
            "",
            f"define void @{ENTRY}(ptr %arguments, ptr %memory, ptr %core, {_PLACE}) nounwind {{",
            *unpacking,
            f"  call void @workgroups({plain})",
            "  ret void",
            "}",
            "",
            f"define internal void @workgroups({', '.join(parameters)}) #0 {{",
            "entry:",
            "  %fuel = alloca i64",
            "  %pending = alloca i32",
            *(f"  {name} = alloca {type}" for (type, _), name in self.slots.items()),
            *self.lines,
            "}",
            "",
            f'attributes #0 = {{ noinline nounwind "min-legal-vector-width"="{32 * self.width}" }}',
        ]
        return "\n".join(lines) + "\n"

    def parameters(self) -> tuple[list[str], list[str]]:
        """The lines that read the arguments, eight bytes apart, and the parameters that they give.

        `noalias` would let an access cross a fence, so a kernel that orders its accesses has none.
        """
        function, lines, parameters = self.function, list[str](), list[str]()
        orders = {op.order.data for op in ops_of(function, kernel.OrderedOp)}
        is_ordered = orders & {Order.ACQUIRE, Order.RELEASE} or ops_of(function, kernel.FenceOp)
        buffers = {function.argument_of(value).name: value for value in function.body.args}
        for value in function.body.args:
            argument, name = function.argument_of(value), f"%arg{value.index}"
            type = "ptr" if isinstance(value.type, kernel.BufferType) else self.type_of(value)
            lines.append(f"  {name}.at = getelementptr i64, ptr %arguments, i64 {value.index}")
            lines.append(f"  {name} = load {type}, ptr {name}.at")
            parameters.append(f"{type}{' noalias' * (type == 'ptr' and not is_ordered)} {name}")
            self.names[value] = name
            buffer = buffers[argument.of] if argument.role is Role.LENGTH else None
            if buffer is not None and kernel.layout_of(buffer).element.bits == argument.bits:
                self.declare(buffer, name)
        for op in ops_of(function, kernel.StorageOp):
            self.declare(op.result, str(op.layout.count))
        self.names.update({value: self.fresh("%shared") for value in self.memory.shared})
        offsets = {self.names[value]: offset for value, offset in self.memory.shared.items()}
        for name, offset in {**offsets, "%states": 0, "%frames": self.memory.first_frame}.items():
            lines.append(f"  {name} = getelementptr i8, ptr %memory, i64 {offset}")
            parameters.append(f"ptr noalias {name}")
        return lines, [*parameters, "ptr %core", _PLACE]

    # The loops around the kernel.

    @contextmanager
    def counting(self, start: object, stop: object, step: int = 1) -> Iterator[str]:
        """A loop of at least one iteration, whose steps lead exactly to `stop`."""
        head = self.join("each", "i32")
        self.jump(head, str(start))
        yield (counter := self.land(head)[0])
        following = self.let(f"add i32 {counter}, {step}")
        self.go_on_if(self.let(f"icmp eq i32 {following}, {stop}"), self.arrive(head, following))

    def workgroups(self) -> None:
        interface, memory = self.function.interface, self.memory
        row, is_free = interface.workgroup[0], not memory.shared.size
        lanes = interface.lanes + -interface.lanes % self.width
        self.line(f"store i64 {self.let('load i64, ptr %core')}, ptr %fuel")
        if is_free and row % self.width == 0:
            self.rows(row)
        else:
            with self.counting("%first", "%last") as x:
                self.zero("%states", memory.state_bytes)
                self.zero_arrays(Space.WORKGROUP, 1)
                with self.rounds() as due, self.counting(0, lanes, self.width) as offset:
                    self.ids(ops_of(self.function, kernel.IdOp), x, offset)
                    self.gang(offset, due)
        self.line(f"store i64 {self.let('load i64, ptr %fuel')}, ptr %core")
        self.line("br label %exit")
        self.label("exit")
        self.line("ret void")

    @contextmanager
    def rounds(self) -> Iterator[str]:
        """Gives the kind of stop from which gangs go on in this round."""
        if not self.resumptions:
            yield ""
            return
        head = self.join("round", "i32")
        self.jump(head, str(_AT_BARRIER))
        (due,) = self.land(head)
        self.line(f"store i32 {_FINISHED}, ptr %pending")
        yield due
        pending = self.let("load i32, ptr %pending")
        self.go_on_if(self.let(f"icmp eq i32 {pending}, {_FINISHED}"), self.arrive(head, pending))

    def rows(self, row: int) -> None:
        """Run a row of threads through all the workgroups, and compute once what it shares."""
        function, ids = self.function, ops_of(self.function, kernel.IdOp)
        first, last = (self.let(f"mul i32 {x}, {row}") for x in ("%first", "%last"))
        with self.counting(0, function.interface.lanes, row) as band:
            self.ids([op for op in ids if not varies_along_x(op)], "", band)
            for op in ops_in(function.body):
                if type(op) is kernel.ConstantOp:
                    self.emit_constant(op)
                elif type(op) in kernel.OPERATOR_NAMES and all(
                    x in self.names for x in op.operands
                ):
                    self.emit_operator(cast(kernel.OperatorOp, op))
            with self.counting(first, last, self.width) as x:
                workgroup, offset = (self.let(f"{op} i32 {x}, {row}") for op in ("udiv", "urem"))
                self.ids(filter(varies_along_x, ids), workgroup, offset)
                self.gang(offset, "")

    def ids(self, ops: Iterable[Operation], x: str, linear: str) -> None:
        """Name these ids, given the workgroup's and the linear index of the gang's first thread."""
        size = self.function.interface.workgroup
        for op in cast("Iterable[kernel.IdOp]", ops):
            axis, lanes = op.axis.data, self.lanes_of(op.result)
            if op.kind.data is IdKind.WORKGROUP:
                self.names[op.result] = (x, "%y", "%z")[axis]
                continue
            name = linear if lanes == 1 else self.ramp(linear, 1)
            name = self.apply("div", U32, lanes, name, self.number(prod(size[:axis]), lanes))
            if prod(size[axis + 1 :]) > 1:
                name = self.apply("rem", U32, lanes, name, self.number(size[axis], lanes))
            self.names[op.result] = name

    def gang(self, offset: str, due: str) -> None:
        memory, end = self.memory, self.join("next")
        number = self.let(f"udiv i32 {offset}, {self.width}") if due else "0"
        self.line(f"%frame = getelementptr [{memory.frame_bytes} x i8], ptr %frames, i32 {number}")
        for op in ops_of(self.function, kernel.AllocOp):
            if op.result in memory.frame:
                at = memory.frame[op.result]
                self.names[op.result] = self.let(f"getelementptr i8, ptr %frame, i64 {at}")
        if due:
            self.state = self.let(f"getelementptr i32, ptr %states, i32 {number}")
            state = self.let(f"load i32, ptr {self.state}")
            is_due = self.let(f"icmp eq i32 {self.let(f'and i32 {state}, 3')}, {due}")
            self.go_on_if(is_due, self.arrive(end))
            cases = (f"i32 {self.state_at(op)}, label %{x}" for op, x in self.resumptions.items())
            self.line(f"switch i32 {state}, label %start [{' '.join(cases)}]")
            self.label("start")
        self.spend(self.function.body, memory.nbytes // _BYTES_A_STEP)
        self.zero_arrays(Space.PRIVATE, self.width)
        self.region(self.function.body, {kernel.ReturnOp: end})
        self.land(end)

    def zero(self, address: str, nbytes: int) -> None:
        if nbytes:
            self.line(f"call void @llvm.memset.p0.i64(ptr {address}, i8 0, i64 {nbytes}, i1 false)")

    def zero_arrays(self, space: Space, copies: int) -> None:
        for op in ops_of(self.function, kernel.AllocOp):
            if op.layout.space is space and op.uninitialized is None:
                self.zero(self.names[op.result], op.layout.nbytes * copies)

    def spend(self, block: Block, more: int = 0) -> None:
        """Pay for one pass through a block. The core holds the fuel, and then `i64 poll(core)`."""
        cost = _fuel_for(block) * (1 + self.lanes // 8) + more
        left = self.let(f"sub i64 {self.let('load i64, ptr %fuel')}, {cost}")

        def poll() -> str:
            function = self.let(f"load ptr, ptr {self.let('getelementptr i64, ptr %core, i64 1')}")
            granted = self.let(f"call i64 {function}(ptr %core) cold")
            self.go_on_if(self.let(f"icmp ne i64 {granted}, 0"), "exit")
            return granted

        fuel = self.choose(self.let(f"icmp sgt i64 {left}, 0"), lambda: left, poll, "i64", LIKELY)
        self.line(f"store i64 {fuel}, ptr %fuel")

    # Declarations.

    def emit_id(self, op: Operation) -> None:
        """A gang has its ids and its arrays before it starts or resumes."""

    emit_alloc = emit_id

    def emit_table(self, op: kernel.TableOp) -> None:
        self.names[op.result], contents = self.fresh("@table"), op.contents.data
        escaped = "\\" + contents.hex("\\")
        array = f'[{len(contents)} x i8] c"{escaped}"'
        self.globals.append(f"{self.names[op.result]} = private constant {array}, align 8")

    # Cooperation.

    def state_at(self, stop: Operation) -> int:
        kind = _YIELDED if YIELD in stop.attributes else _AT_BARRIER
        return 4 * (1 + self.memory.stops.index(stop)) + kind

    def emit_barrier(self, op: Operation) -> None:
        if op not in self.resumptions:  # The gang is the whole workgroup.
            return
        state, pending = self.state_at(op), self.let("load i32, ptr %pending")
        self.line(f"store i32 {state}, ptr {self.state}")
        self.line(f"store i32 {self.apply('max', I32, 1, pending, str(state % 4))}, ptr %pending")
        self.jump(self.exits[kernel.ReturnOp])
        self.label(self.resumptions[op])

    def emit_fence(self, op: kernel.FenceOp) -> None:
        if YIELD in op.attributes:
            self.emit_barrier(op)
        elif op.scope.data is Scope.GRID:
            self.line("fence seq_cst")

    def emit_subgroup_barrier(self, op: kernel.SubgroupBarrierOp) -> None:
        """A gang is in lockstep."""

    def emit_subgroup_ballot(self, op: kernel.BallotOp) -> None:
        condition = self.shape(op.condition, self.lanes)
        self.define(op.result, self.widened(self.lane_bits(condition), self.lanes))

    def emit_subgroup_reduce(self, op: kernel.ReduceOp) -> None:
        values = self.shape(op.value, self.lanes)
        self.define(op.result, self.reduce(op.reduction.data, Scalar.of(op.value), values))

    def emit_subgroup_shuffle(self, op: kernel.ShuffleOp) -> None:
        scalar, lanes, shape = Scalar.of(op.value), self.lanes, self.lanes_of(op.result)
        type, value = shaped(element_type(scalar), lanes), self.shape(op.value, lanes)
        source = self.apply(
            "and", U32, shape, self.shape(op.lane, shape), self.number(lanes - 1, shape)
        )
        if shape == 1:
            moved = self.let(f"extractelement {type} {value}, i32 {source}") if lanes > 1 else value
        elif (pattern := self.pattern_of(op.lane)) is not None:
            order = f"{shaped('i32', lanes)} {vector_constant(np.resize(pattern % lanes, lanes))}"
            moved = self.let(f"shufflevector {type} {value}, {type} poison, {order}")
        else:
            self.line(f"store {type} {value}, ptr {(array := self.slot(type, 0))}")
            moved = self.gather(scalar, array, source, self.number(1, lanes, BOOL))
        self.define(op.result, moved)

    def pattern_of(self, value: SSAValue, depth: int = 8) -> Array | None:
        """A value in each lane, if it is the same in every gang: `(lane - 4) & 31`."""
        name, operands = operator_of(value)
        if (bits := kernel.constant_bits(value)) is not None:
            return Scalar.of(value).array(bits)
        is_low_bits = name == "and" and kernel.constant_bits(operands[1]) == self.lanes - 1
        if is_low_bits and self.strides.is_aligned(operands[0]):
            return np.arange(self.lanes, dtype=Scalar.of(value).dtype)
        if not name or not depth or not Scalar.of(operands[-1]).is_integer:
            return None
        known = [
            x for operand in operands if (x := self.pattern_of(operand, depth - 1)) is not None
        ]
        with np.errstate(all="ignore"):
            return OPERATORS[name].evaluate(*known) if len(known) == len(operands) else None

    # Control flow.

    def join_for(self, prefix: str, values: Sequence[SSAValue]) -> tuple[Join, Sequence[SSAValue]]:
        return self.join(prefix, *map(self.type_of, values)), values

    def land_at(self, join: Join, values: Sequence[SSAValue]) -> None:
        for value, name in zip(values, self.land(join), strict=True):
            self.define(value, name)

    def emit_yield(self, op: kernel.JumpOp) -> None:
        join, targets = self.exits[type(op)]
        self.jump(join, *self.like(targets, op.operands))

    emit_break = emit_continue = emit_yield

    def emit_return(self, op: kernel.ReturnOp) -> None:
        if self.state:
            self.line(f"store i32 {_FINISHED}, ptr {self.state}")
        self.jump(self.exits[kernel.ReturnOp])

    def emit_if(self, op: kernel.IfOp) -> None:
        if is_serial(op) and self.lanes > 1:
            self.serial_region(op)
            return
        end, otherwise = self.join_for("end", op.results), self.fresh("b")
        self.go_on_if(self.shape(op.condition, 1), otherwise)
        self.region(op.then, {kernel.YieldOp: end})
        self.label(otherwise)
        self.region(op.otherwise, {kernel.YieldOp: end})
        self.land_at(*end)

    def serial_region(self, op: kernel.IfOp) -> None:
        used = (value for inner in walk(op.then) for value in inner.operands)
        inputs = dict.fromkeys(value for value in used if value in self.names)
        with self.each_lane(op.condition, inputs, list(map(Scalar.of, op.results))) as results:
            end = self.join_for("end", op.results)
            self.region(op.then, {kernel.YieldOp: end})
            results += self.land(end[0])
        for value, name in zip(op.results, results, strict=True):
            self.define(value, name)

    def emit_loop(self, op: kernel.LoopOp) -> None:
        head, end = self.join_for("loop", op.carried), self.join_for("end", op.results)
        self.jump(head[0], *self.like(op.carried, op.initial))
        self.land_at(*head)
        self.spend(op.body)
        self.region(op.body, {kernel.ContinueOp: head, kernel.BreakOp: end})
        self.land_at(*end)

    def emit_for(self, op: kernel.ForOp) -> None:
        """Its bounds are uniform, so the counter is a scalar even where no analysis can tell."""
        head = self.join("for", "i32", *map(self.type_of, op.carried))
        latch, end = self.join_for("latch", op.carried), self.join_for("end", op.results)
        self.jump(head, self.shape(op.lower, 1), *self.like(op.carried, op.initial))
        counter, *carried = self.land(head)
        counter = counter if self.lanes_of(op.counter) == 1 else self.splat(counter, "i32")
        for value, name in zip(op.body.args, [counter, *carried], strict=True):
            self.define(value, name)
        more = self.apply("lt", U32, 1, self.shape(op.counter, 1), self.shape(op.upper, 1))
        self.go_on_if(more, self.arrive(end[0], *self.like(op.results, op.carried)))
        if _is_metered(op):
            self.spend(op.body)
        self.region(op.body, {kernel.ContinueOp: latch, kernel.BreakOp: end})
        following = self.land(latch[0])
        self.jump(head, self.apply("add", U32, 1, self.shape(op.counter, 1), "1"), *following)
        self.land_at(*end)
