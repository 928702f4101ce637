"""What the named ops of `linalg` stand for: their indexing maps, and their bodies.

A contraction is given as `einsum` would have it. A convolution or a pooling has its layouts in its
name; in its subscripts a capital is a window's axis, and `h` of the image is `h * stride + H *
dilation`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    ShapedType,
    i1,
)
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from vyre.dialects.upstream import inherent

CONTRACTIONS = {
    "dot": "k,k->",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "matmul": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "quantized_matmul": "mk,kn,,->mn",
    "mmt4d": "mkac,nkbc->mnab",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "batch_matmul": "bmk,bkn->bmn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
    "quantized_batch_matmul": "bmk,bkn,,->bmn",
    "batch_mmt4d": "zmkac,znkbc->zmnab",
    "batch_reduce_matmul": "bmk,bkn->mn",
}
_CONVOLUTIONS = (
    *("1d_nwc_wcf", "1d_ncw_fcw", "2d_nhwc_hwcf", "2d_nhwc_fhwc", "2d_nchw_fchw"),
    *("2d_ngchw_fgchw", "2d_ngchw_gfchw", "2d_nhwgc_gfhwc", "3d_ndhwc_dhwcf", "3d_ncdhw_fcdhw"),
    *("2d_nhwc_hwcf_q", "2d_nhwc_fhwc_q", "2d_nchw_fchw_q", "2d_ngchw_gfchw_q"),
    *("2d_nhwgc_gfhwc_q", "3d_ndhwc_dhwcf_q"),
)
_DEPTHWISE = (
    *("1d_nwc_wc", "1d_ncw_cw", "1d_nwc_wcm", "2d_nhwc_hwc", "2d_nchw_chw", "2d_nhwc_hwcm"),
    *("3d_ndhwc_dhwc", "3d_ncdhw_cdhw", "3d_ndhwc_dhwcm", "2d_nhwc_hwc_q", "2d_nhwc_hwcm_q"),
)
_POOLINGS = (
    *(f"{layout}_{kind}" for layout in ("nwc", "nhwc", "ndhwc") for kind in ("sum", "max", "min")),
    *(f"{layout}_{kind}" for layout in ("ncw", "nchw") for kind in ("sum", "max")),
    *(f"{layout}_{kind}_unsigned" for layout in ("nwc", "nhwc") for kind in ("max", "min")),
)
_SPATIAL = "dhw"


def _convolution(name: str, *, is_depthwise: bool) -> str:
    _, image, weights, *quantized = name.split("_")
    output = image + "m" * ("m" in weights) if is_depthwise else image.replace("c", "f")
    window = "".join(axis.upper() if axis in _SPATIAL else axis for axis in weights)
    return f"{image},{window}{',,' * len(quantized)}->{output}"


def _pooling(name: str) -> str:
    image = name.partition("_")[0]
    return f"{image},{''.join(axis.upper() for axis in image if axis in _SPATIAL)}->{image}"


WINDOWED = {
    "conv_1d": "w,W->w",
    "conv_2d": "hw,HW->hw",
    "conv_3d": "dhw,DHW->dhw",
    **{f"conv_{name}": _convolution(name, is_depthwise=False) for name in _CONVOLUTIONS},
    **{f"depthwise_conv_{name}": _convolution(name, is_depthwise=True) for name in _DEPTHWISE},
    **{f"pooling_{name}": _pooling(name) for name in _POOLINGS},
}

_UNARY: dict[str, Any] = {
    "exp": math.ExpOp,
    "log": math.LogOp,
    "abs": math.AbsFOp,
    "negf": arith.NegfOp,
    "ceil": math.CeilOp,
    "floor": math.FloorOp,
    "round": math.RoundOp,
    "erf": math.ErfOp,
    "sqrt": math.SqrtOp,
    "rsqrt": math.RsqrtOp,
    "tanh": math.TanhOp,
}
_BINARY: dict[str, tuple[Any, Any]] = {
    "add": (arith.AddfOp, arith.AddiOp),
    "sub": (arith.SubfOp, arith.SubiOp),
    "mul": (arith.MulfOp, arith.MuliOp),
    "div": (arith.DivfOp, arith.DivSIOp),
    "div_unsigned": (arith.DivfOp, arith.DivUIOp),
    "max_signed": (arith.MaximumfOp, arith.MaxSIOp),
    "min_signed": (arith.MinimumfOp, arith.MinSIOp),
    "max_unsigned": (arith.MaximumfOp, arith.MaxUIOp),
    "min_unsigned": (arith.MinimumfOp, arith.MinUIOp),
    "powf": (math.PowFOp, math.IPowIOp),
}
"""For floats, and for integers."""
_LOGICAL: dict[str, Any] = {"add": arith.OrIOp, "mul": arith.AndIOp}
_SYNONYMS = {"max": "max_signed", "min": "min_signed", "sum": "add"}
FUNCTIONS = (*_UNARY, "reciprocal", "square", *_BINARY, "select")
ELEMENTWISE = (
    *(name for name in FUNCTIONS if not name.startswith(("max", "min"))),
    *("max", "min", "copy", "fill", "elementwise", "elemwise_unary", "elemwise_binary"),
)


def _numbers(attribute: Any) -> list[int]:
    return [int(number) for number in attribute.get_values()]


def einsum(op: Operation, subscripts: str) -> list[AffineMap]:
    inputs, output = subscripts.split("->")
    weights = inputs.split(",")[1]
    loops = list(dict.fromkeys(output + weights + inputs.replace(",", "")))
    dims = {axis: AffineExpr.dimension(k) for k, axis in enumerate(loops)}
    image = dict(dims)
    window = [axis for axis in weights if axis.isupper()]
    strides, dilations = (
        _numbers(given) if isinstance(given, DenseIntOrFPElementsAttr) else [1]
        for given in (inherent(op, "strides"), inherent(op, "dilations"))
    )
    for k, axis in enumerate(window):
        stride, dilation = strides[k % len(strides)], dilations[k % len(dilations)]
        image[axis.lower()] = dims[axis.lower()] * stride + dims[axis] * dilation
    return [
        AffineMap(len(loops), 0, tuple((dims if k else image)[axis] for axis in operand))
        for k, operand in enumerate([*inputs.split(","), output])
    ]


def rank_of(value: SSAValue) -> int:
    return value.type.get_num_dims() if isinstance(value.type, ShapedType) else 0


def output_count(op: Operation) -> int:
    """How many of a structured op's operands are its outputs."""
    if op.name == "linalg.generic":
        return _numbers(op.properties["operandSegmentSizes"])[1]
    return len(op.operands) // 2 if op.name == "linalg.reduce" else 1


