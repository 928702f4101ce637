"""`vyre-run`: compile a program and launch it on arrays from files."""

from __future__ import annotations

import argparse
import inspect
import re
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

import vyre
from vyre.common.errors import InputError, SourceLocation, warn
from vyre.dialects.interface import CALLER_BUFFERS, Argument, Role
from vyre.dialects.symbols import keep_entry
from vyre.passes.analysis.profile import Profile
from vyre.passes.optimize.optimize import OptimizePass
from vyre.tools.console import ArgumentParser, check_output, output_file
from vyre.tools.opt import catalog
from vyre.tools.ranks import FLAG, run_anywhere
from vyre.tools.scripts import is_script, kernel_named

if TYPE_CHECKING:
    from vyre.runtime.team import Team

_RAW_SUFFIXES = (".bin", ".raw")
_LEVEL_HELP = "by default 2; but 0 if -p has vyre-optimize, or to profile the program as written"


def _extent(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,20}( *[,x] *[0-9]{1,20}){0,2}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not one to three counts, such as 4 or 8,8")
    return tuple(map(int, re.findall(r"[0-9]+", text)))


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,20}( *[,x] *[0-9]{1,20})*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape, such as 4 or 8,8")
    return tuple(map(int, re.findall(r"[0-9]+", text)))


def _group(text: str) -> tuple[int, list[list[int]]]:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,9})=([0-9]{1,9}([,:][0-9]{1,9})*)", text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an id above 0 and ranks, as in 1=0,1:2,3"
        )
    return int(match[1]), [list(map(int, part.split(","))) for part in match[2].split(":")]


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="vyre-run", description="Compile a program and launch it once.")
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a .mlir, .vir or .vyre file, or FILE.py:KERNEL")
    add("--entry", metavar="NAME", help="the kernel or the function to run, of several")
    add("--backend", default="auto", help="auto (the default), cuda, wgsl, spirv, cpu or reference")
    add(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a buffer's .npy or raw .bin file, or a scalar's number; or F.npz for all its arrays",
    )
    add("-o", "--output", metavar="F.npz", help="write the writable buffers; else they are printed")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--grid", type=_extent, metavar="X[,Y[,Z]]", help="in workgroups")
    size.add_argument("--threads", type=_extent, metavar="X[,Y[,Z]]", help="in threads")
    size.add_argument("--shape", type=_shape, metavar="N[,M…]", help="a thread for each index")
    add("--workgroup", type=_extent, metavar="X[,Y[,Z]]", help="of a gpu.func that gives none")
    add("-p", "--passes", default="", help="passes to run before the default pipeline")
    add("--load", metavar="FILE.py", action="append", default=[], help=catalog.LOAD_HELP)
    catalog.add_edit_options(parser)
    add("-O", "--opt-level", type=int, choices=(0, 1, 2), help=_LEVEL_HELP)
    add("--fast-math", action="store_true", help="allow the hardware's shortcuts")
    add("--sanitize", action="store_true", help="fail on a data race; runs on the reference")
    add(
        "--profile",
        nargs="?",
        const="",
        metavar="F.json",
        help="print what each line costs, and save the profile if named; runs on the reference",
    )
    add(
        "--pipeline-of",
        choices=("cuda", "wgsl", "spirv"),
        help="with --profile, count the code that this backend would get; it needs no device",
    )
    add("--compare", nargs=2, metavar="F.json", help="compare two saved profiles, and stop")
    add("--time", action="store_true", help="also report the median device time of a launch")
    add(FLAG, action="store_true", help="run on all of mpiexec's ranks; names may hold {rank}")
    add(
        "--group",
        action="append",
        default=[],
        type=_group,
        metavar="ID=0,1:2,3",
        help="with --distributed, how the collectives of a group id divide the ranks",
    )
    add("--list-devices", action="store_true", help="list the devices here, and stop")
    return parser


