"""`vyre-reduce`: shrink a program for as long as a command succeeds on it."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from tqdm import tqdm
from xdsl.dialects.builtin import ModuleOp

import vyre
from vyre.common.errors import InputError, Note, SourceLocation, VyreError
from vyre.frontends.load import decode, parse_file, read_file
from vyre.passes.analysis.uniformity.barriers import CheckBarriersPass
from vyre.passes.lower.lower import LowerPass
from vyre.runtime.compile.pass_manager import run_passes
from vyre.tools.console import ArgumentParser, check_output, output_file, run_command
from vyre.tools.fuzz.case import launch_comments
from vyre.tools.opt.catalog import LOAD_HELP, load_files
from vyre.tools.scripts import is_script, kernel_named
from vyre.tools.shrink import Shrinker

_CHECKS = (LowerPass(), CheckBarriersPass())
"""What validates a program. Each candidate gets as far through these as the input does."""
_LONGEST_TIMEOUT = 1_000_000
_QUOTED_BYTES = 1000


def _checks_passed(module: ModuleOp) -> int:
    copy = module.clone()
    for passed, check in enumerate(_CHECKS):
        try:
            with warnings.catch_warnings(action="ignore"):
                run_passes([check], copy)
        except VyreError:
            return passed
    return len(_CHECKS)


@dataclass
class _Test:
    """The user's command, and the file that it is given. That has the format of the output."""

    command: str
    file: Path
    timeout: float | None
    comments: str
    best: bytes = b""
    """The last file that passed."""
    runs: int = 0
    timeouts: int = 0
    _failed: set[bytes] = field(default_factory=set)

    def encode(self, module: ModuleOp) -> bytes:
        if self.file.suffix == ".vir":
            return vyre.to_wire(module)
        if self.file.suffix == ".vyre":
            return vyre.to_envelope(module).encode()
        return f"{self.comments}{module!s}\n".encode()

    def status(self, data: bytes, output: IO[bytes] | int = subprocess.DEVNULL) -> int | None:
        """The command's exit status, or `None` if it ran out of time. Its children end with it."""
        with output_file(self.file) as stream:
            stream.write(data)
        self.runs += 1
        words = ["/bin/sh", "-c", f'{self.command} "$1"', "sh", str(self.file)]
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        ) as process:
            try:
                return process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                self.timeouts += 1
                return None
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

    def require(self, module: ModuleOp, name: str) -> None:
        """Refuse an input of which the test does not hold, and derive the default timeout."""
        data, start = self.encode(module), time.perf_counter()
        with TemporaryFile() as output:
            if (status := self.status(data, output)) == 0:
                self.best = data
                self.timeout = self.timeout or 5 + 5 * (time.perf_counter() - start)
                return
            output.seek(max(0, output.seek(0, os.SEEK_END) - _QUOTED_BYTES))
            printed = output.read().decode(errors="replace").strip()
        ending = f"ran for over {self.timeout:g} s" if status is None else f"exited with {status}"
        raise InputError(
            f"the test does not hold of the input: `{self.command} FILE` {ending}",
            code="E-TEST",
            fix="raise `--timeout`."
            if status is None
            else "make the command exit with 0 on the input as `vyre-opt FILE` prints it.",
            place=SourceLocation(name),
            notes=[Note(f"it printed: {printed}")] if printed else [],
        )

    def holds(self, module: ModuleOp) -> bool:
        try:
            data = self.encode(module)
        except VyreError:  # A blob cannot hold it.
            return False
        if (digest := sha256(data).digest()) not in self._failed and self.status(data) == 0:
            self.best = data
            return True
        self._failed.add(digest)
        return False


def _read(name: str) -> tuple[ModuleOp, str]:
    """The program, and the comments that give its launch if it is a case of the fuzzer."""
    if is_script(name):
        return kernel_named(name), ""
    kind, data = read_file(name)
    module = parse_file(kind, data, name)
    return module, launch_comments(decode(data, name)) if kind == "mlir" else ""


def _count(module: ModuleOp) -> int:
    return sum(1 for _ in module.body.walk())


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, which kills the test. Its process group gets neither signal."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _shrink(module: ModuleOp, test: _Test) -> int:
    """Leave the result in `test.best`, and return the exit status."""
    checks, status = _checks_passed(module), 0

    def holds(candidate: ModuleOp) -> bool:
        progress.set_postfix(ops=_count(shrinker.best), refresh=False)
        progress.update()
        return _checks_passed(candidate) >= checks and test.holds(candidate)

    shrinker = Shrinker(module, holds)
    try:
        with tqdm(unit=" candidates", disable=None, leave=False) as progress:
            shrinker.run()
    except KeyboardInterrupt:
        status = 130
    print(
        f"{'interrupted: ' if status else ''}{_count(module):,} ops reduced to"
        f" {_count(shrinker.best):,} in {test.runs:,} tests ({test.timeouts:,} timed out)",
        file=sys.stderr,
    )
    return status


def _run(args: argparse.Namespace) -> int:
    load_files(args.load)
    module, comments = _read(args.file)
    if args.output != "-":
        check_output(args.output)
    suffix = Path(args.output).suffix.lower()
    name = "candidate" + (suffix if suffix in (".vir", ".vyre") else ".mlir")
    with _terminating_as_interrupt(), TemporaryDirectory(prefix="vyre-reduce-") as folder:
        test = _Test(args.test.strip(), Path(folder, name), args.timeout, comments)
        test.require(module, args.file)
        status = _shrink(module, test)
    if args.output == "-":
        sys.stdout.buffer.write(test.best)
    else:
        with output_file(args.output) as stream:
            stream.write(test.best)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="vyre-reduce", description="Shrink a program while `COMMAND FILE` exits with 0."
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="a .mlir, .vir or .vyre file, or FILE.py:KERNEL")
    add("--test", required=True, metavar="COMMAND", help="a shell command; a file's name is added")
    add("-o", "--output", default="-", metavar="OUT", help="the result; else it is printed")
    add("--load", metavar="FILE.py", action="append", default=[], help=LOAD_HELP)
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="a test that takes longer fails (default: 5, and five times what the first took)",
    )
    args = parser.parse_args(arguments)
    if not args.test.strip():
        parser.error("--test needs a command")
    if args.timeout is not None and not 0 < args.timeout <= _LONGEST_TIMEOUT:
        parser.error(f"--timeout is above 0, and at most {_LONGEST_TIMEOUT:,} seconds")
    return run_command(lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
