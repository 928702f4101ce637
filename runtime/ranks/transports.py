"""Moving bytes among ranks: with MPI in the host's memory, or with NCCL in the GPUs'.

A transport only moves; it never combines. Each transfer starts with a meeting, after all its memory
has been allocated, so that no rank can fail once another is waiting for its bytes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from vyre.backends.device import Device
from vyre.backends.target import MemoryKind
from vyre.common.errors import DeviceError, warn
from vyre.runtime.devices import get_device
from vyre.runtime.team import Team, mpi

Bytes: TypeAlias = Any
"""A contiguous array of uint8, NumPy's or CuPy's."""

LONGEST_MESSAGE = 1 << 30
"""MPI, and CuPy's NCCL broadcast, count in a C `int`, so longer data goes in pieces."""


class Transport(ABC):
    """The transfers of one team, between arrays that are on `device`."""

    def __init__(self, team: Team, device: Device[Any]) -> None:
        self.team, self.device = team, device

    def empty(self, nbytes: int) -> Bytes:
        return self.device.allocate(nbytes, zeroed=False)

    def fetch(self, device: Device[Any], memory: Any, nbytes: int) -> Bytes:
        """The start of a device's memory, where this transport can move it. It may be a view."""
        if device is self.device:
            return memory.reshape(-1).view(np.uint8)[:nbytes] if nbytes else self.empty(0)
        return device.read(memory, 0, nbytes)

    def deliver(self, data: Bytes, device: Device[Any], memory: Any) -> None:
        """Copy data to the start of a device's memory: the inverse of `fetch`."""
        if device is self.device:
            self.fetch(device, memory, len(data))[:] = data
        else:
            device.write(memory, data)

    def send_receive(self, outgoing: Mapping[int, Bytes], incoming: Mapping[int, Bytes]) -> None:
        """Send to some ranks and receive from some. Both ends know each length."""
        self.team.meet("trading data")
        nonempty = ({k: x for k, x in way.items() if len(x)} for way in (outgoing, incoming))
        self._send_receive(*nonempty)
        self.team.bytes_sent += sum(len(x) for k, x in outgoing.items() if k != self.team.rank)

    def all_gather(self, part: Bytes) -> Bytes:
        """Every rank's part, end to end. All are as long."""
        whole = self.empty(len(part) * self.team.size)
        self.team.meet("gathering data")
        if len(part):
            self._all_gather(part, whole)
        self.team.bytes_sent += len(whole) - len(part)
        return whole

    def broadcast(self, data: Bytes, root: int) -> None:
        """Overwrite the data with the root's."""
        self.team.meet("broadcasting data")
        if len(data):
            self._broadcast(data, root)
        self.team.bytes_sent += len(data) * (self.team.size - 1) * (self.team.rank == root)

    def merge_all(self, pack: Callable[[], Bytes], merge: Callable[[Bytes], None]) -> None:
        """An all-reduce of a state of any length, which `pack` serialises and `merge` adds to.

        Ranks merge in pairs up a binary tree, 0 <- 1 and 2 <- 3, then 0 <- 2, and 0 broadcasts.
        """
        rank, ranks = self.team.rank, self.team.size
        for step in (1 << level for level in range((ranks - 1).bit_length())):
            outgoing = {rank - step: pack()} if rank % (2 * step) == step else {}
            lengths = self.team.gather("merging", sum(map(len, outgoing.values())))
            receives = rank % (2 * step) == 0 and rank + step < ranks
            incoming = {rank + step: self.empty(lengths[rank + step])} if receives else {}
            self.send_receive(outgoing, incoming)
            if receives:
                merge(incoming.pop(rank + step))
        if ranks > 1:
            whole = self.empty(0) if rank else pack()
            length = self.team.gather("merging", len(whole))[0]
            whole = self.empty(length) if rank else whole
            self.broadcast(whole, 0)
            if rank:
                merge(whole)

    @abstractmethod
    def _send_receive(
        self, outgoing: Mapping[int, Bytes], incoming: Mapping[int, Bytes]
    ) -> None: ...

    @abstractmethod
    def _all_gather(self, part: Bytes, whole: Bytes) -> None: ...

    @abstractmethod
    def _broadcast(self, data: Bytes, root: int) -> None: ...


