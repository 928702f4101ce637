"""Writes `ops.md` and `passes.md` from the docstrings. Run it after changing an op or a pass."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from vyre.dialects.kernel import OperatorOp
from vyre.dialects.operators import OPERATORS
from vyre.dialects.program.expressions import WIRE_OPERATORS
from vyre.dialects.program.types import DATA_TYPES, PREDICATES
from vyre.dialects.registry import Vyre
from vyre.dialects.scalars import SCALARS
from vyre.passes.upstream.support import supported_ops
from vyre.tools.opt.catalog import options_of
from vyre.universe import UNIVERSE

DOCS = Path(__file__).parent
ROUND_TRIPS = DOCS.parent / "tests" / "filecheck" / "dialects"
NOTICE = "<!-- Written by docs/generate.py, from the docstrings. -->"

_MLIR_NOTICE = "<!-- The rest is written by docs/generate.py, from the patterns. -->"
_OP_SECTIONS = {
    "program.declarations": "`vyre.program`: declarations",
    "program.statements": "`vyre.program`: statements",
    "program.expressions": "`vyre.program`: expressions",
    "kernel.function": "`vyre.kernel`: functions",
    "kernel.control": "`vyre.kernel`: control flow",
    "kernel.arithmetic": "`vyre.kernel`: values",
    "kernel.memory": "`vyre.kernel`: memory",
    "kernel.cooperation": "`vyre.kernel`: synchronisation, subgroups and the host",
    "tile.values": "`vyre.tile`: values",
    "tile.memory": "`vyre.tile`: memory",
    "tile.hardware": "`vyre.ptx`: NVIDIA's instructions",
}


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in lines)


def _doc(item: object) -> str:
    return inspect.cleandoc(item.__doc__ or "")


def _after_summary(item: object) -> str:
    return _doc(item).partition("\n\n")[2]


def _example(name: str) -> str:
    """An op's first line in the round-trip tests."""
    text = "".join((ROUND_TRIPS / f"{d}-ops.mlir").read_text() for d in ("program", "kernel"))
    line = re.search(rf"(?m)^ *(.*{re.escape(name)}\b.*)", text)
    assert line is not None, f"{name} is in no round-trip test"
    return f"```mlir\n{line[1]}{' … }' if line[1].endswith('{') else ''}\n```"


def _op_section(module: str, title: str) -> list[str]:
    ops = [op for op in Vyre.operations if op.__module__ == f"vyre.dialects.{module}"]
    ops = [op for op in ops if not issubclass(op, OperatorOp)]
    parts = [f"## {title}", _after_summary(inspect.getmodule(ops[0]))]
    for op in ops:
        parts += [f"### `{op.name}`", _doc(op), "" if op.name in _doc(op) else _example(op.name)]
    return parts


def _forms(forms: dict[str, str]) -> str:
    words = {"f": "form", "n": "number", "n*": "numbers…"}
    spelled = (
        f"{name}({', '.join(words[p] for p in re.findall(r'[fn][*]?', pattern))})"
        if pattern
        else name
        for name, pattern in forms.items()
    )
    return ", ".join(f"`{form}`" for form in spelled)


def ops_page() -> str:
    parts = [
        NOTICE,
        "# Ops",
        "`vyre.program` has statements, variables and untyped expressions, as a blob does."
        " `vyre-lower` turns it into `vyre.kernel`: typed SSA with structured control flow.",
    ]
    for module, title in _OP_SECTIONS.items():
        parts += _op_section(module, title)
    operators = (
        [f"`{row.name}`", str(row.arity), " ".join(map(str, row.types)), row.summary]
        for row in OPERATORS.values()
    )
    parts += [
        "## Operators",
        "Each is an op `vyre.kernel.NAME`, and an operator of `vyre.program.apply`.",
        _doc(OperatorOp),
        _table(["Name", "Operands", "Types", "Result"], operators),
        f"`apply` also takes these, which blobs hold: `{'`, `'.join(WIRE_OPERATORS)}`.",
        "## Types",
        _table(["`vyre.program`", "`vyre.kernel`"], ([f"`{s}`", f"`{s.type}`"] for s in SCALARS)),
        f"Buffers and casts of `vyre.program` may name any of {_forms(DATA_TYPES)}.",
        f"A buffer's `where` is one of {_forms(PREDICATES)}.",
    ]
    return _page(parts)


def passes_page() -> str:
    passes = [load() for load in UNIVERSE.all_passes.values()]
    parts = [
        NOTICE,
        "# Passes",
        "`vyre-opt FILE -p 'NAME{option=value other=value},NEXT'` runs passes by name;"
        " see [Commands](commands.md). They are grouped here by their folder.",
    ]
    for folder, group in groupby(passes, lambda p: "/".join(p.__module__.split(".")[1:3])):
        parts.append(f"## {folder}")
        for step in group:
            options = [[f"`{name}`", kind, default] for name, kind, default in options_of(step)]
            table = _table(["Option", "Type", "Default"], options) if options else ""
            parts += [f"### `{step.name}`", _doc(step), table]
    return _page(parts)


def _names(names: Iterable[str]) -> str:
    return " ".join(f"`{name}`" for name in sorted(names))


def mlir_page() -> str:
    """The page as it is written, with its last section made anew from the patterns."""
    written = (DOCS / "mlir.md").read_text(encoding="utf-8").partition(_MLIR_NOTICE)[0]
    by_dialect = groupby(sorted(supported_ops()), lambda name: name.partition(".")[0])
    rows = (
        [f"`{dialect}`", _names(x.partition(".")[2] for x in ops)] for dialect, ops in by_dialect
    )
    return _page([written + _MLIR_NOTICE, _table(["Dialect", "Ops"], rows)])


def _page(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"


PAGES = {"ops.md": ops_page, "passes.md": passes_page, "mlir.md": mlir_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
