"""How the branches and loops of a kernel behaved in real runs on the reference.

A site is an `if`, a `for` or a `loop`. Sites are numbered in pre-order, and a digest of the IR
says which function the numbers belong to. A profile may guide a choice between two correct forms
of the code; it never shows that a rewrite is safe, since other inputs may behave otherwise.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from blake3 import blake3
from xdsl.ir import Operation

from vyre.common.errors import InputError, SourceLocation
from vyre.common.files import replacing
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.operators import Flag
from vyre.passes.legalize.threads import is_guard, ops_without_guard

_FORMAT, _FIRST_FORMAT = "vyre-profile-2", "vyre-profile-1"
_KINDS = {kernel.IfOp: "if", kernel.ForOp: "for", kernel.LoopOp: "loop"}


@dataclass
class Site:
    """The counts of one site, summed over lanes.

    At an `if`, `taken` and `not_taken` count the lanes that went each way. At a loop, `taken`
    counts the trips begun and `not_taken` the lanes that left it other than by returning.
    """

    kind: str
    taken: int = 0
    not_taken: int = 0
    visits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Scope, 0))
    """For each scope, how often a set of lanes of that scope came to the decision together."""
    divergences: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Scope, 0))
    """For each scope, at how many of those visits the lanes went different ways."""

    @property
    def trips(self) -> float:
        """The mean number of trips that a lane made each time it came to the loop."""
        return self.taken / max(self.not_taken, 1)

    def diverged(self, scope: Scope) -> bool:
        """Whether lanes of one such scope were ever seen to part here."""
        return self.divergences[scope] > 0


def sites_of(function: kernel.FuncOp) -> list[Operation]:
    """The function's branches and loops, in pre-order."""
    return [op for op in ops_without_guard(function) if type(op) in _KINDS]


_HASHED_AS = dict.fromkeys((*Flag, "all_threads"), "raw")
"""Every flag has one name in a digest: the one that stored profiles used."""


def digest_of(function: kernel.FuncOp) -> str:
    """A digest of what the function computes. Names of values and source positions are left out."""
    numbers = {id(value): value.index for value in function.body.args}
    digest, count = blake3(), sum(not a.or_threads for a in function.interface.arguments)
    for op in ops_without_guard(function):
        operands = [numbers[id(value)] for value in op.operands]
        properties = sorted({(_HASHED_AS.get(k, k), str(v)) for k, v in op.properties.items()})
        digest.update(repr((op.name, operands, properties)).encode())
        for value in (*op.results, *(a for region in op.regions for a in region.block.args)):
            numbers[id(value)], count = count, count + 1
    return digest.hexdigest()


@dataclass
class Profile:
    """The counts of every site of one function. An empty profile takes the first that it meets."""

    digest: str = ""
    sites: list[Site] = field(default_factory=list)
    format: str = field(default=_FORMAT, compare=False)

    def of(self, function: kernel.FuncOp) -> dict[Operation, Site]:
        """Each site of the function with its counts. It is an error to mix two functions."""
        digest, ops = digest_of(function), sites_of(function)
        if not self.digest:
            self.digest, self.sites = digest, [Site(_KINDS[type(op)]) for op in ops]
        # A Python kernel lowers to other ops than when the first format was written.
        by_sites_alone = self.format == _FIRST_FORMAT and function.interface.threads is not None
        has_same_sites = [_KINDS[type(op)] for op in ops] == [site.kind for site in self.sites]
        if not has_same_sites or not (digest == self.digest or by_sites_alone):
            raise InputError(
                f"the profile was recorded for another program than {function.interface.name!r}",
                code="E-PROFILE",
                fix="record a new profile of this program on the reference.",
            )
        uncounted = {guard: Site("if") for guard in filter(is_guard, function.body.ops)}
        return dict(zip(ops, self.sites, strict=True)) | uncounted

    def save(self, path: str | Path) -> None:
        """Write the profile as JSON."""
        try:
            with replacing(Path(path)) as stream:
                stream.write(json.dumps(asdict(self)).encode() + b"\n")
        except OSError as error:
            raise _file_error(path, f"cannot write the profile: {error.strerror}") from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote."""
        try:
            plain = json.loads(Path(path).read_text("utf-8-sig"))
            if plain["format"] not in (_FORMAT, _FIRST_FORMAT) or not isinstance(
                plain["digest"], str
            ):
                raise ValueError(f"its format is not {_FORMAT}")
            sites = [_checked(Site(**site)) for site in plain["sites"]]
            return cls(plain["digest"], sites, plain["format"])
        except OSError as error:
            raise _file_error(path, f"cannot read the profile: {error.strerror}") from None
        except KeyError as error:
            raise _file_error(path, f"this is not a profile: it lacks {error}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise _file_error(path, f"this is not a profile: {error}") from None


def _checked(site: Site) -> Site:
    by_scope = [
        counts[scope.value] for counts in (site.visits, site.divergences) for scope in Scope
    ]
    if any(type(n) is not int or n < 0 for n in (site.taken, site.not_taken, *by_scope)):
        raise ValueError("a count is not a natural number")
    return site


def _file_error(path: str | Path, message: str) -> InputError:
    fix = "name a file in a folder that exists; a profile is what `Profile.save` writes."
    return InputError(message, code="E-PROFILE", fix=fix, place=SourceLocation(str(path)))
