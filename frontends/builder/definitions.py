"""`vyre.define_operator`: a row of the operator table, added from outside.

A definition is tried on sample operands as it is made, so that a mistake is reported there, and
not in the middle of some pass.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NoReturn, Self
from uuid import uuid4

import numpy as np

from vyre.common.errors import InputError
from vyre.dialects.kernel.arithmetic import add_operator
from vyre.dialects.operators import OPERATORS, ArrayTerm, Flag, Operator, Term, numerics
from vyre.dialects.operators.terms import Spelling
from vyre.dialects.program.expressions import WIRE_OPERATORS
from vyre.dialects.registry import Vyre
from vyre.dialects.scalars import BOOL, SCALARS, Array, Scalar
from vyre.frontends.builder.operators import operator
from vyre.frontends.builder.types import find_data_type

_PLACEHOLDERS = {"ptx": ("d",), "wgsl": (), "spirv": ("r", "T"), "llvm": ("d",)}
"""What each target's template may name, besides the operands."""
_SAMPLES = 256


def define_operator(
    name: str,
    operands: Sequence[object],
    result: object,
    *,
    formula: Callable[..., Any] | None = None,
    compute: Callable[..., Any] | None = None,
    commutative: bool = False,
    ptx: str | None = None,
    sm: int = 0,
    ptx_version: str = "7.1",
    wgsl: str | None = None,
    spirv: str | None = None,
    llvm: str | None = None,
) -> Callable[..., Any]:
    """Add the pure instruction `vyre.kernel.NAME`, and give a function that kernels can call.

        mad = vyre.define_operator(
            "mad", [vyre.u32] * 3, vyre.u32,
            formula=lambda a, b, c: a * b + c, ptx="mad.lo.u32 {d}, {0}, {1}, {2};",
        )

    Its meaning is a `formula` over other operators, or `compute`, a function of NumPy arrays, or
    both. A target prints its own spelling, and without one gets the formula. In a spelling `{0}`,
    `{1}`… are the operands; `{d}` is the result in PTX, and `{T}` its type in SPIR-V. `sm` and
    `ptx_version` are the oldest that have the instruction. Defining a name again replaces it.
    """
    _check_name(name)
    if not isinstance(operands, list | tuple) or not operands:
        _refuse(name, "it has no list of operand types", "give one such as `[vyre.u32, vyre.f32]`.")
    *types, gives = (_scalar(name, type) for type in (*operands, result))
    if formula is None and compute is None:
        _refuse(name, "it has no meaning", "give a `formula`, or a NumPy function as `compute`.")
    if commutative and (len(types) != 2 or types[0] is not types[1]):
        _refuse(name, "it cannot be commutative", "give it two operands of one type.")
    if type(sm) is not int or not re.fullmatch(r"'\d\.\d'", repr(ptx_version)):
        _refuse(name, "`sm` or `ptx_version` is malformed", 'write `sm=90, ptx_version="8.0"`.')
    texts = {"ptx": ptx, "wgsl": wgsl, "spirv": spirv, "llvm": llvm}
    spellings = {
        target: Spelling(
            _template(name, target, text, len(types)), sm * (target == "ptx"), ptx_version
        )
        for target, text in texts.items()
        if text is not None
    }
    row = Operator(
        name,
        len(types),
        (types[-1],),
        f"`{name}`, as `vyre.define_operator` defined it.",
        compute=None if compute is None else _on_arrays(compute, gives),
        expand=formula,
        result=lambda _: gives,
        commutative=commutative,
        leading=tuple(types[:-1]),
        spellings=spellings,
        revision=uuid4().hex,
    )
    _try_out(row)
    add_operator(row)
    in_kernels = operator(name)

    @wraps(in_kernels)
    def call(*given: Any) -> Any:
        """Passes and other formulas call it too, on terms."""
        if (term := next((x for x in given if isinstance(x, Term)), None)) is None:
            return in_kernels(*given)
        pairs = zip(given, types, strict=True)
        first, *rest = (x if isinstance(x, Term) else term.constant(x, type) for x, type in pairs)
        return first.apply(name, *rest)

    return call


def _refuse(name: object, cause: str, fix: str) -> NoReturn:
    raise InputError(f"cannot define the operator {name!r}: {cause}", code="E-OPERATOR", fix=fix)


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch("[a-z][a-z0-9_]*", name):
        _refuse(name, "that is no name for an op", "use lower-case letters, digits and `_`.")
    is_taken = name in WIRE_OPERATORS or any(
        op.name == f"vyre.kernel.{name}" for op in Vyre.operations
    )
    if OPERATORS[name].is_built_in if name in OPERATORS else is_taken:
        _refuse(name, "vyre has an op of that name", "choose another.")


