"""The passes that `-p` can name: the registered ones, and those of files given to `--load`."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeAlias

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.universe import Universe
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.utils.hints import type_repr

from vyre.common.errors import InputError, SourceLocation, VyreError
from vyre.runtime.compile.pass_manager import PatternPass
from vyre.tools.scripts import import_file

Step: TypeAlias = type[ModulePass] | type[RewritePattern]
Catalog: TypeAlias = Mapping[str, Callable[[], Step]]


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


def installed() -> Universe:
    """xDSL's dialects and passes, ours, and those of every package with the entry point."""
    try:
        return Universe.get_multiverse()
    except Exception as error:
        raise InputError(
            f"an `xdsl.universe` entry point does not load: {error}",
            code="E-PLUGIN",
            fix="mend or uninstall the package that declares it.",
        ) from None


def require_known(name: str, known: Collection[str], what: str, advice: str) -> None:
    if name not in known:
        near = [f"vyre-{name}"] if f"vyre-{name}" in known else get_close_matches(name, known, 1)
        raise InputError(
            f"there is no {what} named `{name}`",
            code="E-OPTION",
            fix=f"write `{near[0]}`, or {advice}" if near else advice,
        )


def steps_in(file: str) -> Catalog:
    """The passes that a file defines, by their `name`, and its patterns, by their class's."""
    module, found = import_file(file), {}
    for item in vars(module).values():
        is_own = isinstance(item, type) and item.__module__ == module.__name__
        if is_own and issubclass(item, ModulePass | RewritePattern):
            name = getattr(item, "name", None) if issubclass(item, ModulePass) else item.__name__
            if name is not None and not inspect.isabstract(item):
                found[name] = lambda item=item: item
    if not found:
        raise InputError(
            "the file defines no pass and no rewrite pattern",
            code="E-OPTION",
            fix="define a `ModulePass` with a `name` and an `apply`, or a `RewritePattern`.",
            place=SourceLocation(file),
        )
    return found


def parse_passes(pipeline: str, catalog: Catalog) -> list[ModulePass]:
    """The passes of a `-p` option."""
    with reading_option("-p", pipeline):
        specs = list(parse_pipeline(pipeline.strip()))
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
