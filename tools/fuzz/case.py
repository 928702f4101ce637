"""A program with its launch, and the `.mlir` file that holds both.

    // grid: 2 1 1
    // input in0: 0000803f00000040
    // parameter n: 0x7
    builtin.module { … }

Buffers are little-endian hexadecimal and parameters are bit patterns. The launch is in comments,
so every other tool reads the file as the program alone.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError, SourceLocation
from vyre.dialects.syntax import Size
from vyre.dialects.verifier import verify
from vyre.frontends.load import decode, read_file
from vyre.frontends.text import parse_text

_ENTRY = re.compile(r"\s*//\s*(grid|input|parameter|seed)(?:\s+(\S+))?\s*:(.*)", re.IGNORECASE)
_LINE_BYTES = 40


@dataclass(frozen=True)
class Case:
    program: ModuleOp
    grid: Size = (1, 1, 1)
    inputs: Mapping[str, bytes] = field(default_factory=dict)
    parameters: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0
    """Picks the steps for `--random-steps`."""

    def text(self, remark: str = "") -> str:
        """The file, with the remark as its first comment."""
        lines = [f"// > {line}" for line in remark.splitlines()]
        lines += [f"// seed: {self.seed}"] if self.seed else []
        lines.append(f"// grid: {' '.join(map(str, self.grid))}")
        for name, data in self.inputs.items():
            for start in range(0, max(len(data), 1), _LINE_BYTES):
                lines.append(f"// input {name}: {data[start : start + _LINE_BYTES].hex(' ', -4)}")
        lines += [f"// parameter {name}: {bits:#x}" for name, bits in self.parameters.items()]
        return "\n".join([*map(str.rstrip, lines), str(self.program), ""])

    @staticmethod
    def load(path: str) -> Case:
        """Read what `text` wrote. The lines of one input follow on from each other."""
        text = decode(read_file(path)[1], path)
        grid, inputs, parameters = None, defaultdict[str, bytearray](bytearray), dict[str, int]()
        seed = 0
        for number, line in enumerate(text.splitlines(), 1):
            if (entry := _ENTRY.match(line)) is None:
                continue
            kind, name, value = entry[1].lower(), entry[2] or "", entry[3].strip()
            try:
                if kind == "grid":
                    x, y, z = map(int, value.split())
                    grid = x, y, z
                elif kind == "seed":
                    seed = int(value)
                elif kind == "input":
                    inputs[name] += bytes.fromhex(value)
                else:
                    parameters[name] = int(value, 0)
            except ValueError:
                raise _malformed(
                    f"this {kind} cannot be read", SourceLocation(path, number)
                ) from None
        if grid is None:
            raise _malformed("the file gives no grid", SourceLocation(path))
        program = parse_text(text, path)
        verify(program)
        buffers = {name: bytes(data) for name, data in inputs.items()}
        return Case(program, grid, buffers, parameters, seed)


def launch_comments(text: str) -> str:
    """The lines of a file that give a launch."""
    return "".join(f"{line}\n" for line in text.splitlines() if _ENTRY.match(line))


def _malformed(message: str, place: SourceLocation) -> InputError:
    fix = "write `// grid: X Y Z`, `// input NAME: HEX` and `// parameter NAME: 0xBITS`."
    return InputError(message, code="E-CASE", fix=fix, place=place)
