"""`vyre-graph`: components, breadth-first search and reachable sinks of a graph in a file."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import vyre
from vyre.common.errors import InputError, SourceLocation
from vyre.primitives.files import GraphFile, read_graph, read_nodes
from vyre.primitives.files.columns import Column, from_numpy, lists_of
from vyre.primitives.files.reader import FORMATS
from vyre.primitives.files.text import quoted
from vyre.tools.console import ArgumentParser, check_output, output_file
from vyre.tools.graph_output import ARROW, writer_for
from vyre.tools.ranks import FLAG, run_anywhere

if TYPE_CHECKING:
    from vyre.primitives import Graph
    from vyre.runtime.team import Team

_SHOWN_ROWS = 10
_QUIET_SECONDS = 1.0


@dataclass(frozen=True)
class Result:
    """The figures to print, and the table behind them, which is built only if it is wanted."""

    figures: dict[str, int]
    table: Callable[[], dict[str, Column]]
    details: Callable[[], list[str]] = list
    paths: Callable[[], dict[str, Any]] = dict
    """What `--json` prints in place of the details."""


def _components(file: GraphFile, args: argparse.Namespace) -> Result:
    from vyre.primitives import connected_components

    edges = file.edge_a, file.edge_b, file.nodes
    least = connected_components(*edges, backend=args.backend, comm=args.comm)
    sizes = np.bincount(least)
    roots = np.flatnonzero(sizes)

    def details() -> list[str]:
        shown = roots[np.argsort(-sizes[roots], kind="stable")[:_SHOWN_ROWS]]
        rows = zip(_printable(file, shown), sizes[shown], strict=True)
        return _listing([f"component of {id_}: size {size:,}" for id_, size in rows], len(roots))

    return Result(
        {"components": len(roots), "largest": int(sizes.max(initial=0))},
        lambda: {
            "node": file.ids.ids_of(np.arange(file.nodes)),
            "component": file.ids.ids_of(least),
        },
        details,
    )


def _node(file: GraphFile, args: argparse.Namespace, option: str) -> int:
    """The node whose id an option gives."""
    node = int(file.ids.find([(given := vars(args)[option]).strip()])[0])
    if node < 0:
        examples = " or ".join(_printable(file, np.unique([0, file.nodes - 1])[: file.nodes]))
        raise InputError(
            f"the graph has no node {quoted(given)}",
            code="E-GRAPH-ID",
            fix=f"give --{option} one of its ids, such as {examples}."
            if examples
            else "add edges.",
            place=SourceLocation(args.file),
        )
    return node


def _bfs(file: GraphFile, args: argparse.Namespace) -> Result:
    from vyre.primitives import UNREACHED

    source = _node(file, args, "source")
    target = None if args.target is None else _node(file, args, "target")
    graph = _graph(file, args)
    depths = graph.bfs(source)
    shown = np.flatnonzero(depths != UNREACHED)
    figures, lines, paths = {"reached": len(shown), "depth": int(depths[shown].max())}, [], {}
    if target is not None:
        shown = np.array([source][: source == target], np.uint32)
        if 0 < depths[target] < UNREACHED:
            _, shown = graph.paths([[source, target, int(depths[target]), 0]])
        ends = " to ".join(_printable(file, np.array([source, target])))
        lines = [ARROW.join(_printable(file, shown)) or f"no path leads from {ends}"]
        paths = {"path": file.ids.ids_of(shown).to_pylist() or None}
    return Result(
        figures,
        lambda: {"node": file.ids.ids_of(shown), "depth": from_numpy(depths[shown])},
        lambda: lines,
        lambda: paths,
    )


def _sinks(file: GraphFile, args: argparse.Namespace) -> Result:
    sources, sinks = read_nodes(args.sources, file.ids), read_nodes(args.sinks, file.ids)
    is_sink, graph = np.zeros(file.nodes, np.bool_), _graph(file, args)
    is_sink[sinks] = True
    found = graph.multi_source_bfs(is_sink, sources, args.max_depth)
    found = found[np.lexsort(found.T[1:])]  # by source index, then depth, then sink
    start, sink, depth, index = found.T
    paths = {}
    if args.paths:
        offsets, nodes = graph.paths(found)
        paths["path"] = lists_of(offsets, file.ids.ids_of(nodes))

    def details() -> list[str]:
        count = len(found) if args.paths and args.output is None else min(_SHOWN_ROWS, len(found))
        routes = found[:count, :2]
        if args.paths:
            routes = np.split(nodes[: offsets[count]], offsets[1:count])
        rows = zip(routes, depth[:count], strict=False)
        lines = [f"{ARROW.join(_printable(file, route))}: depth {steps}" for route, steps in rows]
        return _listing(lines, len(found))

    return Result(
        {"sources": len(sources), "sinks": len(np.unique(sinks)), "findings": len(found)},
        lambda: {
            "source": file.ids.ids_of(start),
            "sink": file.ids.ids_of(sink),
            "depth": from_numpy(depth),
            "source_index": from_numpy(index),
            **paths,
        },
        details,
        lambda: {"paths": paths["path"].to_pylist()} if paths else {},
    )


_COMMANDS = {
    "components": (
        _components,
        "find the connected components, ignoring direction",
        "each node and the least id in its component",
    ),
    "bfs": (
        _bfs,
        "find the depth of each node from one",
        "each node reached, or on the path to --target, and its depth",
    ),
    "sinks": (
        _sinks,
        "find the sinks that each of several sources reaches",
        "the source, sink, depth and source index of each finding",
    ),
}
"""Each command's job, its summary, and the rows that `--output` gets."""


