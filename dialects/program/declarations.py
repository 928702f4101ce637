"""The outer ops of `vyre.program`: the kernel, its buffers and parameters, and functions."""

from __future__ import annotations

from collections.abc import Sequence
from enum import auto
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, UnitAttr
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Block, Data, Operation, Region, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from vyre.common.errors import CompileError
from vyre.dialects.attributes import ContentsAttr, NaturalAttr, TextAttr, Threads, ThreadsAttr, flag
from vyre.dialects.base import CompoundOp, InvalidIRError, VyreOp, place_of
from vyre.dialects.program.types import DataTypeAttr, PredicateAttr, WireType
from vyre.dialects.symbols import EntryPoint, Symbol
from vyre.dialects.syntax import (
    Size,
    parse_body,
    parse_optional_string,
    parse_size,
    parse_string,
    print_body,
)

# Each of these enumerations lists its members in the order of their wire tags.


class Access(StrEnum):
    READ_ONLY = auto()
    READ_WRITE = auto()
    UNIFORM = auto()
    WORKGROUP = auto()
    WRITE_ONLY = auto()
    PRIVATE = auto()
    """Zeroed memory of each thread. The wire format has neither this nor the next."""
    CONSTANT = auto()
    """A table, whose declaration holds its contents."""

    @property
    def is_argument(self) -> bool:
        """Whether the launch binds such a buffer."""
        return self not in (Access.WORKGROUP, Access.PRIVATE, Access.CONSTANT)


class MemoryKind(StrEnum):
    GLOBAL = auto()
    SHARED = auto()
    UNIFORM = auto()
    LOCAL = auto()
    READONLY = auto()
    PUSH = auto()
    PERSISTENT = auto()


class Locality(StrEnum):
    STREAMING = auto()
    TEMPORAL = auto()
    RANDOM = auto()


class Linearity(StrEnum):
    LINEAR = auto()
    AFFINE = auto()
    RELEVANT = auto()
    UNRESTRICTED = auto()


_USUAL_KIND = {
    Access.READ_ONLY: MemoryKind.READONLY,
    Access.UNIFORM: MemoryKind.UNIFORM,
    Access.WORKGROUP: MemoryKind.SHARED,
}


