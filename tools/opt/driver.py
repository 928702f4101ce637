"""The driver of `vyre-opt`. It takes `xdsl-opt`'s flags and registries, but not its main loop."""

from __future__ import annotations

import argparse
import dataclasses
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from io import BytesIO, StringIO
from os.path import realpath
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.targets.mlir import MLIRTarget
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.arg_spec import ArgSpec, ArgSpecConvertible, parse_spec
from xdsl.utils.exceptions import ShrinkException
from xdsl.utils.frontend import Frontend
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from vyre.backends.conversion import ConversionPass
from vyre.common.errors import (
    CompileError,
    Diagnostic,
    InputError,
    SourceLocation,
    VyreError,
    collect_warnings,
)
from vyre.dialects.registry import installed, make_context
from vyre.dialects.symbols import keep_entry
from vyre.dialects.verifier import verify
from vyre.frontends.load import decode, read_file, read_stream
from vyre.frontends.text import parse_text
from vyre.runtime.compile.pass_manager import run_passes
from vyre.runtime.compile.pipeline import Pipeline
from vyre.tools.console import ArgumentParser, output_file
from vyre.tools.opt import catalog
from vyre.tools.opt.expectations import Expectation, check_expectations, read_expectations
from vyre.tools.opt.formats import TARGETS, CodeTarget, VyreTarget
from vyre.tools.scripts import is_script, kernel_named, script_of

T = TypeVar("T", bound=ArgSpecConvertible)

_SEPARATOR = "// -----"
_ONLY_COMMENTS = re.compile(r"(?:\s|//.*)*+")
_LEVEL_HELP = "optimise target code after -p; by default 2, but 0 if -p has vyre-optimize"
# The flags that set an option of the target: of ours by the same name, and of xDSL's printer.
_TARGET_FLAGS = ("opt_level", "fast_math", "json")
_PRINTING_FLAGS = {
    "print_op_generic": "print_generic_format",
    "print_no_properties": "print_properties_as_attributes",
    "print_debuginfo": "print_debuginfo",
    "syntax_highlight": "syntax_highlight",
}
_OWN_HELP = {
    "input_file": "a .mlir, .vir or .vyre file, or FILE.py:KERNEL; else stdin",
    "--passes": "passes to run: 'one,other{option=value}'; see --list-passes",
    "--target": f"what to print: mlir (the default), {', '.join(TARGETS)}",
    "--disable-verify": "do not verify the IR as read, or after each pass",
    "--verify-diagnostics": "check expected-error comments; if none, print errors",
    "--version": "print the versions of vyre and xDSL",
}


class _OptionParser(ArgumentParser):
    """Gives the options that xDSL adds our own help."""

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        options["help"] = _OWN_HELP.get(names[-1], options.get("help"))
        return super().add_argument(*names, **options)


