"""The SPIR-V instructions for each operator.

`{0}`, `{1}` and `{2}` are the operands, `{r}` the result and `{T}` its type. A spelling of one
instruction leaves out `{r} = `. Naming a type or a constant declares it.
"""

from __future__ import annotations

from vyre.backends.emitter import Row, spelling_table
from vyre.dialects.scalars import BOOL, F32, FLOATS, I32, I64, INTEGERS, SCALARS, U32, U64, Scalar

_UNSIGNED, _SIGNED, _WORDS = (U32, U64), (I32, I64), (U32, I32)


def _unary(opcode: str) -> str:
    return f"Op{opcode} {{T}} {{0}}"


def _binary(opcode: str) -> str:
    return f"Op{opcode} {{T}} {{0}} {{1}}"


def _extended(name: str, arity: int = 1) -> str:
    return f"OpExtInst {{T}} %glsl {name} " + " ".join(f"{{{i}}}" for i in range(arity))


# fmt: off
_ROWS: list[Row] = [
    *((name.lower(), INTEGERS, _binary(f"I{name}")) for name in ("Add", "Sub", "Mul")),
    *((name.lower(), FLOATS, _binary(f"F{name}")) for name in ("Add", "Sub", "Mul", "Div")),
    ("div", _UNSIGNED, _binary("UDiv")),
    ("div", _SIGNED, _binary("SDiv")),
    ("rem", _UNSIGNED, _binary("UMod")),
    ("neg", INTEGERS, _unary("SNegate")),
    ("neg", FLOATS, _unary("FNegate")),
    ("abs", FLOATS, _extended("FAbs")),
    *(
        (name.lower(), scalars, _extended(kind + name, 2))
        for name in ("Min", "Max")
        for kind, scalars in (("U", _UNSIGNED), ("S", _SIGNED), ("F", FLOATS))
    ),
    ("mul_high", (U32,), "{r}_both = OpUMulExtended %pair {0} {1}\n"
                         "{r} = OpCompositeExtract {T} {r}_both 1"),

    *((name.lower(), INTEGERS, _binary(f"Bitwise{name}")) for name in ("And", "Or", "Xor")),
    ("and", (BOOL,), _binary("LogicalAnd")),
    ("or", (BOOL,), _binary("LogicalOr")),
    ("xor", (BOOL,), _binary("LogicalNotEqual")),
    ("not", INTEGERS, _unary("Not")),
    ("not", (BOOL,), _unary("LogicalNot")),
    ("shl", INTEGERS, _binary("ShiftLeftLogical")),
    ("shr", _UNSIGNED, _binary("ShiftRightLogical")),
    ("shr", _SIGNED, _binary("ShiftRightArithmetic")),
    ("popcount", _WORDS, _unary("BitCount")),
    ("clz", _WORDS, "{r}_top = OpExtInst {T} %glsl FindUMsb {0}\n"
                    "{r} = OpISub {T} {T}_31 {r}_top"),
    ("reverse_bits", _WORDS, _unary("BitReverse")),

    ("eq", (BOOL,), _binary("LogicalEqual")),
    ("ne", (BOOL,), _binary("LogicalNotEqual")),
    ("eq", INTEGERS, _binary("IEqual")),
    ("ne", INTEGERS, _binary("INotEqual")),
    ("eq", FLOATS, _binary("FOrdEqual")),
    ("ne", FLOATS, _binary("FUnordNotEqual")),
    *(
        (name, scalars, _binary(kind + opcode))
        for name, opcode in (("lt", "LessThan"), ("le", "LessThanEqual"),
                             ("gt", "GreaterThan"), ("ge", "GreaterThanEqual"))
        for kind, scalars in (("U", _UNSIGNED), ("S", _SIGNED), ("FOrd", FLOATS))
    ),
    ("select", SCALARS, "OpSelect {T} {0} {1} {2}"),

    ("fma", (F32,), _extended("Fma", 3)),
    *((name.lower(), FLOATS, _extended(name)) for name in ("Sqrt", "Floor", "Ceil", "Trunc")),

    ("bits", FLOATS, _unary("Bitcast")),
    ("from_bits", _UNSIGNED, _unary("Bitcast")),
]
# fmt: on


def constant_id(bits: int, scalar: Scalar) -> str:
    """The id that names a constant, and from which it is declared: `%u32_7`, `%f32_0x3f800000`."""
    return f"%{scalar}_{hex(bits) if scalar.is_float or bits > 0xFFFF else bits}"


def _conversion(source: Scalar, target: Scalar) -> str:
    if source is BOOL:
        one, zero = (constant_id(target.encode(n), target) for n in (1, 0))
        return f"OpSelect {{T}} {{0}} {one} {zero}"
    if target is BOOL:
        opcode = "OpFUnordNotEqual" if source.is_float else "OpINotEqual"
        return f"{opcode} {{T}} {{0}} {constant_id(0, source)}"
    kinds = ["F" if s.is_float else "S" if s.is_signed else "U" for s in (source, target)]
    if source.is_float != target.is_float:
        return _unary("Convert{}To{}".format(*kinds))
    if source.bits == target.bits:
        return _unary("Bitcast")
    if kinds == ["U", "S"]:
        resize = f"{{r}}_sized = OpUConvert %{target.unsigned} {{0}}"
        return resize + "\n{r} = OpBitcast {T} {r}_sized"
    return _unary(f"{kinds[0]}Convert")


SPELLINGS = spelling_table(_ROWS, _conversion)

FLAGGED_SPELLINGS = {
    (name.lower(), F32): _extended(name) for name in ("Exp", "Exp2", "Log", "Log2", "Sin", "Cos")
} | {("inverse_sqrt", F32): _extended("InverseSqrt")}
"""Built-in functions that only a `fast` or `native` operator may use."""
