"""`vyre-validate` and `vyre-lower`.

Both are one walk over the program, which types each op as it builds its lowered form and inlines
each call as it meets it. Validation is that walk with the result thrown away, so the two cannot
disagree.

    let "x" = %zero                       %x = vyre.kernel.if %c -> (ui32) {
    if %c { assign "x" = %one }    ==>      vyre.kernel.yield %one
    %y = var "x"                          } else { vyre.kernel.yield %zero }
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from vyre.common.errors import CompileError, warn
from vyre.dialects import kernel, program
from vyre.dialects.interface import Argument, Interface, Role
from vyre.dialects.kernel.function import default_argument
from vyre.dialects.kernel.types import BufferType, Space
from vyre.dialects.scalars import BY_NAME
from vyre.dialects.upstream import is_upstream_program
from vyre.passes.lower import async_copies, expressions, foreign, grid, inlining, memory, statements
from vyre.passes.lower.buffers import Buffer, role_of
from vyre.passes.lower.calls import CallGraph
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault, Findings
from vyre.passes.lower.types import Typed, typed
from vyre.passes.lower.variables import Kind, name_words

_HANDLERS: dict[type, Handler] = defaultdict(
    lambda: foreign.copy_op,
    expressions.HANDLERS
    | foreign.HANDLERS
    | grid.HANDLERS
    | memory.HANDLERS
    | async_copies.HANDLERS
    | statements.HANDLERS
    | inlining.HANDLERS,
)


def _check_program(cx: Lowering, op: program.KernelOp) -> None:
    """The rules that span declarations or regions."""
    if 0 in op.workgroup.data:
        cx.report(op, Fault("E-WORKGROUP", f"a workgroup of {op.workgroup.data} has no lanes"))
    first: dict[object, Operation] = {}

    def claim(owner: Operation, fault: Fault) -> None:
        if first.setdefault(fault.message, owner) is not owner:
            cx.report(owner, fault)

    for inner in op.body.ops:
        if type(inner) is program.BufferOp or type(inner) is program.ParameterOp:
            message = f"two declarations have the name {inner.label.data!r}"
            claim(inner, Fault("E-DUPLICATE", message))
        if type(inner) is program.BufferOp and inner.access.data.is_argument:
            claim(inner, Fault("E-DUPLICATE", f"two buffers have binding {inner.binding.data}"))
            if inner.is_output is not None:
                fix = "declare the others `write_only` or `live_out`."
                claim(inner, Fault("V022", "more than one buffer is the `output`", fix))
    for region in cx.graph.root.survey.regions:
        if (name := region.generator.data).endswith("#self-exclusive"):
            message = f"two regions come from {name!r}"
            claim(region, Fault("E-DUPLICATE", message, "run them as separate kernels."))


def _declare_buffer(cx: Lowering, op: program.BufferOp, **how: bool) -> Buffer:
    buffer = Buffer.declared(op, **how)
    cx.b.location = op.location
    if op.contents is not None:
        buffer.ssa = cx.b.insert(kernel.TableOp(buffer.name, buffer.unit, op.contents.data)).result
    elif not op.access.data.is_argument:
        allocation = kernel.AllocOp(buffer.name, buffer.unit, buffer.layout.count, buffer.space)
        buffer.ssa = cx.b.insert(allocation).result
    else:
        buffer.ssa = cx.body.insert_arg(BufferType(buffer.layout), len(cx.body.args))
    name_words(Typed(buffer.type, (buffer.ssa,)), buffer.name)
    cx.frame.buffers.setdefault(buffer.name, buffer)
    return buffer


def _declare_parameter(cx: Lowering, op: program.ParameterOp) -> Argument | None:
    name, scalar = op.label.data, BY_NAME.get(str(op.data_type.data))
    variable = cx.frame.names[name] = cx.variables.create(name, Kind.LOCAL)
    if scalar is None:
        message = f"the parameter {name!r} is {op.data_type.data}"
        cx.report(op, Fault("E-TYPE", message, f"declare it as one of {', '.join(BY_NAME)}."))
        return None
    variable.value = typed(cx.body.insert_arg(scalar.type, len(cx.body.args)))
    variable.type = variable.value.type
    name_words(variable.value, name)
    return default_argument(name, scalar.type)


def _declare(cx: Lowering, op: program.KernelOp) -> list[Buffer | Argument]:
    """Bind the buffers and parameters, and give them in their order."""
    root, declared = cx.graph.root, list[Buffer | Argument]()
    # A function may reach any buffer, under a name of its own.
    functions = [callee.survey for callee in cx.graph.callees.values() if callee is not root]
    all_copied, all_summed = any(f.copied for f in functions), any(f.summed for f in functions)
    for inner in op.body.ops:
        if type(inner) is program.BufferOp:
            copied = all_copied or inner.label.data in root.survey.copied
            summed = all_summed or inner.label.data in root.survey.summed
            declared.append(_declare_buffer(cx, inner, copied=copied, summed=summed))
        elif type(inner) is program.ParameterOp and (argument := _declare_parameter(cx, inner)):
            declared.append(argument)
    return declared


def _arguments(cx: Lowering, declared: list[Buffer | Argument]) -> tuple[Argument, ...]:
    """The arguments' records. The returned buffers size the grid, unless threads cooperate."""
    buffers = [x for x in declared if isinstance(x, Buffer)]
    stored = {x for x in buffers if x.op.access.data.is_argument}
    sizing = {x for x in stored if role_of(x.op) is not Role.INPUT}
    if not sizing or cx.has_atomics or any(x.space is Space.WORKGROUP for x in buffers):
        sizing = stored
    return tuple(
        x if isinstance(x, Argument) else x.argument(sizes_grid=x in sizing)
        for x in declared
        if isinstance(x, Argument) or x in stored
    )


