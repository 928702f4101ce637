"""The operators of the table that Python has no spelling for, as typed functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar

from vyre.dialects.operators import OPERATORS
from vyre.frontends.builder.arithmetic import table_operator
from vyre.frontends.builder.values import constant_word

N = TypeVar("N", bound=float)


def operator(name: str) -> Callable[..., Any]:
    """Any operator of the table, by name: `vyre.operator("div")(a, b)` rounds toward zero."""
    function = partial(table_operator, constant_word(name, "the operator", list(OPERATORS)))
    update_wrapper(function, operator, ["__module__"], [])
    vars(function).update(__name__=name, __doc__=OPERATORS[name].summary)
    return function


def select(condition: object, if_true: N, if_false: N) -> N:
    """One of two values. Unlike a conditional expression, it computes both and never branches."""
    chosen: N = operator("select")(condition, if_true, if_false)
    return chosen


abs_diff: Callable[[int, int], int] = operator("abs_diff")
saturating_add: Callable[[int, int], int] = operator("saturating_add")
saturating_sub: Callable[[int, int], int] = operator("saturating_sub")
saturating_mul: Callable[[int, int], int] = operator("saturating_mul")
mul_high: Callable[[int, int], int] = operator("mul_high")
rotate_left: Callable[[int, int], int] = operator("rotate_left")
rotate_right: Callable[[int, int], int] = operator("rotate_right")
popcount: Callable[[int], int] = operator("popcount")
clz: Callable[[int], int] = operator("clz")
ctz: Callable[[int], int] = operator("ctz")
reverse_bits: Callable[[int], int] = operator("reverse_bits")

fma: Callable[[float, float, float], float] = operator("fma")
fmin: Callable[[float, float], float] = operator("min")
fmax: Callable[[float, float], float] = operator("max")
sqrt: Callable[[float], float] = operator("sqrt")
inverse_sqrt: Callable[[float], float] = operator("inverse_sqrt")
reciprocal: Callable[[float], float] = operator("reciprocal")
floor: Callable[[float], float] = operator("floor")
ceil: Callable[[float], float] = operator("ceil")
trunc: Callable[[float], float] = operator("trunc")
sign: Callable[[float], float] = operator("sign")
is_nan: Callable[[float], bool] = operator("is_nan")
is_inf: Callable[[float], bool] = operator("is_inf")
is_finite: Callable[[float], bool] = operator("is_finite")
exp: Callable[[float], float] = operator("exp")
exp2: Callable[[float], float] = operator("exp2")
log: Callable[[float], float] = operator("log")
log2: Callable[[float], float] = operator("log2")
sin: Callable[[float], float] = operator("sin")
cos: Callable[[float], float] = operator("cos")
tan: Callable[[float], float] = operator("tan")
asin: Callable[[float], float] = operator("asin")
acos: Callable[[float], float] = operator("acos")
atan: Callable[[float], float] = operator("atan")
sinh: Callable[[float], float] = operator("sinh")
cosh: Callable[[float], float] = operator("cosh")
tanh: Callable[[float], float] = operator("tanh")

to_f16: Callable[[float], int] = operator("to_f16")
from_f16: Callable[[int], float] = operator("from_f16")
to_bf16: Callable[[float], int] = operator("to_bf16")
from_bf16: Callable[[int], float] = operator("from_bf16")