def _load_arrays(file: str) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array of a `.npy` file, or those of a `.npz` file. Nothing is unpickled."""
    try:
        with Path(file).open("rb") as stream:
            if stream.peek(2).startswith(b"PK"):
                with np.load(stream, allow_pickle=False) as archive:
                    return {name: _native(archive[name]) for name in archive}
            return _native(np.lib.format.read_array(stream, allow_pickle=False))
    except OSError as error:
        raise _unreadable(file, error.strerror or str(error)) from None
    except Exception as error:  # NumPy, zipfile and zlib each have their own errors
        raise _unreadable(file, f"it is not a NumPy file of numbers ({error})") from None


def _native(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _unreadable(file: str, cause: str) -> InputError:
    return InputError(
        f"cannot read the input: {cause}",
        code="E-INPUT",
        fix="name a file that `numpy.save` wrote, or raw little-endian bytes as .bin.",
        place=SourceLocation(file),
    )


def _buffer(argument: Argument, file: str) -> NDArray[Any] | bytes:
    if Path(file).suffix.lower() in _RAW_SUFFIXES:
        try:
            return Path(file).read_bytes()
        except OSError as error:
            raise _unreadable(file, error.strerror or str(error)) from None
    found = _load_arrays(file)
    if not isinstance(found, dict):
        return found
    if argument.name not in found:
        raise _unreadable(file, f"it has no array named {argument.name!r}")
    return found[argument.name]


def _scalar(argument: Argument, text: str) -> Any:
    if Path(text).suffix.lower() in (".npy", ".npz"):
        return _buffer(argument, text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for read in (float,) if "float" in argument.dtype else (int, lambda t: int(t, 0), float):
        with suppress(ValueError):
            return read(text)
    raise InputError(
        f"the scalar `{argument.name}` is given {text!r}, which is not a number",
        code="E-INPUT",
        fix=f"write a value of {argument.dtype}, as in `--input {argument.name}=1`.",
    )


def _inputs(options: Sequence[str], arguments: Sequence[Argument]) -> dict[str, Any]:
    """The values of the `--input` options, by name."""
    given = [a for a in arguments if a.role in (*CALLER_BUFFERS, Role.SCALAR)]
    inputs: dict[str, Any] = {}
    for option in options:
        named = [a for a in given if option.startswith(f"{a.name}=")]
        if named:
            argument = max(named, key=lambda a: len(a.name))
            read = _scalar if argument.role is Role.SCALAR else _buffer
            found = {argument.name: read(argument, option[len(argument.name) + 1 :])}
        elif "=" not in option and isinstance(archive := _load_arrays(option), dict):
            found = {**archive}
        else:
            names = ", ".join(a.name for a in given if a.role is not Role.OUTPUT)
            raise InputError(
                f"`--input {option}` names no argument of the kernel",
                code="E-INPUT",
                fix=f"write NAME=VALUE, with one of {names}." if names else "give no inputs.",
            )
        if twice := found.keys() & inputs.keys():
            raise InputError(
                f"the input `{min(twice)}` is given twice", code="E-INPUT", fix="give it once."
            )
        inputs |= found
    return inputs


def _save(outputs: Mapping[str, NDArray[Any]], file: str, stream: IO[bytes]) -> None:
    if Path(file).suffix.lower() != ".npy":
        # `numpy.savez` takes names as keywords, and so cannot write a buffer named `file`.
        with zipfile.ZipFile(stream, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    elif len(outputs) == 1:
        np.save(stream, next(iter(outputs.values())))
    else:
        raise InputError(
            f"a .npy file holds one array, and the kernel has {len(outputs)} outputs",
            code="E-OUTPUT",
            fix="name a .npz file.",
            place=SourceLocation(file),
        )


def _communicators(args: argparse.Namespace, team: Team) -> dict[int, Any]:
    """The ranks of each group id. A rank that `--group` leaves out is alone in its group."""
    team.meet("dividing the ranks", {"--group": args.group})
    groups: dict[int, Any] = {0: team}
    for group, parts in args.group:
        named = [rank for part in parts for rank in part]
        if group in groups or len(set(named)) < len(named) or max(named) >= team.size:
            raise InputError(
                f"`--group {group}` is given twice, repeats a rank, or names one past the last",
                code="E-GROUP",
                fix=f"give it once, with each of the ranks 0 to {team.size - 1} at most once.",
            )
        own = next((part for part in parts if team.rank in part), [team.rank])
        groups[group] = team.comm.Split(own[0], own.index(team.rank))
    return groups


def _take_own_names(args: argparse.Namespace, team: Team) -> None:
    """Fill in `{rank}`. An output whose name lacks it is rank 0's."""
    if team.rank and "{rank}" not in (args.output or ""):
        args.output = None

    def own(name: str | None) -> str | None:
        return name and name.replace("{rank}", str(team.rank))

    args.file, args.output, args.profile = map(own, (args.file, args.output, args.profile))
    args.input = list(map(own, args.input))


def _warn_of_lost_outputs(outputs: Mapping[str, NDArray[Any]], saves: bool, team: Team) -> None:
    own = [zlib.crc32(np.ascontiguousarray(array).data) for array in outputs.values()]
    first, *others = team.gather("comparing outputs", own)
    if not saves and others[team.rank - 1] != first:
        warn(
            "the ranks' outputs differ, and only rank 0's are saved",
            code="W-RANK-OUTPUT",
            fix="put {rank} in the output's name.",
        )


def _shown(name: str, array: NDArray[Any], prefix: str) -> str:
    printable = name if name.isprintable() else repr(name)
    label = f"{prefix}{printable}: {array.dtype}{list(array.shape)} = "
    return label + np.array2string(array, 100, separator=", ", floatmode="unique", prefix=label)