def indexing_maps(op: Operation) -> list[AffineMap]:
    """For each operand of a structured op, the element that an iteration takes."""
    name, given = op.name.removeprefix("linalg."), inherent(op, "indexing_maps")
    if given is not None:
        return [each.data for each in given]  # type: ignore[attr-defined]
    if subscripts := CONTRACTIONS.get(name) or WINDOWED.get(name):
        return einsum(op, subscripts)
    rank = max(map(rank_of, op.operands))
    identity = AffineMap.identity(rank)
    if name == "transpose":
        permutation = _numbers(inherent(op, "permutation"))
        source = tuple(identity.results[permutation.index(k)] for k in range(rank))
        return [AffineMap(rank, 0, source), identity]
    dropped = (
        _numbers(inherent(op, "dimensions")) if name in ("reduce", "broadcast") else range(rank)
    )
    smaller = identity.drop_results([k in dropped for k in range(rank)])
    return [identity if rank_of(operand) == rank else smaller for operand in op.operands]


class _Body:
    """Builds the scalar code of a named op."""

    def __init__(self, types: Sequence[Attribute], *, is_unsigned: bool) -> None:
        self.block, self.is_unsigned = Block(arg_types=types), is_unsigned

    def add(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def cast(self, x: SSAValue) -> SSAValue:
        """A value in the type of the output."""
        source: Any = x.type
        target: Any = self.block.args[-1].type
        if source == target:
            return x
        kinds: tuple[Any, Any]
        if isinstance(source, IndexType) or isinstance(target, IndexType):
            kinds = arith.IndexCastOp, arith.IndexCastOp
        elif isinstance(source, AnyFloat) and isinstance(target, AnyFloat):
            kinds = (arith.ExtFOp if source.bitwidth < target.bitwidth else arith.TruncFOp,) * 2
        elif isinstance(source, AnyFloat):
            kinds = arith.FPToSIOp, arith.FPToUIOp
        elif isinstance(target, AnyFloat):
            kinds = arith.SIToFPOp, arith.UIToFPOp
        elif source.bitwidth < target.bitwidth:
            kinds = arith.ExtSIOp, arith.ExtUIOp
        else:
            kinds = arith.TruncIOp, arith.TruncIOp
        return self.add(kinds[self.is_unsigned].create(operands=[x], result_types=[target]))

    def apply(self, name: str, x: SSAValue, *others: SSAValue) -> SSAValue:
        name, type = _SYNONYMS.get(name, name), x.type
        if name == "square":
            return self.apply("mul", x, x)
        if name == "reciprocal" and isinstance(type, AnyFloat):
            return self.apply("div", self.add(arith.ConstantOp(FloatAttr(1, type))), x)
        kind: Callable[..., Operation] = _UNARY.get(name, arith.SelectOp)
        if name in _BINARY:
            kind = _BINARY[name][not isinstance(type, AnyFloat)]
            kind = _LOGICAL.get(name, kind) if type == i1 else kind
        return self.add(kind(x, *others))


def body_of(name: str, types: Sequence[Attribute], options: Mapping[str, Any]) -> Block:
    """The region that MLIR gives a named op on such elements, which its custom syntax omits."""
    is_unsigned = "unsigned" in (options["cast"].data if "cast" in options else name)
    body = _Body(types, is_unsigned=is_unsigned)
    *inputs, output = body.block.args
    if name in ("copy", "fill", "transpose", "broadcast"):
        result = body.cast(inputs[0])
    elif name in ("elemwise_unary", "elemwise_binary"):
        default = "exp" if len(inputs) == 1 else "add"
        function = options["fun"].data if "fun" in options else default
        result = body.apply(function, *map(body.cast, inputs))
    elif name in ELEMENTWISE:
        result = body.apply(options["kind"].data if "kind" in options else name, *inputs)
    elif name.startswith("pooling"):
        result = body.apply(name.split("_", 2)[2], output, body.cast(inputs[0]))
    else:
        x, y, *zeros = map(body.cast, inputs)
        if zeros:
            x, y = body.apply("sub", x, zeros[0]), body.apply("sub", y, zeros[1])
        result = body.apply("add", output, body.apply("mul", x, y))
    body.block.add_op(YieldOp(result))
    return body.block
