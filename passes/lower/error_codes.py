"""The validator's codes, and the findings of one run."""

from __future__ import annotations

from xdsl.ir import Operation

from vyre.common.errors import Diagnostic, Note, SourceLocation
from vyre.dialects.base import place_of

NARROWING = "V035"
"""The code of a narrowing cast, which is the only warning."""
UNSUPPORTED = "E-UNSUPPORTED"
"""A valid program that cannot run: an error only when it is lowered."""

FIXES = {
    "V008": "choose another name, or assign to the variable that exists.",
    "V009": "declare the buffer `read_write`.",
    "V011": "copy the loop variable into a new variable, and change that.",
    "V012": "cast between numbers, or between integers and `vec2u32` or `vec4u32`.",
    "V013": "declare the buffer with `bytes_extraction`, or give it a typed element.",
    "V014": "declare the buffer as u32, i32, u64 or i64.",
    "V016": "define the function in the module, or register it with `vyre.register_function`.",
    "V018": "flatten the nest: leave early, or combine the conditions.",
    "V019": "use loops for what repeats, or split the program into several kernels.",
    "V020": "pass one argument for each parameter.",
    "V021": "give the function's buffers a type with values, such as u32 or f32.",
    "V022": "pass an argument of the parameter's type.",
    "V023": "store the value in a `bytes` buffer without a cast.",
    "V027": "cast the index to u32.",
    "V028": "cast all three operands to f32.",
    "V029": "cast one arm to the type of the other.",
    "V030": "register the kind, and give it a payload that its check accepts.",
    "V031": "register the kind, and give it a payload that its check accepts.",
    "V032": "choose another name, or assign to the variable that exists.",
    NARROWING: "clamp the value first, unless keeping only its low bits is intended.",
    "V036": "use an index below the count, or declare a larger count.",
    "V042": "use another ordering, and put a `grid_sync` barrier after the atomic.",
    "V043": "use `seq_cst` for the workgroup, or `grid_sync` for the grid.",
    "V044": "divide by a number other than zero.",
    "V045": "cast the value to the variable's type, or bind it to a new variable.",
    "V046": "name storage buffers of one element type, the destination writable.",
    "V047": "reduce floats by add, mul, min or max, or bitcast them to integers first.",
    "E-ASYNC-TAG": "on every path, start each tagged copy and then wait for it exactly once.",
    "E-AXIS": "use axis 0, 1 or 2.",
    "E-BUFFER": "declare a count that suits the buffer.",
    "E-CALL": "let every path through the function give the results that its caller takes.",
    "E-DUPLICATE": "give each its own.",
    "E-EXPECTED": "give `expecting` to a compare-exchange, and to no other atomic.",
    "E-INDIRECT": "dispatch once, from three u32 at a multiple of 4 bytes in a storage buffer.",
    "E-JUMP": "use `break` and `continue` in a loop, and `leave` in a function.",
    "E-LINEARITY": "use the buffer as often as its declaration says, or declare it unrestricted.",
    "E-ORDER": "let loads acquire and stores release, on 32-bit or 64-bit integers.",
    "E-READ-ONLY": "declare the buffer `read_write`, or write to another.",
    "E-RECURSION": "write the recursion as a loop.",
    "E-TYPE": "add a cast; nothing converts by itself.",
    "E-UNDECLARED": "declare it first, or correct the name.",
    "E-UNREACHABLE": "delete what follows the `return`, or put the `return` under an `if`.",
    UNSUPPORTED: "replace it with operations on numbers; it can only be read, printed and encoded.",
    "E-WORKGROUP": "give each dimension a size of at least 1.",
}
"""Every code, with the remedy that it suggests unless a finding has a better one."""


class Fault(Exception):
    """The op that is being lowered breaks a rule."""

    def __init__(self, code: str, message: str, fix: str | None = None) -> None:
        self.code, self.message, self.fix = code, message, fix or FIXES[code]


class AlreadyReported(Exception):
    """The op needs a value that an earlier fault left undefined, so there is nothing to add."""


def _position(place: SourceLocation) -> tuple[str, int, int]:
    return place.file, place.line, place.offset or place.column


class Findings:
    """What is wrong with a program. An op inlined twice reports once."""

    def __init__(self) -> None:
        self._found: dict[tuple[Operation, str], Diagnostic] = {}
        self.count = 0
        """How many errors have been met, repeats included."""

    def add(self, op: Operation, fault: Fault, notes: tuple[Note, ...] = ()) -> None:
        found = Diagnostic(fault.code, fault.message, fault.fix, place_of(op), notes)
        self.count += fault.code != NARROWING
        self._found.setdefault((op, fault.message), found)

    @property
    def errors(self) -> list[Diagnostic]:
        """In the order of the source."""
        errors = [found for found in self._found.values() if found.code != NARROWING]
        return sorted(errors, key=lambda found: _position(found.place or SourceLocation("")))

    @property
    def warnings(self) -> list[Diagnostic]:
        return [found for found in self._found.values() if found.code == NARROWING]
