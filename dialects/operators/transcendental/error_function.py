"""The error function and its complement."""

from __future__ import annotations

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import ERF, LOG_ERFC, SCALED_ERFC
from vyre.dialects.operators.transcendental.double_word import Wide
from vyre.dialects.operators.transcendental.exponential import wide_exp
from vyre.dialects.operators.transcendental.formats import negated_by, scaled
from vyre.dialects.operators.transcendental.polynomials import horner, wide_horner
from vyre.dialects.scalars import F32, F64

# Where erf has come to round to 1, and erfc to 0.
_ERF_LIMIT = {F32: 4, F64: 6}
_ERFC_LIMIT = {F32: 10.2, F64: 27.4}


def _excess(x: Term) -> Term:
    """erf x / x − 1, for |x| ≤ 1."""
    return horner(x * x, ERF[x.scalar])


def erf(x: Term) -> Term:
    size = abs(x)
    # Scaled up, so that the second term is subnormal only if x is.
    near = (16 * size + 16 * size * _excess(x)) * (1 / 16)
    beyond = size.apply("min", _ERF_LIMIT[x.scalar]).apply("max", 1) - 1
    far = 1 - horner(beyond, LOG_ERFC[x.scalar]).apply("exp")
    return negated_by(select(size > 1, far, near), pattern(x))


def erfc(x: Term) -> Term:
    """From ½ on, e^−x² t p(t) with t = 1 / (x + 3), as p varies little."""
    size = Wide(abs(x).apply("min", _ERFC_LIMIT[x.scalar]))
    one = size.constant(1)
    k, power = wide_exp(-size.times_fully(size))
    t = one / (size + 3)
    far = power.normalized() * t * wide_horner(size.constant(3 / 16) - t, SCALED_ERFC)
    value = scaled(far.rounded, k)
    near = one.fast_add(-x).corrected(-x * _excess(x)).rounded
    return select(x > 0.5, value, select(x < -0.5, 2 - value, near))
