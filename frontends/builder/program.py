"""`ProgramBuilder`: a program made by running Python code, not by reading it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from vyre.common.errors import SourceLocation
from vyre.dialects import program
from vyre.dialects.program import Access
from vyre.dialects.scalars import I64
from vyre.frontends.builder import memory
from vyre.frontends.builder.control import Range, Variable, while_loop
from vyre.frontends.builder.emitter import Emitter, emit, inside, refusal
from vyre.frontends.builder.foreign_ops import add_op, emit_op
from vyre.frontends.builder.foreign_values import ForeignValue
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.printing import print_line
from vyre.frontends.builder.types import data_type_of
from vyre.frontends.builder.values import Typing, as_value, constant_word, truth

T = TypeVar("T")

_INNER_FILES = (str(Path(__file__).parent), ExitStack.close.__code__.co_filename)


def _callers_place() -> SourceLocation:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_INNER_FILES):
        frame = frame.f_back
    return SourceLocation(frame.f_code.co_filename, frame.f_lineno)


class ProgramBuilder:
    """Under `with`, operators and the functions of the kernel language add to this program.

    Every variable gets a fresh name, so a fragment, which is any function that takes the
    builder, can be used again in the same scope.
    """

    def __init__(self, name: str, workgroup: int | Sequence[int] = 256) -> None:
        self.name = name
        self._emitter = Emitter(memory.workgroup_size_of(workgroup), _callers_place)
        self._open = ExitStack()
        self._module: ModuleOp | None = None

    def __enter__(self) -> Self:
        if self._module is not None:
            raise refusal("this program is finished", "make another builder.", "E-BUILDER")
        self._open.enter_context(self._emitter.active())
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._open:
            if error is None:
                module = memory.finish(self.name)
                module.verify()
                self._module = module

    @property
    def program(self) -> ModuleOp:
        """The `vyre.program` module, once the `with` block has ended."""
        if self._module is None:
            raise refusal("the program is not finished", "read it after `with`.", "E-BUILDER")
        return self._module

    def buffer(
        self, name: str, element: type[T], access: str | None = None, **options: Any
    ) -> Buffer[T]:
        """The next argument. `options` are `BufferOp`'s: `count`, `is_output`, `binding`, ….

        Unless `access` says otherwise, it is read-only if nothing writes to it.
        """
        if access is None and (options.get("is_output") or options.get("live_out")):
            access = Access.READ_WRITE
        chosen = None if access is None else Access(constant_word(access, "access", list(Access)))
        buffer = memory.declare_buffer(self._unused(name), element, chosen, **options)
        try:
            buffer.declaration(0).verify()
        except TypeError as error:
            fix = "give keywords of `BufferOp`, with integers for its numbers."
            raise refusal(f"`{name}` has a bad option: {error}", fix, "E-BUILDER") from None
        return buffer

    def output(self, name: str, element: type[T], count: int) -> Buffer[T]:
        """A buffer that `run` allocates, as zeros, and returns."""
        return self.buffer(name, element, "write_only", count=count)

    def parameter(self, name: str, data_type: type[T]) -> Any:
        """The next argument, a number."""
        return memory.declare_parameter(self._unused(name), data_type)

    def _unused(self, name: str) -> str:
        if self._emitter.is_taken(name):
            raise refusal(f"`{name}` is already in use", "choose another name.", "E-BUILDER")
        return name

    def let(self, value: T, name: str = "value") -> T:
        """The same value under a name, which makes printed programs easier to read."""
        held: Any = value if isinstance(value, ForeignValue) else as_value(value)
        return cast(T, held.held_in(Variable(name, held).name) if held.constant is None else held)

    def variable(self, initial: Any, data_type: object = None, name: str = "variable") -> Variable:
        """A variable of `data_type`, or else like the initial value. Use its `.value`."""
        if data_type is not None:
            return Variable(name, data_type_of(data_type)(initial))
        if isinstance(initial, ForeignValue):
            return Variable(name, initial)
        if (value := as_value(initial)).is_typed or value.scalar.is_float:
            return Variable(name, value)
        return Variable(name, value.to(I64).with_facts(Typing.UNTYPED, nominal=value.nominal))

    @contextmanager
    def if_(self, condition: object) -> Iterator[None]:
        """Run a block in the threads where the condition holds."""
        operand = truth(condition).read()
        with inside() as then:
            yield
        emit(program.IfOp(operand, then))

    @contextmanager
    def else_(self) -> Iterator[None]:
        """Run a block in the other threads, straight after an `if_`."""
        branch = self._emitter.block.last_op
        if not isinstance(branch, program.IfOp) or not branch.otherwise.is_empty:
            raise refusal("`else_` follows no `if_`", "put it straight after one.", "E-BUILDER")
        with inside(branch.otherwise):
            yield

    def for_(self, *arguments: Any, name: str = "i") -> AbstractContextManager[Any]:
        """Run a block for each number of `range(*arguments)`."""
        return Range(*arguments).loop(name)

    def while_(self, condition: Callable[[], object]) -> AbstractContextManager[None]:
        """Run a block as long as the condition, which a function builds, holds."""
        return while_loop(condition)

    @contextmanager
    def region(self, generator: str, source: str | None = None) -> Iterator[None]:
        """A scope that records which fragment made it."""
        with inside() as body:
            yield
        emit(program.RegionOp(generator, body, source))

    def break_(self) -> None:
        """Leave the innermost loop."""
        emit(program.BreakOp())

    def continue_(self) -> None:
        """Start the next iteration of the innermost loop."""
        emit(program.ContinueOp())

    def return_(self) -> None:
        """End this thread."""
        emit(program.ReturnOp())

    def print(self, *things: object, sep: str = " ") -> None:
        """Print a line on the host, from each thread that gets here."""
        print_line(*things, sep=sep)

    def add(self, op: Operation | Callable[..., Operation], /, *operands: Any, **more: Any) -> Any:
        """Append an op of `vyre.program`, whose operand for a value is its `read()`.

        For an op of another dialect, give its class and its operands, as to `vyre.emit_op`.
        """
        return emit_op(op, *operands, **more) if callable(op) else add_op(op)
