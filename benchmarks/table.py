"""Rows that set vyre's time beside a peer's, printed as they come and saved with `--json`."""

import argparse
import json
import sys
from importlib import import_module
from pathlib import Path

REPEATS = 201
"""The host's part of a short call varies too much for the median of a few to hold still."""


def parser_for(description: str, *, shared: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    if shared:
        default = Path(__file__).resolve().parents[2] / "shared"
        about = "the folder whose bench/ holds the baselines"
        parser.add_argument("shared", type=Path, nargs="?", default=default, help=about)
    return parser


def import_baselines(shared: Path):
    """The modules `baselines` and `workloads`."""
    if not (shared / "bench" / "baselines.py").is_file():
        sys.exit(f"{shared} has no bench/baselines.py; name the folder that does.")
    sys.path.insert(0, str(shared / "bench"))
    return import_module("baselines"), import_module("workloads")


class Table:
    def __init__(self, path: Path | None) -> None:
        self.path, self.rows = path, []
        print(f"{'work':<22}{'case':<22}{'vyre ms':>10}{'peer ms':>10}{'ratio':>7}  peer")

    def add(self, work: str, case: str, vyre_ms: float, peer: str, peer_ms: float) -> None:
        row = {"work": work, "case": case, "vyre_ms": vyre_ms, "peer": peer, "peer_ms": peer_ms}
        self.rows.append(row)
        figures = f"{vyre_ms:>10.3f}{peer_ms:>10.3f}{vyre_ms / peer_ms:>7.2f}"
        print(f"{work:<22}{case:<22}{figures}  {peer}", flush=True)
        if self.path is not None:
            self.path.write_text(json.dumps(self.rows, indent=1) + "\n")
