"""Users' Python files, as the commands name them: `FILE.py:KERNEL` and `--load FILE.py`."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from itertools import count
from pathlib import Path
from types import ModuleType

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError, SourceLocation, VyreError

_KERNEL_REFERENCE = re.compile(r"\A(.*\.py)(?::(\w*))?\Z", re.IGNORECASE | re.DOTALL)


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
    """Run a Python file as a module, which can import its neighbours."""
    path = Path(file)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot read the file: {error.strerror}",
            code="E-FILE",
            fix="name a Python file that exists and is readable.",
            place=SourceLocation(file),
        ) from None
    name = next(name for n in count() if (name := f"_vyre_script_{n}") not in sys.modules)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    sys.path.append(str(path.resolve().parent))
    with running(file):
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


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
