"""The flags that relax an operator op, as MLIR's overflow and fast-math flags do."""

from enum import StrEnum, auto


class Flag(StrEnum):
    """A unit property of an operator op. The reference computes the same with it as without."""

    PROVEN = auto()
    """The operands need no guard: a divisor, a shift count or a float to truncate is in range."""
    NO_WRAP = auto()
    """The exact result of integer arithmetic fits its type."""
    FAST = auto()
    """Fast math: the op may be contracted, reordered, approximated or flushed."""
    ANY_NAN = auto()
    """`bits` may give the pattern of any NaN, in place of the canonical one."""
    NATIVE = auto()
    """The target's own instruction, for whose quirks the code around it allows."""
    NO_CONTRACT = auto()
    """A native float op must round its result, and so may not be fused with the next."""
