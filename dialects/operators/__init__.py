"""Every operator, defined once: its types, its meaning on arrays, and its expansion."""

from vyre.dialects.operators.flags import Flag
from vyre.dialects.operators.table import OPERATORS
from vyre.dialects.operators.terms import ArrayTerm, Operand, Operator, Signature, Term, select

__all__ = ["OPERATORS", "ArrayTerm", "Flag", "Operand", "Operator", "Signature", "Term", "select"]
