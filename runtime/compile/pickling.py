"""IR as text, for pickles: xDSL's ops are linked too deeply for `pickle` to walk."""

from __future__ import annotations

from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from vyre.frontends.text import parse_text


def to_text(module: ModuleOp) -> str:
    """The module with its source locations, which errors and traps report."""
    Printer(stream := StringIO(), print_debuginfo=True).print_op(module)
    return stream.getvalue()


def from_text(text: str) -> ModuleOp:
    return parse_text(text, "<pickle>")
