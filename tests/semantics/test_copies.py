"""Async copies move exactly the bytes named, whatever the buffers hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vyre

from support.sketch import sketch

NOISE = np.random.default_rng(0).integers(1, 256, 256, np.uint8)
NOISE[:4] = 0x01, 0x00, 0x80, 0x7F  # a signalling NaN, which an f32 load would change
SPANS = [(0, 8), (1, 1), (3, 6), (2, 0), (5, 200), (22, 9), (47, 3), (2**32 - 2, 5), (6, 2**32 - 1)]


def copied(source, destination, start, target, size):
    result, size = destination.copy(), min(size, max(len(destination) - target, 0))
    data = source[start : start + size]
    result[target : target + size] = np.pad(data, (0, size - len(data)))
    return result


@pytest.mark.parametrize(("source", "destination"), [("f32", "f32"), ("i8", "u64"), ("u32", "i16")])
def test_any_offset_and_size_is_padded_and_clipped(compiled, source, destination):
    kernel = compiled(
        """
        async_load(a, head, span[0], span[1], first)
        async_store(a, middle, span[0], span[1], second)
        wait(second)
        wait(first)
        """,
        a=f"read_only : {source}",
        span="read_only : u32",
        head=f"read_write : {destination}",
        middle=f"read_write : {destination}",
    )
    a, old = NOISE[:24], NOISE[100:148]
    for offset, size in SPANS:
        inputs = {"a": a.tobytes(), "head": old.tobytes(), "middle": old.tobytes()}
        out = kernel.run(inputs | {"span": np.uint32([offset, size])}, grid=1)
        assert_array_equal(out["head"].view(np.uint8), copied(a, old, offset, 0, size))
        assert_array_equal(out["middle"].view(np.uint8), copied(a, old, 0, offset, size))


def test_the_source_is_read_at_the_statement_and_the_bytes_land_at_the_wait(compiled):
    kernel = compiled(
        """
        async_store(a, b, 3, 9, t)
        a[0] = i64(-2)
        seen[0] = b[2]
        wait(t)
        seen[1] = b[2]
        async_store(c, c, 5, len(c) * 4, overlapping)
        wait(overlapping)
        """,
        a="read_write : i64",
        b="read_write : i16",
        c="read_write : u32",
        seen="write_only count 2 : i32",
    )
    a, b, c = NOISE[:16], NOISE[16:32], NOISE[32:64]
    out = kernel.run({"a": a.tobytes(), "b": b.tobytes(), "c": c.tobytes()}, grid=1)
    landed = copied(a, b, 0, 3, 9).view(np.int16)
    assert_array_equal(out["b"], landed)
    assert out["seen"].tolist() == [b.view(np.int16)[2], landed[2]]
    assert out["a"][0] == -2
    assert_array_equal(out["c"].view(np.uint8), copied(c, c, 0, 5, 32))


def test_lanes_share_a_word_and_a_copy_stays_pending_round_a_loop(compiled):
    kernel = compiled(
        """
        async_store(a, stripes, gid * 3, 3, own)
        wait(own)
        total = 0.0
        async_load(x, tile, 0, 32, next)
        for trip in range(3):
            wait(next)
            barrier()
            total = total + tile[lid]
            async_load(x, tile, (trip + 1) * 32, 32, next)
            barrier()
        wait(next)
        out[gid] = total
        """,
        8,
        a="read_only : u8",
        x="read_only : f32",
        stripes="write_only count 6 : u32",
        out="write_only count 8 : f32",
        tile="workgroup count 8 : f32",
    )
    x = np.arange(24, dtype=np.float32)
    out = kernel.run({"a": b"abc", "x": x}, grid=1)
    assert out["stripes"].tobytes() == b"abc" * 8
    assert_array_equal(out["out"], x.reshape(3, 8).sum(0))


def test_a_copy_of_computed_size_keeps_what_its_source_held_at_the_statement(compiled):
    kernel = compiled(
        """
        async_load(a, tile, span[0], span[1], there)
        async_store(tile, a, span[0], span[1], back)
        wait(there)
        wait(back)
        barrier()
        for k in range(6):
            seen[k] = tile[k]
        """,
        a="read_write : u32",
        span="read_only : u32",
        seen="write_only count 6 : u32",
        tile="workgroup count 6 : u32",
    )
    a, zeros = NOISE[:48], np.zeros(24, np.uint8)
    for offset, size in SPANS:
        out = kernel.run({"a": a.tobytes(), "span": np.uint32([offset, size])}, grid=1)
        assert_array_equal(out["seen"].view(np.uint8), copied(a, zeros, offset, 0, size))
        assert_array_equal(out["a"].view(np.uint8), copied(zeros, a, 0, offset, size))


def test_a_copy_that_outgrows_its_snapshot_fails_the_launch(backend):
    program = sketch(
        """
        async_load(a, b, 0, len(a) * 4, t)
        a[0] = 9
        wait(t)
        """,
        a="read_write : u32",
        b="read_write : u32",
    )
    kernel, a = vyre.compile(program, backend, 0), np.arange(257, dtype=np.uint32)
    assert kernel.run({"a": a, "b": a[:3] + 5}, grid=1)["b"].tolist() == [0, 1, 2]
    with pytest.raises(vyre.DeviceError, match="over 1024 bytes"):
        kernel.run({"a": a, "b": a}, grid=1)


@pytest.mark.parametrize(("to", "start"), [(1, 3), (3, 1)])
def test_bytes_move_within_one_buffer(backend, to, start):
    program = sketch(f"a[{to}] = a[{start}]", a="read_write bytes_extraction : bytes")
    out = vyre.compile(program, backend).run({"a": NOISE[:9].tobytes()}, grid=1)
    assert_array_equal(out["a"], copied(NOISE[:9], NOISE[:9], start, to, 9 - start))
