"""The entry point of `vyre.kernel`, and the binary that conversion leaves in its place.

The function's verifier holds the invariants that span ops:

1. A value is defined before it is used, in the same block or in one around it.
2. `yield` ends an arm of an `if`, and hands over that op's result types.
3. `break` and `continue` stand inside a loop, and hand over its carried types. `return` hands over
   the function's results, of which a kernel has none.
4. A buffer is an argument, or an `alloc` or a `table` at the top level; no other op gives one.
   Only a kernel declares workgroup memory.
5. The interface describes the arguments, one for one, under distinct names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Data, Operation, Region, SSAValue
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
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import TextAttr, flag
from vyre.dialects.base import InvalidIRError, VyreOp
from vyre.dialects.interface import (
    BUFFERS,
    CALLER_BUFFERS,
    GEOMETRY,
    Argument,
    Interface,
    Role,
    from_plain,
    parse_plain,
    print_plain,
    to_plain,
)
from vyre.dialects.kernel.control import (
    BreakOp,
    ContinueOp,
    IfOp,
    LoopLikeOp,
    ReturnOp,
    TerminatorOp,
    YieldOp,
)
from vyre.dialects.kernel.storage import StorageOp
from vyre.dialects.kernel.types import BufferType, Layout, Space
from vyre.dialects.scalars import BY_TYPE, ELEMENTS, U32, Scalar
from vyre.dialects.symbols import EntryPoint
from vyre.dialects.syntax import parse_attributes, parse_body, parse_size, parse_string, print_body

_WORDS = BufferType(Layout(ELEMENTS["u32"], Space.READ_WRITE))
_SUPPLIED: dict[Role, Attribute] = {
    **dict.fromkeys(BUFFERS, _WORDS),
    Role.TENSOR_MAP: BufferType(Layout(ELEMENTS["u32"], Space.READ, 32)),
}


def _read_interface(parser: AttrParser, plain: Any, start: int) -> Interface:
    try:
        interface = from_plain(Interface, plain)
        interface.check()
    except (TypeError, ValueError) as error:
        parser.raise_error(f"this is not a launch interface: {error}", start)
    return interface


@irdl_attr_definition
class InterfaceAttr(Data[Interface]):
    name = "vyre.kernel.interface"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Interface:
        with parser.in_angle_brackets():
            start = parser.pos
            return _read_interface(parser, parse_plain(parser), start)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_plain(printer, to_plain(self.data))


def default_argument(name: str, type: Attribute) -> Argument:
    """The argument that a caller would expect for a value of this type."""
    if not isinstance(type, BufferType):
        scalar = BY_TYPE.get(type, U32)
        return Argument(name, Role.SCALAR, scalar.dtype.name, max(scalar.bits, 32))
    element, space, count = type.data
    writable = space is not Space.READ
    role = Role.INOUT if writable else Role.INPUT
    return Argument(name, role, element.dtype.name, element.bits, count, sizes_grid=writable)


@irdl_op_definition
class FuncOp(VyreOp):
    """The kernel: what each thread runs, and how it is launched.

    `vyre.kernel.func "k"(%a: !vyre.kernel.buffer<f32, read_write>, %n: ui32) workgroup(64) { … }`

    An argument's record, `as {role = "output"}`, and the function's, `launch {phases = 2}`, list
    what differs from the defaults. With `subnormals` after the workgroup, f32 keeps its subnormal
    numbers as IEEE 754 does; without, they are flushed to zero.
    """

    name = "vyre.kernel.func"
    launch = prop_def(InterfaceAttr)
    subnormals = opt_prop_def(UnitAttr)
    region = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), EntryPoint())

    def __init__(self, interface: Interface, body: Block, *, subnormals: bool = False) -> None:
        properties = {"launch": InterfaceAttr(interface), "subnormals": flag(subnormals)}
        self._build(properties=properties, regions=[Region(body)])

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def interface(self) -> Interface:
        return self.launch.data

    @property
    def symbol_name(self) -> str:
        return self.interface.name

    def update(self, **fields: Any) -> None:
        """Change fields of the interface."""
        self.launch = InterfaceAttr(replace(self.interface, **fields))

    def argument_of(self, value: SSAValue) -> Argument:
        """The record of one of the function's arguments."""
        assert isinstance(value, BlockArgument) and value.block is self.body
        return self.interface.arguments[value.index]

    def describe(self, value: BlockArgument, **fields: Any) -> None:
        """Change fields of one argument's record."""
        arguments = list(self.interface.arguments)
        arguments[value.index] = replace(arguments[value.index], **fields)
        self.update(arguments=tuple(arguments))

    def require(self, role: Role, **fields: Any) -> BlockArgument:
        """An argument that the launcher supplies, added if it is new. Scratch is always new."""
        arguments = self.interface.arguments
        taken = {argument.name for argument in arguments}
        wanted = Argument("", role, **fields)
        for value, argument in zip(self.body.args, arguments, strict=True):
            may_share = argument.role is role and role is not Role.SCRATCH
            if may_share and replace(argument, name="") == wanted:
                return value
        name = f"{role}_{len(arguments)}"
        while name in taken:
            name += "_"
        self.update(arguments=(*arguments, replace(wanted, name=name)))
        value = self.body.insert_arg(_SUPPLIED.get(role, U32.type), len(arguments))
        value.name_hint = role
        return value

    def verify_(self) -> None:
        interface = self.interface
        if not interface.lanes or interface.phases < 1 or interface.coarsening < 1:
            raise VerifyException("the workgroup size, phases and coarsening are at least 1")
        if max(interface.workgroup) >> 32:
            raise VerifyException("each extent of the workgroup is below 2^32")
        if len({argument.name for argument in interface.arguments}) != len(self.body.args):
            raise VerifyException("each argument needs one record, with a name of its own")
        buffers = {a.name for a in interface.arguments if a.role in BUFFERS}
        for value, argument in zip(self.body.args, interface.arguments, strict=True):
            if not _describes(argument, value.type) or argument.of not in buffers | {""}:
                raise VerifyException(f"the record of {argument.name!r} does not fit {value.type}")
        if interface.indirect is not None and interface.indirect.buffer not in buffers:
            raise VerifyException("the grid is to come from a buffer that is not an argument")
        verify_body(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def argument() -> tuple[Parser.Argument, Any]:
            value = parser.parse_argument()
            record = to_plain(default_argument(value.name.text[1:], value.type))
            if parser.parse_optional_keyword("as"):
                record |= _parse_record(parser)
            return value, record

        start, name = parser.pos, parse_string(parser)
        pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)
        parser.parse_keyword("workgroup")
        plain = {"name": name, "workgroup": list(parse_size(parser))}
        mode = {"subnormals": UnitAttr()} if parser.parse_optional_keyword("subnormals") else {}
        if parser.parse_optional_keyword("launch"):
            plain |= _parse_record(parser)
        interface = _read_interface(parser, plain | {"arguments": [r for _, r in pairs]}, start)
        attributes = parse_attributes(parser)
        region = parse_function_body(parser, [value for value, _ in pairs])
        properties = {"launch": InterfaceAttr(interface), **mode}
        return cls.create(properties=properties, attributes=attributes, regions=[region])

    def print(self, printer: Printer) -> None:
        def argument(value: BlockArgument) -> None:
            default = vars(default_argument(printer.print_ssa_value(value), value.type))
            printer.print_string(f": {value.type}")
            own = vars(self.argument_of(value))
            record = {key: to_plain(item) for key, item in own.items() if item != default[key]}
            _print_record(printer, "as", record)

        interface = self.interface
        printer.print_string(" ")
        printer.print_string_literal(interface.name)
        with printer.in_parens():
            printer.print_list(self.body.args, argument)
        printer.print_string(f" workgroup{interface.workgroup}")
        if self.subnormals is not None:
            printer.print_string(" subnormals")
        rest = replace(interface, name="main", workgroup=(1, 1, 1), arguments=())
        _print_record(printer, "launch", to_plain(rest))
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.regions[0])


