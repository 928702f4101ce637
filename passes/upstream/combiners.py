"""What reductions combine with: the names in each dialect, and the identities."""

from __future__ import annotations

import math
from typing import Any

from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Attribute, Operation

from vyre.common.errors import warn
from vyre.dialects.base import InvalidIRError, place_of
from vyre.dialects.upstream.memref import RMW_KINDS, RMW_KINDS_21, VERSION

_FLOAT_IDENTITIES = {
    "arith.addf": -0.0,
    "arith.mulf": 1.0,
    "arith.maximumf": -math.inf,
    "arith.minimumf": math.inf,
    "arith.maxnumf": math.nan,
    "arith.minnumf": math.nan,
}
_INTEGER_IDENTITIES = {
    **dict.fromkeys(("arith.addi", "arith.ori", "arith.xori", "arith.maxui"), 0),
    "arith.muli": 1,
    "arith.andi": -1,
    "arith.minui": -1,
}
COMBINERS = frozenset({*_FLOAT_IDENTITIES, *_INTEGER_IDENTITIES, "arith.minsi", "arith.maxsi"})
"""The ops that are commutative, and associative but for rounding."""


def identity_of(name: str, type: Any) -> Attribute:
    if name in _FLOAT_IDENTITIES:
        return FloatAttr(_FLOAT_IDENTITIES[name], type)
    half = 1 << (64 if isinstance(type, IndexType) else type.bitwidth) - 1
    extremes = {"arith.minsi": half - 1, "arith.maxsi": -half}
    return IntegerAttr((_INTEGER_IDENTITIES | extremes)[name], type)


def named_combiner(kind: str, type: Attribute) -> str:
    """The `arith` op for a kind such as `add`, `minsi` or `mins`; empty if none suits the type."""
    is_float = isinstance(type, AnyFloat)
    suffixes = ("", "f", "numf") if is_float else ("", "i", "si")
    names = (f"arith.{kind}{suffix}" for suffix in suffixes)
    fitting = (x for x in names if x in COMBINERS and (x in _FLOAT_IDENTITIES) == is_float)
    return next(fitting, "")


def rmw_combiner(op: Operation, number: int, type: Attribute) -> str | None:
    """The op of `arith` for an `AtomicRMWKind`, or `None` for `assign`.

    MLIR 22 gave the kinds new numbers. Most numbers suit the type under only one numbering.
    """
    numberings = {21: RMW_KINDS_21, 22: RMW_KINDS}
    kinds = {version: names[number] for version, names in numberings.items() if number < len(names)}
    kinds = {v: kind for v, kind in kinds.items() if kind == "assign" or named_combiner(kind, type)}
    owner: Operation | None = op
    while owner is not None and VERSION not in owner.attributes:
        owner = owner.parent_op()
    if owner is not None:
        stated: Any = owner.attributes[VERSION]
        kinds = {v: kind for v, kind in kinds.items() if (v == 22) == (stated.value.data >= 22)}
    if not kinds:
        raise InvalidIRError(op, f"its kind does not suit {type}")
    if len(set(kinds.values())) > 1:
        warn(
            f"the kind {number} is taken as MLIR 22's `{kinds[22]}`; until 21 it was `{kinds[21]}`",
            code="W-AMBIGUOUS",
            fix=f"use the custom syntax, or give the module the attribute `{VERSION} = 21` or 22.",
            place=place_of(op),
        )
    return named_combiner(kinds[max(kinds)], type) or None
