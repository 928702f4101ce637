"""Bufferization: tensors to memrefs, for the ops that front ends commonly emit.

Every tensor becomes a contiguous memref that nothing writes to once it is complete. An op with a
destination therefore writes to a copy of it, unless it is the last op to use that memory, or
overwrites all its elements anyway:

    %e = tensor.empty()                         %e = memref.alloc()
    %z = linalg.fill ins(%c) outs(%e)     →     linalg.fill ins(%c) outs(%e)
    %r = linalg.matmul ins(…) outs(%z)          linalg.matmul ins(…) outs(%e)

Slices are copies too. That is simple, and `vyre-fuse-elementwise` removes most of the cost.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    FunctionType,
    MemRefType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from vyre.passes.upstream.aliasing import is_memref
from vyre.passes.upstream.base import Rule, Rules
from vyre.passes.upstream.builder import Builder, Values
from vyre.passes.upstream.generalize import expand_softmax
from vyre.passes.upstream.structured import (
    element_type,
    generic,
    maps_of,
    overwrites,
    reductions_of,
)
from vyre.passes.upstream.symbols import fresh_name
from vyre.passes.upstream.tensors import RULES, VIEW_RULES, clone, insert_slice

_READERS = (
    *("linalg.generic", "tensor.extract", "tensor.extract_slice", "tensor.insert_slice"),
    *("tensor.insert", "tensor.pad", "tensor.concat", "vector.transfer_read"),
)
"""Ops whose results never share a tensor's memory, unless they are its last user."""


def is_tensor(type: Attribute) -> bool:
    return isinstance(type, TensorType | UnrankedTensorType)


def _as_memref(type: Attribute) -> Attribute:
    if isinstance(type, UnrankedTensorType):
        return UnrankedMemRefType.from_type(type.element_type)
    return MemRefType(type.element_type, type.shape) if isinstance(type, TensorType) else type


def _last_user(tensor: SSAValue) -> Operation | None:
    """The op after which nothing can see a tensor, if it stands in the tensor's own block."""
    block = tensor.owner if isinstance(tensor.owner, Block) else tensor.owner.parent
    users = [use.operation for use in tensor.uses if use.operation.name != "tensor.dim"]
    if block is None or not users:
        return None
    outer: list[Any] = [block.find_ancestor_op_in_block(user) for user in users]
    last = reduce(lambda a, b: b if a.is_before_in_block(b) else a, outer)
    others = [user for user in users if user is not last]
    only_read = all(user.name in _READERS and not last.is_ancestor(user) for user in others)
    return last if only_read and len(others) == len(users) - 1 else None


def _retype(module: ModuleOp) -> dict[SSAValue, Operation | None]:
    """Give every tensor a memref's type. Returns the last user of each."""
    last_users: dict[SSAValue, Operation | None] = {}
    for op in list(module.walk()):
        arguments = [x for region in op.regions for block in region.blocks for x in block.args]
        for value in (*op.results, *arguments):
            if is_tensor(value.type):
                value = Rewriter.replace_value_with_new_type(value, _as_memref(value.type))
                last_users[value] = _last_user(value)
        if isinstance(type := op.properties.get("function_type"), FunctionType):
            sides = ([_as_memref(x) for x in side] for side in (type.inputs, type.outputs))
            op.properties["function_type"] = FunctionType.from_lists(*sides)
    return last_users


