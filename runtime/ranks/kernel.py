"""A kernel that all ranks compile and launch together."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError
from vyre.dialects.attributes import Collective
from vyre.dialects.interface import Exchange, Interface
from vyre.passes.lower.calls import registered_functions
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.kernel import Kernel
from vyre.runtime.launch.plan import Values
from vyre.runtime.ranks.collectives import run_exchange
from vyre.runtime.ranks.transports import transport_for
from vyre.runtime.team import Communicator, Team, check_communicator, fingerprint, mpi


def groups_of(comm: Communicator | Mapping[int, Communicator]) -> dict[int, Communicator]:
    """The communicator of each group id. Group 0 holds all the ranks."""
    groups = dict(comm) if isinstance(comm, Mapping) else {0: comm}
    if 0 not in groups or not all(isinstance(group, int) for group in groups):
        raise InputError(
            f"`comm` has the groups {list(groups)}",
            code="E-GROUP",
            fix="map 0 to the communicator of all ranks, and other integers to parts of it.",
        )
    return groups


@dataclass(frozen=True)
class _Same:
    """Equal only for the same object, which it keeps alive. A communicator has no hash."""

    address: int
    kept: object = field(compare=False)


def identity_of(comm: Communicator | Mapping[int, Communicator]) -> Hashable:
    """A key under which to keep a kernel that was compiled for these communicators."""
    return frozenset((group, _Same(id(x), x)) for group, x in groups_of(comm).items())


def compile_together(
    comm: Communicator | Mapping[int, Communicator],
    compile_here: Callable[[], tuple[ModuleOp, Kernel]],
) -> Kernel:
    """Compile on every rank, and check that all have the same program and the same groups."""
    groups = groups_of(comm)
    world = Team.of(groups[0])
    with world.together("compiling"):
        program, local = compile_here()
        text = "".join(map(str, [program, *registered_functions(program)]))
        facts = {
            "the program": f"`{local.interface.name}` {fingerprint(text.encode())}",
            "the backend": local.backend,
        }
        world.meet("comparing programs", {**facts, "the list of groups": sorted(groups)})
        teams = {group: _part_of(world, group, groups[group]) for group in sorted(groups) if group}
        teams[0] = world
        _check_exchanges(local.interface, teams)
        return DistributedKernel(local, teams, facts)


def _part_of(world: Team, group: int, comm: Communicator) -> Team:
    """The team of a group, once it is sure that all of its members will join it."""
    check_communicator(comm, f"group {group} of `comm`")
    own = comm.group.Translate_ranks(None, world.comm.group)
    members = world.gather("comparing groups", own)
    if mpi().UNDEFINED in own or any(members[rank] != own for rank in own):
        raise InputError(
            f"group {group} has a member that is outside group 0, or in another group {group}",
            code="E-GROUP",
            fix="make each group with one call of `Split` on group 0.",
        )
    world.meet("joining groups")
    return Team.of(comm)


def _check_exchanges(interface: Interface, teams: Mapping[int, Team]) -> None:
    for exchange in interface.exchanges:
        if (group := exchange.group) not in teams:
            raise InputError(
                f"`{exchange.kind}` is in group {group}, which has no communicator",
                code="E-GROUP",
                fix=f"pass `comm={{0: world, {group}: part}}`, or `--group {group}=0,1:2,3`.",
            )
        if exchange.kind is Collective.BROADCAST and exchange.root >= (size := teams[group].size):
            raise InputError(
                f"`broadcast` has the root {exchange.root}, and group {group} has {size} ranks",
                code="E-GROUP",
                fix="start more ranks, or name a root that the group has; roots count from 0.",
            )


class DistributedKernel(Kernel):
    """Each call ends on all ranks, or raises the same error on all."""

    def __init__(self, local: Kernel, teams: Mapping[int, Team], facts: Mapping[str, str]) -> None:
        vars(self).update(vars(local))
        self._teams, self._facts, self._recipe = teams, facts, None
        self._job = f"the kernel `{self.interface.name}`"

    def launch(self, *arguments: Any, **extent: Any) -> None:
        with self._teams[0].together(self._job):
            super().launch(*arguments, **extent)

    def run(self, *arguments: Any, **options: Any) -> dict[str, NDArray[Any]]:
        with self._teams[0].together(self._job):
            return super().run(*arguments, **options)

    def time(self, *arguments: Any, **options: Any) -> float:
        with self._teams[0].together(self._job):
            return super().time(*arguments, **options)

    def _exchanger(self, values: Values) -> Callable[[Exchange], None]:
        def run(exchange: Exchange) -> None:
            where = f"at `{exchange.kind}` of `{exchange.source}` before phase {exchange.phase}"
            self._teams[0].meet(where, self._facts)
            source, destination = values[exchange.source], values[exchange.destination]
            assert isinstance(source, DeviceArray) and isinstance(destination, DeviceArray)
            declared = next(a for a in self.interface.arguments if a.name == exchange.source)
            team = self._teams[exchange.group]
            with team.together("a collective"):
                transport = transport_for(team, self.device)
                run_exchange(exchange, transport, self.device, declared, source, destination)

        return run
