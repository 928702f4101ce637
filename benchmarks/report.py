"""Runs the benchmarks, and rewrites their tables in the manual and the README's chart.

A table stands between `<!-- benchmarks/SCRIPT ARGUMENTS -->` and `<!-- end -->`. Name scripts to
run only those. A script that fails, as one does without its GPU, leaves its table as it was.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from table import parser_for

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"<!-- benchmarks/(.*) -->\n((?:\|.*\n)*)<!-- end -->")
PANELS = {
    "Dense work": ("tiles.py", "mlir.py", "kernels.py"),
    "Graphs and blocks": ("components.py", "search.py", "blocks.py", "sort.py"),
}
_NOT_CHARTED = re.compile("wgsl|spirv|plain|flat kernel|compiling|exact|bfs_tree|dynamic|sm_80")


def tables():
    """Each command of the manual, with its table."""
    return {m[1]: m[2] for page in PAGES for m in BLOCK.finditer(page.read_text("utf-8"))}


def rewrite(command, output):
    table = "".join(line for line in output.splitlines(keepends=True) if line.startswith("|"))
    block = f"<!-- benchmarks/{command} -->\n{table}<!-- end -->"
    for page in PAGES:
        text = BLOCK.sub(lambda m: block if m[1] == command else m[0], page.read_text("utf-8"))
        page.write_text(text, "utf-8")


def bars_of(table):
    """Each case on CUDA, beside its fastest peer."""
    bars = {}
    for line in table.splitlines()[2:]:
        work, case, _, _, ratio, peer = line.strip("| ").split(" | ")
        if not _NOT_CHARTED.search(line):
            bars[work, case] = max(bars.get((work, case), (0, "")), (float(ratio), peer))
    return {f"{work}, {case} ({peer})": ratio for (work, case), (ratio, peer) in bars.items()}


def draw_chart():
    figure, known = Figure(figsize=(13, 6), layout="constrained"), tables()
    for axes, (title, scripts) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        bars = {label: x for script in scripts for label, x in bars_of(known[script]).items()}
        drawn = axes.barh(list(bars), list(bars.values()), color="#4878a8")
        axes.bar_label(drawn, fmt="%.2f", label_type="center", color="white")
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xlabel="Time ÷ the peer's (lower is better)")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vyre"}):
        figure.savefig(ROOT / "docs" / "speed.svg", metadata={"Date": None})


def main():
    commands, failed = {command: shlex.split(command) for command in tables()}, []
    known = sorted({words[0] for words in commands.values()})
    parser = parser_for(__doc__)
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help=", ".join(known))
    chosen = parser.parse_args().scripts or known
    if unknown := sorted({*chosen} - {*known}):
        parser.error(f"no table comes from {unknown[0]}")
    for command, (script, *arguments) in commands.items():
        if script in chosen:
            print(f"== {command}", flush=True)
            words = [sys.executable, "-Xutf8", ROOT / "benchmarks" / script, *arguments]
            ran = subprocess.run(words, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT)
            print(ran.stdout)
            failed.append(command) if ran.returncode else rewrite(command, ran.stdout)
    draw_chart()
    if failed:
        sys.exit(f"These failed, and keep their tables: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
