"""Ranks that succeed or fail together.

A rank that waits in a transfer for one that has failed would wait for ever. So every transfer, and
the end of every shared job, starts with a *meeting*: a barrier at which each rank says what it is
about to do. A rank that fails skips its remaining work and goes to the next meeting with its error.

    rank 0    phase 0 ─ meet("at all_reduce") ─┐
                                               ├─ both raise "rank 1: the kernel trapped …"
    rank 1    phase 0 ─ trap ─ meet(the error) ┘

All meetings are the same MPI call, so they pair up wherever the ranks are. If all agree, one
costs an all-reduce of 16 bytes. What the ranks said is gathered only to explain a difference.
"""

from __future__ import annotations

import copy
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from blake3 import blake3

from vyre.backends.device import DeviceSelector
from vyre.common.errors import DeviceError, InputError, RankError, VyreError

T = TypeVar("T")

Communicator: TypeAlias = Any
"""An intracommunicator of mpi4py."""

_SPIN_SECONDS, _LONGEST_SLEEP = 2e-3, 5e-3


@cache
def mpi() -> Any:
    """mpi4py's module `MPI`. Importing it starts MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(
            f"running on several ranks needs mpi4py and an MPI library: {error}".splitlines()[0],
            code="E-NO-MPI",
            fix="install the extra `mpi`, and an MPI such as Debian's `openmpi-bin`.",
        ) from None
    return MPI


@cache
def _team_key() -> Any:
    """The attribute under which a communicator keeps its team, until it is freed."""
    return mpi().Comm.Create_keyval(delete_fn=lambda comm, key, team: team.comm.Free())


def check_communicator(comm: object, name: str = "`comm`") -> None:
    if not isinstance(comm, mpi().Intracomm) or comm == mpi().COMM_NULL:
        raise InputError(
            f"{name} is a {type(comm).__name__}, not a communicator that this rank is in",
            code="E-ARGUMENT",
            fix="pass `mpi4py.MPI.COMM_WORLD`, or what its `Split` gives.",
        )


class _Report(NamedTuple):
    """What one rank brings to a meeting."""

    rank: int
    doing: str
    facts: Mapping[str, object]
    error: VyreError | None


class Team:
    """The ranks of one communicator. Every rank calls the same methods, in the same order."""

    def __init__(self, comm: Communicator) -> None:
        self.comm = comm.Dup()  # so that our messages never match the caller's
        self.rank: int = comm.rank
        self.size: int = comm.size
        neighbours = self.comm.Split_type(mpi().COMM_TYPE_SHARED)
        if DeviceSelector.local_rank is None:  # A later team is usually a part of the first.
            DeviceSelector.local_rank = neighbours.rank
        neighbours.Free()
        self.bytes_sent = 0
        """The data that this rank has handed to others. Meetings are not counted."""
        self.transports: dict[str, Any] = {}
        self._shared: BaseException | None = None
        """The error that the latest meeting raised on every rank."""

    @staticmethod
    def of(comm: Communicator | Team) -> Team:
        """The communicator's one team. The first call is collective."""
        if isinstance(comm, Team):
            return comm
        check_communicator(comm)
        team: Team | None = comm.Get_attr(_team_key())
        if team is None:
            comm.Set_attr(_team_key(), team := Team(comm))
        return team

    def meet(self, doing: str, facts: Mapping[str, object] = {}) -> None:
        """Wait for all ranks. Raise on all unless all are `doing` the same, with equal `facts`."""
        self._meet(doing, facts, None)

    def gather(self, doing: str, value: T) -> list[T]:
        """Meet, and give every rank's value, which is small."""
        self.meet(doing)
        values: list[T] = self.comm.allgather(value)
        return values

    @contextmanager
    def together(self, job: str) -> Iterator[None]:
        """A block that ends on all ranks, or raises one rank's error on all. Blocks may nest."""
        try:
            yield
        except Exception as error:
            if error is self._shared:
                raise
            self._meet(job, {}, error)
        self.meet(f"at the end of {job}")

    def _meet(self, doing: str, facts: Mapping[str, object], error: Exception | None) -> None:
        self._shared = None
        digest = int.from_bytes(blake3(repr((doing, facts)).encode()).digest(7))
        # The greatest and the least digest come out equal if all ranks agree and none failed.
        extremes = np.array([digest, -digest if error is None else 1], np.int64)
        _wait(self.comm.Iallreduce(mpi().IN_PLACE, extremes, mpi().MAX))
        if extremes[0] == -extremes[1]:
            return
        portable = None if error is None else _portable(error)
        reports = self.comm.allgather(_Report(mpi().COMM_WORLD.rank, doing, facts, portable))
        self._shared = shared = _failure(reports) or _difference(reports)
        raise shared from (None if isinstance(error, VyreError) else error)


