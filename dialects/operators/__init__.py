"""Every operator, defined once: its types, its meaning on arrays, and its expansion."""

from vyre.dialects.operators.table import OPERATORS, Operator
from vyre.dialects.operators.terms import ArrayTerm, Operand, Term, select

__all__ = ["OPERATORS", "ArrayTerm", "Operand", "Operator", "Term", "select"]