def _messages(data: Bytes) -> list[Bytes]:
    return [data[at : at + LONGEST_MESSAGE] for at in range(0, len(data), LONGEST_MESSAGE)]


class HostTransport(Transport):
    """MPI, on NumPy arrays, which are the reference's memory."""

    def __init__(self, team: Team) -> None:
        super().__init__(team, get_device("reference"))

    def _send_receive(self, outgoing: Mapping[int, Bytes], incoming: Mapping[int, Bytes]) -> None:
        comm = self.team.comm
        requests = [
            start(message, peer)
            for start, way in ((comm.Irecv, incoming), (comm.Isend, outgoing))
            for peer, data in way.items()
            for message in _messages(data)
        ]
        mpi().Request.Waitall(requests)

    def _all_gather(self, part: Bytes, whole: Bytes) -> None:
        if len(whole) <= LONGEST_MESSAGE:
            self.team.comm.Allgather(part, whole)
        else:
            parts = dict(enumerate(whole.reshape(self.team.size, -1)))
            self._send_receive(dict.fromkeys(parts, part), parts)

    def _broadcast(self, data: Bytes, root: int) -> None:
        for message in _messages(data):
            self.team.comm.Bcast(message, root)


class NcclTransport(Transport):
    """NCCL, on CuPy arrays and on CuPy's current stream."""

    def __init__(self, team: Team, device: Any, nccl: Any) -> None:
        super().__init__(team, device)
        self._nccl, self._byte = nccl, nccl.NCCL_UINT8
        self._stream = device.cupy.cuda.get_current_stream
        with self._failures():
            name = team.gather("starting NCCL", None if team.rank else nccl.get_unique_id())[0]
            self._comm = nccl.NcclCommunicator(team.size, name, team.rank)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except self._nccl.NcclError as error:
            fix = "run again with NCCL_DEBUG=WARN, which prints the cause."
            raise DeviceError(f"NCCL failed: {error}", code="E-DEVICE", fix=fix) from None

    def _send_receive(self, outgoing: Mapping[int, Bytes], incoming: Mapping[int, Bytes]) -> None:
        with self._failures():
            self._nccl.groupStart()
            for start, way in ((self._comm.recv, incoming), (self._comm.send, outgoing)):
                for peer, data in way.items():
                    start(data.data.ptr, len(data), self._byte, peer, self._stream().ptr)
            self._nccl.groupEnd()

    def _all_gather(self, part: Bytes, whole: Bytes) -> None:
        with self._failures():
            stream = self._stream().ptr
            self._comm.allGather(part.data.ptr, whole.data.ptr, len(part), self._byte, stream)

    def _broadcast(self, data: Bytes, root: int) -> None:
        with self._failures():
            for piece in _messages(data):
                self._comm.bcast(piece.data.ptr, len(piece), self._byte, root, self._stream().ptr)


def _import_nccl() -> Any:
    try:
        from cupy.cuda import nccl
    except ImportError:
        return None
    return nccl if nccl.available else None


def _for_cuda(team: Team, device: Any) -> Transport:
    nccl, bus = _import_nccl(), device.cupy.cuda.Device(device.ordinal).pci_bus_id
    gpu = mpi().Get_processor_name(), bus
    gpus, have_nccl = zip(*team.gather("comparing GPUs", (gpu, nccl is not None)), strict=True)
    if len(set(gpus)) < team.size:
        return HostTransport(team)
    if all(have_nccl):
        return NcclTransport(team, device, nccl)
    if nccl is None and team.size > 1:
        warn(
            "CuPy finds no NCCL, so data goes between the GPUs through the host",
            code="W-NO-NCCL",
            fix="install `nvidia-nccl-cu12` or `nvidia-nccl-cu13`.",
        )
    return HostTransport(team)


def transport_for(team: Team, device: Device[Any]) -> Transport:
    """NCCL if each rank has a CUDA device of its own, else MPI. The first call is collective."""
    if device.backend not in team.transports:
        is_cuda = device.target.memory is MemoryKind.CUDA
        made = _for_cuda(team, device) if is_cuda else HostTransport(team)
        team.transports[device.backend] = made
    transport: Transport = team.transports[device.backend]
    return transport
