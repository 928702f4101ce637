"""Users' Python files, as the commands name them: `FILE.py:KERNEL` and `--load FILE.py`."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from vyre.common.errors import InputError, SourceLocation, VyreError
from vyre.dialects.registry import register_dialect

_KERNEL_REFERENCE = re.compile(r"\A(.*\.py)(?::(\w*))?\Z", re.IGNORECASE | re.DOTALL)
_SOURCES: dict[str, bytes | None] = {}
"""The text that each module of `import_file` was run from; `None` if it did not run to its end."""


@contextmanager
def running(file: str) -> Iterator[None]:
    """Report what a user's code raises at its line. What it prints is kept out of our output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except VyreError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno or 0 for frame in frames if frame.filename == file]
        place, cause = SourceLocation(file, lines[-1] if lines else 0), str(error)
        if isinstance(error, SyntaxError):
            place = SourceLocation(error.filename or file, error.lineno or 0, error.offset or 0)
            cause = error.msg
        raise InputError(
            f"running the file raised {type(error).__name__}: {cause}",
            code="E-SCRIPT",
            fix='mend the file, and keep its own work under `if __name__ == "__main__":`.',
            place=place,
        ) from None


def import_file(file: str) -> ModuleType:
    """Run a Python file as a module, which can import its neighbours, and register its dialects.

    It runs once, however often it is named or imported, so that each of its classes exists once.
    """
    try:
        source, path = Path(file).read_bytes(), Path(file).resolve()
    except OSError as error:
        raise InputError(
            f"cannot read the file: {error.strerror}",
            code="E-FILE",
            fix="name a Python file that exists and is readable.",
            place=SourceLocation(file),
        ) from None
    sys.path.append(str(path.parent))
    with running(file):
        name = _module_name(path)
        if name not in sys.modules or _SOURCES.get(name, source) != source:
            spec = ModuleSpec(name, None, origin=str(path))
            module = sys.modules[name] = module_from_spec(spec)
            module.__file__, _SOURCES[name] = file, None
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
            _SOURCES[name] = source
        for dialect in dialects_in(sys.modules[name]):
            register_dialect(dialect)
    return sys.modules[name]


def _module_name(path: Path) -> str:
    """The name by which a neighbour would import the file, or else one made from its path."""
    spec = find_spec(path.stem) if path.stem.isidentifier() and path.stem != "__main__" else None
    is_importable = spec and spec.origin and Path(spec.origin).resolve() == path
    return path.stem if is_importable else f"_vyre_script_{abs(hash(path))}"


def dialects_in(module: ModuleType) -> list[Dialect]:
    """The dialects that a module defines or imports."""
    return [item for item in vars(module).values() if issubclass(type(item), Dialect)]


def is_script(reference: str) -> bool:
    return _KERNEL_REFERENCE.fullmatch(reference) is not None


def script_of(reference: str) -> str:
    """The file of `FILE.py:KERNEL`."""
    return _KERNEL_REFERENCE.split(reference)[1]


def kernel_named(reference: str) -> ModuleOp:
    """The program of `FILE.py:KERNEL`, or of the only kernel in `FILE.py`."""
    _, file, name, _ = _KERNEL_REFERENCE.split(reference)
    kernels = {
        key: item
        for key, item in vars(import_file(file)).items()
        if isinstance(item, ModuleOp) or hasattr(type(item), "program")
    }
    if not name and len(kernels) == 1:
        (name,) = kernels
    if name not in kernels:
        raise InputError(
            f"there is no kernel named {name!r}" if name else f"there are {len(kernels)} kernels",
            code="E-NO-KERNEL",
            fix=f"write {file}:NAME, with one of {', '.join(kernels)}."
            if kernels
            else "put `@vyre.kernel` on a function at the top level of the file.",
            place=SourceLocation(file),
        )
    with running(file):
        program: ModuleOp = getattr(kernels[name], "program", kernels[name])
        return program.clone()
