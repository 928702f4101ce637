"""What Rust vyre's validator forbids or its interpreter fails on, and vyre runs."""

import numpy as np
from numpy.testing import assert_array_equal

INT_MIN = -(2**31)


def table(compiled, expressions, result, **inputs):
    """Row k holds expression k of the inputs' elements, which it calls by their buffers' names."""
    n = len(next(iter(inputs.values())))
    lines = [f"{name} = {name}[gid]" for name in inputs]
    lines += [f"out[gid + {k * n}] = {text}" for k, text in enumerate(expressions)]
    buffers = {k: f"read_only : {v.dtype.kind}{8 * v.itemsize}" for k, v in inputs.items()}
    out = f"write_only count {n * len(expressions)} : {result}"
    kernel = compiled("\n".join(lines), n, **buffers, out=out)
    return kernel.run(inputs, grid=1)["out"].reshape(-1, n)


def test_signed_operators_and_the_corners_of_division(compiled):
    x = np.int32([7, -7, INT_MIN, INT_MIN, -8, 2**31 - 1])
    y = np.int32([0, 2, -1, 0, 33, -2])
    expected = {
        "x / y": [-1, -3, INT_MIN, -1, 0, -(2**30) + 1],
        "x % y": [0, -1, 0, 0, -8, 1],
        "x >> cast(y, u32)": x >> (y & 31),
        "x << y": x << (y & 31),
        "neg(x)": -x,
        "abs(x)": abs(x),
        "(x & y) + i32(1)": (x & y) + 1,
        "wrapping_sub(x, y)": x - y,
        "cast(cast(x, f32) * 30.0, i8)": [127, -128, -128, -128, -128, 127],
        "bitcast(cast(y, f32), i32)": y.astype(np.float32).view(np.int32),
    }
    assert_array_equal(table(compiled, expected, "i32", x=x, y=y), list(expected.values()))


def test_64_bit_arithmetic_and_literals(compiled):
    rng = np.random.default_rng(0)
    x, y = rng.integers(1, 2**64, (2, 16), np.uint64)
    y >>= rng.integers(0, 48, 16, np.uint64)
    s = x.view(np.int64)
    expected = {
        "x * y + u64(0xFEDCBA9876543210)": x * y + np.uint64(0xFEDCBA9876543210),
        "x / y - x % y": x // y - x % y,
        "x << cast(y, u32)": x << (y & 63),
        "cast(x, i64) >> 37": (s >> 37).view(np.uint64),
        "min(cast(x, i64), i64(-5))": np.minimum(s, -5).view(np.uint64),
        "cast(cast(x, u32), u64)": x & 0xFFFFFFFF,
        "cast(cast(x, i32), u64)": x.astype(np.int32).astype(np.uint64),
    }
    assert_array_equal(table(compiled, expected, "u64", x=x, y=y), list(expected.values()))


def test_f64_is_computed_in_double_precision(compiled):
    x, y = np.random.default_rng(0).standard_normal((2, 16)) * 1e50
    expected = {
        "x + y * f64(0.1)": x + y * 0.1,
        "cast(cast(x * f64(1e-50), f32), f64)": (x * 1e-50).astype(np.float32),
        "bitcast(bitcast(x, u64) ^ u64(1), f64)": (x.view(np.uint64) ^ 1).view(np.float64),
        "max(x, y)": np.maximum(x, y),
    }
    assert_array_equal(table(compiled, expected, "f64", x=x, y=y), list(expected.values()))


def test_subgroups_are_32_wide_and_take_i32(compiled):
    x = np.random.default_rng(0).integers(-1000, 1000, 80, np.int32)
    lane, groups = np.arange(80) % 32, np.split(x, [32, 64])
    expected = {
        "cast(subgroup_lane + subgroup_size * 100, i32)": lane + 3200,
        "reduce(min, x)": np.repeat([g.min() for g in groups], [32, 32, 16]),
        "reduce(add, x)": np.repeat([g.sum() for g in groups], [32, 32, 16]),
        "shuffle(x, subgroup_lane ^ 1)": x[np.arange(80) ^ 1],
        "shuffle(x, i32(-1))": np.zeros(80),
    }
    assert_array_equal(table(compiled, expected, "i32", x=x), list(expected.values()))


