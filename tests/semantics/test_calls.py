"""Calls of a module's functions and of registered programs."""

import numpy as np
from numpy.testing import assert_array_equal

import vyre

from support.sketch import sketch


def test_functions_leave_from_any_depth_with_each_call_s_own_types(compiled):
    kernel = compiled(
        """
        def find(haystack, needle):
            for row in range(4):
                for column in range(4):
                    if haystack[row * 4 + column] == needle:
                        return row, column
            return 9, 9

        def double(x):
            return x + x

        def guard(x):
            if x == 7:
                stop()

        guard(gid)
        row, column = find(ref(a), gid)
        out[gid] = double(row) * 100 + column + cast(double(0.75) * 1000.0, u32)
        """,
        20,
        a="read_only : u32",
        out="write_only count 20 : u32",
    )
    a = np.random.default_rng(0).permutation(16).astype(np.uint32)
    row, column = np.divmod(np.argsort(a), 4)
    expected = np.append(row * 200 + column, [1809] * 4) + 1500
    expected[7] = 0
    assert_array_equal(kernel.run({"a": a})["out"], expected)


def test_lanes_still_meet_in_a_function_that_may_leave_uniformly(compiled):
    kernel = compiled(
        """
        def rotate(tile, x, steps):
            for step in range(8):
                if lid & 1:
                    x = x + 100
                if step == steps:
                    if steps == 0:
                        return x
                    break
            tile[lid] = x
            barrier()
            return tile[(lid + 1) % 32] + reduce(add, 1)

        out[gid] = rotate(ref(tile), lid, group)
        """,
        32,
        out="write_only count 64 : u32",
        tile="workgroup count 32 : u32",
    )
    lane = np.arange(32)
    expected = [lane + lane % 2 * 100, np.roll(lane + lane % 2 * 200, -1) + 32]
    assert_array_equal(kernel.run()["out"].reshape(2, 32), expected)


def test_a_registered_program_takes_values_and_whole_buffers(compiled):
    dot = sketch(
        """
        for k in range(len(weights)):
            total[0] = total[0] + weights[k] * x[k + 99] * cast(len(x), f32)
        """,
        weights="read_only : f32",
        x="uniform : f32",
        total="read_write count 1 output : f32",
    )
    vyre.register_function("scaled_sum", dot)
    kernel = compiled(
        "out[gid] = scaled_sum(ref(a), a[gid]) + scaled_sum(2.0, 3.0)",
        4,
        a="read_only : f32",
        out="write_only count 4 : f32",
    )
    a = np.float32([1, 2, 4, 8])
    assert_array_equal(kernel.run({"a": a})["out"], a * 15 + 6)
