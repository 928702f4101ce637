"""The types, constants and built-in variables of a module, declared from their ids.

An id spells out what it stands for, as in `%u32_7`, `%vec3`, `%ptr_Workgroup_f32` and
`%array_u32_64`. So the emitter just names what it needs, and this declares each once, after the
ids that its own declaration names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from vyre.backends.spirv.spellings import constant_id
from vyre.dialects.scalars import BY_NAME, U32

_SCALAR = "bool|[uif](?:32|64)"


def _constant(name: str, pattern: str) -> str:
    scalar, bits = BY_NAME[name], int(pattern, 0)
    if scalar.bits == 1:
        return f"OpConstant{bool(bits)} %bool"
    if not scalar.is_float:
        return f"OpConstant %{name} {scalar.decode(bits)}"
    # As raw words, since a decimal cannot say NaN, and might be read back differently.
    words = (f"!{bits >> shift & 0xFFFFFFFF:#x}" for shift in range(0, scalar.bits, 32))
    return f"OpConstant %{name} {' '.join(words)} ; {scalar.decode(bits)}"


# Each rule gives the declaring instruction, and any decorations, with `%self` for the id.
_RULES: dict[str, Callable[..., str]] = {
    "void": lambda: "OpTypeVoid",
    "bool": lambda: "OpTypeBool",
    "signature": lambda: "OpTypeFunction %void",
    "pair": lambda: "OpTypeStruct %u32 %u32",
    "([ui])(32|64)": lambda sign, bits: f"OpTypeInt {bits} {int(sign == 'i')}",
    "f(32|64)": lambda bits: f"OpTypeFloat {bits}",
    "vec([34])": lambda width: f"OpTypeVector %u32 {width}",
    rf"({_SCALAR})_(\w+)": _constant,
    r"ptr_([A-Za-z]+)_(\w+)": lambda space, pointee: f"OpTypePointer {space} %{pointee}",
    rf"array_({_SCALAR})_(\d+)": lambda name, count: (
        f"OpTypeArray %{name} {constant_id(int(count), U32)}"
    ),
    f"array_({_SCALAR})": lambda name: (
        f"OpTypeRuntimeArray %{name}\nOpDecorate %self ArrayStride {BY_NAME[name].bits // 8}"
    ),
    "(LocalInvocationId|WorkgroupId)": lambda name: (
        f"OpVariable %ptr_Input_vec3 Input\nOpDecorate %self BuiltIn {name}"
    ),
}
_PATTERNS = [(re.compile(f"%(?:{pattern})"), rule) for pattern, rule in _RULES.items()]
_ID = re.compile(r"%(?![vl]\d)\w+")
"""Any id but those of values and labels."""


class Declarations:
    def __init__(self) -> None:
        self.decorations: list[str] = []
        self.lines: list[str] = []
        self.variables: list[str] = []
        self._seen: set[str] = set()

    def add(self, id: str, instruction: str, decorations: Iterable[str] = ()) -> None:
        """Declare an id that no rule covers."""
        self._seen.add(id)
        self.cover(instruction)
        self.lines.append(f"{id} = {instruction}")
        if instruction.startswith("OpVariable"):
            self.variables.append(id)
        self.decorations += (decoration.replace("%self", id) for decoration in decorations)

    def cover(self, text: str) -> None:
        """Declare the types, constants and built-in variables that the text names."""
        for id in dict.fromkeys(_ID.findall(text)):
            for pattern, rule in _PATTERNS:
                if id not in self._seen and (match := pattern.fullmatch(id)):
                    instruction, *decorations = rule(*match.groups()).split("\n")
                    self.add(id, instruction, decorations)