def _lower(
    graph: CallGraph, op: program.KernelOp, options: LowerPass, changing: Set[Operation]
) -> kernel.FuncOp:
    """Build the lowered kernel, which is valid only if no error is found. `op` is not changed."""
    cx = Lowering(
        _HANDLERS, graph, op, distributed=options.distributed, check_lists=options.check_lists
    )
    cx.changing.update(changing)
    _check_program(cx, op)
    declared = _declare(cx, op)
    inlining.lower_body(cx, cx.frame)
    for placeholder in cx.placeholders:
        if placeholder.results[0].first_use is None:
            Rewriter.erase_op(placeholder)
    cx.unreachable.drop_all_references()
    if not cx.ended:
        cx.b.location = op.location
        cx.end(kernel.ReturnOp())
    for buffer in declared:
        if isinstance(buffer, Buffer):
            for fault in buffer.faults():
                cx.report(buffer.op, fault)
    if changed := {source.op for source in cx.exposed if source.is_written}:
        return _lower(graph, op, options, {*changing, *changed})
    arguments = _arguments(cx, declared)
    interface = Interface(op.symbol_name, op.workgroup.data, arguments, indirect=cx.indirect)
    function = kernel.FuncOp(interface, cx.body, subnormals=op.subnormals is not None)
    if op.threads is not None and not cx.findings.errors:
        grid.describe_grid(cx, function, op.threads.data)
    return function.at(op.location)


def _lower_kernels(
    module: ModuleOp, options: LowerPass
) -> tuple[dict[program.KernelOp, kernel.FuncOp], Findings]:
    """The lowered form of each program of a module, and what is wrong with them."""
    programs = [op for op in module.ops if isinstance(op, program.KernelOp)]
    taken = {x.interface.name for x in module.ops if isinstance(x, kernel.FuncOp | kernel.ObjectOp)}
    lowered, findings = {}, Findings()
    for op in programs if programs or taken else [program.kernel_of(module)]:
        if (name := op.symbol_name) in taken:
            findings.add(op, Fault("E-DUPLICATE", f"two kernels have the name {name!r}"))
        taken.add(name)
        if (graph := CallGraph(module, op, findings)).within_limits:
            lowered[op] = _lower(graph, op, options, frozenset())
    return lowered, findings


@dataclass(frozen=True)
class ValidatePass(ModulePass):
    """Report every rule that a program breaks, and warn of narrowing casts. Changes nothing."""

    name = "vyre-validate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _, findings = _lower_kernels(op, LowerPass())
        for found in findings.warnings:
            warn(found.message, code=found.code, fix=found.fix, place=found.place)
        if errors := [found for found in findings.errors if found.code != UNSUPPORTED]:
            raise CompileError.of(errors)


@dataclass(frozen=True)
class LowerPass(ModulePass):
    """Validate each program, inline its calls, and replace it with a `vyre.kernel.func` in SSA."""

    name = "vyre-lower"
    distributed: bool = False
    """Keep the collectives, for a launch on several ranks, instead of resolving them for one."""
    check_lists: bool = False
    """Turn each `check_index` into a load that the sanitizer sees, if it is out of bounds."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if is_upstream_program(op):  # which is for `vyre-convert-upstream`
            return
        functions, findings = _lower_kernels(op, self)
        if errors := findings.errors:
            raise CompileError.of(errors)
        for source, function in functions.items():
            op.body.block.insert_op_before(function, source)
        for lowered in [x for x in op.ops if isinstance(x, program.KernelOp | program.FunctionOp)]:
            op.body.block.detach_op(lowered)