def parse_function_body(parser: Parser, arguments: Sequence[Parser.Argument]) -> Region:
    """A region whose final `return` may be left out."""
    region = parse_body(parser, arguments)
    if not isinstance(region.blocks[-1].last_op, TerminatorOp):
        region.blocks[-1].add_op(ReturnOp())
    return region


def _parse_record(parser: Parser) -> dict[str, Any]:
    start, record = parser.pos, parse_plain(parser)
    if not isinstance(record, dict):
        parser.raise_error("expected `{field = value, …}`", start)
    return record


def _print_record(printer: Printer, keyword: str, record: dict[str, Any]) -> None:
    if record:
        printer.print_string(f" {keyword} ")
        print_plain(printer, record)


def _describes(argument: Argument, type: Attribute) -> bool:
    has_grid_axis = argument.axis <= 2 or argument.role in GEOMETRY
    if argument.dtype not in np.sctypeDict or not argument.bits or not has_grid_axis:
        return False
    if argument.role in CALLER_BUFFERS:
        return isinstance(type, BufferType) and type.data.space.is_global
    if argument.role is Role.SCALAR:
        return type in BY_TYPE and Scalar.of(type).dtype.name == argument.dtype
    return isinstance(type, BufferType) if argument.role in _SUPPLIED else type == U32.type


