"""Values of the types of other dialects, which a program passes on without computing with them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NoReturn, TypeAlias

from xdsl.ir import Attribute, SSAValue

from vyre.dialects import program
from vyre.dialects.base import suggest_name
from vyre.frontends.builder.emitter import emit_once, refusal
from vyre.frontends.builder.values import Value, describe


class ForeignValue:
    """A value of each thread, whose type is no scalar.

    `source` is the result of a foreign op, an expression, or a variable as for a `Value`.
    """

    __slots__ = ("source", "type")
    constant = None

    def __init__(self, source: SSAValue | str, type: Attribute) -> None:
        self.source, self.type = source, type

    def __repr__(self) -> str:
        return f"<{self.type}>"

    @property
    def signature(self) -> Hashable:
        """Equal for values that one variable can hold."""
        return self.type

    def read(self) -> SSAValue:
        """The value as an operand for an op of `vyre.program`."""
        if isinstance(source := self.source, str):
            return emit_once(program.VarOp, source)
        return source if source.type == program.EXPR else emit_once(program.UntypedOp, source)

    def typed(self) -> SSAValue:
        """The value as an operand for a foreign op."""
        if isinstance(self.source, SSAValue) and self.source.type == self.type:
            return self.source
        return emit_once(program.TypedOp, self.read(), self.type)

    def held_in(self, source: SSAValue | str) -> ForeignValue:
        return ForeignValue(source, self.type)

    def named(self, name: str) -> ForeignValue:
        """The value as it is now: an SSA value, with this name hint unless it has one."""
        value = self.read() if isinstance(self.source, str) else self.source
        if value.name_hint is None:
            suggest_name(value, name)
        return self.held_in(value)

    def replaced_by(self, thing: object) -> ForeignValue:
        """A new value for a variable that holds this one."""
        if not isinstance(thing, ForeignValue) or thing.signature != self.signature:
            message = f"the variable is {self.type}, and the new value is {describe(thing)}"
            raise refusal(message, "give it a value of its own type.")
        return thing

    def _refuse(self, *_: object) -> NoReturn:
        raise refusal(
            f"a value of type {self.type} cannot be tested, compared or printed",
            "pass it to an op of its dialect, with `vyre.emit_op`.",
        )

    __bool__ = __eq__ = __ne__ = __format__ = _refuse


RuntimeValue: TypeAlias = Value | ForeignValue
