"""A small dialect, and its lowering: dual numbers, for forward-mode differentiation.

A `!dual.number` is a value with its derivative. Arithmetic on it applies the chain rule, so a
kernel that computes f(x) from `dual.make %x, %one` also gets f'(x).

vyre knows these ops only by their traits. They are `Pure`, so the optimiser shares them, hoists
them out of loops and deletes the unused ones, while each is still one op. `lower-dual` then turns
each number into two f32 values, through branches and loops too.

Try it: vyre-opt dual.mlir --load dual.py -p vyre-optimize,lower-dual -t ptx
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import Commutative, Pure

from vyre.dialects import kernel


@irdl_attr_definition
class NumberType(ParametrizedAttribute, TypeAttribute):
    name = "dual.number"


NUMBER = NumberType()


@irdl_op_definition
class MakeOp(IRDLOperation):
    name = "dual.make"
    value = operand_def(f32)
    derivative = operand_def(f32)
    result = result_def(NUMBER)
    traits = traits_def(Pure())
    assembly_format = "$value `,` $derivative attr-dict"


@irdl_op_definition
class SplitOp(IRDLOperation):
    name = "dual.split"
    number = operand_def(NUMBER)
    value = result_def(f32)
    derivative = result_def(f32)
    traits = traits_def(Pure())
    assembly_format = "$number attr-dict"


class BinaryOp(IRDLOperation):
    lhs = operand_def(NUMBER)
    rhs = operand_def(NUMBER)
    result = result_def(NUMBER)
    traits = traits_def(Pure(), Commutative())
    assembly_format = "$lhs `,` $rhs attr-dict"


@irdl_op_definition
class AddOp(BinaryOp):
    name = "dual.add"


@irdl_op_definition
class MulOp(BinaryOp):
    name = "dual.mul"


Dual = Dialect("dual", [MakeOp, SplitOp, AddOp, MulOp], [NumberType])

# The f32 parts of each op's results, from those of its operands.
RULES = {
    MakeOp: lambda x, dx: (x, dx),
    SplitOp: lambda x, dx: (x, dx),
    AddOp: lambda x, dx, y, dy: (x + y, dx + dy),
    MulOp: lambda x, dx, y, dy: (x * y, dx * y + x * dy),
}


def lower(block: Block, parts: dict[SSAValue, list[SSAValue]]) -> None:
    """Rewrite a block with two values for each number. `parts` gathers which two."""
    arguments = [argument for argument in block.args if argument.type == NUMBER]
    for argument in arguments:
        parts[argument] = [block.insert_arg(f32, argument.index) for _ in range(2)]
    replaced = []
    for op in list(block.ops):
        for region in op.regions:
            lower(region.block, parts)
        if NUMBER not in (*op.operand_types, *op.result_types):
            continue
        builder = kernel.Builder.before(op)
        operands = [part for operand in op.operands for part in parts.get(operand, [operand])]
        if type(op) in RULES:
            results = [x.ssa for x in RULES[type(op)](*(builder[part] for part in operands))]
        else:  # A branch, a loop or a jump only hands numbers on, and so can hand on their parts.
            wider = op.create(
                operands=operands,
                result_types=[
                    p for t in op.result_types for p in ([f32, f32] if t == NUMBER else [t])
                ],
                properties=op.properties,
                attributes=op.attributes,
                regions=[op.detach_region(0) for _ in op.regions],
            )
            results = list(builder.insert(wider).results)
        for result in op.results:
            if result.type == NUMBER:
                parts[result] = [results.pop(0), results.pop(0)]
            else:
                result.replace_all_uses_with(results.pop(0))
        replaced.append(op)
    for op in reversed(replaced):
        Rewriter.erase_op(op)
    for argument in arguments:
        block.erase_arg(argument)


@dataclass(frozen=True)
class LowerDual(ModulePass):
    """Replace each dual number with two f32 values."""

    name = "lower-dual"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower(op.body.block, {})
