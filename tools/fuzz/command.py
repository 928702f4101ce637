"""The command line of `vyre-fuzz`."""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

import vyre
from vyre.backends.registry import BACKENDS
from vyre.common.errors import DeviceError, InputError, SourceLocation
from vyre.tools.console import ArgumentParser, output_file, run_command
from vyre.tools.fuzz import tiles
from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.compare import Comparison, routes_of
from vyre.tools.fuzz.generate import generate
from vyre.tools.fuzz.insertions import Insertions
from vyre.tools.fuzz.shrink import shrink
from vyre.tools.opt.catalog import LOAD_HELP, EditOption, add_edit_options, load_files

_SEEDS_AHEAD = 64
"""For each worker: enough to keep the others busy while one shrinks a failure."""


@dataclass(frozen=True)
class Options:
    """What a worker needs, in a form that can be sent to it."""

    backends: tuple[str, ...]
    levels: tuple[int, ...]
    files: tuple[str, ...]
    passes: str
    edits: tuple[EditOption, ...]
    random_steps: int
    size: int
    each_pass: bool
    shrinks: bool
    tiles: bool


class Report(NamedTuple):
    """What became of one case."""

    runs: int = 0
    declined: int = 0
    changed_by: frozenset[str] = frozenset()
    """The user's passes that changed its IR on some route."""
    problem: str = ""
    text: str = ""
    """The file to save, if there is a problem."""


@cache
def _insertions(options: Options) -> Insertions:
    routes, catalog = routes_of(options.backends, options.levels), load_files(options.files)
    return Insertions(routes, catalog, options.passes, options.edits, options.random_steps)


def _examine(case: Case, options: Options) -> Report:
    comparison, changed_by = Comparison(case), set[str]()
    if not comparison.is_valid:
        problem = f"the reference: {comparison.expected.error}"
        return Report(problem=problem, text=case.text(problem))
    routes = _insertions(options).routes(case.seed, changed_by)
    failures = (comparison.check(route, each_pass=options.each_pass) for route in routes)
    failure = next(filter(None, failures), None)
    report = Report(len(routes), len(comparison.declined), frozenset(changed_by))
    if failure is None:
        return report
    if options.shrinks:
        case = shrink(case, failure)
        failure = Comparison(case).check(failure.route) or failure
    return report._replace(problem=str(failure), text=case.text(str(failure)))


def _try_seed(seed: int, options: Options) -> Report:
    if options.tiles:
        problem, declined = tiles.examine(program := tiles.generate(seed), options.backends)
        return Report(len(options.backends), declined, problem=problem, text=program.source)
    case = generate(seed, options.size)
    return _examine(replace(case, seed=seed) if options.random_steps else case, options)


