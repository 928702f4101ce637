"""What a kernel takes of an NVIDIA GPU, according to `ptxas -v`. It needs no GPU."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from vyre.common.errors import CompileError, InputError
from vyre.dialects.base import place_of
from vyre.dialects.kernel import ObjectOp

_BYTES = ("smem", "stack frame", "spill stores", "spill loads")


class Resources(NamedTuple):
    """Shared memory is a workgroup's, and the rest a thread's."""

    kernel: str
    sm: int
    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    def __str__(self) -> str:
        return (
            f"{self.kernel!r} on sm_{self.sm}\n"
            f"registers:     {self.registers}\n"
            f"shared memory: {self.shared_bytes} bytes\n"
            f"stack frame:   {self.stack_bytes} bytes\n"
            f"spill stores:  {self.spill_store_bytes} bytes\n"
            f"spill loads:   {self.spill_load_bytes} bytes"
        )


def _number(pattern: str, text: str) -> int:
    """`ptxas` leaves out what is zero."""
    return int(found[1]) if (found := re.search(pattern, text, re.MULTILINE)) else 0


def resources_of(code: ObjectOp) -> Resources:
    """Assemble PTX for the architecture that it names."""
    sm = _number(r"^\.target sm_(\d+)", code.text.data)
    with TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(code.text.data, "utf-8")
        command = ["ptxas", "-v", f"-arch=sm_{sm}", "kernel.ptx"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        except OSError as error:
            raise InputError(
                f"cannot run `ptxas`: {error.strerror}",
                code="E-PTXAS",
                fix="install the CUDA toolkit, and put its `bin` folder on the PATH.",
            ) from None
    report = done.stdout + done.stderr
    if done.returncode or not (registers := _number(r"Used (\d+) registers", report)):
        raise CompileError(
            f"`ptxas` does not assemble the kernel: {' '.join(report.split())[:500]}",
            code="E-PTXAS",
            fix="choose an `sm` that this `ptxas` knows, and check your operators' spellings.",
            place=place_of(code),
        )
    sizes = (_number(rf"(\d+) bytes {what}", report) for what in _BYTES)
    return Resources(code.interface.name, sm, registers, *sizes)
