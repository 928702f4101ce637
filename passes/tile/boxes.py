"""What is known of a box of an array, and so which instructions can move it."""

from __future__ import annotations

from xdsl.ir import BlockArgument, SSAValue

from vyre.dialects import kernel, tile
from vyre.dialects.interface import Argument, TensorMap
from vyre.dialects.kernel import constant_bits, operator_of
from vyre.dialects.operators import INTEGER_CASTS
from vyre.dialects.scalars import INTEGERS, Scalar
from vyre.dialects.tile.layouts import CHUNK_BYTES, along

_ANY = 1 << 64
"""What divides zero."""
_MOST_BOX_ROWS = 256
_DEEPEST = 24


def factor_of(value: SSAValue, assumed: dict[SSAValue, int], depth: int = _DEEPEST) -> int:
    """A power of two that divides an integer. `assumed` holds what is known, or being proven."""
    if value not in assumed:
        assumed[value] = _factor(value, assumed, depth - 1) if depth else 1
    return assumed[value]


def _factor(value: SSAValue, assumed: dict[SSAValue, int], depth: int) -> int:
    if Scalar.of(value) not in INTEGERS:
        return 1
    if (bits := constant_bits(value)) is not None:
        return bits & -bits or _ANY
    if type(value) is BlockArgument:
        return _carried_factor(value, assumed, depth)
    name, operands = operator_of(value)
    factors = [factor_of(x, assumed, depth) for x in operands[name == "select" :]]
    if name in ("add", "sub", "neg", "min", "max", "or", "select", *INTEGER_CASTS):
        return min(factors)
    if name == "shl":
        return factors[0] << (constant_bits(operands[1]) or 0) % Scalar.of(value).bits
    return factors[0] * factors[1] if name == "mul" else max(factors) if name == "and" else 1


def _carried_factor(value: BlockArgument, assumed: dict[SSAValue, int], depth: int) -> int:
    """A counter that starts at a multiple, and moves by multiples, stays one."""
    loop = value.block.parent_op()
    if not isinstance(loop, kernel.LoopLikeOp) or value not in loop.carried:
        return 1
    k = loop.carried.index(value)
    factors = [factor_of(loop.initial[k], assumed, depth)]
    for jump in kernel.jumps_of(loop):
        if type(jump) is kernel.ContinueOp:
            name, operands = operator_of(jump.operands[k])
            if name not in ("add", "sub") or not _is_counter(operands[0], value, operands[1]):
                return 1
            assumed[value] = 1
            factors.append(factor_of(operands[1], assumed, depth))
    return min(factors)


def _is_counter(value: SSAValue, counter: BlockArgument, step: SSAValue) -> bool:
    """Whether a value is the counter, in every iteration after which the loop goes on.

    A `range` steps from `min(counter, limit - step)`. Where that differs, it steps to the limit of
    its type, and the test `counter < stop` that opens the next iteration ends the loop.
    """
    name, operands = operator_of(value)
    if name != "min" or operands[0] is not counter:
        return value is counter
    bound, stride = (kernel.constant_value(x) for x in (operands[1], step))
    test = next(op for op in counter.block.ops if not isinstance(op, _ARITHMETIC))
    if type(test) is not kernel.IfOp or type(test.then.first_op) is not kernel.BreakOp:
        return False
    how, compared = operator_of(test.condition)
    if how == "not":
        how, compared = operator_of(compared[0])
        how = {"lt": "ge"}.get(how, "")
    is_limit = bound is not None and stride and bound + stride == Scalar.of(counter).highest
    return bool(is_limit) and how == "ge" and compared[0] is counter


_ARITHMETIC = kernel.OperatorOp, kernel.ConstantOp


def unit_axis(op: tile.BoxOp) -> int:
    """The axis of the tile on which elements are likeliest to be neighbours in the array."""
    box, shape = op.box, op.moved.shape
    axes = {axis: k for axis in (0, 1) if (k := box.array_axis(axis)) is not None}
    strides = {axis: constant_bits(box.geometry.strides[k]) for axis, k in axes.items()}
    return max(axes, key=lambda axis: (shape[axis] > 1, strides[axis] == 1, axes[axis]))


def _argument(op: tile.BoxOp) -> Argument | None:
    buffer = op.operands[0]
    function = buffer.block.parent_op() if type(buffer) is BlockArgument else None
    return function.argument_of(buffer) if isinstance(function, kernel.FuncOp) else None


def aligned_run(op: tile.BoxOp) -> int:
    """How many neighbours on the unit axis make an aligned vector, up to 16 bytes. Else 1."""
    box, argument, k = op.box, _argument(op), op.box.array_axis(unit_axis(op))
    units = [j for j, step in enumerate(box.geometry.strides) if constant_bits(step) == 1]
    if not (argument and argument.aligned_rows and op.in_bounds and units == [k]):
        return 1
    return min(factor_of(box.origin[units[0]], {}), CHUNK_BYTES // op.moved.itemsize)


def has_whole_rows(op: tile.BoxOp) -> bool:
    """Whether an aligned vector is either all inside the array or all outside."""
    return bool((argument := _argument(op)) and argument.whole_rows)


def is_copyable(op: tile.BoxOp) -> bool:
    """Whether the box is made of aligned chunks, and fills the swizzle's pattern."""
    held, axis = op.moved, unit_axis(op)
    is_large = held.shape[axis] * held.itemsize >= 2 * CHUNK_BYTES and held.shape[1 - axis] >= 8
    return is_large and held.itemsize <= 4 and aligned_run(op) * held.itemsize == CHUNK_BYTES


def tensor_axes(op: tile.BoxOp) -> list[int]:
    """The axes of the array that a tensor map describes, in its order. Broadcast ones are not."""
    box, axis = op.box, unit_axis(op)
    moving = [k for each in (axis, 1 - axis) if (k := box.array_axis(each)) is not None]
    order = moving + [k for k, letter in enumerate(box.axes) if letter == "-"]
    return [k for k in order if constant_bits(box.geometry.strides[k]) != 0]


def tensor_map(function: kernel.FuncOp, op: tile.BoxOp) -> TensorMap | None:
    """The description for tensor copies of a copyable box, if the launcher can make one."""
    held, major, axes = op.moved, unit_axis(op), tensor_axes(op)
    (_, extents, strides), moving = op.box.geometry, {op.box.axes[k] for k in axes[:2]}

    def name(value: SSAValue) -> str:
        if (bits := constant_bits(value)) is not None:
            return str(bits)
        return function.argument_of(value).name if value.owner is function.body else ""

    sizes, steps = (tuple(name(values[k]) for k in axes) for values in (extents, strides))
    if moving != {"r", "c"} or len(axes) > 5 or not all((*sizes, *steps)):
        return None
    width = tile.Swizzled(major).width(held.shape, held.itemsize)
    panel = along(0, width // held.itemsize, min(held.shape[1 - major], _MOST_BOX_ROWS))
    return TensorMap(sizes, steps[1:], (*panel, *[1] * (len(axes) - 2)), width)
