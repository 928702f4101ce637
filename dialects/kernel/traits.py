"""The traits through which the ops of `vyre.kernel` tell generic passes what they do.

xDSL's passes delete an unused op that only reads, and merge two equal ones in a block if nothing
between them writes. So, as in MLIR, whatever else must stay in place is an effect on a resource:

| Op | Reads | Writes |
|---|---|---|
| A plain load, a plain store, an update | its buffer, if it loads | its buffer, if it stores |
| An access that is `stale_ok` or atomic | the same | the same, and `INTERLEAVING` |
| An acquire, a release, a barrier, a fence | all memory | all memory |
| A `Convergent` op | `ACTIVE_THREADS` | |
| `return`, `trap` | | `ACTIVE_THREADS`; a trap also `HOST` |
| `break`, `continue` | | `ITERATION`, which their loop hides |
| `loop`, which may never end | | `INTERLEAVING` |

All memory is xDSL's default resource with no value.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import TypeVar

from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import (
    EffectInstance,
    HasCanonicalizationPatternsTrait,
    MemoryEffect,
    MemoryEffectKind,
    OpTrait,
    RecursiveMemoryEffect,
    Resource,
)
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import Scope

PatternT = TypeVar("PatternT", bound=type[RewritePattern])

READ, WRITE = MemoryEffectKind.READ, MemoryEffectKind.WRITE


@dataclass(frozen=True)
class State(Resource):
    """A resource that is not memory."""

    label: str

    def name(self) -> str:
        return self.label


ACTIVE_THREADS = State("ActiveThreads")
"""The set of threads that run an op together."""
ITERATION = State("Iteration")
"""Which threads are still in the current iteration of the innermost loop."""
INTERLEAVING = State("Interleaving")
"""How far other threads have got. To observe it is a write, so that no two observations merge."""
HOST = State("Host")
"""What a launch reports to its caller."""

ALL_MEMORY = frozenset({EffectInstance(READ), EffectInstance(WRITE)})


def write_to(resource: Resource) -> EffectInstance:
    return EffectInstance(WRITE, resource=resource)


class Convergent(MemoryEffect):
    """The trait of an op whose result depends on which threads run it together.

    Such an op must not move into or out of a branch or a loop, nor past an early exit. Generic
    passes see that as a read of the set of active threads, in addition to the effects that the
    op's other traits declare. If none does, its effects are unknown.
    """

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        if not any(isinstance(t, MemoryEffect) and not isinstance(t, cls) for t in op.traits):
            return None
        return {EffectInstance(READ, resource=ACTIVE_THREADS)}


@dataclass(frozen=True)
class Synchronizes(OpTrait):
    """The trait of a `Convergent` op that every thread of a scope must reach.

    `vyre-check-barriers` checks that, and `vyre-predicate` brings the idle threads to it too.
    """

    scope: Scope

    def __post_init__(self) -> None:
        object.__setattr__(self, "scope", Scope(self.scope))

    def verify(self, op: Operation) -> None:
        if not op.has_trait(Convergent):
            raise VerifyException("an op that synchronises threads must be `Convergent` too")


@dataclass(frozen=True)
class Uniform(OpTrait):
    """The trait of an op whose results the threads of a scope agree on, if they run it together.

    `given` are the positions of the operands on which they must agree for that to hold.
    """

    scope: Scope
    given: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "scope", Scope(self.scope))
        object.__setattr__(self, "given", tuple(self.given))

    def verify(self, op: Operation) -> None:
        if not all(0 <= position < len(op.operands) for position in self.given):
            raise VerifyException("its trait `Uniform` names an operand that it does not have")


@dataclass(frozen=True)
class Divergent(OpTrait):
    """The trait of an op that gives each thread a result of its own. Reports quote the reason."""

    reason: str = "each thread gets its own result"


_PATTERNS: list[tuple[type[Operation], RewritePattern]] = []


def canonicalizes(base: type[Operation]) -> Callable[[PatternT], PatternT]:
    """Make a class a canonicalization pattern of the ops that derive from `base`."""

    def register(pattern: PatternT) -> PatternT:
        _PATTERNS.append((base, pattern()))
        return pattern

    return register


class HasCanonicalizer(HasCanonicalizationPatternsTrait):
    """An op with patterns in `canonicalization.py`, which imports the ops to build them."""

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return tuple(pattern for _, pattern in _PATTERNS)

    def get_patterns(self, op: type[Operation]) -> tuple[RewritePattern, ...]:
        return tuple(pattern for base, pattern in _PATTERNS if issubclass(op, base))


class LoopEffect(RecursiveMemoryEffect):
    """The effects of a loop's body, but for its `break` and `continue`, which stay inside."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        effects = super().get_effects(op)
        return None if effects is None else effects - {write_to(ITERATION)}


@dataclass(frozen=True)
class Writes(MemoryEffect):
    """An op that changes some state other than memory."""

    resource: State

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {write_to(trait.resource) for trait in op.get_traits_of_type(Writes)}
