"""Numbers that nobody gave a type are Python's: each kernel is also run as plain Python."""

import math
import re
from types import SimpleNamespace

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, f64, i32, i64, u32, u64
from vyre.dialects import program

from support import BACKENDS, finish, parse
from support.sources import run_cell

SIGNATURE = "def test(s: Buffer[i32], u: Buffer[u32], n: int, out: Buffer[{}]):\n"
SIGNED, UNSIGNED = [2, -3, 5, 2**31 - 1, -(2**31), 7], [0, 1, 2**32 - 1, 9, 2**31, 4]


def source_of(body, result="i64"):
    lines = ["i = vyre.global_id()", *body.strip("\n").split("\n")]
    return SIGNATURE.format(result) + "".join(f"    {line}\n" for line in lines)


def launched(body, result="i64", n=-7, **options):
    kernel = vyre.kernel(run_cell(source_of(body, result))["test"], workgroup=4)
    out = np.zeros(6, f"{result[0]}{int(result[1:]) // 8}")
    options = {"backend": "reference", **options}
    kernel.launch(np.int32(SIGNED), np.uint32(UNSIGNED), n, out, threads=6, **options)
    return out.tolist()


def in_python(body, n=-7):
    host, out = SimpleNamespace(global_size=lambda: 6, unroll=tuple), [0] * 6
    test = run_cell(source_of(body), vyre=host)["test"]
    for thread in range(6):
        host.global_id = thread.__index__
        test(SIGNED, UNSIGNED, n, out)
    return out


EXPRESSIONS = [
    *("i - len(out) // 2", "~i", "-i", "abs(i - 4)", "(i - 3) // 2", "(i - 3) % 4", "i * n"),
    *("u[i] - i - 1", "s[i] + i", "s[i] * (i + 1)", "u[i] // (i - 7)", "u[i] % (i - 7)"),
    *("min(u[i], i - 1)", "max(s[i], i)", "i - 1 < u[i]", "s[i] - n", "n // (i + 1)", "n >> i"),
    *("u[(i - 1) % len(u)]", "u[i - 1]", "u[i - 6]", "u[n + 2]", "i << 40", "1 << u[3] * 5"),
    *("(i + 2) ** 20", "3 ** u[3]", "(i - 2) ** i", "2 ** (i + 30)", "i * 5_000_000_000"),
    *("int(u[i]) - 1", "int(s[i]) * 2", "(i - 5).bit_length()", "(i << 40).bit_count()"),
    *("vyre.global_size() - 10", "(i * -7) & 0xFFFF_FFFF_FFFF_FFFF > 5", "(u[i] if i else -1) < 0"),
    *("(i if i > 2 else u[i]) - 5", "math.floor(i * 1e9 + 0.5)", "int(-i * 2.0**40)"),
    "((i * 0x9E37_79B9_7F4A_7C15) & 0xFFFF_FFFF_FFFF_FFFF) >> 33",
    "sum(j for j in range(i - 4, i + 2))",
    "sum(s[j] // 4 + j for j in range(i) if s[j] > 0 if j != 1)",
    "sum([j * k for j in range(i) for k in (1, 2) if j != k], 100)",
    "max((s[j] for j in range(i) if j % 2), default=-9)",
    "min(j * j - 4 * j for j in range(i + 1))",
    "any(x < i - 5 for x in s) + 2 * all(j < 3 for j in range(i))",
]
STATEMENTS = [
    "for j in range(i - 1, i + 2):\n    if 0 <= j < len(u):\n        out[i] += u[j]",
    "for j in range(i - 3, n + 9, 2):\n    out[i] = out[i] * 10 + j",
    "for j in range(len(s) - 1, -1, -1):\n    out[i] = out[i] * 10 + j - i",
    "for j in range(i << 33, (i << 33) + 3):\n    out[i] += j",
    "for j in reversed(range(n, i, 3)):\n    out[i] = out[i] * 100 + j",
    "for j in reversed(range(i, n, -i - 1)):\n    out[i] = out[i] * 10 + j",
    "for k, x in enumerate(reversed(s)):\n    out[i] += (k - i) * x",
    "total = 0\nfor j in range(100):\n    total += j * 1_000_000 - i\nout[i] = total",
    "product = 1\nfor j in range(1, 15 + i):\n    product *= j\nout[i] = product",
    "a, b = 0, 1\nfor _ in range(80 + i):\n    a, b = b, a + b\nout[i] = a",
    "total = count = 0\nfor x in u:\n    total += x - count - 5\n    count += 1\nout[i] = total",
    """
count = 0
for _ in range(3):
    total = 0
    for j in range(2):
        total += u[j] - count
    out[i] += total
    count += 1
""",
    "left = 3\nwhile left > i - 5:\n    left -= 2\nout[i] = left",
    """
low, high = 0, len(s) - 4
while low <= high:
    middle = (low + high) // 2
    if s[middle] < i - 4:
        low = middle + 1
    else:
        high = middle - 1
out[i] = 10 * low + high
""",
    """
h = 0xCBF2_9CE4_8422_2325
for j in range(i):
    h = ((h ^ j) * 0x100_0000_01B3) & 0xFFFF_FFFF_FFFF_FFFF
out[i] = h % 1_000_003
""",
]
BODIES = [*(f"out[i] = {text}" for text in EXPRESSIONS), *STATEMENTS]