def together(comm: Communicator | None, job: str) -> AbstractContextManager[None]:
    """`Team.together`, for a job that may have no communicator."""
    return nullcontext() if comm is None else Team.of(comm).together(job)


def _wait(request: Any) -> None:
    """Poll a request, with sleeps. `MPI_Wait` spins, on a core that a slower rank may need."""
    start = time.perf_counter()
    while not request.Test():
        if (waited := time.perf_counter() - start) > _SPIN_SECONDS:
            time.sleep(min(waited / 32, _LONGEST_SLEEP))


def _portable(error: Exception) -> VyreError:
    """An error that any rank can unpickle."""
    if isinstance(error, VyreError):
        return error
    if isinstance(error, MemoryError):
        fix = "use more ranks, or machines with more memory."
        return DeviceError("there is not enough memory", code="E-LIMIT", fix=fix)
    fix = "see the cause of this error on that rank."
    return RankError(f"{type(error).__name__}: {error}", code="E-RANK", fix=fix)


def _failure(reports: Sequence[_Report]) -> VyreError | None:
    """The error on the earliest line, as one process would have met it, else the lowest rank's."""
    failed = [(report.error, report.rank) for report in reports if report.error is not None]
    if not failed:
        return None
    error, rank = min(failed, key=lambda pair: getattr(pair[0].diagnostics[0].place, "line", 0))
    if error.rank is not None:  # It has been through the meeting of a smaller group.
        return error
    named = copy.copy(error)
    first, *rest = error.diagnostics
    named.diagnostics = (replace(first, message=f"rank {rank}: {first.message}"), *rest)
    named.rank = rank
    return named


def _odd_one(reports: Sequence[_Report], views: Sequence[str]) -> tuple[_Report, _Report]:
    """A rank that differs from the majority, and one of the majority."""
    usual = Counter(views).most_common(1)[0][0]
    odd = next(report for report, view in zip(reports, views, strict=True) if view != usual)
    return odd, reports[views.index(usual)]


def _difference(reports: Sequence[_Report]) -> VyreError:
    if len({report.doing for report in reports}) > 1:
        odd, usual = _odd_one(reports, [report.doing for report in reports])
        cause = f"rank {odd.rank} is {odd.doing}, while rank {usual.rank} is {usual.doing}"
        fix = "make the same calls on every rank, and let no branch or loop around a collective "
        fix += "depend on a number, a length or data that differs between ranks."
    else:
        odd, usual = _odd_one(reports, [repr(report.facts) for report in reports])
        name = next(x for x in {**odd.facts, **usual.facts} if _fact(odd, x) != _fact(usual, x))
        cause = f"{name} is {_fact(odd, name)} on rank {odd.rank}, "
        cause += f"but {_fact(usual, name)} on rank {usual.rank}"
        fix = "make it the same on every rank."
    error = RankError(cause, code="E-MISMATCH", fix=fix)
    error.rank = odd.rank
    return error


def _fact(report: _Report, name: str) -> str:
    return str(report.facts.get(name, "missing"))


def fingerprint(data: bytes | memoryview) -> str:
    """A short name for data too large to show in a message."""
    return f"#{blake3(data).hexdigest(8)}"
