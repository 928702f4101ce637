"""Checks of the collectives. Each rank makes all ranks' data, and so knows NumPy's answer."""

import functools
from unittest import mock

import numpy as np
import pytest

import vyre
from vyre import Buffer, u32
from vyre.runtime.ranks import transports

from support import parse
from support.ranks import refusal

UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
NUMBERS = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "f32", "f64"]


def program(buffers, *statements):
    lines = [
        f'vyre.program.buffer "{name}" read_write binding {k} : {element}'
        for k, (name, element) in enumerate(buffers.items())
    ]
    lines += [f"vyre.program.collective {statement}" for statement in statements]
    return parse("vyre.program.kernel workgroup(32) {\n" + "\n".join(lines) + "\n}")


def dtype_of(element):
    return np.dtype(f"{element[0]}{int(element[1:]) // 8}")


def data_of(ranks, count, dtype, seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        scales = 4.0 ** random.integers(-3, 4, (ranks, count))
        return (random.normal(size=(ranks, count)) * scales).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, (ranks, count), dtype, endpoint=True)


def folded(by, rows):
    wide = rows.astype(np.float32) if rows.dtype == np.float16 else rows
    return functools.reduce(UFUNCS[by], wide).astype(rows.dtype)


def reduced_by_ranks(comm, backend, element, rows, by):
    """`all_reduce` of this rank's row."""
    kernel = vyre.compile(program({"a": element}, f'all_reduce "a" by {by}'), backend, comm=comm)
    return kernel.run({"a": rows[comm.rank]})["a"]


def assert_reductions(comm, backend, element, counts):
    dtype = dtype_of(element)
    ways = list(UFUNCS)[: 3 if dtype.kind == "f" else 6]
    statements = [f'reduce_scatter "whole" to "part_{by}" by {by}' for by in ways]
    statements += [f'all_reduce "{by}" by {by}' for by in ways]
    buffers = dict.fromkeys([*ways, *(f"part_{by}" for by in ways), "whole"], element)
    kernel = vyre.compile(program(buffers, *statements), backend, comm=comm)
    for count in counts:
        a, whole = data_of(comm.size, count, dtype), data_of(comm.size, comm.size * count, dtype)
        found = kernel.run({**dict.fromkeys(buffers, a[comm.rank]), "whole": whole[comm.rank]})
        assert found["whole"].tolist() == whole[comm.rank].tolist()
        for by in ways:
            assert found[by].tolist() == folded(by, a).tolist(), (element, by, count)
            part = folded(by, whole)[comm.rank * count :][:count]
            assert found[f"part_{by}"].tolist() == part.tolist(), (element, by, count)


def check_each_reduction_equals_numpys(comm, backend):
    for element in ("u32", "i32", "f32"):
        assert_reductions(comm, backend, element, (0, 1, 301))


def check_each_element_type_reduces_in_the_order_of_the_ranks(comm, backend):
    for element in NUMBERS:
        rows = data_of(comm.size, 7, dtype_of(element))
        for by in ("add", "min"):
            found = reduced_by_ranks(comm, backend, element, rows, by)
            assert found.tolist() == folded(by, rows).tolist(), (element, by)


def check_gather_and_broadcast_move_bits_unchanged(comm, backend):
    for element in ("u8", "f32"):
        statements = 'all_gather "part" to "whole"', f'broadcast "b" root {comm.size - 1}'
        buffers = dict.fromkeys(["part", "whole", "b"], element)
        kernel = vyre.compile(program(buffers, *statements), backend, comm=comm)
        dtype = dtype_of(element)
        for count in (0, 1, 1003):
            rows = data_of(comm.size, count * dtype.itemsize, np.uint8).view(dtype)
            room = np.full(rows.size + 2, 9, dtype)
            found = kernel.run({"part": rows[comm.rank], "whole": room, "b": rows[comm.rank]})
            assert found["whole"].tobytes() == rows.tobytes() + room[-2:].tobytes()
            assert found["b"].tobytes() == rows[-1].tobytes()


def check_floats_combine_as_on_one_device(comm, backend):
    nan, tiny, least = np.nan, 1e-40, 2.0**-126
    rows = np.float32([[nan, 0.0, -0.0, tiny, 1.5 * least], [2, -0.0, 0.0, tiny, -least]])
    rows = rows[np.minimum(np.arange(comm.size), 1)]
    rows[2:, 4] = 0
    rows.view(np.uint32)[0, 0] = 0xFFC00123
    expected = {
        "add": [nan, 0.0, 0.0, 0.0, 0.0],
        "min": [2, -0.0, -0.0, 0.0, -least],
        "max": [2, 0.0, 0.0, 0.0, 1.5 * least],
    }
    for by, values in expected.items():
        wanted = np.float32(values) if comm.size > 1 else rows[0]
        assert reduced_by_ranks(comm, backend, "f32", rows, by).tobytes() == wanted.tobytes(), by


