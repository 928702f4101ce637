"""What a kernel cannot do is refused at the user's line, with a remedy and none of our frames."""

import linecache
import runpy
import traceback

import numpy as np
import pytest

import vyre
from vyre.frontends.builder import emitter
from vyre.frontends.python import kernel as translation

from support.sources import run_cell

HEAD = """def fails(x):
    return x.real.imag
def again(x):
    return again(x + 1)
def sometimes(x):
    if x:
        return 1
def change(items):
    items[0] = 1
def options(**named):
    return named["x"]
no_axes = np.array(3)
@vyre.kernel
def test(a: Buffer[u32], f: Buffer[f32], wide: u64, d: f64):
    i = vyre.global_id()"""


def refusal(body, **names):
    kernel = run_cell(HEAD + "".join(f"\n    {line}" for line in body.split("\n")), **names)["test"]
    with pytest.raises(vyre.CompileError) as caught:
        kernel.launch(backend="reference")
    assert [frame.filename for frame in traceback.extract_tb(caught.tb)] == [__file__]
    assert caught.value.__suppress_context__ or caught.value.__context__ is None
    return caught.value.diagnostics[0]


@pytest.mark.parametrize(
    ("body", "words", "under_caret"),
    [
        ("try:\n    pass\nfinally:\n    pass", "`try`", "try"),
        ("x = {1: 2}", "a dict", "{1"),
        ("x = lambda **named: 1", "`lambda` with `**`", "lambda"),
        ("x = [(i := i + k) for k in (1, 2)]", "`:=` on `i`", "[(i :="),
        ("raise ValueError", "`raise`", "raise"),
        ("return i", "returning a value", "return"),
        ("x = []\nx.append(i)", "`.append`", "x.append"),
        ("x = [i] * 300\na[0] = x[i]", "not constant", "x[i]"),
        ("x = [1]\ny = x", "a second name for a list", "y ="),
        ("x = [[0]] * 2", "a second name for a list", "x ="),
        ("x = [1]\nfor k in range(i):\n    x = x + [1]\na[0] = x[0]", "cannot be carried", "for"),
        ("x = [k for k in range(i)]", "known only to the lane", "[k"),
        ("x = [i, i]\nfor v in x:\n    x[1] = v + 1", "a later item", "for"),
        ("x = [[0] for _ in range(9)]\ny = x[i]", "a second name for a list", "y ="),
        ("a[0] = f'{i}' == '1'", "comparing a range or an f-string", "f'"),
        ("a[0] = (1, 2) == [1, 2]", "comparing a tuple with a list", "(1"),
        ("a[0] = bool(range(i))", "not a `Range`", "bool"),
        ("options(x=i)", "a run-time argument for `**`", "options"),
        ("x, y = no_axes", "has no items", "x, y"),
        ("a[0] = np.integer(i)", "calling `np.integer`", "np.integer"),
        ("print(i, end='')", "`end=`", "print"),
        ("change([0])", "cannot be assigned", "items[0]"),
        ("x, y = 1, 2, 3", "3 values are assigned to 2", "x, y"),
        ("if i:\n    x = 1\na[0] = x", "not set on every path", "x"),
        ("for k in range(i):\n    pass\na[0] = k", "not set on every path", "k"),
        ("a[0] = x\nx = 1", "no value yet", "x"),
        ("größe = 1; a[0] = größe + typo", "not defined", "typo"),
        ("x = a if i else f", "cannot be held", "a if"),
        ("a[0] = f[0]", "must be an integer, not f32", "a[0]"),
        ("a[i / 2] = 1", "an index must be an integer", "a[i"),
        ("a[0] = f[0] << 1", "must be an integer", "f[0]"),
        ("a[0] = a + 1", "unsupported operand", "a + 1"),
        ("a[0] = a[1:2]", "indexing a buffer", "a[1:2]"),
        ("x = tuple(a)", "all items of a buffer", "tuple"),
        ("a[0] = (a, f)[i][0]", "cannot be held", "(a, f)"),
        ("a[0] = i // 0", "division by zero", "i //"),
        ("a[0] = 1 // 0", "by zero", "1 //"),
        ("a[0] = i << -1", "negative", "i <<"),
        ("a[0] = 3 ** i32(i)", "may be negative", "3 **"),
        ("a[0] = 7 ** 10**9", "far too large", "7 **"),
        ("f[0] = 10**400", "far too large", "f[0]"),
        ("a[0] = max((i, 1), default=0)", "`default=`", "max"),
        ("a[0] = wide == -1", "no type holds both", "wide"),
        ("f[0] = round(f[0], 2)", "`round`", "round"),
        ("f[0] = vyre.fma(d, d, d)", "`fma` takes f32", "vyre.fma"),
        ("f[0] = np.sinc(f[0])", "calling `np.sinc`", "np.sinc"),
        ("vyre.atomic_or(f, 0, 1)", "atomics need integers", "vyre.atomic_or"),
        ("vyre.atomic_add(a[0], 0, 1)", "an array is needed", "vyre.atomic_add"),
        ("x = vyre.local_array(int, 4)\nvyre.atomic_add(x, 0, 1)", "local array", "vyre.atomic"),
        ("x = vyre.local_array(int, (2, i))", "an extent of a local array", "vyre.local"),
        ("x = vyre.local_array(int, (1 << 16, 1 << 16))", "has the shape", "vyre.local"),
        ("x = vyre.local_array(int, 1 << 20)\na[0] = x[i]", "bytes", "vyre.local"),
        ("x = vyre.local_array(int, (2, 2))\nx[0, 0, 0] = 1", "on 3 axes", "x[0"),
        ("x = vyre.local_array(int, (2, 2))\nx[0] = 1", "a whole row of `x`", "x[0"),
        ("x = vyre.local_array(int, (2, 2))\ny = x[1:]", "a slice with bounds", "x[1"),
        ("x, y = vyre.index(2), vyre.index(3)", "both `index(2)` and", "vyre.index(3"),
        ("vyre.barrier(1)", "takes 0 positional", "vyre.barrier"),
        ("vyre.barier()", "barier", "vyre.barier"),
        ("vyre.global_id(3)", "the axis", "vyre.global_id"),
        ("vyre.fence('device')", "the scope", "vyre.fence"),
        ("t = vyre.workgroup_array(u32, i)", "the length of a workgroup array", "vyre.work"),
        ("if i:\n    t = vyre.workgroup_array(u32, 4)", "inside a branch", "vyre.work"),
        ("print(f'{i:s}')", "format code", ""),
        ("a[0] = again(i)", "recursion", "again"),
        ("a[0] = sometimes(i)", "cannot be held", "def sometimes"),
        ("for k in vyre.unroll(range(10**12)):\n    pass", "100,000 statements", "vyre.unroll"),
        ("a[0] = " + " + ".join(["i"] * 200), "more than 128 deep", "i + i"),
        ("if i == 0:\n    pass" + "\nelif i:\n    a[0] = 1" * 200, "more than 64 deep", "elif"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_is_shown_where_the_user_wrote_it(body, words, under_caret):
    found = refusal(body)
    assert words in found.message
    line = linecache.getline(found.place.file, found.place.line)
    assert line[found.place.column - 1 :].startswith(under_caret)
    assert "\nFix: " in str(found)


def test_a_fault_in_a_helper_names_the_call():
    text = str(refusal("a[0] = fails(i)"))
    assert text.index("return x.real.imag\n               ^") < text.index("a[0] = fails(i)")


@pytest.mark.parametrize("table", [np.arange(400) * 1j, np.ma.masked_less(np.arange(400), 1)])
def test_a_captured_array_that_is_no_table_is_refused(table):
    assert "give a table numbers" in refusal("a[0] = table[i]", table=table).fix


def test_a_fault_that_a_later_pass_finds_has_the_users_line_too():
    found = refusal("if i < 3:\n    vyre.barrier()")
    assert "vyre.barrier()" in found.place.excerpt()[0]


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        ("a", "no annotation"),
        ("a: list", "the annotation"),
        ("a: 'Bufer[u32]'", "Bufer"),
        ("a: Buffer[str]", "not a data type"),
        ("a: u8", "cannot be u8"),
        ("*a: u32", "variadic"),
    ],
)
def test_a_signature_that_says_too_little_is_refused(signature, words):
    kernel = run_cell(f"@vyre.kernel\ndef test({signature}):\n    pass")["test"]
    with pytest.raises(vyre.CompileError, match=words):
        kernel.compile("reference")


def test_a_kernel_without_source_says_so():
    names = {"vyre": vyre}
    exec("@vyre.kernel\ndef lost():\n    pass", names)
    with pytest.raises(vyre.CompileError, match="the source of `lost` cannot be found"):
        names["lost"].compile()


def test_the_source_is_found_however_it_is_laid_out_and_though_the_file_changes(tmp_path):
    path = tmp_path / "kernels.py"
    text = '''import vyre
if True:
\t@vyre.kernel(
workgroup=1,
)
\tdef odd(out: vyre.Buffer[vyre.u32]):
\t\t"""A docstring
at the margin."""
# A comment.
\t\tout[0] = (
5 +
6
)
\tprint
'''
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    kernel = runpy.run_path(str(path))["odd"]
    path.write_text("")
    linecache.checkcache()
    assert kernel.run({"out": bytes(4)}, backend="reference")["out"].tolist() == [11]


def test_misuse_on_the_host_is_explained():
    with pytest.raises(vyre.CompileError, match="does not run on the host"):
        vyre.global_id()
    with pytest.raises(vyre.CompileError, match="workgroup=256"):
        vyre.kernel(64)
    with pytest.raises(vyre.CompileError, match="a workgroup's extent"):
        vyre.kernel(workgroup=0)(refusal)
    with pytest.raises(vyre.LaunchError, match=r"refusal\.launch"):
        vyre.kernel(refusal)()


@pytest.mark.parametrize(
    "body",
    ["x = typo\n" * 300, "x = [i] * 64\nfor k in vyre.unroll(range(9)):\n    x[i] += 1"],
    ids=["written", "made by a list"],
)
def test_too_many_statements_are_refused_before_all_are_translated(body, monkeypatch):
    for module in (translation, emitter):
        monkeypatch.setattr(module, "MAX_STATEMENTS", 200)
    assert refusal(body).code == "E-LIMIT"
