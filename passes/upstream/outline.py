"""Outlining: the body of each `gpu.launch` becomes a `gpu.func`, as in MLIR's pass of that name."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import gpu, memref
from xdsl.dialects.builtin import (
    DenseArrayBase,
    FunctionType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i32,
)
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from vyre.dialects.base import suggest_name
from vyre.dialects.kernel import producer
from vyre.dialects.upstream import inherent
from vyre.dialects.upstream.base import segments
from vyre.dialects.upstream.gpu.device import FuncOp, ReturnOp
from vyre.passes.edits import replace
from vyre.passes.upstream.aliasing import root_of
from vyre.passes.upstream.base import captured_by
from vyre.passes.upstream.builder import Builder, Values
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.mapping.threads import gpu_id
from vyre.passes.upstream.symbols import (
    fresh_name,
    is_host_function,
    is_kernel,
    name_of,
    symbols_in,
    target_of,
)
from vyre.passes.upstream.to_kernel.storage import is_in_workgroup

_IDS = gpu.BlockIdOp, gpu.ThreadIdOp, gpu.GridDimOp, gpu.BlockDimOp
"""What the body's first twelve arguments are."""
ARGUMENTS = 11
"""Which group of the operands of a `gpu.launch_func` the kernel gets."""


def _is_sunk(value: SSAValue) -> bool:
    """Whether the kernel should compute a value itself: a constant, or a constant view."""
    if (op := producer(value)) is None:
        return False
    if op.name in ("memref.subview", "memref.reinterpret_cast"):
        return all(map(_is_sunk, op.operands[1:]))
    return op.name in ("arith.constant", "index.constant", "ub.poison")


def _known_size(b: Builder, sizes: Values) -> DenseArrayBase[Any] | None:
    numbers: list[Any] = b.indices(sizes)
    is_known = all(isinstance(n, int) and 0 <= n < 1 << 31 for n in numbers)
    return DenseArrayBase.from_list(i32, numbers) if is_known else None


def launch_func(
    b: Builder,
    kernel: Any,
    sizes: Values,
    arguments: Values,
    shared: Values = (),
    tokens: Values = (),
    results: Any = (),
) -> Operation:
    name = SymbolRefAttr(name_of(kernel.parent_op()), [name_of(kernel)])
    operands: list[Any] = [tokens, *sizes, [], [], [], shared, arguments, []]
    properties = {"kernel": name}
    op = gpu.LaunchFuncOp.build(operands=operands, result_types=[results], properties=properties)
    return b.insert(op)


def _outline(launch: Operation, name: str, container: Operation) -> None:
    (tokens, *groups, shared), old = segments(launch), launch.regions[0].block
    if any(groups[6:]):
        raise unsupported(launch, "with clusters", "launch it with blocks and threads alone.")
    sizes, body = [group[0] for group in groups[:6]], Block()
    b, passed = Builder(InsertPoint.at_end(body), launch.location), list[SSAValue]()
    copies: dict[SSAValue, SSAValue] = {}

    def provide(value: SSAValue) -> None:
        if value in copies:
            return
        if (op := producer(value)) is not None and _is_sunk(value):
            for operand in op.operands:
                provide(operand)
            b.copy([op], copies)
        else:
            copies[value] = body.insert_arg(value.type, len(passed))
            copies[value].name_hint = _name_hint(value)
            passed.append(value)

    # In the order of the function's own parameters, for those who launch the kernel themselves.
    for value in sorted(captured_by(launch), key=_position):
        provide(value)
    for k, argument in enumerate(old.args):
        if k >= 12:
            copies[argument] = body.insert_arg(argument.type, len(body.args))
            copies[argument].name_hint = argument.name_hint
        elif argument.first_use:
            copies[argument] = gpu_id(b, _IDS[k // 3], k % 3).value
    b.copy(list(old.ops)[:-1], copies)
    b.insert(ReturnOp.create())

    host = Builder.before(launch)
    kernel = FuncOp.build(
        properties={
            "function_type": FunctionType.from_lists([x.type for x in passed], []),
            "known_grid_size": _known_size(host, sizes[:3]),
            "known_block_size": _known_size(host, sizes[3:]),
        },
        attributes={
            "sym_name": StringAttr(name),
            "gpu.kernel": UnitAttr(),
            "workgroup_attributions": inherent(launch, "workgroup_attributions"),
        },
        regions=[Region(body)],
    )
    Builder(InsertPoint.at_end(container.regions[0].block), launch.location).insert(kernel)
    new = launch_func(host, kernel, sizes, passed, shared, tokens, launch.result_types)
    replace(launch, *new.results)


def _position(value: SSAValue) -> float:
    root = root_of(value)
    return root.index if isinstance(root, BlockArgument) else math.inf


def _name_hint(value: SSAValue) -> str | None:
    return value.name_hint or root_of(value).name_hint


def _pass_globals(kernel: Any, module: ModuleOp) -> None:
    """Pass each mutable global as a parameter. Hoist one op for each other global to the top."""
    first: dict[Any, SSAValue] = {}
    body = kernel.body.block
    names = ("memref.get_global", "gpu.dynamic_shared_memory")
    for op in [op for op in kernel.walk() if op.name in names]:
        symbol, (result,) = target_of(op), op.results
        if symbol in first:
            replace(op, first[symbol])
        elif symbol is None or "constant" in symbol.properties or is_in_workgroup(result.type):
            op.detach()
            Builder(InsertPoint.at_start(body), op.location).insert(op)
            first[symbol] = result
        else:
            first[symbol] = _add_parameter(kernel, symbol, module)
            replace(op, first[symbol])


def _add_parameter(kernel: Any, symbol: Any, module: ModuleOp) -> SSAValue:
    inputs, type = kernel.function_type.inputs.data, symbol.properties["type"]
    kernel.function_type = FunctionType.from_lists([*inputs, type], [])
    table, path = symbol.parent_op(), [name_of(symbol)]
    root, *nested = [name_of(table), *path] if table.name == "gpu.module" else path
    for op in [x for x in module.walk() if x.name == "gpu.launch_func" and target_of(x) is kernel]:
        b, groups = Builder.before(op), segments(op)
        variable = b.result(memref.GetGlobalOp(SymbolRefAttr(root, nested), type))
        sizes, arguments = [group[0] for group in groups[1:7]], [*groups[ARGUMENTS], variable]
        shared, tokens = groups[ARGUMENTS - 1], groups[0]
        new = launch_func(b, kernel, sizes, arguments, shared, tokens, op.result_types)
        replace(op, *new.results)
    parameter: SSAValue = kernel.body.block.insert_arg(type, len(inputs))
    suggest_name(parameter, name_of(symbol))
    return parameter


@dataclass(frozen=True)
class OutlineKernelsPass(ModulePass):
    """Turn each `gpu.launch` into a `gpu.func`, named for its function, and a launch of that."""

    name = "vyre-outline-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [each for each in symbols_in(op) if is_host_function(each)]:
            if not (launches := [each for each in function.walk() if each.name == "gpu.launch"]):
                continue
            name, table = name_of(function), function.parent_op()
            assert table is not None
            container = gpu.ModuleOp.create(
                properties={"sym_name": StringAttr(fresh_name(table, f"{name}_kernels"))},
                regions=[Region(Block())],
            )
            Builder.before(function).insert(container)
            for k, launch in enumerate(launches):
                _outline(launch, f"{name}_{k}" if len(launches) > 1 else name, container)
        for kernel in filter(is_kernel, list(symbols_in(op))):
            _pass_globals(kernel, op)
