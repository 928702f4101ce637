"""`vyre-opt --verify-diagnostics` on files with `expected-error` comments."""

import pytest

from vyre.tools.opt import main

INVALID = """\
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read>, %n: ui32) workgroup(1) {
  ABOVE
  vyre.kernel.store %a[%n], %n : ui32 HERE
  BELOW
}
"""
DIVERGENT = """\
vyre.kernel.func "k"(%n: ui32) workgroup(64) {
  %i = vyre.kernel.id local 0 CAUSE
  %small = vyre.kernel.lt %i, %n : ui32
  vyre.kernel.if %small {
    vyre.kernel.barrier HERE
  }
}
"""
UNKNOWN = """\
vyre.kernel.func "k"() workgroup(64) {
  %c = vyre.kernel.call "f"() : () -> i1
  vyre.kernel.if %c {
    vyre.kernel.barrier HERE
  }
}
"""
VALID = 'vyre.kernel.func "k"() workgroup(1) { HERE\n}\n'
BARRIERS = ("-p", "vyre-check-barriers")


def commented(text, **comments):
    for mark in "ABOVE", "HERE", "BELOW", "CAUSE":
        text = text.replace(mark, f"// expected-{comments[mark]}" if mark in comments else "")
    return text


@pytest.fixture
def verify(tmp_path, capsys):
    def run(text, *flags, name="k.mlir"):
        (tmp_path / name).write_text(text)
        return (main([str(tmp_path / name), "--verify-diagnostics", *flags]), *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "comments",
    [
        {"HERE": "error {{is read-only}}"},
        {"HERE": "error{{E-INVALID-IR}}  "},
        {"ABOVE": "error @+1 {{read-only}}"},
        {"ABOVE": "error@below {{read-only}}"},
        {"BELOW": "error @-1 {{read-only}}"},
        {"BELOW": "error @above {{read-only}}"},
        {"ABOVE": "error-re @+1 {{`vyre.kernel.{{load|store}}` is {{.*}} read-{{[a-z]{4}}}}}"},
    ],
)
def test_an_error_that_is_expected_passes_in_silence(verify, comments):
    assert verify(commented(INVALID, **comments)) == (0, "", "")


@pytest.mark.parametrize(
    "comments",
    [
        {"HERE": "error {{is write-only}}"},
        {"HERE": "warning {{read-only}}"},
        {"HERE": "remark {{read-only}}"},
        {"HERE": "error {{read.only}}"},
        {"HERE": "error-re {{read.only}}"},
        {"HERE": "error @unknown {{read-only}}"},
        {"ABOVE": "error {{read-only}}"},
        {"ABOVE": "error @+2 {{read-only}}"},
        {"BELOW": "error @below {{read-only}}"},
    ],
)
def test_another_text_line_or_severity_fails_on_both_counts(verify, comments):
    status, _, err = verify(commented(INVALID, **comments))
    assert status == 1 and "was not produced" in err
    assert "k.mlir:3:3: error[E-UNEXPECTED]: unexpected error[E-INVALID-IR]" in err


def test_one_error_does_not_meet_two_expectations(verify):
    text = commented(INVALID, ABOVE="error @+1 {{read-only}}", HERE="error {{read-only}}")
    assert verify(text)[2].count("was not produced") == 1


@pytest.mark.parametrize(
    "comment", ["error @next {{x}}", "error {{x}", "error-re {{ {{(}} }}", "error-re {{a {{b}}"]
)
def test_a_malformed_expectation_is_refused(verify, comment):
    status, _, err = verify(commented(VALID, HERE=comment))
    assert status == 1 and "k.mlir:1:42: error[E-EXPECTED]" in err and "Fix: write" in err


def test_a_failed_check_leaves_the_output_alone(verify, tmp_path):
    text = commented(VALID, HERE="error {{never}}")
    assert verify(text, "-o", str(tmp_path / "out"))[0] == 1
    assert not (tmp_path / "out").exists()


def test_a_note_may_be_expected_and_need_not_be(verify):
    error = "error {{barrier}}"
    assert verify(commented(DIVERGENT, HERE=error), *BARRIERS)[0] == 0
    assert verify(commented(DIVERGENT, HERE=error, CAUSE="note {{id}}"), *BARRIERS)[0] == 0
    assert verify(commented(DIVERGENT, HERE=error, CAUSE="note {{never}}"), *BARRIERS)[0] == 1


def test_below_skips_other_expectations(verify):
    both = "// expected-error @below {{barrier}}\n// expected-error @below {{never}}\n"
    text = commented(DIVERGENT).replace("    vyre.kernel.barrier", f"{both}vyre.kernel.barrier")
    err = verify(text, *BARRIERS)[2]
    assert err.count("error[") == 1 and '"never" was not produced' in err


def test_each_piece_is_checked(verify):
    warned = commented(UNKNOWN, HERE="warning {{W-BARRIER-UNKNOWN}}")
    pieces = [commented(INVALID, HERE="error {{read-only}}"), warned, commented(VALID), warned]
    pieces.append("vyre.kernel.nonsense // expected-error {{there is no op}}\n")

    def status(*more):
        return verify("// -----\n".join([*pieces, *more]), "--split-input-file", *BARRIERS)[0]

    assert status() == 0
    assert status(commented(UNKNOWN)) == status(commented(INVALID)) == 1
    assert status("// expected-error {{in a piece with no op}}\n") == 1


def test_an_error_in_another_file_is_unknown(verify):
    text = commented(INVALID, ABOVE="error @unknown {{read-only}}")
    assert verify(text.replace(": ui32 ", ': ui32 loc("a.py":3:1)'))[0] == 0


def test_a_python_kernel_has_expectations_too(verify):
    source = "import vyre\n@vyre.kernel\ndef k(n: int):\n    del n  # expected-error {{%s}}\n"
    assert verify(source % "del", name="k.py")[0] == 0
    assert verify(source % "never", name="k.py")[0] == 1


def test_a_file_without_expectations_prints_its_errors(verify):
    status, out, err = verify("// no expected-error here\n" + commented(INVALID))
    assert (status, err) == (0, "") and "read-only" in out
