"""The launch interface: all that a launcher needs to know of a kernel besides its code."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from enum import auto
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from vyre.common.errors import SourceLocation
from vyre.dialects.attributes import Collective, Reduction, Threads
from vyre.dialects.scalars import BY_NAME
from vyre.dialects.syntax import Size, parse_optional_string

T = TypeVar("T")


class Role(StrEnum):
    """Where an argument comes from. The caller gives the first four; the launcher, the rest."""

    INPUT = auto()
    """A buffer that the kernel only reads."""
    INOUT = auto()
    """A buffer that the caller fills and gets back."""
    OUTPUT = auto()
    """A buffer of `count` elements that starts as zeros and is returned."""
    SCALAR = auto()
    """A number."""
    OFFSET = auto()
    """A u32: the element of the buffer named by `of` at which its array's first element is."""
    EXTENT = auto()
    """A u32: the length of that array's `axis`."""
    STRIDE = auto()
    """A u32: the step in elements along that axis, in two's complement if it is negative."""
    SHAPE = auto()
    """A u32: the length of the launch's `axis`, counted in C order."""
    LENGTH = auto()
    """A u32: how many elements of `bits` bits the buffer named by `of` holds."""
    GRID = auto()
    """A u32: the number of workgroups that the caller asked for, on `axis`."""
    BASE = auto()
    """A u32: this dispatch's first workgroup on `axis`, where a grid takes several dispatches."""
    ZERO = auto()
    """A u32 that is 0, which a driver's optimiser cannot know; but see `Argument.or_threads`."""
    PHASE = auto()
    """A u32: where a split kernel resumes. It is 0 in the first launch."""
    RESUME = auto()
    """One word, zeroed before each launch: the phase to launch next, or 0 at the end."""
    STATUS = auto()
    """Two zeroed words: one more than the index of the first trap taken, and its address."""
    SCRATCH = auto()
    """Zeroed words: `count`, and `per_workgroup` for each workgroup. They last through phases."""
    LOG = auto()
    """`count` zeroed words. The first counts the words asked for; then come the print records,
    each the index of its format and its values, with 64-bit values low word first."""
    TABLE = auto()
    """A read-only buffer that holds `contents`. One copy serves every launch."""
    TENSOR_MAP = auto()
    """CUDA's 128-byte `CUtensorMap`, by value, for the array that `of` and `tensor` describe."""


CALLER_BUFFERS = (Role.INPUT, Role.INOUT, Role.OUTPUT)
BUFFERS = (*CALLER_BUFFERS, Role.RESUME, Role.STATUS, Role.SCRATCH, Role.LOG, Role.TABLE)
GEOMETRY = (Role.OFFSET, Role.EXTENT, Role.STRIDE, Role.SHAPE)

DYNAMIC = -1
"""In a declared shape, an extent that the caller chooses."""


def shape_text(shape: Sequence[int]) -> str:
    return f"({', '.join('any' if n == DYNAMIC else str(n) for n in shape)})"


def geometry_name(role: Role, of: str = "", axis: int = 0) -> str:
    """The name of an argument with a role in `GEOMETRY`, such as `a:stride1`."""
    return f"{of}:{role}{'' if role is Role.OFFSET else axis}"


@dataclass(frozen=True)
class TensorMap:
    """A TMA descriptor: an array, and the box of it that a copy moves. Innermost axis first."""

    extents: tuple[str, ...]
    strides: tuple[str, ...]
    """In elements, from the second axis on. Each of these is an argument's name, or digits."""
    box: tuple[int, ...]
    swizzle: int
    """The bytes in a row of the box: 32, 64 or 128."""


