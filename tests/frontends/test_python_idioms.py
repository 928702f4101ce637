"""What people write without thinking of a GPU gives what plain Python gives."""

import functools
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vyre
from vyre import Buffer, f32, i32, u32

from support import BACKENDS, parse

RANDOM = np.random.default_rng(1)
INTEGERS = RANDOM.integers(-50, 50, 16, np.int32)
FLOATS = RANDOM.uniform(0.1, 4, 16).astype(np.float32)
WEIGHTS = np.float32([[1, 2], [3, 4]])
IDIOMS = []


def idiom(function):
    IDIOMS.append(function)
    return function


@idiom
def else_runs_unless_the_loop_breaks(i, a, x):
    for k in range(i):
        if a[k] > 30:
            found = k
            break
    else:
        found = -1
    return found


@idiom
def else_can_leave_the_outer_loop(i, a, x):
    total = 0
    for row in range(4):
        k = 0
        while k < i:
            k += 1
            if a[k] > 20 * row:
                break
        else:
            total += 100
            continue
        total += k
        for step in (1, 2):
            if a[i] > 15 * step:
                break
        else:
            break
    else:
        total += 0.5
    return total


@idiom
def else_sees_the_last_trip(i, a, x):
    for k in range(3):
        last = a[k]
        if last > 4 * i:
            break
    else:
        return last * 1000
    return last


@idiom
def a_buffer_is_iterated(i, a, x):
    total = 0
    for value in x:
        total += value
    for k, (left, right) in enumerate(zip(a, x), 1):  # noqa: B905
        total += k * left * right * i
    return total


@idiom
def a_lane_indexes_constants(i, a, x):
    total = (3, 1, 4, 1, 5)[a[i] % 10 - 5] + (True, False)[i & 1]
    for k in range(2):
        total += WEIGHTS[k][i & 1] * x[k]
    return total


@idiom
def a_lane_indexes_a_list(i, a, x):
    sums = [[0.0, 0.0], [0.0, 0.0]]
    for k in range(i):
        sums[k & 1][a[k] & 1] += x[k]
    return sums[0][0] + 10 * sums[0][1] + 100 * sums[1][i & 1]


@idiom
def int_makes_an_id_signed(i, a, x):
    return x[max(int(i) - 1, 0)] + x[int(i) - 1] + abs(int(i) - 8)


@idiom
def any_power(i, a, x):
    return x[i] ** 1.5 + 10 ** x[i] + a[i] ** (i % 3) + (-1) ** i + 3**i + (-x[i]) ** (i % 4)


@idiom
def numpy_functions_take_numbers(i, a, x):
    return np.sqrt(x[i]) * np.sqrt(2) + np.abs(a[i]) + np.maximum(x[i], 1) + np.floor(x[i])


def weighted(pairs):
    return sum(weight * item for weight, item in pairs)


def last_of(numbers):
    last = -1
    for number in numbers:
        last = number
    return last


def downwards(n):
    return reversed(range(1, n + 2, 2))


def result_of(function):
    return function()


@idiom
def ranges_iterators_and_methods_go_to_helpers_and_through_joins(i, a, x):
    for step in range(1, 3):
        numbers = range(0, i, step) if i < 9 else range(3)
    total = last_of(numbers) + 10 * last_of(downwards(i)) + result_of(i.bit_count)
    total += 1000 if range(0) else 0
    return total + weighted(enumerate(reversed(a), i)) + weighted(zip(a, a, strict=False))


def shifted(x, by=1):
    return x + by


@functools.wraps(shifted)
def doubled(x, by=5):
    return 2 * shifted(x, by)


@idiom
def a_wrapper_has_its_own_parameters(i, a, x):
    return doubled(i)


class Counts(NamedTuple):
    items: list[int]


@idiom
def a_list_in_a_record_or_a_long_list_can_be_assigned_to(i, a, x):
    counts, rows = Counts([0, 0]), [[0, 0] for _ in range(10)]
    counts[0][1] = i
    rows[i % 10][0] = 7
    return counts.items[1] + rows[1][0]


