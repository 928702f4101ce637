"""The passes that `-p` can name: the registered ones, and those of files given to `--load`."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import shlex
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from types import ModuleType
from typing import NamedTuple, TypeAlias

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.utils.hints import type_repr

from vyre.common.errors import InputError, SourceLocation, VyreError
from vyre.dialects.kernel import OPERATOR_OPS
from vyre.dialects.registry import installed
from vyre.runtime.compile.pass_manager import PatternPass
from vyre.runtime.compile.pipeline import Pipeline
from vyre.tools.scripts import dialects_in, import_file

Step: TypeAlias = type[ModulePass] | type[RewritePattern]
Catalog: TypeAlias = Mapping[str, Callable[[], Step]]

LOAD_HELP = "add the passes, dialects and operators that a file defines"
_EDITS = {
    "--insert-before": (Pipeline.insert_before, "put passes before a pass or an optimiser's step"),
    "--insert-after": (Pipeline.insert_after, "put passes after one"),
    "--replace": (Pipeline.replace, "put passes in its place; given none, remove it"),
}


@contextmanager
def reading_option(flag: str, value: str) -> Iterator[None]:
    """Report any failure as one of this option."""
    try:
        yield
    except VyreError:
        raise
    except (Exception, ArgSpecParseError) as error:
        raise InputError(
            f"cannot use `{flag} {value}`: {str(error).strip() or type(error).__name__}",
            code="E-OPTION",
            fix="write `name{option=value other=value}`; `--list-passes` shows the options.",
        ) from None


def require_known(name: str, known: Collection[str], what: str, advice: str) -> None:
    if name not in known:
        near = [f"vyre-{name}"] if f"vyre-{name}" in known else get_close_matches(name, known, 1)
        raise InputError(
            f"there is no {what} named `{name}`",
            code="E-OPTION",
            fix=f"write `{near[0]}`, or {advice}" if near else advice,
        )


def load_files(files: Iterable[str]) -> Catalog:
    """Do what `--load` asks: register the files' dialects and operators. Gives their passes."""
    catalog: dict[str, Callable[[], Step]] = {}
    for file in files:
        modules, operators = [*sys.modules.values()], [*OPERATOR_OPS.values()]
        module = import_file(file)
        catalog |= (steps := _steps_in(module))
        may_define_operators = module in modules or operators != [*OPERATOR_OPS.values()]
        if not (steps or dialects_in(module) or may_define_operators):
            raise InputError(
                "the file defines no pass and no rewrite pattern, nor a dialect or an operator",
                code="E-OPTION",
                fix="define a `ModulePass` with a `name` and an `apply`, a `RewritePattern` or a"
                " `Dialect`, or call `vyre.define_operator`.",
                place=SourceLocation(file),
            )
    return catalog


def _steps_in(module: ModuleType) -> Catalog:
    """The passes that a module defines, by their `name`, and its patterns, by their class's."""
    found = {}
    for item in vars(module).values():
        is_own = isinstance(item, type) and item.__module__ == module.__name__
        if is_own and issubclass(item, ModulePass | RewritePattern):
            name = getattr(item, "name", None) if issubclass(item, ModulePass) else item.__name__
            if name is not None and not inspect.isabstract(item):
                found[name] = lambda item=item: item
    return found


def parse_passes(pipeline: str, loaded: Catalog) -> list[ModulePass]:
    """The passes of a `-p` option: those that were loaded, or else installed ones."""
    with reading_option("-p", pipeline):
        specs = list(parse_pipeline(pipeline.strip()))
    catalog = {**installed().all_passes, **loaded} if specs else {}
    return [_make(spec, catalog) for spec in specs]


def _make(spec: ArgSpec, catalog: Catalog) -> ModulePass:
    require_known(spec.name, catalog, "pass", "see `vyre-opt --list-passes`.")
    with reading_option("-p", str(spec)):
        step = catalog[spec.name]()
        if issubclass(step, ModulePass):
            return step.from_spec(spec)
        if spec.parameters:
            raise ValueError("a rewrite pattern takes no options")
        return PatternPass(step())


class EditOption(NamedTuple):
    """One `--insert-before`, `--insert-after` or `--replace`, as it was written."""

    flag: str
    step: str
    passes: str

    def __str__(self) -> str:
        return f"{self.flag} {shlex.quote(f'{self.step}={self.passes}')}"

    def apply(self, pipeline: Pipeline, passes: Iterable[ModulePass]) -> Pipeline:
        return _EDITS[self.flag][0](pipeline, self.step, *passes)


def add_edit_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that edit a pipeline. They are collected, in order, in `edits`."""

    def parse(flag: str, text: str) -> EditOption:
        step, sign, passes = (part.strip() for part in text.partition("="))
        if not (step and sign and (passes or flag == "--replace")):
            raise argparse.ArgumentTypeError(f"{text!r} is not STEP=PASSES, as in vyre-unroll=cse")
        return EditOption(flag, step, passes)

    for flag, (_, help) in _EDITS.items():
        parser.add_argument(
            flag,
            dest="edits",
            action="append",
            default=[],
            type=partial(parse, flag),
            metavar="STEP=PASSES",
            help=help,
        )


def options_of(step: Step) -> list[tuple[str, str, str]]:
    """Each option's name, type and default, spelled as `-p` takes them."""
    if not issubclass(step, ModulePass):
        return []
    return [
        (field.name, _type_name(field.type), _spelled(field.default))
        for field in dataclasses.fields(step)
        if field.init and field.name != "name"
    ]


def _type_name(hint: object) -> str:
    return hint if isinstance(hint, str) else type_repr(hint)


def _spelled(default: object) -> str:
    if default is dataclasses.MISSING or default is None:
        return ""
    if isinstance(default, tuple):
        return ",".join(map(_spelled, default))
    return str(default).lower() if isinstance(default, bool) else str(default)


def listing(catalog: Catalog, described: Collection[str]) -> str:
    """Every pass by name; those in `described` with their options and what they do."""
    lines = []
    for name in sorted(described):
        with reading_option("-p", name):
            step = catalog[name]()
        options = " ".join(f"{key}={default or '…'}" for key, _, default in options_of(step))
        summary = inspect.cleandoc(step.__doc__ or "").partition("\n\n")[0]
        lines += [f"{name}{{{options}}}" if options else name, f"    {' '.join(summary.split())}"]
    others = sorted(catalog.keys() - set(described))
    return "\n".join([*lines, "", "From xDSL:", *others, ""])