def _reports(seeds: range, options: Options, jobs: int) -> Iterator[Report]:
    if jobs == 1:
        yield from (_try_seed(seed, options) for seed in seeds)
        return
    # A forked child cannot use its parent's GPU.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        # `pool.map` would submit every seed before it gave the first report.
        submitted = (pool.submit(_try_seed, seed, options) for seed in seeds)
        pending = deque(islice(submitted, _SEEDS_AHEAD * jobs))
        while pending:
            yield pending.popleft().result()
            pending.extend(islice(submitted, 1))
    except BrokenProcessPool:
        raise DeviceError(
            "a worker died, which is most likely a crash in a driver",
            code="E-DRIVER",
            fix="run the seeds after those counted with `--jobs 1` to find the program.",
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _save(report: Report, path: Path) -> None:
    with output_file(path) as stream:
        stream.write(report.text.encode())
    tqdm.write(f"{path}: {report.problem}")
    sys.stdout.flush()


def _fuzz(args: argparse.Namespace, options: Options) -> int:
    seeds, start = range(args.seed, args.seed + args.count), time.perf_counter()
    tried = failed = runs = declined = 0
    changes = Counter[str]()
    reports = zip(seeds, _reports(seeds, options, args.jobs), strict=True)
    try:
        for seed, report in tqdm(reports, total=len(seeds), disable=None, leave=False):
            tried, runs, declined = tried + 1, runs + report.runs, declined + report.declined
            changes.update(report.changed_by)
            failed += bool(report.problem)
            if report.problem:
                _save(report, args.output / f"seed-{seed}.{'py' if options.tiles else 'mlir'}")
            if failed == args.max_failures:
                break
    finally:  # a long run that is interrupted still says how far it came
        print(
            f"{tried - failed:,} of {tried:,} programs agree on {', '.join(options.backends)}"
            f" ({declined:,} of {runs:,} runs declined) in {time.perf_counter() - start:.0f} s"
        )
        for name in () if options.tiles else _insertions(options).names:
            warning = "" if changes[name] else ", so they say nothing about it"
            print(f"`{name}` changed {changes[name]:,} of {tried:,} programs{warning}")
    return int(failed > 0)


def _replay(files: Sequence[str], options: Options) -> int:
    failed = False
    for file in files:
        problem = _examine(Case.load(file), options).problem
        print(f"{file}: {problem or 'agrees'}")
        failed |= bool(problem)
    return int(failed)


def _run(args: argparse.Namespace) -> int:
    if args.show:
        shown = tiles.generate(args.seed).source if args.tiles else None
        print(shown or generate(args.seed, args.size).text(), end="")
        return 0
    if not args.output.is_dir():
        fix = "create it, or name another with `--output`."
        place = SourceLocation(str(args.output))
        raise InputError("there is no such folder", code="E-OUTPUT", fix=fix, place=place)
    backends = args.backend or sorted(device.backend for device in vyre.list_devices())
    backends += ["sm80", "sm90"] if args.tiles and not args.backend else []
    options = Options(
        backends=tuple(dict.fromkeys(backends)),
        levels=tuple(args.opt_level or (0, 2)),
        files=tuple(args.load),
        passes=",".join(args.passes),
        edits=tuple(args.edits),
        random_steps=args.random_steps,
        size=args.size,
        each_pass=args.each_pass,
        shrinks=not (args.no_shrink or args.replay),
        tiles=args.tiles,
    )
    if options.tiles:  # A missing device or a bad option is an error, not a failing program.
        for backend in filter(BACKENDS.__contains__, backends):
            vyre.get_device(backend)
    else:
        _insertions(options)
    return _replay(args.replay, options) if args.replay else _fuzz(args, options)


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is less than {least}")
        return int(text)

    return integer


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="vyre-fuzz",
        description="Run random programs through every pass and backend, and compare the results.",
    )
    add, positive = parser.add_argument, _at_least(1)
    add("--replay", nargs="+", metavar="FILE", help="replay these saved cases instead")
    add("--tiles", action="store_true", help="run programs of tiles, and compare them with NumPy")
    add("--seed", type=_at_least(0), default=0, help="the first program's seed (default: 0)")
    add("--count", type=positive, default=100, help="how many programs (default: 100)")
    add("--size", type=positive, default=10, help="about how many statements (default: 10)")
    add(
        "--backend",
        action="extend",
        nargs="+",
        choices=[*BACKENDS, *tiles.SIMULATED],
        help="the backends to compare (default: all that have a device)",
    )
    add(
        "--opt-level",
        action="extend",
        nargs="+",
        type=int,
        choices=(0, 1, 2),
        help="the levels to compile at (default: 0 2)",
    )
    add("--jobs", "-j", type=positive, default=1, help="how many processes (default: 1)")
    add("--load", action="append", default=[], metavar="FILE.py", help=LOAD_HELP)
    add(
        "--pass",
        "-p",
        action="append",
        default=[],
        dest="passes",
        metavar="NAME",
        help="a pass or pattern to run just after lowering, or at random steps",
    )
    add(
        "--random-steps",
        nargs="?",
        type=positive,
        const=1,
        default=0,
        metavar="N",
        help="put each --pass after N random steps of each pipeline (1 if N is left out)",
    )
    add_edit_options(parser)
    add("--each-pass", action="store_true", help="compare after every pass, not only to blame one")
    add(
        "--output",
        "-o",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where failures are saved (default: here)",
    )
    add("--max-failures", type=positive, default=10, help="stop after so many (default: 10)")
    add("--no-shrink", action="store_true", help="save failures as they were generated")
    add("--show", action="store_true", help="print the program of the seed, and run nothing")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = (parser := _parser()).parse_args(argv)
    if args.random_steps and not args.passes:
        parser.error("--random-steps needs a --pass")
    others = "replay", "load", "passes", "edits", "opt_level", "size", "each_pass"
    if args.tiles and any(vars(args)[name] != parser.get_default(name) for name in others):
        parser.error("--tiles runs the default pipeline on the programs of seeds")
    if not args.tiles and tiles.SIMULATED.keys() & (args.backend or ()):
        parser.error("a simulated backend needs --tiles")
    return run_command(lambda: _run(args))
