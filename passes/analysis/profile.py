"""What kernels did in runs on the reference: their costs, and how branches and loops behaved.

Costs are kept by kernel and source line, so they add up over any launches. A site is an `if`, a
`for` or a `loop`. Sites are numbered in pre-order, and a digest of the IR says which function the
numbers belong to. A profile may guide a choice between two correct forms of the code; it never
shows that a rewrite is safe, since other inputs may behave otherwise.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from blake3 import blake3
from xdsl.ir import Operation

from vyre.common.errors import InputError, SourceLocation, warn
from vyre.common.files import replacing
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of
from vyre.dialects.operators import Flag
from vyre.passes.analysis.costs import Costs, Line, comparison_table, cost_table
from vyre.passes.base import walk
from vyre.passes.thread_guard import is_guard, ops_without_guard

K = TypeVar("K")

_FORMAT, _FIRST_FORMAT = "vyre-profile-2", "vyre-profile-1"
_KINDS = {kernel.IfOp: "if", kernel.ForOp: "for", kernel.LoopOp: "loop"}
_HASHED_AS = dict.fromkeys((*Flag, "all_threads"), "raw")
"""Every flag has one name in a digest: the one that stored profiles used."""
_entered: ContextVar[tuple[tuple[Profile, int], ...]] = ContextVar("entered", default=())
"""The profile of each `with` block around the running code, and its dispatches until then."""


@dataclass
class Site:
    """The counts of one site, summed over threads.

    At an `if`, `taken` and `not_taken` count the threads that went each way. At a loop, `taken`
    counts the iterations begun and `not_taken` the threads that left it other than by returning.
    """

    kind: str
    taken: int = 0
    not_taken: int = 0
    visits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Scope, 0))
    """For each scope, how often a set of threads of that scope came to the decision together."""
    divergences: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Scope, 0))
    """For each scope, at how many of those visits the threads went different ways."""

    @property
    def trips(self) -> float:
        """The mean trip count: a thread's iterations, each time that it came to the loop."""
        return self.taken / max(self.not_taken, 1)

    def diverged(self, scope: Scope) -> bool:
        """Whether threads of one such scope were ever seen to diverge here."""
        return self.divergences[scope] > 0

    def add(self, other: Site) -> None:
        self.taken += other.taken
        self.not_taken += other.not_taken
        for scope in Scope:
            self.visits[scope] += other.visits[scope]
            self.divergences[scope] += other.divergences[scope]


def sites_of(function: kernel.FuncOp) -> list[Operation]:
    """The function's branches and loops, in pre-order."""
    return [op for op in walk(function.body) if type(op) in _KINDS and not is_guard(op)]


def blank_sites(ops: Iterable[Operation]) -> dict[Operation, Site]:
    return {op: Site(_KINDS[type(op)]) for op in ops}


def digest_of(function: kernel.FuncOp) -> str:
    """A digest of what the function computes. Names of values and source positions are left out.

    So is the guard on surplus threads, unless a pass has moved the kernel's own work outside it.
    """
    ops = list(ops_without_guard(function))
    needed = {value.owner for op in ops for value in op.operands}.union(sites_of(function))
    if any(isinstance(owner, Operation) for owner in needed.difference(ops)):
        ops = list(walk(function.body))
    numbers = {id(value): value.index for value in function.body.args}
    digest, count = blake3(), sum(not a.or_threads for a in function.interface.arguments)
    for op in ops:
        operands = [numbers[id(value)] for value in op.operands]
        properties = sorted({(_HASHED_AS.get(k, k), str(v)) for k, v in op.properties.items()})
        digest.update(repr((op.name, operands, properties)).encode())
        for value in (*op.results, *(a for block in blocks_of(op) for a in block.args)):
            numbers[id(value)], count = count, count + 1
    return digest.hexdigest()


def entered_profiles() -> list[Profile]:
    """The profiles of the `with` blocks around the running code."""
    return [profile for profile, _ in _entered.get()]


