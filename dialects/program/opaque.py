"""The registry of extension kinds. A blob with an opaque statement or expression needs its kind."""

from __future__ import annotations

from collections.abc import Callable

from vyre.common.errors import InputError

LITERAL_KINDS = {f"vyre.literal.{name}": name for name in ("u64", "i64", "f64")}
"""The built-in kinds, which decode to `vyre.program.literal`, and the type of each."""

_CHECKS: dict[str, Callable[[bytes], object] | None] = {}


def register_opaque(kind: str, check: Callable[[bytes], object] | None = None) -> None:
    """Let statements and expressions of this kind be decoded and encoded.

    `check` is given each payload, and refuses one by raising `ValueError`. Registering a kind
    again replaces its check.
    """
    if not isinstance(kind, str) or not kind or kind in LITERAL_KINDS:
        raise InputError(
            f"{kind!r} cannot be the kind of an extension",
            code="E-OPAQUE-KIND",
            fix="name it after your project, such as 'acme.prefetch'.",
        )
    _CHECKS[kind] = check


def objection_to(kind: str, payload: bytes) -> str | None:
    """Why an opaque statement or expression is not acceptable, if it is not."""
    if kind not in _CHECKS:
        return f"the opaque kind {kind!r:.80} is not registered with `vyre.register_opaque`"
    try:
        if (check := _CHECKS[kind]) is not None:
            check(payload)
    except ValueError as error:
        return f"the opaque kind {kind!r:.80} refuses its payload: {error}"
    return None
