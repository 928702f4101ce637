"""Where new ops go, what they are called, and which source position they and errors are given."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from operator import call
from typing import Any, TypeVar

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from vyre.common.errors import CompileError, Note, SourceLocation
from vyre.dialects.base import location_of
from vyre.dialects.program import LetOp
from vyre.dialects.program.limits import MAX_NESTING, MAX_STATEMENTS
from vyre.dialects.scalars import F32, Scalar
from vyre.dialects.syntax import Size

OpT = TypeVar("OpT", bound=Operation)

_location_of = lru_cache(maxsize=1 << 14)(location_of)
_ACTIVE: ContextVar[Emitter | None] = ContextVar("emitter", default=None)


class Emitter:
    """The state of a program that is being built."""

    def __init__(self, workgroup: Size, place: Callable[[], SourceLocation]) -> None:
        self.workgroup = workgroup
        self.place = place
        self.notes: list[Note] = []
        """The calls that led here, outermost first."""
        self.declarations: list[Any] = []
        """The buffers and the parameters, in the order of the arguments."""
        self.default_float = F32
        """The type of an untyped float: f64 once the program has used that."""
        self.uses_workgroup = False
        """Whether the program has asked for its workgroup's or subgroup's size."""
        self.index_rank = 0
        """The argument of the program's `vyre.index`; 0 if it has not called that."""
        self.tables: dict[Hashable, Any] = {}
        """The buffers of its read-only data, by type and contents."""
        self.has_wide_data = False
        """Whether it has 64-bit data or constants, so that a blob cannot narrow it to 32 bits."""
        self.observe: Callable[..., Any] = call
        """Calls a function on the host's objects. A translation sets it to `Captures.observe`."""
        self.block = Block()
        self.level = 0
        self.available: dict[Hashable, SSAValue] = {}
        """The results of `emit_once` that dominate the end of the block, oldest first."""
        self.statements = 0
        """How many statements of Python have been translated, with loops unrolled."""
        self.definitions = 0
        """How many variables have been declared, and how many values named."""
        self._suffixes: dict[str, int] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the emitter that values and the language's functions add to."""
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    def location(self) -> LocationAttr:
        return _location_of(self.place())

    def is_taken(self, name: str) -> bool:
        return name in self._suffixes

    def fresh(self, name: str) -> str:
        """`name` if nothing has it yet, else the first of `name.1`, `name.2`, … that is free."""
        result = name
        while result in self._suffixes:
            self._suffixes[name] += 1
            result = f"{name}.{self._suffixes[name]}"
        self._suffixes[result] = 0
        return result


def current() -> Emitter:
    if (emitter := _ACTIVE.get()) is None:
        raise refusal(
            "this is part of the kernel language, and does not run on the host",
            "use it in a `@vyre.kernel`, or under `with vyre.ProgramBuilder(...)`.",
            "E-NO-KERNEL",
        )
    return emitter


def is_building() -> bool:
    return _ACTIVE.get() is not None


def default_float() -> Scalar:
    emitter = _ACTIVE.get()
    return F32 if emitter is None else emitter.default_float


def observe(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function whose result may change when the host's objects do."""
    emitter = _ACTIVE.get()
    return function(*arguments) if emitter is None else emitter.observe(function, *arguments)


def count_statement() -> None:
    """Count a statement against the limit. Values count too, as a list can define many at once."""
    emitter = current()
    emitter.statements += 1
    if max(emitter.statements, emitter.definitions) > MAX_STATEMENTS:
        raise too_long()


def note_wide_data() -> None:
    if (emitter := _ACTIVE.get()) is not None:
        emitter.has_wide_data = True


def emit(op: OpT) -> OpT:
    """Append an op, at the current source position."""
    emitter = current()
    op.location = emitter.location()
    emitter.block.add_op(op)
    emitter.definitions += type(op) is LetOp
    return op


def emit_once(kind: Callable[..., Operation], *arguments: Hashable, key: object = ()) -> SSAValue:
    """The result of the op `kind(*arguments)`, which must have no effects.

    An earlier op is reused if it has the same arguments and `key`, and dominates this position.
    """
    available, key = current().available, (kind, arguments, key)
    if (value := available.get(key)) is None:
        value = available[key] = emit(kind(*arguments)).results[0]
    return value


@contextmanager
def inside(block: Block | None = None, *, levels: int = 1) -> Iterator[Block]:
    """Emit into a block, by default a new one, that will stand `levels` deeper.

    A new block comes after all that has been emitted, and may use it. A given one may be anywhere.
    """
    emitter = current()
    outer, known = (emitter.block, emitter.level, emitter.available), len(emitter.available)
    if emitter.level + levels > MAX_NESTING:
        raise refusal(
            f"statements nest more than {MAX_NESTING} deep",
            "flatten the branches, for instance with early returns.",
            "E-LIMIT",
        )
    emitter.block, emitter.available = (
        (Block(), emitter.available) if block is None else (block, {})
    )
    emitter.level += levels
    try:
        yield emitter.block
    finally:
        emitter.block, emitter.level, emitter.available = outer
        while len(emitter.available) > known:
            emitter.available.popitem()


def splice(block: Block) -> None:
    """Move the ops of a scratch block to the end of the current one."""
    target = current().block
    for op in list(block.ops):
        target.add_op(block.detach_op(op))


def refusal(message: str, fix: str, code: str = "E-TYPE") -> CompileError:
    """An error at the current source position."""
    if (emitter := _ACTIVE.get()) is None:
        return CompileError(message, code=code, fix=fix)
    notes = emitter.notes[::-1]
    return CompileError(message, code=code, fix=fix, place=emitter.place(), notes=notes)


def unsupported(what: str, fix: str) -> CompileError:
    return refusal(f"{what} is not supported in a kernel", fix, "E-UNSUPPORTED")


def too_long() -> CompileError:
    return refusal(
        f"the kernel has more than {MAX_STATEMENTS:,} statements, with its loops unrolled",
        "unroll less, or split the kernel.",
        "E-LIMIT",
    )


def too_large() -> CompileError:
    return refusal("this constant is far too large", "stay within 64 bits.", "E-LIMIT")
