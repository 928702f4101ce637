"""The transcendental functions, as formulas over simpler operators."""

from collections.abc import Callable

from vyre.dialects.operators.terms import Term


def _pending(x: Term) -> Term:
    raise NotImplementedError


ROUTINES: dict[str, Callable[[Term], Term]] = dict.fromkeys(
    "exp exp2 log log2 sin cos tan asin acos atan sinh cosh tanh".split(), _pending
)
