"""The four collectives, with one meaning on every backend and transport.

MPI and NCCL combine floats in an order of their own choosing, with their own NaNs and subnormals,
and NCCL has no bitwise reductions. So they only move. Rank k receives part k from every rank, and a
vyre kernel folds those parts in the order of the ranks; an all-reduce then gathers the results.

    rank 0   a0 a1      a0 b0      a0+b0      a0+b0 a1+b1
                    ->         ->         ->
    rank 1   b0 b1      a1 b1      a1+b1      a0+b0 a1+b1

Each rank sends as many bytes as it would in a ring.
"""

from functools import cache
from typing import Any

import numpy as np

from vyre.common.errors import LaunchError
from vyre.dialects.attributes import Collective, Reduction, flag
from vyre.dialects.interface import Argument, Exchange
from vyre.dialects.program import kernel_of
from vyre.frontends.builder.language import global_id
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.operators import operator
from vyre.frontends.builder.types import bf16, u32
from vyre.frontends.python.kernel import translate
from vyre.frontends.python.signature import Signature
from vyre.frontends.python.source import source_of
from vyre.runtime.compile.compiler import Compiler
from vyre.runtime.compile.translation import translating
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.kernel import Kernel
from vyre.runtime.ranks.transports import Bytes, Transport

_STORED_AS: dict[str, Any] = {"bool": bool, "bf16": bf16}
_FOR_BOOLS = {"add": "or", "max": "or", "min": "and"}


@cache
def _fold_kernel(item: Any, reduction: str, subnormals: bool, backend: str) -> Kernel:
    combine = operator(_FOR_BOOLS.get(reduction, reduction) if item is bool else reduction)

    def fold(parts: Buffer[item], ranks: u32, result: Buffer[item]) -> None:
        i = global_id()
        if i < len(result):
            so_far = parts[i]
            for rank in range(1, ranks):
                so_far = combine(so_far, parts[rank * len(result) + i])
            result[i] = so_far

    with translating():
        module, _ = translate(Signature(source_of(fold)), {}, 256, None)
    kernel_of(module).subnormals = flag(subnormals)
    return Compiler.of(backend).compile(module)


def _reduce_parts(
    transport: Transport,
    data: Bytes,
    part: int,
    dtype: str,
    reduction: Reduction,
    stored: str,
    subnormals: bool,
) -> Bytes:
    """This rank's `part` bytes of the combined data. The last parts may run past its end."""
    team, item = transport.team, np.dtype(dtype)
    outgoing = {rank: data[rank * part :][:part] for rank in range(team.size)}
    own = len(outgoing[team.rank])
    parts, result = transport.empty(team.size * own), transport.empty(part)
    transport.send_receive(outgoing, {rank: parts[rank * own :][:own] for rank in outgoing})
    if team.size == 1:
        return parts
    if own:
        element = _STORED_AS.get(stored, item.type)
        fold = _fold_kernel(element, reduction.value, subnormals, transport.device.backend)
        combined = result[:own].view(item)
        fold.launch(parts.view(item), team.size, combined, threads=len(combined))
    return result


def all_reduce(
    transport: Transport,
    data: Bytes,
    dtype: str,
    reduction: Reduction,
    stored: str = "",
    subnormals: bool = True,
) -> Bytes:
    """All ranks' data, combined as items of `dtype`, or of the type `stored` in those."""
    size = np.dtype(dtype).itemsize
    part = -(-len(data) // (size * transport.team.size)) * size
    own = _reduce_parts(transport, data, part, dtype, reduction, stored, subnormals)
    return transport.all_gather(own)[: len(data)]


def _refuse_sizes(exchange: Exchange, ranks: int, cause: str, fix: str) -> LaunchError:
    return LaunchError(f"`{exchange.kind}` on {ranks} ranks {cause}", code="E-SIZE", fix=fix)


def _result_bytes(exchange: Exchange, ranks: int, bits: int, source: int, destination: int) -> int:
    """How much of the destination is written, if the buffers' sizes allow the exchange."""
    count, nbytes = 8 * source // bits, source
    if exchange.kind is Collective.ALL_GATHER:
        nbytes = source * ranks
    elif exchange.kind is Collective.REDUCE_SCATTER:
        if count % ranks:
            cause = f"cannot share the {count:,} elements of `{exchange.source}` evenly"
            raise _refuse_sizes(exchange, ranks, cause, f"pass a multiple of {ranks}.")
        nbytes = source // ranks
    if nbytes > destination:
        needed, room = 8 * nbytes // bits, 8 * destination // bits
        cause = f"gives {needed:,} elements, and `{exchange.destination}` holds {room:,}"
        raise _refuse_sizes(exchange, ranks, cause, "give it room for them all.")
    return nbytes


def run_exchange(
    exchange: Exchange,
    transport: Transport,
    device: Any,
    declared: Argument,
    source: DeviceArray,
    destination: DeviceArray,
) -> None:
    """Run a collective on a kernel's buffers, among the ranks of its group."""
    team = transport.team
    buffers = {exchange.source: source, exchange.destination: destination}
    counts = {name: declared.elements_in(buffer.nbytes) for name, buffer in buffers.items()}
    team.meet("comparing lengths", {f"the length of `{x}`": n for x, n in counts.items()})
    whole = counts[exchange.source] * declared.bits // 8
    nbytes = _result_bytes(exchange, team.size, declared.bits, whole, destination.nbytes)
    data = transport.fetch(device, source.memory, whole)
    how = declared.dtype, exchange.reduction, exchange.stored, exchange.subnormals
    match exchange.kind:
        case Collective.ALL_REDUCE:
            data = all_reduce(transport, data, *how)
        case Collective.REDUCE_SCATTER:
            data = _reduce_parts(transport, data, nbytes, *how)
        case Collective.ALL_GATHER:
            data = transport.all_gather(data)
        case Collective.BROADCAST:
            transport.broadcast(data, exchange.root)
    transport.deliver(data, device, destination.memory)
