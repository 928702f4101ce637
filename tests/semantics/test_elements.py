"""Every element type in memory, and the casts between types."""

import numpy as np
from numpy.testing import assert_array_equal

NOISE = np.random.default_rng(0).integers(0, 256, 1024, np.uint8)
CANONICAL_NAN = 0x7FC00000


def f32_bits(values):
    """The patterns that a store of these numbers writes."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    flushed = np.where(bits & 0x7F800000, bits, bits & 0x80000000)
    return np.where(np.isnan(values), CANONICAL_NAN, flushed)


def test_sub_word_loads_extend_by_their_sign_and_stores_truncate(compiled):
    kernel = compiled(
        """
        wide[gid] = cast(a[gid], i32) + b[gid] * i32(3) + cast(c[gid], i32) + d[gid] * i32(5)
        a[gid] = a[gid] + 200
        b[gid] = b[gid] * i32(-3)
        c[gid] = cast(c[gid], u64) << 9
        d[gid] = cast(d[gid] + i32(30000), i16) >> 1
        """,
        32,
        a="read_write : u8",
        b="read_write : i8",
        c="read_write : u16",
        d="read_write : i16",
        wide="write_only count 61 : i32",
    )
    a, b, c, d = (NOISE.view(t)[k : k + 61] for k, t in enumerate(["u1", "i1", "u2", "i2"]))
    out = kernel.run({"a": a, "b": b, "c": c, "d": d})
    assert_array_equal(out["wide"], a + b.astype(int) * 3 + c + d.astype(int) * 5)
    expected = {"a": a + 200, "b": b * -3, "c": c << 9, "d": (d + 30000) >> 1}
    for name, values in expected.items():
        assert_array_equal(out[name], values, strict=True)


def test_half_floats_copy_every_bit_and_convert_to_nearest(compiled):
    kernel = compiled(
        """
        copy[gid] = h[gid]
        wide[gid * 2] = cast(h[gid], f32)
        wide[gid * 2 + 1] = cast(bitcast(h[gid], bf16), f32)
        half[gid] = cast(x[gid], f16)
        brain[gid] = cast(x[gid], bf16)
        """,
        64,
        h="read_only : f16",
        x="read_only : f32",
        copy="write_only count 512 : f16",
        wide="write_only count 1024 : f32",
        half="write_only count 512 : f16",
        brain="write_only count 512 : bf16",
    )
    h = NOISE.view(np.uint16).copy()
    h[:4] = 0x7C01, 0x0001, 0x8000, 0xFC00
    x = np.random.default_rng(1).standard_normal(512) * 10.0 ** np.linspace(-9, 6, 512)
    x = x.astype(np.float32)
    out = kernel.run({"h": h.view(np.float16), "x": x}, threads=512)
    assert_array_equal(out["copy"].view(np.uint16), h)
    wide, word = out["wide"].view(np.uint32), x.view(np.uint32)
    with np.errstate(over="ignore", invalid="ignore"):
        assert_array_equal(wide[::2], f32_bits(h.view(np.float16)))
        assert_array_equal(out["half"], x.astype(np.float16), strict=True)
    assert_array_equal(wide[1::2], f32_bits((h.astype(np.uint32) << 16).view(np.float32)))
    assert_array_equal(out["brain"], (word + 0x7FFF + (word >> 16 & 1)) >> 16)


def float8_magnitudes(fraction_bits, bias):
    """The value of each pattern without a sign, as if none were infinite or NaN."""
    exponent, fraction = np.divmod(np.arange(128), 1 << fraction_bits)
    significand = (exponent > 0) + fraction / (1 << fraction_bits)
    return significand * 2.0 ** (np.maximum(exponent, 1) - bias)


def test_eight_bit_floats_decode_and_round_to_even(compiled):
    kernel = compiled(
        """
        wide[gid] = cast(bitcast(gid, f8e4m3), f32)
        wide[gid + 1024] = cast(bitcast(gid, f8e5m2), f32)
        e4m3[gid] = cast(x[gid], f8e4m3)
        e5m2[gid] = cast(x[gid + 1024], f8e5m2)
        """,
        64,
        x="read_only : f32",
        wide="write_only count 2048 : f32",
        e4m3="write_only count 1024 : f8e4m3",
        e5m2="write_only count 1024 : f8e5m2",
    )
    inputs, values, patterns = [], [], []
    for table, overflow, nan in [
        (float8_magnitudes(3, 7), 0x7F, 0x7F),
        (float8_magnitudes(2, 15), 0x7C, 0x7E),
    ]:
        code = np.arange(128)
        tie = np.append((table[:-1] + table[1:]) / 2, np.inf).astype(np.float32)
        x = np.concatenate([table, tie, tie * (1 - 2**-23), tie * (1 + 2**-22)])
        nearest = np.concatenate([code, code + code % 2, code, code + 1]).clip(max=overflow)
        inputs += [x, -x[:-1], [np.nan]]
        patterns.append(np.concatenate([nearest, nearest[:-1] | 0x80, [nan]]))
        table[overflow], table[min(overflow + 1, 0x7F) :] = np.inf, np.nan
        values += [table, -table] * 4
    out = kernel.run({"x": np.concatenate(inputs).astype(np.float32)}, threads=1024)
    assert_array_equal(out["wide"].view(np.uint32), f32_bits(np.concatenate(values)))
    assert_array_equal([out["e4m3"], out["e5m2"]], patterns)


def test_vectors_move_whole_elements_and_their_indices_do_not_wrap(compiled):
    kernel = compiled(
        """
        quad = quads[at[gid]]
        if gid == 1:
            quad = cast(7, vec4u32)
        copy[gid] = quad
        copy[at[gid] | 0x40000000] = cast(9, vec4u32)
        pairs[gid] = select(gid == 0, cast(u64(0x500000004), vec2u32), cast(quad, vec2u32))
        facts[gid] = cast(quad, u64) + cast(cast(quad, bool), u64) + cast(len(quads), u64)
        """,
        5,
        quads="read_only : vec4u32",
        at="read_only : u32",
        copy="write_only count 5 : vec4u32",
        pairs="write_only count 5 : vec2u32",
        facts="write_only count 5 : u64",
    )
    quads = np.uint32([1, 2, 3, 4, 0, 0, 0, 8, 9, 9])
    out = kernel.run({"quads": quads, "at": np.uint32([0, 0, 1, 2, 1 << 30])}, grid=1)
    assert out["copy"].tolist() == [1, 2, 3, 4, 7, 0, 0, 0, 0, 0, 0, 8] + [0] * 8
    assert out["pairs"].tolist() == [4, 5, 7, 0] + [0] * 6
    assert out["facts"].tolist() == [(2 << 32) + 4, 10, 3, 2, 2]


def test_types_without_arithmetic_are_copied(compiled):
    types = {"vec(u8, 3)": 3, "vec(f32, 3)": 12, "handle(7)": 4, "quantized(i16, 0, 0, 0, 0)": 2}
    buffers = {f"a{k}": f"read_write : {name}" for k, name in enumerate(types)}
    source = "\n".join(f"{name}[gid] = {name}[gid + 4]" for name in buffers)
    inputs = {
        name: NOISE[: 7 * n].tobytes() for name, n in zip(buffers, types.values(), strict=True)
    }
    out = compiled(source, 4, **buffers).run(inputs, grid=1)
    for name, size in zip(buffers, types.values(), strict=True):
        upper = inputs[name][4 * size :]
        assert out[name].tobytes() == upper + bytes(size) + upper


def test_nibbles_count_by_halves_and_bytes_reach_to_the_end(compiled):
    kernel = compiled(
        """
        out[0] = len(nibbles)
        nibbles[0] = nibbles[2]
        out[1] = text[1]
        out[2] = text[4]
        raw[0] = 0x64636261
        raw[5] = text[2]
        out[3] = select(flags[0] == flags[1], 1, 0)
        flags[2] = flags[0]
        flags[3] = 7
        """,
        nibbles="read_write count 6 : i4",
        text="read_only bytes_extraction : bytes",
        raw="write_only count 8 bytes_extraction : bytes",
        flags="read_write : bool",
        out="write_only count 4 : u32",
    )
    inputs = {"nibbles": b"\x10\x32\x54", "text": b"012345", "flags": np.uint32([2, 1, 0, 0])}
    out = kernel.run(inputs, grid=1)
    assert out["out"].tolist() == [6, 0x34333231, 0x3534, 1]
    assert (out["nibbles"].tobytes(), out["raw"].tobytes()) == (b"\x54\x32\x54", b"abcd\x00234")
    assert out["flags"].tolist() == [2, 1, 1, 7]


def test_a_negative_or_huge_index_is_out_of_bounds(compiled):
    kernel = compiled(
        """
        out[gid] = a[signed[gid]] + a[wide[gid]] * 16 + a[cast(signed[gid], f32)] * 256
        b[signed[gid]] = 1
        b[wide[gid]] = 1
        old = atomic(add, hits, wide[gid], 1)
        """,
        4,
        a="read_only : u32",
        signed="read_only : i32",
        wide="read_only : i64",
        b="write_only count 4 : u32",
        hits="read_write : u32",
        out="write_only count 4 : u32",
    )
    inputs = {
        "a": np.uint32([1, 2, 3, 4]),
        "signed": np.int32([-1, 1, -(2**31), -4]),
        "wide": np.int64([2**32, -(2**32), 2, -1]),
        "hits": np.zeros(4, np.uint32),
    }
    out = kernel.run(inputs, grid=1)
    assert out["out"].tolist() == [0, 0x202, 0x30, 0]
    assert (out["b"].tolist(), out["hits"].tolist()) == ([0, 1, 1, 0], [0, 0, 1, 0])