@irdl_attr_definition
class AccessAttr(EnumAttribute[Access], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.access"


@irdl_attr_definition
class MemoryKindAttr(EnumAttribute[MemoryKind], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.memory"


@irdl_attr_definition
class LocalityAttr(EnumAttribute[Locality], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.locality"


@irdl_attr_definition
class LinearityAttr(EnumAttribute[Linearity], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.linearity"


@irdl_attr_definition
class ByteRangeAttr(Data[tuple[int, int]], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.range"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, int]:
        start = NaturalAttr.parse_parameter(parser)
        parser.parse_keyword("to")
        return start, NaturalAttr.parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"{self.data[0]} to {self.data[1]}")


@irdl_attr_definition
class SizeAttr(Data[Size], SpacedOpaqueSyntaxAttribute):
    name = "vyre.program.size"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Size:
        return parse_size(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@irdl_op_definition
class BufferOp(VyreOp):
    """A buffer: `vyre.program.buffer "out" read_write binding 1 count 64 output : u32`.

    A count of 0 takes the size from the caller. The launcher allocates a buffer that is `output`,
    `write_only` or `live_out`, and `bytes 0 to 16` trims what it returns. A `constant` buffer gives
    the little-endian bytes of its elements: `"t" constant count 2 contents "0x0100FFFF" : i16`.
    """

    name = "vyre.program.buffer"
    label = prop_def(TextAttr)
    access = prop_def(AccessAttr)
    element = prop_def(DataTypeAttr)
    binding = prop_def(NaturalAttr, default_value=NaturalAttr(0))
    count = prop_def(NaturalAttr, default_value=NaturalAttr(0))
    is_output = opt_prop_def(UnitAttr)
    live_out = opt_prop_def(UnitAttr)
    byte_range = opt_prop_def(ByteRangeAttr)
    unusual_kind = opt_prop_def(MemoryKindAttr)
    coalesce_axis = opt_prop_def(NaturalAttr)
    alignment = prop_def(NaturalAttr, default_value=NaturalAttr(0))
    locality = prop_def(LocalityAttr, default_value=LocalityAttr(Locality.TEMPORAL))
    linearity = prop_def(LinearityAttr, default_value=LinearityAttr(Linearity.UNRESTRICTED))
    bytes_extraction = opt_prop_def(UnitAttr)
    predicate = opt_prop_def(PredicateAttr)
    contents = opt_prop_def(ContentsAttr)
    assembly_format = (
        "$label $access (`binding` $binding^)? (`count` $count^)? (`output` $is_output^)?"
        " (`live_out` $live_out^)? (`bytes` $byte_range^)? (`kind` $unusual_kind^)?"
        " (`coalesce` $coalesce_axis^)? (`align` $alignment^)? (`locality` $locality^)?"
        " (`use` $linearity^)? (`bytes_extraction` $bytes_extraction^)? (`where` $predicate^)?"
        " (`contents` $contents^)? attr-dict `:` $element"
    )

    def __init__(
        self,
        label: str,
        access: Access,
        element: WireType,
        *,
        binding: int = 0,
        count: int = 0,
        is_output: bool = False,
        live_out: bool = False,
        byte_range: tuple[int, int] | None = None,
        kind: MemoryKind | None = None,
        coalesce_axis: int | None = None,
        alignment: int = 0,
        locality: Locality = Locality.TEMPORAL,
        linearity: Linearity = Linearity.UNRESTRICTED,
        bytes_extraction: bool = False,
        predicate: WireType | None = None,
        contents: bytes | None = None,
    ) -> None:
        usual = _USUAL_KIND.get(access, MemoryKind.GLOBAL)
        properties = {
            "label": TextAttr(label),
            "access": AccessAttr(access),
            "element": DataTypeAttr(element),
            "binding": NaturalAttr(binding),
            "count": NaturalAttr(count),
            "is_output": flag(is_output),
            "live_out": flag(live_out),
            "byte_range": None if byte_range is None else ByteRangeAttr(byte_range),
            "unusual_kind": None if kind is None or kind is usual else MemoryKindAttr(kind),
            "coalesce_axis": None if coalesce_axis is None else NaturalAttr(coalesce_axis),
            "alignment": NaturalAttr(alignment),
            "locality": LocalityAttr(locality),
            "linearity": LinearityAttr(linearity),
            "bytes_extraction": flag(bytes_extraction),
            "predicate": None if predicate is None else PredicateAttr(predicate),
            "contents": None if contents is None else ContentsAttr(contents),
        }
        self._build(properties=properties)

    @property
    def kind(self) -> MemoryKind:
        """The memory kind, which follows from the access unless the declaration says otherwise."""
        if self.unusual_kind is not None:
            return self.unusual_kind.data
        return _USUAL_KIND.get(self.access.data, MemoryKind.GLOBAL)

    def verify_(self) -> None:
        if (self.binding.data | self.count.data | self.alignment.data) >> 32:
            raise VerifyException("its binding, count and alignment are below 2^32")
        if (self.contents is not None) != (self.access.data is Access.CONSTANT):
            raise VerifyException("a buffer has `contents` exactly if it is `constant`")


@irdl_op_definition
class ParameterOp(VyreOp):
    """A number that the caller passes, read with `var`: `vyre.program.parameter "n" : u32`."""

    name = "vyre.program.parameter"
    label = prop_def(TextAttr)
    data_type = prop_def(DataTypeAttr)
    assembly_format = "$label attr-dict `:` $data_type"

    def __init__(self, label: str, data_type: WireType) -> None:
        self._build(properties={"label": TextAttr(label), "data_type": DataTypeAttr(data_type)})


def _verify_body(body: Block, *, top: bool) -> None:
    if body.args:
        raise VerifyException("its block takes no arguments")
    _verify_scopes(body, set(), top=top)


def _verify_scopes(block: Block, visible: set[SSAValue], *, top: bool) -> None:
    visible.update(block.args)
    for op in block.ops:
        if not visible.issuperset(op.operands):
            raise InvalidIRError(op, "it uses a value that is not defined before it, in scope")
        if isinstance(op, BufferOp | ParameterOp) and not top:
            raise InvalidIRError(op, "it must stand directly in the kernel's body")
        for region in op.regions:
            for inner in region.blocks:
                _verify_scopes(inner, visible, top=False)
        visible.update(op.results)
    visible.difference_update(block.args)
    for op in block.ops:
        visible.difference_update(op.results)


def _parse_threads(parser: Parser) -> ThreadsAttr:
    return ThreadsAttr(Threads(parser.parse_keyword_in({Threads.EXACT, Threads.ROUNDED})))


@irdl_op_definition
class KernelOp(CompoundOp):
    """The program: its declarations, in the order of the arguments, and what each thread runs.

    `vyre.program.kernel "op id" workgroup(64, 1, 1) non_composable version 6 { … }`

    `version` is that of the blob which `to_wire` writes. A blob gets a root region around the
    statements, unless they all are regions or the kernel says `unwrapped` after its version.

    Three more words give a Python kernel its meaning, and a blob has none of them:

    - `subnormals`: f32 keeps its subnormal numbers as IEEE 754 does, and does not flush them.
    - `threads exact` or `threads rounded`: whether a launch runs just the threads that it asks for,
      or whole workgroups. Either way, an inferred grid covers the buffers that ids index.
    - `widened`: its 64-bit integers only keep arithmetic on ids, lengths and counters exact, so
      `to_wire` writes them as 32-bit ones.
    """

    name = "vyre.program.kernel"
    op_id = opt_prop_def(TextAttr)
    workgroup = prop_def(SizeAttr)
    non_composable = opt_prop_def(UnitAttr)
    version = prop_def(NaturalAttr, default_value=NaturalAttr(4))
    unwrapped = opt_prop_def(UnitAttr)
    subnormals = opt_prop_def(UnitAttr)
    threads = opt_prop_def(ThreadsAttr)
    widened = opt_prop_def(UnitAttr)
    region = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), EntryPoint())

    def __init__(
        self,
        workgroup: Size,
        body: Block,
        *,
        op_id: str | None = None,
        non_composable: bool = False,
        version: int = 4,
        unwrapped: bool = False,
        subnormals: bool = False,
        threads: Threads | None = None,
        widened: bool = False,
    ) -> None:
        properties = {
            "op_id": None if op_id is None else TextAttr(op_id),
            "workgroup": SizeAttr(workgroup),
            "non_composable": flag(non_composable),
            "version": NaturalAttr(version),
            "unwrapped": flag(unwrapped),
            "subnormals": flag(subnormals),
            "threads": None if threads is None else ThreadsAttr(threads),
            "widened": flag(widened),
        }
        self._build(properties=properties, regions=[Region(body)])

    @property
    def symbol_name(self) -> str:
        return "main" if self.op_id is None else self.op_id.data

    @property
    def buffers(self) -> list[BufferOp]:
        return [op for op in self.body.ops if isinstance(op, BufferOp)]

    def verify_(self) -> None:
        if self.version.data not in (4, 6):
            raise VerifyException("the version is 4 or 6")
        _verify_body(self.body, top=True)

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if (op_id := parse_optional_string(parser)) is not None:
            properties["op_id"] = TextAttr(op_id)
        parser.parse_keyword("workgroup")
        properties["workgroup"] = SizeAttr(parse_size(parser))
        if parser.parse_optional_keyword("non_composable"):
            properties["non_composable"] = UnitAttr()
        if parser.parse_optional_keyword("version"):
            properties["version"] = NaturalAttr(NaturalAttr.parse_parameter(parser))
        for word in ("unwrapped", "subnormals", "threads", "widened"):
            if parser.parse_optional_keyword(word):
                has_value = word == "threads"
                properties[word] = _parse_threads(parser) if has_value else UnitAttr()
        return cls.create(properties=properties, regions=[parse_body(parser)])

    def _print(self, printer: Printer) -> None:
        if self.op_id is not None:
            printer.print_string(" ")
            self.op_id.print_parameter(printer)
        printer.print_string(f" workgroup{self.workgroup.data}")
        if self.non_composable is not None:
            printer.print_string(" non_composable")
        if self.version.data != 4:
            printer.print_string(f" version {self.version.data}")
        if self.unwrapped is not None:
            printer.print_string(" unwrapped")
        if self.subnormals is not None:
            printer.print_string(" subnormals")
        if self.threads is not None:
            printer.print_string(f" threads {self.threads.data}")
        if self.widened is not None:
            printer.print_string(" widened")
        print_body(printer, self.regions[0])


@irdl_op_definition
class FunctionOp(CompoundOp):
    """A function, which lowering inlines: `vyre.program.function "find"("parent", "x") { … }`.

    A parameter has the type of its argument. Given a `buffer_ref` it names that buffer; given a
    value it is a variable. Nothing else of the caller is visible. `leave` gives the results.
    """

    name = "vyre.program.function"
    label = prop_def(TextAttr)
    parameters = prop_def(ArrayAttr[TextAttr])
    region = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), Symbol())

    def __init__(self, label: str, parameters: Sequence[str], body: Block) -> None:
        properties = {"label": TextAttr(label), "parameters": ArrayAttr(map(TextAttr, parameters))}
        self._build(properties=properties, regions=[Region(body)])

    @property
    def symbol_name(self) -> str:
        return self.label.data

    def verify_(self) -> None:
        _verify_body(self.body, top=False)

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        label = TextAttr(parse_string(parser))
        names = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: TextAttr(parse_string(parser))
        )
        properties = {"label": label, "parameters": ArrayAttr(names)}
        return cls.create(properties=properties, regions=[parse_body(parser)])

    def _print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.label.print_parameter(printer)
        with printer.in_parens():
            printer.print_list(self.parameters, lambda name: name.print_parameter(printer))
        print_body(printer, self.regions[0])


def kernel_of(module: Operation) -> KernelOp:
    """The one kernel of a module."""
    kernels = [op for region in module.regions for op in region.ops if isinstance(op, KernelOp)]
    if len(kernels) != 1:
        raise CompileError(
            f"the module holds {len(kernels)} of `vyre.program.kernel`, not one",
            code="E-NO-KERNEL",
            fix="give a module with one program, before it is lowered.",
            place=place_of(kernels[1] if kernels else module),
        )
    return kernels[0]