def _scalar(name: str, thing: object) -> Scalar:
    found = thing if isinstance(thing, Scalar) else getattr(find_data_type(thing), "type", None)
    if not isinstance(found, Scalar):
        known = ", ".join(f"`vyre.{scalar}`" for scalar in SCALARS[1:])
        _refuse(name, f"{thing!r} is not a type that computes", f"use `bool` or one of {known}.")
    return found


def _template(name: str, target: str, text: str, arity: int) -> str:
    known = _PLACEHOLDERS[target]
    try:
        filled = str.format(text, *[""] * arity, **{key: f"{{{key}}}" for key in known})
    except (LookupError, AttributeError, TypeError, ValueError):
        listed = ", ".join(f"{{{key}}}" for key in (*range(arity), *known))
        fix = f"give a string that names only {listed}, and doubles any other brace."
        _refuse(name, f"its `{target}` is not a template", fix)
    if target == "ptx" and not ("{d}" in filled and filled.rstrip().endswith((";", "}"))):
        _refuse(name, "its `ptx` is incomplete", "write the result to `{d}`, and end with `;`.")
    return text


def _on_arrays(compute: Callable[..., Any], result: Scalar) -> Callable[..., Array]:
    """Gives a function arrays of one length that are its own, and its result the declared width."""

    def wrapped(*operands: Array) -> Array:
        arrays = [np.array(operand) for operand in np.broadcast_arrays(*operands)]
        found = np.asarray(compute(*arrays))
        if found.shape != arrays[0].shape or (found.dtype.kind == "f") != result.is_float:
            raise TypeError(
                f"it gives {found.dtype} of shape {found.shape}, not a {result} for each element"
            )
        return found.astype(result.dtype)

    return wrapped


def _samples(scalar: Scalar, random: np.random.Generator) -> Array:
    """Small numbers and any patterns, mixed."""
    small = random.integers(-4, 40, _SAMPLES)
    if scalar is BOOL:
        return np.array(small % 2, bool)
    patterns = np.frombuffer(random.bytes(_SAMPLES * scalar.bits // 8), scalar.dtype)
    return np.where(random.random(_SAMPLES) < 0.5, small.astype(scalar.dtype), patterns)


def _try_out(row: Operator) -> None:
    """Refuse a meaning that fails, has the wrong type, or disagrees with the rest of the row."""
    random, result = np.random.default_rng(0), row.result(row.types[0])
    operands = [_samples(scalar, random) for scalar in row.operand_types(row.types[0])]

    class Trial(ArrayTerm):
        def combine(self, operator: Operator, terms: Sequence[Self], flag: Flag | None) -> Self:
            if operator.name == row.name:
                raise RecursionError("it uses the operator itself")
            return super().combine(operator, terms, flag)

    def by_formula(*arrays: Array) -> Array:
        assert row.expand is not None
        term = row.expand(*map(Trial, arrays))
        if not isinstance(term, ArrayTerm) or term.scalar is not result:
            raise TypeError(
                f"it gives {getattr(term, 'scalar', type(term).__name__)}, not {result}"
            )
        return np.broadcast_to(term.array, _SAMPLES)

    meanings = {"`compute`": row.compute, "`formula`": row.expand and by_formula}
    found: dict[str, Array] = {}
    for label, meaning in meanings.items():
        try:
            with np.errstate(all="ignore"):
                if meaning is not None:
                    found[label] = meaning(*operands)
                    if row.commutative:
                        found["the swapped operands"] = meaning(*operands[::-1])
        except Exception as error:
            fix = f"make it give a {result} for any {', '.join(x.dtype.name for x in operands)}."
            _refuse(row.name, f"its {label} fails: {type(error).__name__}: {error}", fix)
    (first, expected), *others = found.items()
    for label, array in others:
        bits = [numerics.bits(x) if result.is_float else x for x in (expected, array)]
        for at in np.flatnonzero(bits[0] != bits[1])[:1]:
            given = ", ".join(str(operand[at]) for operand in operands)
            cause = f"for ({given}) it is {expected[at]} by {first}, but {array[at]} by {label}"
            _refuse(row.name, cause, "make them agree, to the bit.")