@pytest.mark.parametrize("body", BODIES, ids=lambda body: body.strip()[:40])
def test_untyped_integers_are_exact(body):
    for level in (0, 2):
        assert launched(body, opt_level=level) == in_python(body)


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_they_are_exact_on_devices_with_only_32_bit_buffers(backend):
    body = "\n".join(f"out[i] = out[i] * 3 + ({text}) % 1009" for text in EXPRESSIONS[:25])
    assert launched(body, "u32", backend=backend) == [x % 2**32 for x in in_python(body)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u[i] + i", lambda i: (UNSIGNED[i] + i) % 2**32),
        ("(u[i] * (i - 3)) >> 4", lambda i: UNSIGNED[i] * (i - 3) % 2**32 >> 4),
        ("u[i] ^ (i << 31)", lambda i: (UNSIGNED[i] ^ i << 31) % 2**32),
        ("u[i] - 1", lambda i: (UNSIGNED[i] - 1) % 2**32),
        ("s[i] + 1", lambda i: (SIGNED[i] + 1 + 2**31) % 2**32 - 2**31),
        ("u32(i) - 1", lambda i: (i - 1) % 2**32),
        ("u[3] << (i + 28)", lambda i: (9 << i + 28) % 2**32),
        ("i64(i) * 2**40 + i + u[i]", lambda i: (i << 40) + i + UNSIGNED[i]),
        ("vyre.clz(i)", lambda i: 32 - i.bit_length()),
        ("vyre.clz(i - 1) - 1", lambda i: 31 - ((i - 1) % 2**32).bit_length()),
        ("vyre.popcount(n)", lambda i: 30),
        ("vyre.rotate_right(i, 1)", lambda i: i >> 1 | (i & 1) << 31),
        ("vyre.mul_high(i, 0x9E3779B9)", lambda i: i * 0x9E3779B9 >> 32),
        ("vyre.saturating_sub(i, 2)", lambda i: max(i - 2, 0)),
        ("vyre.abs_diff(i - 3, n)", lambda i: i + 4),
        ("vyre.operator('min')(i - 3, 1)", lambda i: min(i - 3, 1)),
        ("vyre.subgroup_sum(i << 31)", lambda i: (6 if i < 4 else 22) << 31),
    ],
)
def test_a_type_or_a_width_still_wraps(text, expected):
    assert launched(f"out[i] = {text}") == [expected(i) for i in range(6)]


def test_an_accumulator_takes_the_type_of_what_it_adds():
    body = "total = 0\nfor j in range(6):\n    total += {}[j]\nout[i] = total"
    assert launched(body.format("u"))[0] == sum(UNSIGNED) % 2**32
    assert launched(body.format("s").replace("(6)", "(4)"))[0] == sum(SIGNED[:4]) - 2**32


def test_nested_accumulators_take_few_attempts(monkeypatch):
    depth, attempts = 18, []
    heads = [f"t{k} = 0\nfor j{k} in range(i + 1):" for k in range(depth)]
    body = "\n".join(f"t{k} += s[i]" for k in range(depth))
    for k in reversed(range(depth)):
        inner = "".join(f"\n    {line}" for line in body.split("\n"))
        body = heads[k] + inner + (f"\nt{k - 1} += t{k}" if k else "\nout[i] = t0")
    make = program.ForOp.__init__
    monkeypatch.setattr(program.ForOp, "__init__", lambda *x: attempts.append(make(*x)))
    assert vyre.kernel(run_cell(source_of(body))["test"]).program
    assert len(attempts) <= 3 * depth


def test_untyped_floats_are_f64_in_a_kernel_that_uses_it():
    @vyre.kernel(workgroup=1)
    def late(step: float, n: i32, a: Buffer[f32], out: Buffer[u64]):
        third, total = 1 / n, 0.0
        for x in a:
            total += float(x)
        for k, value in enumerate((step, third, total, a[1] * 0.1)):
            out[k] = vyre.bitcast(f64(value), u64)

    out = np.zeros(4, np.uint64)
    late.launch(0.1, 3, np.float32([1e8, 1, 1]), out, grid=1, backend="reference")
    assert out.view("f8").tolist() == [0.1, 1 / 3, 100000002, float(np.float32(0.1))]


