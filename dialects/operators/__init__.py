"""Every operator, defined once: its types, its meaning on arrays, and its expansion."""

from vyre.dialects.operators.flags import Flag
from vyre.dialects.operators.table import INTEGER_CASTS, OPERATORS
from vyre.dialects.operators.terms import ArrayTerm, Operand, Operator, Signature, Term, select

__all__ = [
    "INTEGER_CASTS",
    "OPERATORS",
    "ArrayTerm",
    "Flag",
    "Operand",
    "Operator",
    "Signature",
    "Term",
    "select",
]
