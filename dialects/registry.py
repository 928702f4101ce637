"""Both dialects as the one xDSL dialect `vyre`: xDSL takes the name before the first dot."""

from __future__ import annotations

from types import ModuleType
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Attribute, Dialect, Operation

from vyre.dialects import attributes
from vyre.dialects.kernel import arithmetic, control, cooperation, function, memory
from vyre.dialects.kernel import types as kernel_types
from vyre.dialects.program import declarations, expressions, statements
from vyre.dialects.program import types as program_types

T = TypeVar("T")

_MODULES = (
    *(attributes, program_types, declarations, statements, expressions),
    *(kernel_types, function, control, arithmetic, memory, cooperation),
)


def _defined_in(module: ModuleType, base: type[T]) -> list[type[T]]:
    classes = (item for item in vars(module).values() if isinstance(item, type))
    own = (cls for cls in classes if cls.__module__ == module.__name__ and "name" in vars(cls))
    return [cls for cls in own if issubclass(cls, base)]


Vyre = Dialect(
    "vyre",
    [
        *(op for module in _MODULES for op in _defined_in(module, Operation)),
        *arithmetic.OPERATOR_OPS.values(),
    ],
    [attribute for module in _MODULES for attribute in _defined_in(module, Attribute)],
    [arithmetic.Materializer()],
)


def make_context() -> Context:
    """A context that knows the builtin dialect and ours."""
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(Vyre)
    return context