@dataclass(frozen=True)
class Argument:
    """One argument of the entry point, as its declaration describes it.

    Legalisation may change the type that the code sees; this record stays what the caller sees.
    """

    name: str
    role: Role
    dtype: str = "uint32"
    """The NumPy type of the array or the number."""
    bits: int = 32
    """The size of a declared element, which may be several items of `dtype`, or half of one."""
    count: int = 0
    """The least number of declared elements; 0 leaves it to the caller."""
    byte_range: tuple[int, int] | None = None
    """The bytes of the buffer that the launch returns."""
    sizes_grid: bool = False
    """Whether this buffer's element count takes part in inferring the grid."""
    alignment: int = 0
    """The alignment in bytes that vector accesses need; 0 if there are none."""
    of: str = ""
    axis: int = 0
    per_workgroup: int = 0
    is_bool: bool = False
    """Each word of the buffer is true or false, so an array of bools can stand for it."""
    or_threads: bool = False
    """In place of 0, which runs whole workgroups, the launcher may pass the threads on `axis`."""
    bounds: tuple[int, int] | None = None
    """The range that the code assumes of an integer, or of a buffer's number of elements."""
    multiple_of: int = 1
    """A power of two that the code assumes to divide a stride."""
    shape: tuple[int, ...] | None = None
    """The extents of a strided array, which may be `DYNAMIC`. A flat buffer has none."""
    is_elementwise: bool = False
    """Whether the kernel uses the thread's index only as in `a[index]`, and this is such an `a`."""
    contents: str = ""
    """The bytes of a table, in hexadecimal."""
    aligned_rows: bool = False
    """The code assumes that the array starts at a multiple of 16 bytes, with no offset, that its
    strides are 0, 1 or positive multiples of 16 bytes, and that its extents are from 1 to 2^30."""
    whole_rows: bool = False
    """It also assumes that an axis with a stride of 1 holds a multiple of 16 bytes."""
    tensor: TensorMap | None = None

    @property
    def least_bytes(self) -> int:
        """The size of `count` elements."""
        return -(-self.count * self.bits // 8)

    def elements_in(self, nbytes: int) -> int:
        """How many whole elements so many bytes hold."""
        return 8 * nbytes // self.bits


@dataclass(frozen=True)
class TrapSite:
    """A trap in the code. A `device_limit` is the device's failure, not the program's."""

    tag: str
    place: SourceLocation | None = None
    device_limit: bool = False


@dataclass(frozen=True)
class PrintSite:
    """A `str.format` template, and the name of each value's scalar type."""

    template: str
    scalars: tuple[str, ...] = ()


@dataclass(frozen=True)
class Indirect:
    """The grid is the three u32 at this byte offset of this buffer."""

    buffer: str
    offset: int = 0


@dataclass(frozen=True)
class Exchange:
    """A collective that the launcher runs before it launches `phase`."""

    phase: int
    kind: Collective
    source: str
    destination: str
    reduction: Reduction = Reduction.ADD
    root: int = 0
    group: int = 0
    stored: str = ""
    """The element type of a reduction, if the arguments' `dtype` hides it: bool or bf16."""
    subnormals: bool = False
    """Whether a reduction keeps f32 subnormals, as its kernel does."""


@dataclass(frozen=True)
class Interface:
    """How to launch a kernel."""

    name: str = "main"
    workgroup: Size = (1, 1, 1)
    arguments: tuple[Argument, ...] = ()
    traps: tuple[TrapSite, ...] = ()
    prints: tuple[PrintSite, ...] = ()
    exchanges: tuple[Exchange, ...] = ()
    indirect: Indirect | None = None
    threads: Threads | None = None
    """How `threads=` is rounded. `None` is a blob's rule: whole workgroups."""
    infers_grid: bool = True
    """Whether a launch with no `threads=` may infer its grid from the sizes of the buffers."""
    index_rank: int = 0
    """How many axes the launch's shape must have, if the kernel reads its index in it."""
    tiles: bool = False
    """Whether the code was lowered from tiles, and so depends much on its arrays' layouts."""
    most_workgroups: Size | None = None
    """The largest grid, in the caller's workgroups, for which the code is correct."""
    narrows: bool = False
    """Whether bounds on the grid and the arguments would let some 64-bit arithmetic use 32 bits."""
    phases: int = 1
    """The number of launches, with phases 0, 1, …, unless a `RESUME` argument drives them."""
    cooperative: bool = False
    """Whether all workgroups must be resident at once."""
    coarsening: int = 1
    """How many of the caller's workgroups along x one launched workgroup stands for."""
    least_grid: int = 0
    """The smallest grid, in workgroups, for which the coarsened variant is faster; 0 if none."""
    declared_workgroup: Size | None = None
    """The size that the caller's `threads` and the inferred grid go by, if a pass changed it."""
    workgroup_bytes: int = 0
    """Workgroup memory in use. Conversion fills it in."""
    features: tuple[str, ...] = ()
    """What the code needs of the device, in the target's own words. Conversion fills it in."""

    @property
    def lanes(self) -> int:
        """The number of threads in a workgroup."""
        x, y, z = self.workgroup
        return x * y * z

    @property
    def callers_arguments(self) -> list[Argument]:
        """The buffers and numbers that the caller gives. The launcher's own follow them."""
        return [a for a in self.arguments if a.role in (*CALLER_BUFFERS, Role.SCALAR)]

    @property
    def given_arguments(self) -> list[Argument]:
        """The caller's arguments, and after them the geometry of the caller's arrays and launch."""
        return [a for a in self.arguments if a.role in (*CALLER_BUFFERS, Role.SCALAR, *GEOMETRY)]

    @property
    def is_strided(self) -> bool:
        """Whether the kernel has strided arrays, or an index of several axes."""
        return self.index_rank > 1 or any(a.shape is not None for a in self.arguments)

    @property
    def callers_workgroup(self) -> Size:
        """The workgroup as the program declares it, whatever size is launched."""
        return self.declared_workgroup or self.workgroup

    def check(self) -> None:
        """Raise `ValueError` if a launcher could not follow this interface, as read from text."""
        arguments = {argument.name: argument for argument in self.arguments}
        for a in self.arguments:
            if not _can_supply(a, arguments.get(a.of)):
                raise ValueError(f"the record of {a.name!r} does not suit its role, `{a.role}`")
        if any(x.source not in arguments or x.destination not in arguments for x in self.exchanges):
            raise ValueError("an exchange names a buffer that is not an argument")
        if any(name not in BY_NAME for site in self.prints for name in site.scalars):
            raise ValueError(f"a print takes values of {', '.join(BY_NAME)}")
        if 0 in (self.declared_workgroup or ()):
            raise ValueError("the declared workgroup is empty")

    def to_json(self) -> str:
        """A description for a launcher in another language.

        Fields at their default are absent, but for the three that every launcher reads.
        """
        always = {"name": self.name, "workgroup": self.workgroup, "arguments": []}
        return json.dumps(always | to_plain(self))


def _can_supply(argument: Argument, of: Argument | None) -> bool:
    """Whether a record has what the launcher needs for its role. `of` is the one that it names."""
    role = argument.role
    if role in GEOMETRY and argument.name != geometry_name(role, argument.of, argument.axis):
        return False
    if role is Role.TABLE:
        return re.fullmatch("(?:[0-9A-Fa-f]{8})++", argument.contents) is not None
    if role in (Role.EXTENT, Role.STRIDE):
        return of is not None and argument.axis < len(of.shape or ())
    if role is Role.TENSOR_MAP:
        return of is not None and argument.tensor is not None
    return of is not None or role not in (Role.LENGTH, Role.OFFSET)


def to_plain(value: Any) -> Any:
    """A record as dicts, lists, strings and numbers, without the fields that have their default."""
    if is_dataclass(value):
        items = ((field, getattr(value, field.name)) for field in fields(value))
        return {field.name: to_plain(item) for field, item in items if item != field.default}
    return [to_plain(item) for item in value] if isinstance(value, tuple) else value


_hints = cache(get_type_hints)


def from_plain(kind: type[T], plain: Any) -> T:
    """The inverse of `to_plain`. Raises `TypeError` or `ValueError` for anything else."""
    hint: Any = kind
    if isinstance(hint, UnionType):
        hint = get_args(hint)[0]
    made: Any
    if get_origin(hint) is tuple and isinstance(plain, list):
        items = get_args(hint)
        hints = items[:1] * len(plain) if items[-1] is ... else items
        made = tuple(from_plain(h, item) for h, item in zip(hints, plain, strict=True))
    elif isinstance(plain, dict) and hasattr(hint, "__dataclass_fields__"):
        known = _hints(hint)
        if unknown := plain.keys() - known.keys():
            raise ValueError(f"`{min(unknown)}` is none of {', '.join(known)}")
        made = hint(**{key: from_plain(known[key], item) for key, item in plain.items()})
    elif isinstance(hint, type) and issubclass(hint, StrEnum | type(plain)):
        made = hint(plain)
    else:
        raise TypeError(f"expected {getattr(hint, '__name__', hint)}, not {plain!r}")
    result: T = made
    return result


def parse_plain(parser: AttrParser, *, signed: bool = False) -> Any:
    """`{key = [1, "two", true]}` and the like. Only `bounds` and `shape` hold negative numbers."""

    def entry() -> tuple[str, Any]:
        key = parser.parse_identifier()
        parser.parse_punctuation("=")
        return key, parse_plain(parser, signed=key in ("bounds", "shape"))

    entries = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, entry)
    if entries is not None:
        return dict(entries)
    for attempt in (
        lambda: parser.parse_optional_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_plain(parser, signed=signed)
        ),
        lambda: parse_optional_string(parser),
        parser.parse_optional_boolean,
    ):
        if (found := attempt()) is not None:
            return found
    start, number = parser.pos, parser.parse_integer()
    if number < 0 and not signed:
        parser.raise_error("this number cannot be negative", start)
    return number


def print_plain(printer: Printer, plain: Any) -> None:
    def entry(item: tuple[str, Any]) -> None:
        printer.print_string(f"{item[0]} = ")
        print_plain(printer, item[1])

    if isinstance(plain, dict):
        with printer.in_braces():
            printer.print_list(plain.items(), entry)
    elif isinstance(plain, list):
        with printer.in_square_brackets():
            printer.print_list(plain, lambda item: print_plain(printer, item))
    elif isinstance(plain, str):
        printer.print_string_literal(plain)
    else:
        printer.print_string(str(plain).lower())
