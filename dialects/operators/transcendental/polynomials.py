"""Polynomials, given by their coefficients from the lowest power up."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.dialects.operators.terms import Term


def horner(x: Term, coefficients: Sequence[float]) -> Term:
    """c0 + c1 x + c2 x² + …"""
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def tail(x: Term, square: Term, coefficients: Sequence[float]) -> Term:
    """c0 x³ + c1 x⁵ + …: what an odd function adds to x. Being small, it may be rounded freely."""
    return x * square * horner(square, coefficients)
