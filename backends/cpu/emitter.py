"""Prints a legal function as LLVM IR. This last layer prints the loops over workgroups and gangs.

The layers below are `values.py`, `lanes.py`, `memory.py`, `records.py`, `subgroups.py` and
`control.py`, each a subclass of the one before.

`@vyre_main` runs the workgroups `begin` to `end − 1` of the grid, counted with x fastest:

    for each run along x:                       or, if the threads of a workgroup share nothing:
      for each workgroup:                         for each row of a workgroup's threads:
        zero its memory                             what is the same for the whole row
        for each round, until all finish:           for each gang, through all the run:
          for each gang:                              the kernel
            the kernel, from where it suspended

In a round, the gangs that yielded go on. Once none has, those at a barrier do.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import prod

from xdsl.ir import Operation

from vyre.backends.cpu.control import AT_BARRIER, FINISHED, ControlEmitter
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order
from vyre.dialects.base import ops_in
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Space
from vyre.dialects.scalars import BOOL, U32, U64
from vyre.passes.base import ops_of
from vyre.passes.gangs import varies_along_x

ENTRY, MEMORY_BYTES = "vyre_main", "vyre_memory_bytes"
"""The symbols of the module. A user's names appear only in the interface, as JSON."""

_BYTES_PER_FUEL = 1024
"""Each gang pays a unit of fuel for zeroing this much of the workgroup's memory."""
_RANGE = "i64 %begin, i64 %end, i64 %width, i64 %height"


class LlvmEmitter(ControlEmitter):
    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.globals: list[str] = []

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
            f"define void @{ENTRY}(ptr %arguments, ptr %memory, ptr %core, {_RANGE}) nounwind {{",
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
        return lines, [*parameters, "ptr %core", _RANGE]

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
        row, is_independent = interface.workgroup[0], not memory.shared.size
        lanes = interface.lanes + -interface.lanes % self.width
        self.line(f"store i64 {self.let('load i64, ptr %core')}, ptr %fuel")
        with self.runs():
            if is_independent and row % self.width == 0:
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
    def runs(self) -> Iterator[None]:
        """A loop over the runs of workgroups along x: from `%first` to `%last`, at `%y`, `%z`."""
        head, row = self.join("run", *["i64"] * 4), self.let("udiv i64 %begin, %width")
        start = "urem i64 %begin, %width", f"urem i64 {row}, %height", f"udiv i64 {row}, %height"
        self.jump(head, self.let("sub i64 %end, %begin"), *map(self.let, start))
        left, x, y, z = self.land(head)
        last = self.apply("min", U64, 1, self.let(f"add i64 {x}, {left}"), "%width")
        for name, wide in {"%first": x, "%last": last, "%y": y, "%z": z}.items():
            self.line(f"{name} = trunc i64 {wide} to i32")
        yield
        left = self.let(f"sub i64 {left}, {self.let(f'sub i64 {last}, {x}')}")
        wraps = self.let(f"icmp eq i64 {(y := self.let(f'add i64 {y}, 1'))}, %height")
        z = self.let(f"add i64 {z}, {self.apply('to_u64', BOOL, 1, wraps)}")
        y = self.apply("select", U64, 1, wraps, "0", y)
        self.go_on_if(self.let(f"icmp eq i64 {left}, 0"), self.arrive(head, left, "0", y, z))

    @contextmanager
    def rounds(self) -> Iterator[str]:
        """A loop until all gangs finish. Gives the kind of suspend point that a round resumes."""
        if not self.resumptions:
            yield ""
            return
        head = self.join("round", "i32")
        self.jump(head, str(AT_BARRIER))
        (due,) = self.land(head)
        self.line(f"store i32 {FINISHED}, ptr %pending")
        yield due
        pending = self.let("load i32, ptr %pending")
        self.go_on_if(self.let(f"icmp eq i32 {pending}, {FINISHED}"), self.arrive(head, pending))

    def rows(self, row: int) -> None:
        """Run a row of threads through all the workgroups, and compute once what it shares."""
        function, ids = self.function, ops_of(self.function, kernel.IdOp)
        first, last = (self.let(f"mul i32 {x}, {row}") for x in ("%first", "%last"))
        with self.counting(0, function.interface.lanes, row) as row_start:
            self.ids([op for op in ids if not varies_along_x(op)], "", row_start)
            for op in ops_in(function.body):
                if isinstance(op, kernel.ConstantOp):
                    self.emit_constant(op)
                elif isinstance(op, kernel.OperatorOp) and self.names.keys() >= set(op.operands):
                    self.emit_operator(op)
            with self.counting(first, last, self.width) as x:
                workgroup, offset = (self.let(f"{op} i32 {x}, {row}") for op in ("udiv", "urem"))
                self.ids(filter(varies_along_x, ids), workgroup, offset)
                self.gang(offset, "")

    def ids(self, ops: Iterable[kernel.IdOp], x: str, linear: str) -> None:
        """Name these ids, given the workgroup's and the linear index of the gang's first thread."""
        size = self.function.interface.workgroup
        for op in ops:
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
        self.spend(self.function.body, memory.nbytes // _BYTES_PER_FUEL)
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

    # Declarations.

    def emit_id(self, op: Operation) -> None:
        """A gang has its ids and its arrays before it starts or resumes."""

    emit_alloc = emit_id

    def emit_table(self, op: kernel.TableOp) -> None:
        self.names[op.result], contents = self.fresh("@table"), op.contents.data
        escaped = "\\" + contents.hex("\\")
        array = f'[{len(contents)} x i8] c"{escaped}"'
        self.globals.append(f"{self.names[op.result]} = private constant {array}, align 8")
