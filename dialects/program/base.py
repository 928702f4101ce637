"""The base of the expressions and statements of `vyre.program`."""

from __future__ import annotations

from abc import ABC
from collections.abc import Hashable

from xdsl.ir import Operation

from vyre.dialects.base import VyreOp
from vyre.dialects.program.types import EXPR

_MOST_REMEMBERED = 1 << 14
_VALID: set[Hashable] = set()


class ProgramOp(VyreOp, ABC):
    """An op whose verifier looks only at its properties and at how many expressions it has.

    A program repeats few such forms many times, so each form is verified once. An op that has
    regions or a typed value, or stands where a terminator should, is verified every time.
    """

    def verify(self, verify_nested_ops: bool = True) -> None:
        values = *self.operands, *self.results
        form = type(self), len(values), len(self.results), *self.properties.items()
        is_plain = not (self.regions or self.successors or self._replaces_terminator())
        if not is_plain or [value for value in values if value.type is not EXPR]:
            super().verify(verify_nested_ops)
        elif form not in _VALID:
            super().verify(verify_nested_ops)
            if len(_VALID) == _MOST_REMEMBERED:
                _VALID.clear()
            _VALID.add(form)

    def _replaces_terminator(self) -> bool:
        parent = self.parent_op() if self.next_op is None else None
        return parent is not None and not is_program_op(parent)


def is_program_op(op: Operation) -> bool:
    return op.name.startswith("vyre.program.")
