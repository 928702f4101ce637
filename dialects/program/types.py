"""Data types, shape predicates and orderings, as `vyre.program` describes them.

A program need not be well typed, so its values all have the one type `!vyre.program.expr`, and
data types are attributes.
"""

from __future__ import annotations

import re
from abc import ABC
from collections.abc import Mapping
from enum import auto
from typing import ClassVar, NamedTuple

from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Data, ParametrizedAttribute, SpacedOpaqueSyntaxAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.program.limits import MAX_NESTING
from vyre.dialects.scalars import TYPES


@irdl_attr_definition
class ExprType(ParametrizedAttribute, TypeAttribute):
    """The type of every expression."""

    name = "vyre.program.expr"


EXPR = ExprType()


class WireType(NamedTuple):
    """A data type or a shape predicate: `u32`, `vec(f32, 4)`, `not(exactly(7))`."""

    name: str
    parameters: tuple[WireType | int, ...] = ()

    def __str__(self) -> str:
        inside = ", ".join(map(str, self.parameters))
        return f"{self.name}({inside})" if self.parameters else self.name


# The parameters of each form, as a regular expression over `f` for a form and `n` for a number.
DATA_TYPES = {
    **dict.fromkeys((*TYPES, "tensor"), ""),
    "array": "n",  # element size in bytes
    "handle": "n",  # type id
    "opaque": "n",  # extension id
    "vec": "fn",  # element, width
    "tensor_shaped": "fn*",  # element, extents
    "sparse_csr": "f",
    "sparse_coo": "f",
    "sparse_bsr": "fnn",  # element, block rows, block columns
    "device_mesh": "n*",  # axes
    "quantized": "fnnnn",  # storage, scale tag and parameter, zero-point tag and parameter
}
PREDICATES = {
    "at_least": "n",
    "at_most": "n",
    "exactly": "n",
    "multiple_of": "n",
    "mod_equals": "nn",  # modulus, remainder
    "affine_range": "nnnn",  # scale, offset, least, greatest
    "and": "ff",
    "or": "ff",
    "not": "f",
}


class FormAttr(Data[WireType], SpacedOpaqueSyntaxAttribute, ABC):
    FORMS: ClassVar[Mapping[str, str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser, level: int = 1) -> WireType:
        def parameter() -> WireType | int:
            number = parser.parse_optional_integer(allow_boolean=False)
            if number is not None and abs(number) >> 64:
                parser.raise_error("expected numbers below 2^64", start)
            return cls.parse_parameter(parser, level + 1) if number is None else number

        start, name = parser.pos, parser.parse_identifier()
        if level > MAX_NESTING:
            parser.raise_error(f"this nests deeper than {MAX_NESTING} levels", start)
        if name not in cls.FORMS:
            parser.raise_error(f"expected one of {', '.join(cls.FORMS)}", start)
        parameters = None
        if pattern := cls.FORMS[name]:
            parameters = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parameter
            )
        found = "".join("f" if isinstance(p, WireType) else "n" for p in parameters or ())
        if not re.fullmatch(pattern, found):
            parser.raise_error(f"these are not the parameters of `{name}`", start)
        return WireType(name, tuple(parameters or ()))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@irdl_attr_definition
class DataTypeAttr(FormAttr):
    name = "vyre.program.type"
    FORMS: ClassVar[Mapping[str, str]] = DATA_TYPES


@irdl_attr_definition
class PredicateAttr(FormAttr):
    name = "vyre.program.predicate"
    FORMS: ClassVar[Mapping[str, str]] = PREDICATES


class Ordering(StrEnum):
    """The ordering that a blob gives an atomic or a barrier, in the order of its wire tags."""

    RELAXED = auto()
    ACQUIRE = auto()
    RELEASE = auto()
    ACQ_REL = auto()
    SEQ_CST = auto()
    GRID_SYNC = auto()


@irdl_attr_definition
class OrderingAttr(EnumAttribute[Ordering], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.ordering"


SEQ_CST = OrderingAttr(Ordering.SEQ_CST)