class _Bufferizer:
    """The rules. Each op's tensors have the types of memrefs already."""

    def __init__(self, module: ModuleOp) -> None:
        self.last_users = _retype(module)
        self.in_place: dict[SSAValue, Operation | None] = {}
        """For each memref that holds only one tensor, the op that may overwrite it in place."""

    def tracked(self, rule: Rule) -> Rule:
        """Wrap a rule whose results have memory of their own, which their last users may reuse."""

        def apply(b: Builder, op: Operation) -> Values | None:
            results = rule(b, op)
            for old, new in zip(op.results, results or (), strict=False):
                self.in_place[new] = self.last_users.get(old)
            return results

        return apply

    def writable(self, b: Builder, op: Operation, k: int, *, is_read: bool = True) -> SSAValue:
        """Memory that an op may write to, in place of one of its operands."""
        tensor = op.operands[k]
        if self.in_place.get(tensor) is op:
            return tensor
        return clone(b, tensor, tensor.type) if is_read else b.alloc(tensor.type, b.shape(tensor))

    def loop(self, b: Builder, op: Any) -> None:
        """A loop owns each tensor that it carries and inserts into, so no iteration copies it."""
        for k, carried in enumerate(op.body.block.args[1:]):
            user = self.last_users.get(carried)
            if carried in self.in_place or user is None or user.name not in WITH_DESTINATION:
                continue
            if user.operands[1 if user.name.startswith(("tensor.", "vector.")) else -1] is carried:
                op.operands[3 + k] = self.writable(b, op, 3 + k)
                self.in_place[carried] = user
                self.in_place[op.results[k]] = self.last_users[op.results[k]]

    def next_iteration(self, b: Builder, op: Any) -> None:
        loop = op.parent_op()
        for k, carried in enumerate(op.parent.args[1:] if loop.name == "scf.for" else ()):
            if carried in self.in_place:
                op.operands[k] = self.writable(b, op, k)
                self.in_place[op.operands[k]] = op

    def generic(self, b: Builder, op: Any) -> Values | None:
        if not op.results:
            return None
        first = len(op.inputs)
        outputs = [
            self.writable(b, op, k, is_read=not overwrites(op, k))
            for k in range(first, len(op.operands))
        ]
        generic(b, op.inputs, outputs, op.body.detach_block(0), maps_of(op), reductions_of(op))
        return outputs

    def softmax(self, b: Builder, op: Any) -> Values:
        target = self.writable(b, op, 1, is_read=False)
        expand_softmax(b, op.operands[0], target, op.dimension.value.data)
        return [target] * len(op.results)

    def insert(self, b: Builder, op: Any) -> Values:
        value, _, *indices = op.operands
        b.store(value, target := self.writable(b, op, 1), b.indices(indices))
        return [target]

    def insert_slice(self, b: Builder, op: Any) -> Values:
        insert_slice(b, op, target := self.writable(b, op, 1))
        return [target]

    def forall(self, b: Builder, op: Any) -> Values | None:
        """All iterations share the memory of each output, and end by copying their slices to it."""
        if not op.results:
            return None
        first, body = len(op.operands) - len(op.outputs), op.body.block
        outputs = [self.writable(b, op, k) for k in range(first, len(op.operands))]
        for shared, output in zip(body.args[-len(outputs) :], outputs, strict=True):
            shared.replace_all_uses_with(output)
            body.erase_arg(shared)
        operands: Any = [op.lower, op.upper, op.steps, []]
        regions = [op.detach_region(0)]
        loop = op.build(
            operands=operands, result_types=[[]], properties=op.properties, regions=regions
        )
        b.insert(loop)
        return outputs

    def parallel_insert_slice(self, b: Builder, op: Any) -> Values:
        insert_slice(Builder(InsertPoint.before(op.parent_op()), op.location), op, op.dest)
        return []

    def transfer_write(self, b: Builder, op: Any) -> Values | None:
        if not op.results:
            return None
        operands = [op.operands[0], target := self.writable(b, op, 1), *op.operands[2:]]
        b.insert(op.create(operands=operands, properties=op.properties))
        return [target]

    def elementwise(self, b: Builder, op: Any) -> Values | None:
        """An op of `arith` or `math` on tensors."""
        if not is_memref(op.operands[0]):  # a `select` with one condition takes a whole tensor
            return None
        outputs = [b.alloc(type, b.shape(op.operands[-1])) for type in op.result_types]

        def body(*elements: SSAValue) -> Values:
            operands, types = elements[: len(op.operands)], [*map(element_type, outputs)]
            scalar = op.create(
                operands=operands,
                result_types=types,
                properties=op.properties,
                attributes=op.attributes,
            )
            return b.insert(scalar).results  # type: ignore[no-any-return]

        generic(b, op.operands, outputs, body)
        return outputs

    def constant(self, b: Builder, op: Any) -> Values | None:
        if not is_memref(op.result):
            return None
        module: Any = op.get_toplevel_object()
        (type,), name = op.result_types, StringAttr(fresh_name(module, "constant"))
        Builder(InsertPoint.at_start(module.body.block), op.location).insert(
            memref.GlobalOp.get(name, type, op.value, constant=UnitAttr())
        )
        return [b.result(memref.GetGlobalOp(SymbolRefAttr(name), type))]


WITH_DESTINATION = {
    "linalg.generic": _Bufferizer.generic,
    "linalg.softmax": _Bufferizer.softmax,
    "tensor.insert": _Bufferizer.insert,
    "tensor.insert_slice": _Bufferizer.insert_slice,
    "tensor.parallel_insert_slice": _Bufferizer.parallel_insert_slice,
    "scf.forall": _Bufferizer.forall,
    "vector.transfer_write": _Bufferizer.transfer_write,
}


@dataclass(frozen=True)
class BufferizePass(ModulePass):
    """Turn tensors into memrefs. Named ops of `linalg` have to be generalised first."""

    name = "vyre-bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        state = _Bufferizer(op)
        producers = {each.name for each in op.walk() if any(map(is_memref, each.results))}
        scalar = [name for name in producers if name.startswith(("arith.", "math."))]
        rules: dict[str, Rule] = {
            **dict.fromkeys(scalar, state.elementwise),
            **{name: partial(rule, state) for name, rule in WITH_DESTINATION.items()},
        }
        tracked = {name: state.tracked(rule) for name, rule in (rules | RULES).items()}
        untracked = {
            "arith.constant": state.constant,
            "scf.for": state.loop,
            "scf.yield": state.next_iteration,
        }
        Rules(tracked | untracked | VIEW_RULES).apply(op)
