"""A kernel's parameters, as their annotations describe them, and what specialises them."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

from vyre.common.errors import CompileError
from vyre.frontends.builder import arrays, memory
from vyre.frontends.builder.arrays import Array
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.records import RecordLayout, field_annotations, is_record
from vyre.frontends.builder.types import find_data_type
from vyre.frontends.python.source import Source

T = TypeVar("T")

Const: TypeAlias = Annotated[T, "constant"]
"""`vyre.Const[int]` annotates a parameter for whose value the kernel is specialised."""

CONSTANT_TYPES = (int, bool, float, str)
LAUNCH_OPTIONS = ("threads", "grid", "shape", "backend", "opt_level")

Bindings: TypeAlias = Mapping[str, Any]
"""By name: the data type of a type variable, a constant's value, and an array's `RecordLayout`."""


class Kind(Enum):
    NUMBER = auto()
    CONSTANT = auto()
    ARRAY = auto()
    """A buffer, too."""
    RECORD = auto()
    """A `NamedTuple`, which is passed field by field."""


class Parameter(NamedTuple):
    name: str
    """That of a record's field is its path, such as `box.lower.x`."""
    kind: Kind
    type: Any
    """Of the number, the constant, the array's elements, or the record."""
    rank: int = 0
    """Of an array; 0 for a flat buffer."""
    fields: tuple[Parameter, ...] = ()

    def leaves(self) -> Iterator[Parameter]:
        if self.kind is not Kind.RECORD:
            yield self
        for field in self.fields:
            yield from field.leaves()

    @property
    def variable(self) -> str | None:
        """The name under which what specialises it is bound, if anything does."""
        if isinstance(self.type, TypeVar):
            return self.type.__name__
        has_layout = self.kind is Kind.ARRAY and is_record(self.type)
        return self.name if has_layout or self.kind is Kind.CONSTANT else None

    def declare(self, bindings: Bindings) -> Any:
        """Declare the arguments, and give what the parameter's name stands for."""
        if self.kind is Kind.RECORD:
            return self.type._make(field.declare(bindings) for field in self.fields)
        bound = self.type if (variable := self.variable) is None else bindings[variable]
        if self.kind is Kind.CONSTANT:
            return bound
        if self.kind is Kind.NUMBER:
            is_generic = variable is not None
            return memory.declare_parameter(self.name, bound.computed if is_generic else bound)
        if self.rank:
            return arrays.declare_argument(self.name, bound, self.rank)
        return memory.declare_buffer(self.name, bound)


class AnnotationError(Exception):
    """An annotation is not one that a kernel's parameter can have."""


def _parameter(name: str, annotation: Any, variables: Mapping[Any, Any] = {}) -> Parameter:
    """`variables` are the type arguments of the generic record whose field this is."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeVar) or find_data_type(annotation):
        return Parameter(name, Kind.NUMBER, variables.get(annotation, annotation))
    if origin is Annotated and arguments[1:] == ("constant",) and arguments[0] in CONSTANT_TYPES:
        return Parameter(name, Kind.CONSTANT, arguments[0])
    if origin is Buffer or (isinstance(origin, type) and issubclass(origin, Array)):
        element = variables.get(arguments[0], arguments[0])
        if isinstance(element, TypeVar) or is_record(element) or find_data_type(element):
            return Parameter(name, Kind.ARRAY, element, getattr(origin, "RANK", is_record(element)))
        raise AnnotationError(f"`{name}` holds {element!r}, which is not a data type")
    if is_record(kind := origin or annotation):
        given = (variables.get(x, x) for x in arguments)
        inner = dict(zip(getattr(kind, "__parameters__", ()), given, strict=False))
        items = field_annotations(kind).items()
        fields = tuple(_parameter(f"{name}.{field}", hint, inner) for field, hint in items)
        return Parameter(name, Kind.RECORD, kind, fields=fields)
    found = "no annotation" if annotation is None else f"the annotation {annotation!r}"
    raise AnnotationError(f"the argument `{name}` has {found}")


class Signature:
    """The parameters of a kernel, in order."""

    def __init__(self, source: Source) -> None:
        self.source, declared = source, source.tree.args
        self.nodes = [*declared.posonlyargs, *declared.args, *declared.kwonlyargs]
        self.positional = len(self.nodes) - len(declared.kwonlyargs)
        if variadic := declared.vararg or declared.kwarg:
            message = "a variadic argument is not supported in a kernel"
            raise self._refusal(variadic, message, "list each argument.", "E-UNSUPPORTED")
        self.parameters = [self._read(node) for node in self.nodes]
        optional = {*self.defaults(), *(node.arg for node in declared.kwonlyargs)}
        for node in self.nodes:
            if node.arg in optional and node.arg in LAUNCH_OPTIONS:
                message = f"`{node.arg}` is an option of `launch`, so no keyword can set this one"
                raise self._refusal(node, message, "rename the argument.")

    def defaults(self) -> dict[str, Any]:
        """The default values that the function has now."""
        found = inspect.signature(self.source.function, follow_wrapped=False).parameters.items()
        return {name: x.default for name, x in found if x.default is not x.empty}

    def leaves(self) -> list[Parameter]:
        return [leaf for parameter in self.parameters for leaf in parameter.leaves()]

    def _read(self, node: ast.arg) -> Parameter:
        try:
            annotation = self.source.annotation(node.arg)
        except CompileError as error:
            (found, *_) = error.diagnostics
            raise self._refusal(node, found.message, found.fix, found.code) from None
        except Exception as error:
            annotation = error
        try:
            return _parameter(node.arg, annotation)
        except AnnotationError as error:
            fix = f"write `{node.arg}: vyre.Buffer[vyre.f32]` or `{node.arg}: vyre.u32`, say."
            raise self._refusal(node, str(error), fix) from None

    def _refusal(self, node: ast.AST, message: str, fix: str, code: str = "E-TYPE") -> CompileError:
        return CompileError(message, code=code, fix=fix, place=self.source.place(node))

    def completed(self, bindings: Bindings) -> dict[str, Any]:
        """The bindings with defaults for the rest: a constant's own, and a packed record."""
        complete, defaults = dict(bindings), self.defaults()
        for node, parameter in zip(self.nodes, self.parameters, strict=True):
            for leaf in parameter.leaves():
                if (name := leaf.variable) is None or name in complete:
                    continue
                if name in defaults and leaf.kind is Kind.CONSTANT:
                    complete[name] = defaults[name]
                elif is_record(leaf.type):
                    complete[name] = RecordLayout.of(leaf.type)
                else:
                    value = "vyre.f32" if isinstance(leaf.type, TypeVar) else "…"
                    message = f"`{self.source.name}` is generic in `{name}`, which a launch decides"
                    fix = f"launch it, or use `{self.source.name}.specialize({name}={value})`."
                    raise self._refusal(node, message, fix, "E-GENERIC")
        return complete
