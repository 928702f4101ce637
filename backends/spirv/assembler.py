"""Turning our own SPIR-V assembly into the binary that `spirv-as` would give.

It knows the instructions and names that the emitter uses, and takes one instruction to a line.
Ids are numbered in the order in which they are encoded, as `spirv-as` numbers them.
"""

from __future__ import annotations

import re
import struct

from vyre.common.errors import CompileError

_MAGIC, _VERSION = 0x07230203, 0x00010500

# fmt: off
OPCODES = {
    "Undef": 1, "String": 7, "Line": 8,
    "Extension": 10, "ExtInstImport": 11, "ExtInst": 12, "MemoryModel": 14,
    "EntryPoint": 15, "ExecutionMode": 16, "Capability": 17, "TypeVoid": 19, "TypeBool": 20,
    "TypeInt": 21, "TypeFloat": 22, "TypeVector": 23, "TypeArray": 28, "TypeRuntimeArray": 29,
    "TypeStruct": 30, "TypePointer": 32, "TypeFunction": 33, "ConstantTrue": 41,
    "ConstantFalse": 42, "Constant": 43, "Function": 54, "FunctionEnd": 56, "Variable": 59,
    "Load": 61, "Store": 62, "AccessChain": 65, "Decorate": 71, "MemberDecorate": 72,
    "CompositeExtract": 81, "ConvertFToU": 109, "ConvertFToS": 110, "ConvertSToF": 111,
    "ConvertUToF": 112, "UConvert": 113, "SConvert": 114, "FConvert": 115, "Bitcast": 124,
    "SNegate": 126, "FNegate": 127, "IAdd": 128, "FAdd": 129, "ISub": 130, "FSub": 131, "IMul": 132,
    "FMul": 133, "UDiv": 134, "SDiv": 135, "FDiv": 136, "UMod": 137, "UMulExtended": 151,
    "LogicalEqual": 164, "LogicalNotEqual": 165, "LogicalOr": 166, "LogicalAnd": 167,
    "LogicalNot": 168, "Select": 169, "IEqual": 170, "INotEqual": 171, "UGreaterThan": 172,
    "SGreaterThan": 173, "UGreaterThanEqual": 174, "SGreaterThanEqual": 175, "ULessThan": 176,
    "SLessThan": 177, "ULessThanEqual": 178, "SLessThanEqual": 179, "FOrdEqual": 180,
    "FUnordNotEqual": 183, "FOrdLessThan": 184, "FOrdGreaterThan": 186, "FOrdLessThanEqual": 188,
    "FOrdGreaterThanEqual": 190, "ShiftRightLogical": 194, "ShiftRightArithmetic": 195,
    "ShiftLeftLogical": 196, "BitwiseOr": 197, "BitwiseXor": 198, "BitwiseAnd": 199, "Not": 200,
    "BitReverse": 204, "BitCount": 205, "ControlBarrier": 224, "MemoryBarrier": 225,
    "AtomicLoad": 227, "AtomicStore": 228, "AtomicExchange": 229, "AtomicCompareExchange": 230,
    "AtomicIAdd": 234, "AtomicSMin": 236, "AtomicUMin": 237, "AtomicSMax": 238, "AtomicUMax": 239,
    "AtomicAnd": 240, "AtomicOr": 241, "AtomicXor": 242, "Phi": 245, "LoopMerge": 246,
    "SelectionMerge": 247, "Label": 248, "Branch": 249, "BranchConditional": 250, "Return": 253,
    "GroupNonUniformBallot": 339, "GroupNonUniformShuffle": 345, "GroupNonUniformIAdd": 349,
    "GroupNonUniformSMin": 353, "GroupNonUniformUMin": 354, "GroupNonUniformSMax": 356,
    "GroupNonUniformUMax": 357, "GroupNonUniformBitwiseAnd": 359, "GroupNonUniformBitwiseOr": 360,
    "GroupNonUniformBitwiseXor": 361,
}
_NAMES = {
    "Shader": 1, "Float64": 10, "Int64": 11, "Int64Atomics": 12, "GroupNonUniform": 61,
    "GroupNonUniformArithmetic": 63, "GroupNonUniformBallot": 64, "GroupNonUniformShuffle": 65,
    "DenormPreserve": 4464, "SignedZeroInfNanPreserve": 4466, "RoundingModeRTE": 4467,
    "Logical": 0, "GLSL450": 1, "GLCompute": 5, "Input": 1, "Uniform": 2,
    "Workgroup": 4, "Private": 6, "StorageBuffer": 12, "Block": 2, "ArrayStride": 6, "BuiltIn": 11,
    "NonWritable": 24, "Coherent": 23, "Binding": 33, "DescriptorSet": 34,
    "Offset": 35, "NoContraction": 42, "WorkgroupId": 26, "LocalInvocationId": 27, "Reduce": 0,
    "None": 0,
}
_GLSL = """
    Round RoundEven Trunc FAbs SAbs FSign SSign Floor Ceil Fract Radians Degrees Sin Cos Tan Asin
    Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt
    Determinant MatrixInverse Modf ModfStruct FMin UMin SMin FMax UMax SMax FClamp UClamp SClamp
    FMix IMix Step SmoothStep Fma Frexp FrexpStruct Ldexp PackSnorm4x8 PackUnorm4x8 PackSnorm2x16
    PackUnorm2x16 PackHalf2x16 PackDouble2x32 UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16
    UnpackSnorm4x8 UnpackUnorm4x8 UnpackDouble2x32 Length Distance Cross Normalize FaceForward
    Reflect Refract FindILsb FindSMsb FindUMsb InterpolateAtCentroid InterpolateAtSample
    InterpolateAtOffset NMin NMax NClamp
"""
"""The instructions of GLSL.std.450, from number 1 on. A user's operator may name any."""
_NAMES |= {name: number for number, name in enumerate(_GLSL.split(), 1)}
# A mode may have the name of its capability, and another number.
_EXECUTION_MODES = {
    "LocalSize": 17, "DenormPreserve": 4459, "SignedZeroInfNanPreserve": 4461,
    "RoundingModeRTE": 4462, "MaximallyReconvergesKHR": 6023,
}
# fmt: on