def test_atomics_on_signed_words_and_workgroup_memory(compiled):
    kernel = compiled(
        """
        x = cast(gid, i32) - i32(20)
        atomic(min, signed, 0, x)
        atomic(max, signed, 1, x - i32(100))
        atomic(add, tile, lid & 1, gid)
        atomic(lru_update, tile, 2, gid)
        if atomic(compare_exchange_weak, words, 0, gid + 1, 0) == 0:
            atomic(add, words, 1, 1)
        atomic(nand, words, gid + 2, 0xFF)
        barrier()
        if lid < 3:
            store(sums, group * 3 + lid, load(tile, lid, acquire), release)
        fence(grid)
        """,
        32,
        signed="read_write : i32",
        words="read_write : u32",
        sums="write_only count 6 : u32",
        tile="workgroup count 3 : u32",
    )
    words = np.arange(-2, 64).clip(0).astype(np.uint32) * 9
    out = kernel.run({"signed": np.int32([0, INT_MIN]), "words": words}, grid=2)
    assert out["signed"].tolist() == [-20, -57]
    assert out["sums"].tolist() == [240, 256, 31, 752, 768, 63]
    assert out["words"][1] == 1
    assert_array_equal(out["words"][2:], ~(words[2:] & 0xFF))


def test_atomics_on_64_bit_integers(compiled):
    kernel = compiled(
        """
        x = cast(gid, u64) << 31
        atomic(add, a, 0, x)
        atomic(max, a, 1, x)
        atomic(compare_exchange, a, 2, u64(0x700000000), u64(0x100000000))
        atomic(min, b, 0, neg(cast(x, i64)))
        """,
        64,
        a="read_write : u64",
        b="read_write : i64",
    )
    out = kernel.run({"a": np.uint64([1, 0, 1 << 32]), "b": np.int64([5])}, grid=1)
    assert out["a"].tolist() == [(2016 << 31) + 1, 63 << 31, 7 << 32]
    assert out["b"].tolist() == [-63 << 31]


def test_a_barrier_under_a_uniform_branch_that_changes_between_trips(compiled):
    kernel = compiled(
        """
        x = lid
        for trip in range(5):
            if trip & 1:
                tile[lid] = x
                barrier()
                x = tile[(lid + 1) % 64]
                barrier()
        out[gid] = x
        """,
        64,
        out="write_only count 64 : u32",
        tile="workgroup count 64 : u32",
    )
    assert_array_equal(kernel.run()["out"], np.roll(np.arange(64), -2))


def test_indirect_dispatch_takes_the_grid_from_a_buffer(compiled):
    kernel = compiled(
        "dispatch(grid, 4)\natomic(add, lanes, 0, 1)",
        8,
        grid="read_only : u32",
        lanes="read_write : u32",
    )
    out = kernel.run({"grid": np.uint32([99, 3, 2, 5]), "lanes": np.uint32([0])})
    assert out["lanes"].tolist() == [8 * 30]


def test_collectives_of_one_rank_copy_what_both_buffers_hold(compiled):
    kernel = compiled(
        "collective(all_reduce, a)\ncollective(all_gather, a, b)\ncollective(reduce_scatter, a, c)",
        8,
        a="read_write : i16",
        b="read_write : i16",
        c="write_only count 2 : i16",
    )
    out = kernel.run({"a": np.int16([-1, 2, -3]), "b": np.int16([9] * 5)})
    assert [out[name].tolist() for name in "abc"] == [[-1, 2, -3], [-1, 2, -3, 9, 9], [-1, 2]]


def test_select_evaluates_both_arms_and_a_branch_only_one(compiled):
    kernel = compiled(
        """
        out[2] = select(never[0] != 0, atomic(add, out, 0, 1) + 7, 3)
        out[3] = select(False, atomic(add, out, 0, 1), 4)
        if never[0] != 0:
            old = atomic(add, out, 1, 1)
        if False:
            old = atomic(add, out, 1, 1)
        """,
        never="read_only : u32",
        out="read_write : u32",
    )
    inputs = {"never": np.uint32([0]), "out": np.zeros(4, np.uint32)}
    assert kernel.run(inputs, grid=1)["out"].tolist() == [2, 0, 3, 4]


def test_operators_group_as_the_program_says_and_not_by_a_targets_precedence(compiled):
    kernel = compiled(
        """
        out[0] = a[0] + (a[1] ^ a[2])
        out[1] = ((a[0] + a[1]) ^ a[2]) << (a[2] & 1) + 1
        out[2] = cast(cast(a[0], i32) - i32(-8) / i32(2) - (i32(-8) >> 1), u32)
        """,
        a="read_only : u32",
        out="write_only count 3 : u32",
    )
    assert kernel.run({"a": np.uint32([5, 6, 3])}, grid=1)["out"].tolist() == [10, 32, 13]