def _options(args: argparse.Namespace, steps: catalog.Catalog) -> dict[str, Any]:
    """How to compile: the passes of `-p`, and then the default pipeline, with the edits."""
    passes, level = catalog.parse_passes(args.passes, steps), args.opt_level
    if args.profile is None and not (passes or args.edits):
        return {"opt_level": 2 if level is None else level, "fast_math": args.fast_math}
    is_watched = args.sanitize or args.profile is not None
    if level is None:
        is_as_written = is_watched and not (args.pipeline_of or args.edits)
        level = 0 if is_as_written or any(isinstance(step, OptimizePass) for step in passes) else 2
    backend = args.pipeline_of or ("reference" if is_watched else args.backend)
    default = vyre.Pipeline.default(backend, level, fast_math=args.fast_math)
    pipeline = vyre.Pipeline([*passes, *default], default.backend)
    for edit in args.edits:
        pipeline = edit.apply(pipeline, catalog.parse_passes(edit.passes, steps))
    return {"pipeline": pipeline}


def _sizes(args: argparse.Namespace, kernel: Any) -> dict[str, Any]:
    """The options that size the launch. Each kind of kernel takes its own."""
    given = {name: vars(args)[name] for name in ("grid", "threads", "shape", "workgroup")}
    given = {name: value for name, value in given.items() if value is not None}
    if unused := sorted(given.keys() - inspect.signature(kernel.run).parameters.keys()):
        cause = f"--{unused[0]} has no effect on `{kernel.interface.name}`"
        raise InputError(cause, code="E-OPTION", fix="leave it out.")
    return given


def _as_written(args: argparse.Namespace, program: ModuleOp, inputs: Any, comm: Any) -> Profile:
    """A profile of the unoptimised program, whose sites are those that can guide the optimiser."""
    kernel = vyre.compile(
        program, fast_math=args.fast_math, profile=(profile := Profile()), comm=comm
    )
    with redirect_stdout(StringIO()):
        kernel.run(inputs, **_sizes(args, kernel))
    return profile


def _run(args: argparse.Namespace, team: Team | None) -> None:
    prints, prefix = not args.output, f"rank {team.rank}: " if team and team.size > 1 else ""
    if args.list_devices:
        for device in vyre.list_devices():
            chosen = " (auto)" if device is vyre.get_device() else ""
            print(f"{prefix}{device.backend:<10} {device.name}{chosen}")
        return
    if args.compare:
        before, after = map(Profile.load, args.compare)
        print(before.compare(after))
        return
    if team:
        _take_own_names(args, team)
    options = _options(args, catalog.load_files(args.load))
    program = kernel_named(args.file) if is_script(args.file) else vyre.load(args.file)
    if args.entry is not None:
        keep_entry(program, args.entry)
    profile = None if args.profile is None else Profile()
    comm = team and _communicators(args, team)
    kernel = vyre.compile(
        program, args.backend, sanitize=args.sanitize, profile=profile, comm=comm, **options
    )
    inputs = _inputs(args.input, kernel.interface.arguments)
    if args.output:
        check_output(args.output)
    outputs = kernel.run(inputs, **_sizes(args, kernel))
    lines, table = [], []
    if profile is not None:
        table = [prefix + row for row in str(profile).splitlines()]
    if profile is not None and args.profile:
        if args.opt_level and not (args.passes or args.edits or args.pipeline_of):
            profile.take_sites(_as_written(args, program, inputs, comm))
        profile.save(args.profile)
    if args.time:
        seconds = kernel.time(inputs, **_sizes(args, kernel))
        lines.append(f"{prefix}device time: {seconds * 1e3:.4g} ms")
    if prints:
        lines += [_shown(name, array, prefix) for name, array in outputs.items()]
    elif team:
        _warn_of_lost_outputs(outputs, bool(args.output), team)
    with ExitStack() as files:
        if args.output:
            stream = files.enter_context(output_file(args.output))
            _save(outputs, args.output, stream)
            stream.flush()
        if team:  # No file takes its name before all are written.
            lines = [line for part in team.gather("writing outputs", lines) for line in part]
            table = [row for part in team.gather("printing profiles", table) for row in part]
    if not team or not team.rank:
        print(f"backend: {kernel.backend} ({kernel.device.name})", file=sys.stderr)
        for line in lines:
            print(line)
        for row in table:  # Scripts that save a profile read only results on standard output.
            print(row, file=sys.stderr if args.profile else sys.stdout)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(words)
    if args.file is None and args.profile and not args.profile.endswith(".json"):
        args.file, args.profile = args.profile, ""  # `vyre-run --profile FILE` names the program.
    if args.file is None and not (args.list_devices or args.compare):
        parser.error("name a program's file, or ask for --list-devices")
    if args.compare and (args.file or args.profile is not None):
        parser.error("--compare takes two saved profiles, and runs no program")
    if args.pipeline_of and args.profile is None:
        parser.error("--pipeline-of needs --profile")
    if args.group and not args.distributed:
        parser.error(f"--group needs {FLAG}")
    if args.distributed and args.profile and "{rank}" not in args.profile:
        parser.error("each rank makes a profile, so the name needs {rank}")
    return args


def main(arguments: Sequence[str] | None = None) -> int:
    return run_anywhere(_parse, _run, arguments)


if __name__ == "__main__":
    sys.exit(main())
