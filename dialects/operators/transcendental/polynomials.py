"""Polynomials, given by their coefficients from the lowest power up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from vyre.dialects.operators.terms import Term
from vyre.dialects.operators.transcendental.double_word import Wide
from vyre.dialects.scalars import Scalar

Polynomials: TypeAlias = Mapping[Scalar, Sequence[Any]]
"""Coefficients for each type. The first few may be pairs, which are double words."""


def horner(x: Term, coefficients: Sequence[float]) -> Term:
    """c0 + c1 x + c2 x² + …"""
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def tail(x: Term, square: Term, coefficients: Sequence[float]) -> Term:
    """c0 x³ + c1 x⁵ + …: what an odd function adds to x. Being small, it may be rounded freely."""
    return x * square * horner(square, coefficients)


def wide_horner(x: Wide, polynomials: Polynomials) -> Wide:
    """A polynomial that starts with double words, each of which outweighs the terms after it."""
    coefficients = polynomials[x.head.scalar]
    pairs = (c for c in coefficients if isinstance(c, tuple))
    leading = [Wide(x.head.constant(head), x.head.constant(rest)) for head, rest in pairs]
    rest = x.rounded * horner(x.rounded, coefficients[len(leading) :])
    total = leading.pop().fast_add(rest)
    for coefficient in reversed(leading):
        total = coefficient.fast_add(x * total)
    return total
