"""Indices as linear forms, modulo 2^32.

`(row * 1024 + (k << 2)) + 3` is `1024·row + 4·k + 3`. Two indices with the same terms are a known
distance apart, and an index whose coefficients and offset are multiples of 4 is one too.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from vyre.dialects.kernel import constant_bits, operator_of

WORD = 1 << 32
_MOST_STEPS = 24

Terms: TypeAlias = frozenset[tuple[SSAValue, int]]


class Linear(NamedTuple):
    terms: Terms
    """Values that are not looked into, with their coefficients."""
    offset: int

    def is_multiple_of(self, power: int) -> bool:
        """Whether the index is always a multiple of this power of two."""
        return self.offset % power == 0 and all(
            coefficient * _factor_of(value) % power == 0 for value, coefficient in self.terms
        )


def _factor_of(value: SSAValue) -> int:
    name, operands = operator_of(value)
    mask = constant_bits(operands[1]) if name == "and" else None
    return mask & -mask if mask else 1


def _parts_of(value: SSAValue) -> list[tuple[SSAValue, int]]:
    name, operands = operator_of(value)
    if name in ("add", "sub"):
        return [(operands[0], 1), (operands[1], 1 if name == "add" else -1)]
    if name in ("mul", "shl") and (by := constant_bits(operands[1])) is not None:
        return [(operands[0], by if name == "mul" else 1 << by % 32)]
    return []


def linear(index: SSAValue) -> Linear:
    """The form of a u32. The search is bounded, so a long chain of sums stays a term."""
    terms: dict[SSAValue, int] = {}
    offset, pending = 0, [(index, 1)]
    for value, coefficient in pending:
        if (bits := constant_bits(value)) is not None:
            offset += coefficient * bits
        elif len(pending) < _MOST_STEPS and (parts := _parts_of(value)):
            pending += [(part, coefficient * factor) for part, factor in parts]
        else:
            terms[value] = (terms.get(value, 0) + coefficient) % WORD
    return Linear(frozenset(term for term in terms.items() if term[1]), offset % WORD)
