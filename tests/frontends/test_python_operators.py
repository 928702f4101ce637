"""Operators and built-in functions give Python's result, wrapped to the result's type."""

import itertools
import math

import numpy as np
import pytest

import vyre
from vyre.dialects.operators import OPERATORS
from vyre.dialects.program import ApplyOp

from support import BACKENDS
from support.sources import run_cell

DTYPES = {"u32": "u4", "i32": "i4", "u64": "u8", "i64": "i8", "f32": "f4", "f64": "f8"}


def edges(name):
    if name[0] == "f":
        return [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 1.0, -7.0, 7.0, 3.0, 1e9, -1e-3]
    limits = np.iinfo(DTYPES[name])
    numbers = (0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 100, -1, -2, -7, -8, 2**31, 2**32 - 1, -(2**31))
    numbers += (limits.min, limits.min + 1, limits.max, limits.max - 1)
    return sorted({n for n in numbers if limits.min <= n <= limits.max})


def kernel_of(expressions, left, right, result):
    stores = "".join(
        f"\n    out[{len(expressions)} * i + {k}] = {text}" for k, text in enumerate(expressions)
    )
    text = f"""@vyre.kernel(workgroup=64)
def test(a: Buffer[{left}], b: Buffer[{right}], out: Buffer[{result}]):
    i = vyre.global_id()
    x, y = a[i], b[i]{stores}"""
    return run_cell(text)["test"]


def check(expressions, left, right, result, backend="reference"):
    """Compare with `eval` on all pairs of edge values, wherever Python raises nothing."""
    a, b = zip(*itertools.product(edges(left), edges(right)), strict=True)
    a, b = np.array(a, DTYPES[left]), np.array(b, DTYPES[right])
    out = np.zeros((len(a), len(expressions)), DTYPES[result])
    kernel = kernel_of(expressions, left, right, result)
    kernel.launch(a, b, out, threads=len(a), backend=backend, opt_level=0)
    compared = set()
    for text, column in zip(expressions, out.T.tolist(), strict=True):
        code = compile(text, "<expression>", "eval")
        for x, y, found in zip(a.tolist(), b.tolist(), column, strict=True):
            if "<< y" in text and y > 1000:
                y = 1000
            try:
                expected = eval(code, {"x": x, "y": y, "math": math})
            except (ZeroDivisionError, ValueError):
                continue
            if result[0] == "f":
                assert repr(found) == repr(float(out.dtype.type(expected))), (text, x, y)
            else:
                assert (found - expected) % 2 ** (8 * out.itemsize) == 0, (text, x, y, found)
            compared.add(text)
    assert compared == set(expressions)


COMPARISONS = [f"x {sign} y" for sign in ("<", "<=", ">", ">=", "==", "!=")]
BINARY = [
    *(f"x {sign} y" for sign in ("+", "-", "*", "//", "%", "&", "|", "^")),
    *COMPARISONS,
    *("min(x, y)", "max(x, y)", "x and y", "x or y", "x if y else 5", "divmod(x, y)[1]"),
    *("1 < x <= y", "(x < y) + (x > 2)", "(x < y) ^ (x > 2)", "x in (1, y, 7)", "x in range(2, y)"),
]
WITH_CONSTANTS = [
    *(f"x {sign} {n}" for sign in ("//", "%") for n in (1, 2, 7, 8, -2, -7, 2**31, 2**32)),
    *(f"{n} {sign} x" for sign in ("//", "%") for n in (100, -7)),
    *(f"x {sign} {n}" for sign in ("<<", ">>") for n in (0, 5, 31, 32, 40, 64)),
    *(f"x {sign} {n}" for sign in ("<", ">=", "==") for n in (-1, 0, 2**31, 2**32, 2**40)),
    *("x & ~3", "x + -1", "-x", "+x", "~x", "not x", "abs(x)", "x ** 3", "x ** 0", "bool(x)"),
    *("x.bit_count()", "x.bit_length()", "max(x, -5)", "min(x, 2**40)", "int(x)", "round(x)"),
    *("x << y", "x >> y", "1 << y", "-8 >> y", "x >> (y & 7)", "x not in (2, 3)"),
]


@pytest.mark.parametrize("name", ["u32", "i32", "u64", "i64"])
@pytest.mark.filterwarnings("ignore:.*W-UNSIGNED")
def test_integer_operators_are_pythons(name):
    expressions = BINARY + WITH_CONSTANTS
    if name == "u64":
        refused = ("x < -1", "x >= -1", "x == -1", "max(x, -5)")
        expressions = [text for text in expressions if text not in refused] + ["x % 2**64"]
    check(expressions, name, name, name)


@pytest.mark.parametrize("backend", BACKENDS)
def test_floor_division_shifts_and_mixed_signs_are_pythons_on_every_backend(backend):
    check(["x // y", "x % y", "x << y", "x >> y", "x // 8", "x % 7"], "i32", "i32", "i32", backend)
    check(COMPARISONS, "u32", "i32", "u32", backend)


