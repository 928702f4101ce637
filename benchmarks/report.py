"""Runs the primitives' benchmarks, and rewrites their table in docs/benchmarks.md and the chart.

Needs an NVIDIA GPU, CuPy, nvcc and matplotlib. `--rows FILE` draws rows that `--json` saved.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from table import parser_for

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"
SCRIPTS = ("components.py", "search.py", "blocks.py")


def measure(shared):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for script in SCRIPTS:
            saved = Path(folder, "rows.json")
            subprocess.run([sys.executable, HERE / script, shared, "--json", saved], check=True)
            rows += json.loads(saved.read_text())
    return rows


def ratio(row):
    return row["vyre_ms"] / row["peer_ms"]


def write_table(rows):
    lines = ["| Work | Case | vyre, ms | Peer, ms | Ratio | Peer |", "|---|---|--:|--:|--:|---|"]
    lines += [
        f"| {r['work']} | {r['case']} | {r['vyre_ms']:.3f} | {r['peer_ms']:.3f} | {ratio(r):.2f}"
        f" | {r['peer']} |"
        for r in rows
    ]
    page = DOCS / "benchmarks.md"
    table = "\n".join(["<!-- table -->", *lines, "<!-- end -->"])
    page.write_text(re.sub(r"(?s)<!-- table -->.*<!-- end -->", lambda _: table, page.read_text()))


def draw_chart(rows):
    """Each piece of work on CUDA, beside the strongest peer that there is for it."""
    shown = [r for r in rows if "plain" not in r["peer"] and not re.search("wgsl|spirv", r["case"])]
    figure = Figure(figsize=(7, 0.28 * len(shown) + 1), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row['work']}: {row['case']}" for row in shown]
    bars = axes.barh(labels, [ratio(row) for row in shown], color="#4878a8")
    axes.bar_label(bars, [f"{ratio(row):.2f}" for row in shown], label_type="center", color="white")
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel("Time ÷ that of hand-tuned CUDA or CUB (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vyre"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None})


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=Path, metavar="FILE", help="draw these; measure nothing")
    args = parser.parse_args()
    rows = json.loads(args.rows.read_text()) if args.rows else measure(args.shared)
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")
    write_table(rows)
    draw_chart(rows)


if __name__ == "__main__":
    main()
