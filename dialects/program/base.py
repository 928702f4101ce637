"""The base of the expressions and statements of `vyre.program`."""

from __future__ import annotations

from abc import ABC
from collections.abc import Hashable

from vyre.dialects.base import VyreOp
from vyre.dialects.program.types import EXPR

_MOST_REMEMBERED = 1 << 14
_VALID: set[Hashable] = set()


class ProgramOp(VyreOp, ABC):
    """An op whose verifier looks only at its properties and at how many expressions it has.

    A program repeats few such forms many times, so each form is verified once. An op with regions,
    a typed value or the last place in its block has more rules, and is verified every time.
    """

    def verify(self, verify_nested_ops: bool = True) -> None:
        values = *self.operands, *self.results
        has_more_rules = self.regions or self.successors or self.next_op is None
        if has_more_rules or [value for value in values if value.type is not EXPR]:
            return super().verify(verify_nested_ops)
        form = type(self), len(values), len(self.results), *self.properties.items()
        if form not in _VALID:
            super().verify(verify_nested_ops)
            if len(_VALID) == _MOST_REMEMBERED:
                _VALID.clear()
            _VALID.add(form)