def verify_body(function: Operation, returns: Sequence[Attribute] = ()) -> None:
    """Check the invariants above, in a kernel or in a function with results of these types."""
    _verify_block(function.regions[0].block, function, None, set(), tuple(returns))


def _verify_block(
    block: Block,
    owner: Operation,
    loop: LoopLikeOp | None,
    visible: set[SSAValue],
    returns: tuple[Attribute, ...],
) -> None:
    defined: list[SSAValue] = list(block.args)
    visible.update(defined)
    for op in block.ops:
        if not visible.issuperset(op.operands):
            raise InvalidIRError(op, "it uses a value that is not defined before it, in scope")
        if isinstance(op, YieldOp):
            _verify_jump(op, owner if isinstance(owner, IfOp) else None, "an arm of an `if`")
        elif isinstance(op, BreakOp | ContinueOp):
            _verify_jump(op, loop, "a block inside a loop")
        elif isinstance(op, ReturnOp):
            _verify_types(op, "the function returns", returns)
        elif any(type(x.type) is BufferType for x in op.results):
            _verify_declaration(op, owner)
        elif op.regions:
            if isinstance(op, IfOp) and (op.then.args or op.otherwise.args):
                raise InvalidIRError(op, "its arms take no arguments")
            for inner in (inner for region in op.regions for inner in region.blocks):
                around = op if isinstance(op, LoopLikeOp) else loop
                _verify_block(inner, op, around, visible, returns)
        defined += op.results
        visible.update(op.results)
    if not isinstance(block.last_op, TerminatorOp) and owner.name.startswith("vyre.kernel."):
        raise InvalidIRError(owner, "its body must end in a terminator, such as `continue`")
    visible.difference_update(defined)


def _verify_declaration(op: Operation, owner: Operation) -> None:
    if not isinstance(op, StorageOp):
        raise InvalidIRError(op, "only `alloc` and `table` give a buffer, as buffers never overlap")
    if op.layout.space is Space.WORKGROUP and not isinstance(owner, FuncOp):
        raise InvalidIRError(op, "it must stand directly in the function's body, in a kernel")
    if not (isinstance(owner, VyreOp) and owner.has_trait(IsolatedFromAbove)):
        raise InvalidIRError(op, "it must stand directly in the function's body")


def _verify_jump(op: Operation, target: Operation | None, where: str) -> None:
    if target is None:
        raise InvalidIRError(op, f"it must end {where}")
    _verify_types(op, f"`{target.name}` takes", target.result_types)


def _verify_types(op: Operation, receiver: str, types: Sequence[Attribute]) -> None:
    if op.operand_types != types:
        expected, found = (", ".join(map(str, each)) for each in (types, op.operand_types))
        raise InvalidIRError(op, f"{receiver} ({expected}), not ({found})")


@irdl_op_definition
class ObjectOp(VyreOp):
    """A kernel as target text, with its launch interface. Launchers read nothing else."""

    name = "vyre.kernel.binary"
    target = prop_def(TextAttr)
    launch = prop_def(InterfaceAttr)
    text = prop_def(TextAttr)
    traits = traits_def(EntryPoint())
    assembly_format = "$target $launch $text attr-dict"

    def __init__(self, target: str, interface: Interface, text: str) -> None:
        properties = {
            "target": TextAttr(target),
            "launch": InterfaceAttr(interface),
            "text": TextAttr(text),
        }
        self._build(properties=properties)

    @property
    def interface(self) -> Interface:
        return self.launch.data

    @property
    def symbol_name(self) -> str:
        return self.interface.name


def functions_of(module: Operation) -> Sequence[FuncOp]:
    """The kernel functions of a module, or the function itself."""
    children = (op for region in module.regions for op in region.ops)
    return [op for op in (module, *children) if isinstance(op, FuncOp)]