def _graph(file: GraphFile, args: argparse.Namespace) -> Graph:
    from vyre.primitives import Graph

    symmetric = file.symmetric or args.undirected
    return Graph.from_edges(
        file.edge_a, file.edge_b, file.nodes, symmetric, args.backend, comm=args.comm
    )


def _printable(file: GraphFile, nodes: np.ndarray[Any, Any]) -> list[str]:
    """The nodes' ids, with any control character spelled out so that no terminal obeys it."""
    ids = map(str, file.ids.ids_of(nodes).to_pylist())
    return [id_ if id_.isprintable() else repr(id_) for id_ in ids]


def _listing(shown: list[str], total: int) -> list[str]:
    more = total - len(shown)
    return [*shown, f"and {more:,} more; --output writes them all"] if more else shown


@contextmanager
def _progress_bar(name: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that appears only on a terminal, once the read has proved long."""
    if not sys.stderr.isatty():
        yield lambda done, size: None
        return
    from tqdm import tqdm

    with tqdm(desc=name, unit="B", unit_scale=True, delay=_QUIET_SECONDS, leave=False) as bar:

        def show(done: int, size: int) -> None:
            bar.total = size
            bar.update(done - bar.n)

        yield show


def _start(backend: str) -> Any:
    """Open the device, and import the compiler, which takes as long as a large file's read."""
    device = vyre.get_device(backend)
    from vyre.primitives import connected_components  # noqa: F401

    return device


def _read_while_starting(args: argparse.Namespace) -> tuple[GraphFile, Any]:
    """The file and the device. The device starts meanwhile, and its failure ends the read."""
    with ThreadPoolExecutor(1) as pool, _progress_bar(Path(args.file).name) as show:
        device = pool.submit(_start, args.backend)

        def on_progress(done: int, size: int) -> None:
            show(done, size)
            if device.done():
                device.result()

        return read_graph(args.file, on_progress=on_progress, **_reading(args)), device.result()


def _read_together(args: argparse.Namespace, team: Team) -> tuple[GraphFile, Any]:
    from vyre.primitives import read_share

    device = vyre.get_device(args.backend, comm=team)
    return read_share(args.file, team, **_reading(args)), device


def _reading(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: vars(args)[name] for name in ("format", "columns", "header", "text_ids")}
    return given | {"weights": False}


def _run(args: argparse.Namespace, team: Team | None) -> None:
    args.comm, prints = team, team is None or team.rank == 0
    for option in ("paths", "target") if team else ():
        if vars(args).get(option) not in (None, False):
            cause, fix = f"--{option} does not work with {FLAG}", "find the paths in one process."
            raise InputError(cause, code="E-OPTION", fix=fix)
    if prints and args.output is not None:  # checked first, so that a bad name costs no read
        writer_for(args.output)
        _check_not_an_input(args, team.size if team else 0)
        check_output(args.output)
    try:
        file, device = _read_together(args, team) if team else _read_while_starting(args)
        result = args.job(file, args)
    except MemoryError:
        raise InputError(
            "there is not enough memory for the graph",
            code="E-LIMIT",
            fix="check the sizes in the file's header, or use a larger machine.",
            place=SourceLocation(args.file),
        ) from None
    edges = sum(team.gather("counting edges", file.edges)) if team else file.edges
    if not prints:
        return
    if args.output is not None:
        with output_file(args.output) as stream:
            writer_for(args.output)(result.table(), stream)
    figures = {"nodes": file.nodes, "edges": edges, **result.figures}
    if args.json:
        where = {"backend": device.backend, "device": device.name}
        print(json.dumps(figures | result.paths() | where))
        return
    for name, figure in figures.items():
        print(f"{name + ':':<12}{figure:,}")
    print(f"{'backend:':<12}{device.backend} ({device.name})")
    for line in result.details():
        print(f"  {line}")


def _check_not_an_input(args: argparse.Namespace, ranks: int) -> None:
    inputs = [vars(args)[name] for name in ("file", "sources", "sinks") if name in args]
    inputs += [args.file.replace("{rank}", str(rank)) for rank in range(ranks)]
    if os.path.realpath(args.output) in map(os.path.realpath, inputs):
        raise InputError(
            "the output would replace an input",
            code="E-OUTPUT",
            fix="give --output another name.",
            place=SourceLocation(args.output),
        )


def _depth(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 10 and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2^32 - 1")
    return int(text)


def _add_command(
    commands: Any, name: str, job: Callable[..., Result], summary: str, rows: str
) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}. Weights are ignored."
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description
    )
    parser.set_defaults(job=job)
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="an edge list, CSV, Parquet, Matrix Market, DIMACS or METIS; also as .gz, .bz2 or .xz",
    )
    add(
        "--backend",
        choices=("auto", "reference", "cpu", "cuda", "wgsl", "spirv"),
        default="auto",
        help="where to run (default: auto, which is CUDA, else a hardware GPU, else the CPU)",
    )
    add("-o", "--output", metavar="FILE", help=f"write {rows}, as .csv, .json or .npy")
    add("--json", action="store_true", help="print the figures as one JSON object")
    add(
        FLAG,
        action="store_true",
        help="under mpiexec, share the edges among the ranks; {rank} in FILE gives each its own",
    )
    reading = parser.add_argument_group("reading FILE, where its contents do not settle it")
    add = reading.add_argument
    add("--format", choices=FORMATS, help="`edges` is an edge list with any separator")
    add(
        "--columns",
        metavar="FROM,TO",
        type=lambda text: [column.strip() for column in text.split(",")],
        help="the two columns of ids, by name or by position from 1",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns",
    )
    add(
        "--text-ids",
        action="store_true",
        help="take every id as it is written, even -1, 2.5, #tag, NULL or a word among numbers",
    )
    return parser


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="vyre-graph", description="Run a graph primitive on a file, and report its own ids."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _, bfs, sinks = (_add_command(commands, name, *row) for name, row in _COMMANDS.items())
    bfs.add_argument("--source", metavar="ID", required=True, help="the id to start from")
    bfs.add_argument("--target", metavar="ID", help="show a shortest path to this id")
    sinks.add_argument("--paths", action="store_true", help="show a shortest path for each finding")
    for name, what in (("--sources", "to start from"), ("--sinks", "to look for")):
        sinks.add_argument(name, metavar="FILE", required=True, help=f"the ids {what}, one a line")
    sinks.add_argument(
        "--max-depth",
        metavar="N",
        type=_depth,
        required=True,
        help="report sinks at distances 1 to N - 1: N itself is excluded",
    )
    for search in (bfs, sinks):
        search.add_argument(
            "--undirected",
            action="store_true",
            help="follow edges both ways (default: as written, unless the file is symmetric)",
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return run_anywhere(_parser().parse_args, _run, argv)


if __name__ == "__main__":
    sys.exit(main())