def check_bools_bf16_and_vectors_combine_by_their_values(comm, backend):
    if comm.size == 1:
        return
    flags = data_of(comm.size, 40, np.uint32) % 3
    for by, like in {"add": "or", "min": "and", "and": "and", "xor": "xor"}.items():
        found = reduced_by_ranks(comm, backend, "bool", flags, by)
        assert found.tolist() == folded(like, flags != 0).tolist(), by
    small = np.float32(data_of(comm.size, 9, np.int8) // 4)
    patterns = (small.view(np.uint32) >> 16).astype(np.uint16)
    found = reduced_by_ranks(comm, backend, "bf16", patterns, "add")
    assert (found.astype(np.uint32) << 16).view(np.float32).tolist() == small.sum(0).tolist()
    found = reduced_by_ranks(comm, backend, "vec(f32, 3)", small, "max")
    assert found.tolist() == small.max(0).tolist()


def check_long_data_goes_in_several_messages(comm, backend):
    with mock.patch.object(transports, "LONGEST_MESSAGE", 50):
        assert_reductions(comm, backend, "u32", [101])
        check_gather_and_broadcast_move_bits_unchanged(comm, backend)


@vyre.kernel(workgroup=32)
def settle(values: Buffer[u32], largest: Buffer[u32], rounds: Buffer[u32]):
    """Halve all ranks' values until none is above 1. A variable lives across the collectives."""
    i, count = vyre.global_id(), u32(0)
    while True:
        if i == 0:
            largest[0] = 0
        vyre.grid_sync()
        vyre.atomic_max(largest, 0, values[i])
        vyre.all_reduce(largest, "max")
        if largest[0] <= 1:
            break
        values[i] //= 2
        count += 1
        vyre.grid_sync()
    rounds[i] = count


def check_a_loop_runs_until_all_ranks_are_done(comm, backend):
    values = np.full(40 + comm.rank, 4 << comm.rank, np.uint32)
    largest, rounds = np.zeros(1, np.uint32), np.zeros_like(values)
    settle.launch(values, largest, rounds, threads=len(values), backend=backend, comm=comm)
    assert rounds.tolist() == [comm.size + 1] * len(values)
    assert values.tolist() == [comm.rank == comm.size - 1] * len(values)
    assert settle.compile(backend, comm=comm) is settle.compile(backend, comm=comm)


@vyre.kernel(workgroup=32)
def add_up(values: Buffer[u32], total: Buffer[u32]):
    if vyre.global_id() >= len(values):
        return
    vyre.atomic_add(total, 0, values[vyre.global_id()])
    vyre.all_reduce(total)


def check_a_rank_without_work_still_takes_part(comm, backend):
    vyre.get_device(backend, comm=comm)
    values = vyre.DeviceArray.of(np.ones(100 * comm.rank, np.uint32), backend)
    for threads in (len(values), 512):
        total = vyre.DeviceArray.zeros(1, np.uint32, backend)
        add_up.launch(values, total, threads=threads, comm=comm)
        assert total.numpy().tolist() == [100 * sum(range(comm.size))]


@vyre.kernel(workgroup=32)
def by_groups(a: Buffer[u32], b: Buffer[u32], c: Buffer[u32]):
    vyre.all_reduce(a, group=7)
    vyre.broadcast(b, 0, group=7)
    vyre.all_reduce(c, "max")


def check_groups_exchange_among_their_own_members(comm, backend):
    groups = {0: comm, 7: comm.Split(comm.rank % 2, -comm.rank)}
    members = range(comm.rank % 2, comm.size, 2)
    own = np.full(3 + comm.rank % 2, 10 + comm.rank, np.uint32)
    found = by_groups.run({"a": own, "b": own, "c": own[:1]}, backend=backend, comm=groups)
    assert found["a"].tolist() == [sum(10 + rank for rank in members)] * len(own)
    assert found["b"].tolist() == [10 + members[-1]] * len(own)
    assert found["c"].tolist() == [9 + comm.size]


@vyre.kernel(workgroup=32)
def guarded(a: Buffer[u32], trap_at: u32, trips: u32, leaves: bool):
    if leaves:
        return
    for trip in range(trips):
        if trip == trap_at:
            vyre.trap("inside", trip)
        vyre.all_reduce(a)
    if trap_at == trips:
        vyre.trap("after", 9)


def run_guarded(comm, backend, **on_the_last_rank):
    inputs = {"a": np.ones(4, np.uint32), "trap_at": 99, "trips": 2, "leaves": False}
    inputs |= on_the_last_rank if comm.rank == comm.size - 1 else {}
    return guarded.run(inputs, backend=backend, comm=comm)["a"].tolist()


def check_a_failure_on_one_rank_is_raised_on_all(comm, backend):
    last = comm.size - 1
    for trap_at, tag, address in [(0, "inside", 0), (1, "inside", 1), (2, "after", 9)]:
        call = functools.partial(run_guarded, comm, backend, trap_at=trap_at)
        error = refusal(comm, call, vyre.TrapError)
        assert (error.rank, error.tag, error.address) == (last, tag, address)
        assert f"rank {last}: the kernel trapped" in str(error)
    error = refusal(comm, lambda: run_guarded(comm, backend, a=np.ones(4)), vyre.LaunchError)
    assert f"rank {last}: the argument `a` holds float64" in str(error)
    chosen = "nonsense" if comm.rank == last else guarded
    assert refusal(comm, lambda: vyre.compile(chosen, backend, comm=comm)).rank == last
    assert run_guarded(comm, backend) == [comm.size**2] * 4


def check_ranks_that_differ_are_named(comm, backend):
    if comm.size < 3:
        return
    last = comm.size - 1
    for difference, words in [
        (
            {"trips": 1},
            f"rank {last} is at the end of the kernel `guarded`, while rank 0 is at `all",
        ),
        ({"trips": 3}, f"rank {last} is at `all_reduce` of `a`"),
        ({"leaves": True}, f"rank {last} is at the end"),
        ({"a": np.ones(5, np.uint32)}, f"the length of `a` is 5 on rank {last}, but 4 on rank 0"),
    ]:
        call = functools.partial(run_guarded, comm, backend, **difference)
        assert words in str(refusal(comm, call, vyre.RankError))
    chosen = guarded if comm.rank else add_up
    error = refusal(comm, lambda: vyre.compile(chosen, backend, comm=comm), vyre.RankError)
    assert (error.rank, error.code) == (0, "E-MISMATCH") and "the program is `add_up`" in str(error)
    groups = {0: comm, 7: comm.Split(comm.rank % 2)}
    own = np.ones(1 + (comm.rank == 2), np.uint32)
    inputs = {"a": own, "b": own, "c": own[:1]}
    error = refusal(comm, lambda: by_groups.run(inputs, backend=backend, comm=groups))
    assert "the length of `a` is 2 on rank 2, but 1 on rank 0" in str(error)
    groups[7] = comm if comm.rank else groups[7]
    assert refusal(comm, lambda: vyre.compile(by_groups, backend, comm=groups)).code == "E-GROUP"


@vyre.kernel(workgroup=32)
def optional(a: Buffer[u32], leaves: bool):
    if leaves:
        return
    vyre.all_reduce(a)


def check_a_return_of_the_whole_grid_skips_the_collective(comm, backend):
    for leaves in (True, False):
        found = optional.run({"a": np.uint32([1]), "leaves": leaves}, backend=backend, comm=comm)
        assert found["a"].tolist() == [1 if leaves else comm.size]


def check_sizes_roots_and_groups_that_cannot_work_are_refused(comm, backend):
    def code_of(statement, element="u32"):
        inputs = {"a": np.ones(7, np.uint32), "b": np.ones(1, np.uint32)}
        module = program(dict.fromkeys("ab", element), statement)
        return refusal(comm, lambda: vyre.compile(module, backend, comm=comm).run(inputs)).code

    assert code_of('all_gather "a" to "b"') == "E-SIZE"
    assert code_of('reduce_scatter "a" to "b"') == "E-SIZE"
    assert code_of(f'broadcast "a" root {comm.size}') == "E-GROUP"
    assert code_of('all_reduce "a" group 1') == "E-GROUP"
    assert code_of('all_reduce "a" by xor', "f32") == "V046"
    assert code_of('all_reduce "a"', "f8e4m3") == "E-UNSUPPORTED"
    with pytest.raises(vyre.InputError, match="not a communicator"):
        vyre.compile(add_up, backend, comm=4)
