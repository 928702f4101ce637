"""The dialects that text may name: ours, those that users register, and those that are installed.

All of ours are the one xDSL dialect `vyre`, as xDSL takes the name before the first dot.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute
from xdsl.utils.exceptions import AlreadyRegisteredConstructException

from vyre.common.errors import InputError
from vyre.dialects import attributes, upstream
from vyre.dialects.kernel import (
    arithmetic,
    arrays,
    calls,
    control,
    cooperation,
    function,
    memory,
    storage,
)
from vyre.dialects.kernel import types as kernel_types
from vyre.dialects.program import declarations, expressions, statements
from vyre.dialects.program import types as program_types
from vyre.dialects.tile import hardware
from vyre.dialects.tile import memory as tile_memory
from vyre.dialects.tile import types as tile_types
from vyre.dialects.tile import values as tile_values

if TYPE_CHECKING:
    from xdsl.universe import Universe

T = TypeVar("T")

_MODULES = (
    *(attributes, program_types, declarations, statements, expressions),
    *(kernel_types, function, control, arithmetic, storage, memory, arrays, cooperation, calls),
    *(tile_types, tile_values, tile_memory, hardware),
)


def _defined_in(module: ModuleType, base: type[T]) -> list[type[T]]:
    classes = (item for item in vars(module).values() if isinstance(item, type))
    own = (cls for cls in classes if cls.__module__ == module.__name__ and "name" in vars(cls))
    return [cls for cls in own if issubclass(cls, base)]


class _VyreDialect(Dialect):
    @property
    def operations(self) -> Iterator[type[Operation]]:
        """The operator table is read each time, as users add rows to it."""
        return chain(super().operations, arithmetic.OPERATOR_OPS.values())


Vyre = _VyreDialect(
    "vyre",
    [op for module in _MODULES for op in _defined_in(module, Operation)],
    [attribute for module in _MODULES for attribute in _defined_in(module, Attribute)],
    [arithmetic.Materializer()],
)

_REGISTERED: dict[str, Dialect] = {}


def register_dialect(dialect: Dialect) -> None:
    """Let `vyre.load` read the ops and types of an xDSL dialect, and let passes look it up.

    It takes the place of an installed dialect of the same name, or of one registered before.
    """
    fix = "give an `xdsl.ir.Dialect` whose name, ops and types are its own."
    if not isinstance(dialect, Dialect):
        raise InputError(f"{dialect!r} is not a dialect", code="E-DIALECT", fix=fix)
    if dialect is Builtin or dialect is Vyre or _is_extended(dialect):
        return
    trial = Context()
    try:
        for each in (Builtin, Vyre, *(_REGISTERED | {dialect.name: dialect}).values()):
            trial.load_dialect(each)
    except (AlreadyRegisteredConstructException, AttributeError, TypeError) as error:
        cause = f"the dialect `{dialect.name}` cannot be registered: {error}"
        raise InputError(cause, code="E-DIALECT", fix=fix) from None
    _REGISTERED[dialect.name] = dialect


def _is_extended(dialect: Dialect) -> bool:
    """Whether this is xDSL's own form of a dialect that `dialects/upstream` adds to."""
    is_xdsls = all(op.__module__.startswith("xdsl.") for op in dialect.operations)
    return is_xdsls and dialect.name in upstream.EXTENDED


def installed() -> Universe:
    """xDSL's dialects and passes, ours, and those of every package with the entry point."""
    from xdsl.universe import Universe

    try:
        return Universe.get_multiverse()
    except Exception as error:
        raise InputError(
            f"an `xdsl.universe` entry point does not load: {error}",
            code="E-PLUGIN",
            fix="mend or uninstall the package that declares it.",
        ) from None


class _LazyContext(Context):
    """Searches the installed packages, which takes milliseconds, only for a dialect it lacks."""

    _has_searched = False

    def _search_for(self, name: str) -> None:
        known = self.registered_dialect_names
        if not self._has_searched and name.partition(".")[0] not in known:
            self._has_searched = True
            for dialect, factory in installed().all_dialects.items():
                if dialect not in known:
                    self.register_dialect(dialect, factory)

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        self._search_for(name)
        return super().get_optional_op(name, dialect_stack=dialect_stack)

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        self._search_for(name)
        return super().get_optional_type(name)

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        self._search_for(name)
        return super().get_optional_attr(name)

    def get_optional_dialect(self, name: str) -> Dialect | None:
        self._search_for(name)
        return super().get_optional_dialect(name)


def make_context() -> Context:
    """A context with every dialect. Ours and the installed ones load when they are first named."""
    context = _LazyContext()
    context.register_dialect(Vyre.name, lambda: Vyre)
    for dialect in (Builtin, *_REGISTERED.values()):
        context.load_dialect(dialect)
    for name in upstream.EXTENDED:
        if name not in _REGISTERED:
            context.register_dialect(
                name, partial(resolve_name, f"{upstream.__name__}.{name}:DIALECT")
            )
    return context