@dataclass(repr=False)
class Profile:
    """Counts of launches on the reference. Each launch adds to it, and `print` shows its table.

    Give it to a launch as `profile=`, or use it in a `with` block to count all that runs there.
    """

    dispatches: int = 0
    """How many grids were run. A launch in phases runs several."""
    _sites: dict[str, list[Site]] = field(default_factory=dict)
    """By the digest of each function."""
    _costs: dict[tuple[str, Line], Costs] = field(default_factory=dict)
    """By the name of the kernel, and the line."""
    _format: str = field(default=_FORMAT, compare=False)

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), (self, self.dispatches)))
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        *outer, (_profile, before) = _entered.get()
        _entered.set(tuple(outer))
        if error is None and self.dispatches == before:
            warn(
                "no kernel ran on the reference in this `with` block, so nothing was counted",
                code="W-PROFILE",
                fix='give the kernel or the primitive `backend="reference"`.',
            )

    def add(
        self, name: str, digest: str, sites: Sequence[Site], costs: Mapping[Line, Costs]
    ) -> None:
        """Add the counts of one dispatch of a function."""
        self.dispatches += 1
        known = self._sites.setdefault(digest, [Site(site.kind) for site in sites])
        for total, site in zip(known, sites, strict=False):
            total.add(site)
        for line, more in costs.items():
            self._costs[name, line] = self._costs.get((name, line), Costs()) + more

    # Costs.

    @property
    def total(self) -> Costs:
        return sum(self._costs.values(), Costs())

    @property
    def instructions(self) -> int:
        """Ops issued, counted once a subgroup."""
        return self.total.instructions

    @property
    def efficiency(self) -> float:
        """The mean share of a subgroup's threads that were active when it issued an op."""
        return self.total.efficiency

    @property
    def sectors(self) -> int:
        """32-byte sectors of storage touched, counted once an access and subgroup."""
        return self.total.sectors

    @property
    def bank_conflicts(self) -> int:
        """The extra passes over workgroup memory that threads caused by sharing a bank."""
        return self.total.bank_conflicts

    @property
    def lines(self) -> dict[Line, Costs]:
        """The costs by `(file, line)`."""
        return self._costs_by(lambda _name, line: line)

    @property
    def kernels(self) -> dict[str, Costs]:
        """The costs by the kernel's name."""
        return self._costs_by(lambda name, _line: name)

    def _costs_by(self, key_of: Callable[[str, Line], K]) -> dict[K, Costs]:
        sums: dict[K, Costs] = {}
        for place, costs in self._costs.items():
            sums[key_of(*place)] = sums.get(key_of(*place), Costs()) + costs
        return sums

    def __str__(self) -> str:
        kernels = [(f"kernel {name}", costs) for name, costs in self.kernels.items()]
        return cost_table(self.lines, [*kernels * (len(kernels) > 1), ("total", self.total)])

    def __repr__(self) -> str:
        return f"<Profile of {self.dispatches:,} dispatches: {self.total}>"

    def compare(self, after: Profile) -> str:
        """A table of the lines and kernels whose costs differ in `after`, and of the totals."""
        if not (self.dispatches and after.dispatches):
            raise InputError(
                f"the {'second' if self.dispatches else 'first'} profile holds no costs",
                code="E-PROFILE",
                fix="record it again; a file of the first format has only branches and loops.",
            )
        rows = _differences(self.lines, after.lines, "{}")
        if len(self.kernels | after.kernels) > 1:
            rows += _differences(self.kernels, after.kernels, "kernel {}")
        return comparison_table([*rows, ("total", self.total, after.total)])

    # Sites.

    @property
    def sites(self) -> list[Site]:
        """The sites of each function in pre-order, the functions in the order that they ran."""
        return [site for sites in self._sites.values() for site in sites]

    def of(self, function: kernel.FuncOp) -> dict[Operation, Site]:
        """Each site of a function with its counts. A profile of other functions is refused."""
        blank = blank_sites(sites_of(function))
        sites = self._sites.get(digest_of(function)) if self._sites else list(blank.values())
        # A Python kernel lowers to other ops than when the first format was written.
        if sites is None and self._format == _FIRST_FORMAT and function.interface.threads:
            sites = next(iter(self._sites.values()))
        if sites is None or [s.kind for s in sites] != [s.kind for s in blank.values()]:
            raise InputError(
                f"the profile was recorded for another program than {function.interface.name!r}",
                code="E-PROFILE",
                fix="record a new profile of this program, as written, on the reference.",
            )
        guards = blank_sites(filter(is_guard, walk(function.body)))
        return dict(zip(blank, sites, strict=True)) | guards

    def take_sites(self, other: Profile) -> None:
        """Hold the sites of another profile in place of these. The costs stay."""
        self._sites = other._sites

    # Files.

    def save(self, path: str | Path) -> None:
        """Write the profile as JSON."""
        first, *others = (
            {"digest": digest, "sites": list(map(asdict, sites))}
            for digest, sites in (self._sites or {"": []}).items()
        )
        costs = [
            {"kernel": name, **line._asdict(), **asdict(costs)}
            for (name, line), costs in self._costs.items()
        ]
        plain = {"format": self._format, **first, "other_functions": others}
        text = json.dumps({**plain, "dispatches": self.dispatches, "costs": costs})
        try:
            with replacing(Path(path)) as stream:
                stream.write(text.encode() + b"\n")
        except OSError as error:
            raise _file_error(path, f"cannot write the profile: {error.strerror}") from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote."""
        try:
            plain = json.loads(Path(path).read_text("utf-8-sig"))
            if plain["format"] not in (_FORMAT, _FIRST_FORMAT):
                raise ValueError(f"its format is not {_FORMAT}")
            sites = dict(map(_read_function, [plain, *plain.get("other_functions", ())]))
            sites.pop("", None)
            costs = dict(_read_costs(**row) for row in plain.get("costs", ()))
            _check_counts(dispatches := plain.get("dispatches", 0))
            return cls(dispatches, sites, costs, plain["format"])
        except OSError as error:
            raise _file_error(path, f"cannot read the profile: {error.strerror}") from None
        except KeyError as error:
            raise _file_error(path, f"this is not a profile: it lacks {error}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise _file_error(path, f"this is not a profile: {error}") from None


def _differences(
    before: Mapping[Any, Costs], after: Mapping[Any, Costs], label: str
) -> list[tuple[str, Costs, Costs]]:
    keys = sorted(before.keys() | after.keys())
    rows = [(label.format(key), before.get(key, Costs()), after.get(key, Costs())) for key in keys]
    return [(name, old, new) for name, old, new in rows if old != new]


def _read_function(plain: Any) -> tuple[str, list[Site]]:
    _check_names(plain["digest"])
    sites = [Site(**site) for site in plain["sites"]]
    for site in sites:
        by_scope = (by[scope.value] for by in (site.visits, site.divergences) for scope in Scope)
        _check_counts(site.taken, site.not_taken, *by_scope)
    return plain["digest"], sites


def _read_costs(kernel: str, file: str, line: int, **counts: int) -> tuple[tuple[str, Line], Costs]:
    _check_names(kernel, file)
    _check_counts(line, *astuple(costs := Costs(**counts)))
    return (kernel, Line(file, line)), costs


def _check_names(*names: object) -> None:
    if not all(isinstance(name, str) for name in names):
        raise ValueError("a name is not a string")


def _check_counts(*counts: object) -> None:
    if any(type(n) is not int or not 0 <= n < 1 << 256 for n in counts):
        raise ValueError("a count is not a natural number")


def _file_error(path: str | Path, message: str) -> InputError:
    fix = "name a file in a folder that exists; a profile is what `Profile.save` writes."
    return InputError(message, code="E-PROFILE", fix=fix, place=SourceLocation(str(path)))