def test_an_untyped_float_that_meets_64_bit_integers_is_f64():
    @vyre.kernel(workgroup=1)
    def least(a: Buffer[i64], scale: float, out: Buffer[i64]):
        best = math.inf
        for x in a:
            best = min(best, x)
        out[0], out[1], out[2] = int(best), int(a[0] / 3), round(a[0] * scale)

    out = np.zeros(3, np.int64)
    least.launch(np.int64([10**13, 10**10 + 1]), 0.1, out, grid=1, backend="reference")
    assert out.tolist() == [10**10 + 1, 10**13 // 3, 10**12]


def test_other_untyped_floats_stay_f32():
    @vyre.kernel
    def scale(step: float, out: Buffer[f32]):
        out[vyre.global_id()] = (vyre.global_id() - 2) / len(out) * step

    assert "f64" not in str(scale.program)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f32(10) ** f32(i)", [10**i for i in range(6)]),
        ("(i + 0.0) ** 10", [i**10 for i in range(6)]),
        ("2.0 ** (n * 20 + i)", [2.0 ** (i - 140) for i in range(6)]),
        ("(2.0 ** (70 + i - i)) ** -2", [2.0**-140] * 6),
        ("(-1.0) ** (i + 2**30)", [1, -1] * 3),
        ("(i * i) ** 1.5", [i**3 for i in range(6)]),
    ],
)
def test_a_power_is_exact_if_the_result_is_representable(text, expected):
    assert launched(f"out[i] = {text}", "f32") == expected


@vyre.kernel
def differences(a: Buffer[u32], out: Buffer[u32]):
    i, count = vyre.global_id(), 0
    for j in range(i - 1, i + 2):
        if 0 <= j < len(a):
            count += 1
    out[i] = a[i + 1] + a[(i - 1) % len(a)] * count + [5, 6][i % 3]


def test_a_blob_holds_exact_arithmetic_in_32_bits():
    blob = vyre.from_wire(vyre.to_wire(differences.program))
    assert "i64" in str(differences.program) and not re.search("[iu]64", str(blob))
    inputs = {"a": np.arange(7, dtype="u4") ** 2, "out": np.zeros(7, "u4")}
    ours, theirs = (vyre.compile(p, "reference").run(inputs) for p in (differences.program, blob))
    assert ours["out"].tolist() == theirs["out"].tolist()


@pytest.mark.parametrize("factor", [5_000_000_000, np.int64(2_000_000_000)])
def test_a_blob_keeps_the_64_bits_of_a_constant(factor):
    @vyre.kernel
    def test(out: vyre.Buffer[vyre.u32]):
        out[vyre.global_id()] = vyre.global_id() * factor % 7

    kernel = vyre.compile(vyre.from_wire(vyre.to_wire(test.program)), "reference")
    out = kernel.run({"out": np.zeros(4, "u4")})["out"]
    assert out.tolist() == [i * factor % 7 for i in range(4)]


def test_a_blob_keeps_64_bits_that_data_needs():
    kernel = vyre.kernel(
        run_cell(source_of("out[i] = u[i] % (i - 7 + 10)", "u32").replace(" n: int,", ""))["test"]
    )
    inputs = {"s": np.int32(SIGNED), "u": np.uint32(UNSIGNED), "out": np.zeros(6, "u4")}
    out = vyre.compile(vyre.from_wire(vyre.to_wire(kernel.program)), "reference").run(inputs)
    assert out["out"].tolist() == [x % (i + 3) for i, x in enumerate(UNSIGNED)]


@pytest.mark.parametrize("backend", ["wgsl", "spirv"])
def test_exact_arithmetic_needs_no_feature_of_a_device(backend):
    assert not finish(parse(str(differences.program)), backend).interface.features
    assert not differences.compile(backend).interface.features


def test_the_builders_variables_are_exact_too():
    with vyre.ProgramBuilder("total", 4) as b:
        out, total = b.buffer("out", i64), b.variable(0)
        with b.for_(100) as j:
            total.value += j * 100_000_000 - vyre.global_id()
        out[vyre.global_id()] = total.value
    result = vyre.compile(b.program, "reference").run({"out": np.zeros(2, "i8")})
    assert result["out"].tolist() == [495_000_000_000, 494_999_999_900]


def test_the_sanitizer_sees_a_list_index_out_of_range():
    assert launched("xs = [4, 5, 6]\nout[i] = xs[i - 3] if i else xs[i - 4 + 1]", sanitize="strict")
    assert launched("xs = [4, 5]\nout[i] = xs[i] if i < 2 else 0", sanitize="strict")[:3] == [
        4,
        5,
        0,
    ]
    for access in ("out[i] = xs[i]", "xs[i] = 1", "out[i] = xs[-i]"):
        with pytest.raises(vyre.LaunchError, match=r"xs.*out of bounds"):
            launched(f"xs = [4, 5, 6]\n{access}", sanitize="strict")