_UNTYPED = ("OpType", "OpLabel", "OpExtInstImport", "OpString")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|;.*|\S+')


class _Assembler:
    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self.wide_types: set[str] = set()

    def instruction(self, tokens: list[str]) -> list[int]:
        if len(tokens) > 2 and tokens[1] == "=":
            result, _, name, *operands = tokens
            if name == "OpTypeInt" and operands[0] == "64":
                self.wide_types.add(result)
            operands.insert(0 if name.startswith(_UNTYPED) else 1, result)
        else:
            name, *operands = tokens
        names = _EXECUTION_MODES if name == "OpExecutionMode" else _NAMES
        words = [word for operand in operands for word in self.operand(operand, names)]
        if name == "OpConstant" and operands[0] in self.wide_types:
            words.append(int(operands[-1], 0) >> 32 & 0xFFFFFFFF)
        return [len(words) + 1 << 16 | OPCODES[name.removeprefix("Op")], *words]

    def operand(self, token: str, names: dict[str, int]) -> tuple[int, ...]:
        if token[0] == "%":
            return (self.ids.setdefault(token, len(self.ids) + 1),)
        if token[0] == '"':
            text = re.sub(r"\\(.)", r"\1", token[1:-1]).encode()
            count = len(text) // 4 + 1
            return struct.unpack(f"<{count}I", text.ljust(4 * count, b"\0"))
        if token[0].isalpha():
            return (names[token],)
        return (int(token.removeprefix("!"), 0) & 0xFFFFFFFF,)


def assemble(text: str) -> bytes:
    """The module in binary, as little-endian words."""
    assembler = _Assembler()
    words: list[int] = []
    for number, line in enumerate(text.split("\n"), 1):
        tokens = [token for token in _TOKEN.findall(line) if token[0] != ";"]
        try:
            words += assembler.instruction(tokens) if tokens else ()
        except (LookupError, ValueError):
            raise CompileError(
                f"line {number} of the SPIR-V is not an instruction that vyre emits: {line[:80]!r}",
                code="E-SPIRV",
                fix="assemble edited text with `spirv-as`.",
            ) from None
    header = _MAGIC, _VERSION, 0, len(assembler.ids) + 1, 0
    return struct.pack(f"<{len(header) + len(words)}I", *header, *words)