@pytest.mark.parametrize(
    ("left", "right"), [("u32", "i32"), ("i32", "u32"), ("i64", "u32"), ("i32", "i64")]
)
def test_mixed_integer_types_compute_exactly(left, right):
    check(BINARY, left, right, "i64")


@pytest.mark.parametrize(("left", "right"), [("u64", "i32"), ("i64", "u64")])
def test_u64_compares_and_divides_exactly_with_signed_values(left, right):
    check([*COMPARISONS, "min(x, y)", "max(x, y)", "x + y", "x // y", "x % y"], left, right, "u64")


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_float_operators_are_pythons(name):
    expressions = [
        *(f"x {sign} y" for sign in ("+", "-", "*", "/", "%")),
        *COMPARISONS,
        *("min(x, y)", "max(x, y)", "x and y", "x or y", "-x", "abs(x)", "not x", "x ** 2"),
        *("round(x)", "int(x)", "math.floor(x)", "math.ceil(x)", "math.trunc(x)", "x // 2"),
        *("math.fmod(x, y)", "math.copysign(x, y)", "math.sqrt(x)", "math.fabs(x)", "x ** -1"),
        *("math.isnan(x)", "math.isfinite(x)"),
    ]
    check(expressions + ["x // y"] * (name == "f64"), name, name, name)


def test_dividing_integers_gives_a_float():
    check(["x / y", "x / 2", "7 / 2", "x * 0.5", "float(x)"], "i32", "u32", "f64")


def test_literals_that_meet_no_type_are_held_wide_enough():
    check(
        ["(7 if x else -2) // 2", "(100000 if x else 3) * 100000", "1 << (40 if x else 2)"],
        *("u32", "u32", "i64"),
    )


@pytest.mark.parametrize(
    ("text", "operators"),
    [
        ("x // y", ["div"]),
        ("x % y", ["rem"]),
        ("i32(x) // 8", ["shr"]),
        ("i32(x) % 8", ["and"]),
        ("1 << (x & 31)", ["and", "shl"]),
        ("x >> vyre.subgroup_lane()", ["shr"]),
        ("a[x]", []),
        ("x if x < y and y > 1 else y", ["lt", "gt", "logical_and", "select"]),
    ],
)
def test_no_correction_is_emitted_where_none_can_matter(text, operators):
    ops = kernel_of([text], "u32", "u32", "u32").program.walk()
    assert [op.operator.data for op in ops if isinstance(op, ApplyOp)][:-2] == operators


def test_every_row_of_the_table_can_be_called():
    rows = list(OPERATORS.values())
    operands = {
        row: [np.array([2.5 + k]).astype(t.dtype) for k, t in enumerate(row.operand_types(scalar))]
        for row in rows
        for scalar in row.types[-1:]
    }
    calls = [
        f"vyre.operator({row.name!r})("
        + ", ".join(f"np.{o.dtype.type.__name__}(x + {k})" for k, o in enumerate(operands[row]))
        + ")"
        for row in rows
    ]
    out = np.zeros(len(rows))
    kernel = kernel_of(calls, "f64", "f64", "f64")
    kernel.launch(np.full(64, 2.5), np.zeros(1), out, threads=1, backend="reference", opt_level=0)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, [float(r.evaluate(*operands[r])[0]) for r in rows])


def test_casts_wrap_integers_and_saturate_floats():
    cases = {
        "u8(x)": 44,
        "i8(x - 100)": -56,
        "u16(-x)": 65236,
        "i16(x * 200)": -5536,
        "u32(-x)": 2**32 - 300,
        "u8(x * 1.0)": 255,
        "i8(x * -1.0)": -128,
        "u32(x * -1.5)": 0,
        "i32(x * 1e10)": 2**31 - 1,
        "f16(x + 1749)": 2048,
        "bf16(x + 1)": 300,
        "vyre.bitcast(f32(x), u32)": 0x43960000,
        "vyre.bitcast(x + 0x3F800000 - 300, f32)": 1,
        "u32(-1)": 2**32 - 1,
        "i32(2.9)": 2,
        "np.uint8(x)": 44,
    }
    out = np.zeros(len(cases))
    a = np.full(64, 300, np.int32)
    kernel_of(list(cases), "i32", "i32", "f64").launch(a, a, out, threads=1, backend="reference")
    assert dict(zip(cases, out.tolist(), strict=True)) == cases


def test_a_cast_outside_a_kernel_is_a_typed_constant():
    none = vyre.u32(-1)

    @vyre.kernel(workgroup=1)
    def mark(out: vyre.Buffer[vyre.i64]):
        out[0], out[1] = none, none + 2

    out = np.zeros(2, np.int64)
    mark.launch(out, grid=1, backend="reference")
    assert out.tolist() == [int(none), 1] == [2**32 - 1, 1]
