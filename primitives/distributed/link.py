"""Sending arrays of 32-bit words among the ranks that run one graph primitive."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import accumulate

import numpy as np

from vyre.dialects.attributes import Reduction
from vyre.primitives.calls import Call
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.ranks.collectives import all_reduce
from vyre.runtime.ranks.transports import Bytes, transport_for
from vyre.runtime.team import Communicator, Team


class Link:
    """Every method is collective. Arrays come from and go to the call's device."""

    def __init__(
        self, comm: Communicator, call: Call, job: str, facts: Mapping[str, object]
    ) -> None:
        """Check that all ranks are starting the same job, with the same `facts`."""
        self.team, self.call = Team.of(comm), call
        self.team.meet(f"starting {job}", {"the backend": call.backend, **facts})
        self._transport = transport_for(self.team, call.device)

    def lengths(self, own: int) -> list[int]:
        return self.team.gather("counting what is to be sent", own)

    def from_others(self, words: DeviceArray, lengths: list[int]) -> DeviceArray:
        """All other ranks' words, end to end, given the `lengths` of all."""
        others = [rank for rank in range(self.team.size) if rank != self.team.rank]
        starts = list(accumulate((4 * lengths[rank] for rank in others), initial=0))
        received = self._transport.empty(starts[-1])
        incoming = {rank: received[starts[k] : starts[k + 1]] for k, rank in enumerate(others)}
        self._transport.send_receive(dict.fromkeys(others, self._bytes(words)), incoming)
        return self._words(received)

    def bitwise_or(self, words: DeviceArray) -> DeviceArray:
        return self._words(all_reduce(self._transport, self._bytes(words), "uint32", Reduction.OR))

    def merge_all(
        self, pack: Callable[[], DeviceArray], merge: Callable[[DeviceArray], None]
    ) -> None:
        """As `Transport.merge_all`."""
        self._transport.merge_all(lambda: self._bytes(pack()), lambda x: merge(self._words(x)))

    def _bytes(self, words: DeviceArray) -> Bytes:
        return self._transport.fetch(words.device, words.memory, words.nbytes)

    def _words(self, data: Bytes) -> DeviceArray:
        if not len(data):
            return self.call.empty(0)
        return self.call.words("received", data.view(np.uint32))