@pytest.mark.parametrize("function", IDIOMS, ids=lambda function: function.__name__)
def test_a_kernel_gives_what_python_gives(function):
    @vyre.kernel(workgroup=16)
    def test(a: Buffer[i32], x: Buffer[f32], out: Buffer[f32]):
        out[vyre.global_id()] = function(vyre.global_id(), a, x)

    out = np.zeros(16, np.float32)
    test.launch(INTEGERS, FLOATS, out, grid=1, backend="reference")
    assert_allclose(out, [function(i, INTEGERS.tolist(), FLOATS.tolist()) for i in range(16)], 1e-5)


def test_expecting_an_unsigned_value_to_go_negative_draws_a_warning():
    @vyre.kernel
    def test(out: Buffer[u32]):
        i = out[vyre.global_id()]
        if 0 <= i - 1 < 4 and vyre.global_id() - 1 >= 0:
            out[i] = max(i - 2, 0)
        if i - 3 >= 0:
            out[i] = 1

    with pytest.warns(vyre.VyreWarning, match="W-UNSIGNED") as caught:
        assert test.program
    assert ["max(" in str(warning.message) for warning in caught] == [True, False]
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_added_atomically(backend, dtype):
    def deposit(array, index, value):
        return vyre.atomic_add(array, index, value)

    @vyre.kernel(workgroup=64)
    def test(x: Buffer[dtype], sums: Buffer[dtype], tickets: Buffer[dtype]):
        i, tile = vyre.global_id(), vyre.workgroup_array(dtype, 1)
        tickets[i] = deposit(tile, 0, 0.5)
        vyre.atomic_sub(sums, i % 4, x[i])
        vyre.barrier()
        if vyre.local_id() == 0:
            vyre.atomic_add(sums, 0, tile[0])

    x, sums, tickets = np.arange(128, dtype=dtype) / 4, np.ones(3, dtype), np.zeros(128, dtype)
    test.launch(x, sums, tickets, threads=128, backend=backend)
    assert_array_equal(sums, 1 - x.reshape(-1, 4).sum(0)[:3] + [64, 0, 0])
    assert_array_equal(np.sort(tickets.reshape(2, 64)), [np.arange(64) / 2] * 2)


def test_no_blob_holds_a_float_atomic_and_it_is_no_race():
    @vyre.kernel
    def test(total: Buffer[f32]):
        vyre.atomic_add(total, 0, 1)

    out = vyre.compile(parse(str(test.program)), sanitize=True).run(
        {"total": FLOATS[:1] * 0}, threads=300
    )
    assert out["total"] == 300
    with pytest.raises(vyre.VyreError, match="add_float"):
        vyre.to_wire(test.program)


@pytest.mark.parametrize("backend", BACKENDS)
def test_arrays_of_bools_go_in_and_out(backend):
    @vyre.kernel
    def negate(flags: Buffer[bool], out: Buffer[bool]):
        out[vyre.global_id()] = not flags[vyre.global_id()]

    flags, out = INTEGERS[:15].reshape(3, 5) > 0, np.zeros(30, np.bool_)
    negate.launch(flags, out[::2], backend=backend)
    assert_array_equal(out.reshape(15, 2).T, [~flags.ravel(), [False] * 15])
    returned = negate.run({"flags": flags.astype(np.uint32), "out": flags}, backend=backend)
    assert_array_equal(returned["out"], ~flags, strict=True)


def test_an_f_string_can_be_passed_and_returned(capsys):
    def bracketed(text):
        return f"{{{text}}}"

    @vyre.kernel
    def test():
        print(bracketed(f"{vyre.global_id() + 7:02}"), f"{{{1}}}", sep=None)

    test.launch(threads=1, backend="reference")
    assert capsys.readouterr().out == "{07} {1}\n"


def test_a_kernel_can_follow_python_dash_c():
    define = "@vyre.kernel(workgroup=2)\ndef k(a: vyre.Buffer[int]):\n a[vyre.global_id()] = 7\n"
    script = f"""import numpy, vyre\n{define}
print(k.run({{"a": numpy.int32([0, 0])}}, backend="reference")["a"])
exec({chr(10) + define.replace("7", "8")!r})
k.program"""
    done = subprocess.run([sys.executable, "-c", script, "more"], capture_output=True, text=True)
    assert done.stdout == "[7 7]\n"
    assert "E-NO-SOURCE" in done.stderr
