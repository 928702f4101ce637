"""The state of one walk over a program, which checks each op and builds its lowered form.

An op that breaks a rule raises a `Fault` and leaves its results undefined. Ops that need those
results are skipped in silence, so one run reports each independent fault, and no follow-on one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeAlias

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.common.errors import Note
from vyre.dialects import program
from vyre.dialects.base import place_of
from vyre.dialects.interface import Indirect
from vyre.dialects.kernel import Builder
from vyre.passes.lower.buffers import Buffer
from vyre.passes.lower.calls import Callee, CallGraph
from vyre.passes.lower.error_codes import UNSUPPORTED, AlreadyReported, Fault, Findings
from vyre.passes.lower.prepass import EffectsCache
from vyre.passes.lower.types import Typed
from vyre.passes.lower.variables import Kind, Variable, Variables, name_words

Handler: TypeAlias = Callable[["Lowering", Any], "Typed | Buffer | None"]
"""Lowers one op, and gives the value of an expression."""

_MOST_SUGGESTIONS = 8


@dataclass
class Loop:
    """A loop whose body is being lowered."""

    carried: list[tuple[Variable, Typed | None]]
    """The variables that it assigns, each with its value before the loop."""
    flags_leaving: bool
    """Whether the code after it must know if a `leave` ended it."""
    jumps: list[tuple[Operation, dict[Variable, Typed]]] = field(default_factory=list)
    """Each `break` and `continue`, with the results that it gives if it stands for a `leave`."""


@dataclass
class Frame:
    """The names that the kernel's body, or one inlined call, can see."""

    callee: Callee
    call: program.CallOp | None = None
    caller: Frame | None = None
    names: dict[Hashable, Variable] = field(default_factory=dict)
    """Variables, under the keys of `Effects.assigned`."""
    scope: dict[str, Variable] = field(default_factory=dict)
    """The variables of the innermost list of statements."""
    buffers: dict[str, Buffer] = field(default_factory=dict)
    values: dict[SSAValue, Typed | Buffer] = field(default_factory=dict)
    loop: Loop | None = None
    results: list[Variable] = field(default_factory=list)
    left: Variable | None = None
    """Whether the thread has left the function; `None` where `leave` is not allowed."""


class Lowering:
    """Where the walk stands, and what it has learnt of the kernel."""

    def __init__(
        self,
        handlers: Mapping[type, Handler],
        graph: CallGraph,
        op: program.KernelOp,
        *,
        distributed: bool,
        check_lists: bool,
    ) -> None:
        self.handlers, self.graph, self.workgroup = handlers, graph, op.workgroup.data
        self.keeps_hints = op.threads is not None
        """Whether name hints are the author's names, as from Python. A blob's are variables."""
        self.distributed, self.check_lists = distributed, check_lists
        self.findings: Findings = graph.findings
        self.body = Block()
        self.b = Builder(InsertPoint.at_end(self.body), folds=False)
        self.frame = Frame(graph.root)
        self.variables = Variables()
        self.effects = EffectsCache()
        self.ended = False
        """Whether the block being filled has its terminator."""
        self.depth = 0
        self.unreachable = Block()
        """Where code that cannot run is lowered, only to check it."""
        self.placeholders: list[Operation] = []
        """The ops that stand for a zero of a foreign type."""
        self.has_atomics = False
        self.last_ids: list[tuple[int, SSAValue]] = []
        """Each `last_id` with its axis, as it is for whole workgroups."""
        self.indirect: Indirect | None = None
        self.exposed: set[Buffer] = set()
        """The sources that some thread could write before a pending copy had read them."""
        self.changing: set[Operation] = set()
        """The declarations of the buffers from which a copy takes a snapshot."""

    def run(self, op: Operation, *how: Any) -> None:
        """Lower one op, or report why it cannot be."""
        self.b.location = op.location
        try:
            if (value := self.handlers[type(op)](self, op, *how)) is not None:
                self.define(op.results[0], value)
        except Fault as fault:
            self.report(op, fault)
        except AlreadyReported:
            pass

    def define(self, result: SSAValue, value: Typed | Buffer) -> None:
        """Record the lowered form of a value."""
        self.frame.values[result] = value
        if self.keeps_hints and (hint := result.name_hint) is not None and type(value) is Typed:
            name_words(value, hint)

    @contextmanager
    def checking(self, op: Operation) -> Iterator[None]:
        """Report a fault in one part of an op, and go on to the next part."""
        try:
            yield
        except Fault as fault:
            self.report(op, fault)
        except AlreadyReported:
            pass

    def report(self, op: Operation, fault: Fault) -> None:
        notes, frame = [], self.frame
        while frame.caller is not None:
            notes.append(Note(f"in this call of {frame.callee.name!r}", place_of(frame.call)))
            frame = frame.caller
        self.findings.add(op, fault, tuple(notes))

    def value(self, expression: SSAValue) -> Typed:
        """The lowered form of an operand."""
        value = self.frame.values.get(expression)
        if type(value) is Typed:
            return value
        if value is None:
            raise AlreadyReported
        message = "a whole buffer can only be the argument of a call"
        raise Fault("E-TYPE", message, "load one of its elements.")

    def variable(self, name: str) -> Variable:
        if (variable := self.frame.names.get(name)) is None:
            raise self._undeclared("variable", name, self.frame.names)
        return variable

    def declare(self, op: Operation, name: str, value: Typed | None, kind: Kind) -> None:
        """Bind a name until the end of the innermost scope."""
        frame = self.frame
        if name in frame.names:
            code = "V032" if name in frame.scope and kind is Kind.LOCAL else "V008"
            self.report(op, Fault(code, f"the variable {name!r} is already declared"))
        else:
            frame.names[name] = frame.scope[name] = self.variables.create(name, kind, value)

    def buffer(self, name: str) -> Buffer:
        """The buffer that an op names, which counts as one use of it."""
        if (buffer := self.frame.buffers.get(name)) is None:
            if ("buffer", name) in self.frame.names:
                message = f"{name!r} stands for one value here, and only loads and stores reach it"
                raise Fault(UNSUPPORTED, message, "pass a `buffer_ref`.")
            raise self._undeclared("buffer", name, self.frame.buffers)
        buffer.uses += 1
        return buffer

    def _undeclared(self, what: str, name: str, known: Mapping[Any, Any]) -> Fault:
        close = []
        if self.findings.count < _MOST_SUGGESTIONS:
            close = get_close_matches(name, [key for key in known if isinstance(key, str)], 1)
        fix = f"write {close[0]!r} if that is meant, or declare it first." if close else None
        return Fault("E-UNDECLARED", f"there is no {what} {name!r} here", fix)

    def end(self, terminator: Operation) -> None:
        self.b.insert(terminator)
        self.ended = True