class VyreOptMain(xDSLOptMain):
    """Unlike its base, it shows no traceback and writes `-o` only when all went well."""

    def __init__(self, arguments: Sequence[str] | None = None) -> None:
        self.universe = installed()
        self.available_frontends = {**self.universe.all_frontends}
        self.available_passes = {**self.universe.all_passes}
        self.targets: dict[str, Callable[[], type[Target]]] = {**self.universe.all_targets}
        self.targets |= {name: partial(TARGETS.__getitem__, name) for name in TARGETS}
        self.available_targets = {**self.targets}
        parser = _OptionParser(prog="vyre-opt", description="Run passes on a vyre program.")
        self.register_all_arguments(parser)
        self.args = parser.parse_args(arguments)
        self._output, self._interfaces = BytesIO(), list[str]()
        self._expected: list[Expectation] = []
        self._produced: list[Diagnostic] = []

    @property
    def version_format(self) -> str:  # type: ignore[override]
        return f"vyre-opt {version('vyre')}, on xDSL {{xdsl_version}}"

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        add = arg_parser.add_argument
        add("-O", "--opt-level", type=int, choices=(0, 1, 2), help=_LEVEL_HELP)
        add("--fast-math", action="store_const", const=True, help="allow the hardware's shortcuts")
        add("--json", action="store_const", const=True, help="print a report as JSON")
        add("--entry", metavar="NAME", help="keep only this kernel, of a module with several")
        add("--interface", metavar="FILE", help="also write the launch interface, as JSON")
        add("--load", metavar="FILE.py", action="append", default=[], help=catalog.LOAD_HELP)
        add("--list-passes", action="store_true", help="list the passes and their options")
        add("--print-after-all", action="store_true", help="print the IR after every pass and step")
        catalog.add_edit_options(arg_parser)

    def execute(self) -> int:
        """Do what the arguments ask, and return the exit status."""
        steps = catalog.load_files(self.args.load)
        self.ctx = make_context()
        self.ctx.allow_unregistered = self.args.allow_unregistered_dialect
        if self.args.list_passes:
            steps, xdsl = {**self.available_passes, **steps}, XDSL_UNIVERSE.all_passes
            print(catalog.listing(steps, [n for n in steps if steps[n] is not xdsl.get(n)]), end="")
            return 0
        output, interface = self.args.output_file, self.args.interface
        if output and interface and realpath(output) == realpath(interface):
            cause = f"`-o` and `--interface` both name {interface}"
            raise InputError(cause, code="E-OUTPUT", fix="give each a file of its own.")
        passes, target = catalog.parse_passes(self.args.passes, steps), self._target()
        if isinstance(target, VyreTarget):
            passes += target.passes(passes)
        for edit in self.args.edits:
            passes = [*edit.apply(Pipeline(passes), catalog.parse_passes(edit.passes, steps))]
        if self.args.print_debuginfo:
            passes = [*Pipeline(passes).configured(ConversionPass, debuginfo=True)]  # type: ignore[type-abstract]
        if self.args.verify_diagnostics:
            warnings.showwarning = lambda message, *_: print(message)
        try:
            for index, read in enumerate(self._inputs()):
                self._write(f"{_SEPARATOR}\n" if index else "")
                process = partial(self._process, read, passes, target)
                if self._expected:
                    warned = collect_warnings(process)
                    self._produced += [warning.args[0] for warning in warned]
                else:
                    process()
        except CompileError as error:
            if not (self.args.shrink and isinstance(error.__cause__, ShrinkException)):
                raise
            print("Success, can shrink")
            return 0
        if self._expected:
            check_expectations(self._expected, self._produced)
        self._publish()
        if self.args.shrink:
            print("Failure, can't shrink")
        return int(self.args.shrink)

    def _target(self) -> Target:
        target = _configured("-t", self.args.target, "target", self.targets)
        options = {field.name for field in dataclasses.fields(target)}
        given = {flag: vars(self.args)[flag] for flag in _TARGET_FLAGS}
        changes: dict[str, Any] = {flag: v for flag, v in given.items() if v is not None}
        misplaced = sorted(changes.keys() - options)
        if self.args.interface and not isinstance(target, CodeTarget):
            misplaced.append("interface")
        if misplaced:
            needed = "binary" if misplaced[0] == "interface" else misplaced[0]
            fitting = (name for name, kind in TARGETS.items() if hasattr(kind, needed))
            raise InputError(
                f"--{misplaced[0].replace('_', '-')} has no effect on `-t {self.args.target}`",
                code="E-OPTION",
                fix=f"leave it out, or choose one of the targets {', '.join(fitting)}.",
            )
        return _with_printing_flags(dataclasses.replace(target, **changes), self.args)

    def _inputs(self) -> Iterator[Callable[[], ModuleOp]]:
        """For each piece of the input, a function that reads it."""
        name = self.args.input_file
        if name in (None, "-"):
            kind, data = _read_stdin(name := "<stdin>")
        elif self.args.frontend is None and is_script(name):
            if self.args.verify_diagnostics:
                file = script_of(name)
                source = read_file(file)[1].decode(errors="replace")
                self._expected = read_expectations(source, file, "#")
            yield partial(kernel_named, name)
            return
        else:
            kind, data = read_file(name)
            suffix = name.rpartition(".")[2]
            kind = suffix if kind == "mlir" and suffix in self.available_frontends else kind
        frontends = self.universe.all_frontends
        frontend = _configured("-f", self.args.frontend or kind, "frontend", frontends)
        if frontend.name != "mlir":
            yield partial(self._read, frontend, data, name)
            return
        implicit = not (self.args.no_implicit_module or vars(frontend)["no_implicit_module"])
        parse = partial(parse_text, name=name, context=self.ctx, implicit_module=implicit)
        text, line = decode(data, name), 1
        if self.args.verify_diagnostics:
            self._expected = read_expectations(text, name, "//")
        pieces = text.split(_SEPARATOR) if self.args.split_input_file else [text]
        for piece in pieces:
            if len(pieces) == 1 or not _ONLY_COMMENTS.fullmatch(piece):
                yield partial(parse, piece, first_line=line)
            line += piece.count("\n")

    def _read(self, frontend: Frontend, data: bytes, name: str) -> ModuleOp:
        try:
            return frontend.parse(self.ctx, BytesIO(data), name)
        except VyreError:
            raise
        except Exception as error:
            raise InputError(
                f"the frontend `{frontend.name}` cannot read this: {error}",
                code="E-SYNTAX",
                fix="mend the file, or choose its frontend with -f.",
                place=SourceLocation(name),
            ) from None

    def _process(
        self, read: Callable[[], ModuleOp], passes: list[ModulePass], target: Target
    ) -> None:
        is_printed = self.args.parsing_diagnostics
        try:
            module = read()
            is_printed = self.args.verify_diagnostics
            if not self.args.disable_verify:
                verify(module)
            if self.args.entry is not None:
                keep_entry(module, self.args.entry)
            self._apply(passes, module)
            self._write(self._render(target, module))
        except VyreError as error:
            if self._expected:
                self._produced += error.diagnostics
            elif is_printed:
                print(error)
            else:
                raise

    def _apply(self, passes: list[ModulePass], module: ModuleOp) -> None:
        def report(step: ModulePass, module: ModuleOp, seconds: float) -> None:
            if self.args.time_passes:
                print(f"Pass {step.name} took {seconds:.6f} seconds")
            is_between = self.args.print_between_passes and any(step is p for p in passes[:-1])
            if is_between or self.args.print_after_all:
                print(f"IR after {step.name}:")
                _with_printing_flags(MLIRTarget(), self.args).emit(self.ctx, module, sys.stdout)

        verify_each = not self.args.disable_verify
        run_passes(passes, module, context=self.ctx, verify_each=verify_each, after=report)

    def _render(self, target: Target, module: ModuleOp) -> str | bytes:
        if isinstance(target, CodeTarget) and self.args.interface:
            self._interfaces.append(target.binary(module).interface.to_json())
        if isinstance(target, VyreTarget):
            return target.render(module)
        try:
            target.emit(self.ctx, module, text := StringIO())
        except VyreError:
            raise
        except Exception as error:
            raise CompileError(
                f"the target `{target.name}` cannot print this module: {str(error)[:400]}",
                code="E-TARGET",
                fix=f"choose one of mlir, {', '.join(TARGETS)}.",
            ) from None
        return text.getvalue()

    def _write(self, output: str | bytes) -> None:
        data = output if isinstance(output, bytes) else output.encode()
        if self.args.output_file not in (None, "-"):
            self._output.write(data)
        elif isinstance(output, bytes) and sys.stdout.isatty():
            raise InputError(
                "this target is binary, and the output is a terminal",
                code="E-OUTPUT",
                fix="name a file with -o.",
            )
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(data)

    def _publish(self) -> None:
        """Write the files. If one cannot be opened, or standard output fails, neither changes."""
        sys.stdout.flush()
        with ExitStack() as files:
            if self.args.output_file not in (None, "-"):
                stream = files.enter_context(output_file(self.args.output_file))
                stream.write(self._output.getvalue())
            if self.args.interface:
                lines = "".join(f"{interface}\n" for interface in self._interfaces)
                files.enter_context(output_file(self.args.interface)).write(lines.encode())


def _read_stdin(name: str) -> tuple[str, bytes]:
    try:
        return read_stream(sys.stdin.buffer, name)
    except OSError as error:
        cause = f"cannot read standard input: {error.strerror}"
        raise InputError(cause, code="E-FILE", fix="name a file, or pipe one in.") from None


def _with_printing_flags(target: Target, args: argparse.Namespace) -> Target:
    given = {option for flag, option in _PRINTING_FLAGS.items() if vars(args)[flag]}
    taken = given & {field.name for field in dataclasses.fields(target)}
    return dataclasses.replace(target, **dict.fromkeys(taken, True))


def _configured(flag: str, value: str, what: str, known: dict[str, Callable[[], type[T]]]) -> T:
    """The frontend or target that an option names, with its own options set."""
    with catalog.reading_option(flag, value):
        spec = parse_spec(value)
        catalog.require_known(spec.name, known, what, "see `vyre-opt --help`.")
        chosen = known[spec.name]()
        return chosen.from_spec(ArgSpec(chosen.name, spec.parameters))
