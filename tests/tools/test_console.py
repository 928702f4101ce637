"""The commands, when a standard stream or an output file cannot be used."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from vyre.tools import graph, opt, reduce, run

from support import ROOT

PROGRAM = ROOT / "examples/passes/midpoint.mlir"
GRAPH = ROOT / "examples/graphs/friends.csv"


def assert_is_explained(command, *arguments, **options):
    path = Path(sys.executable).with_name(command)
    done = subprocess.run([path, *arguments], stderr=subprocess.PIPE, text=True, **options)
    *_, error, fix = done.stderr.splitlines()
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert error.startswith("error[E-OUTPUT]: cannot write to standard") and fix.startswith("Fix:")


@pytest.fixture
def full_disk():
    with Path("/dev/full").open("wb") as stream:
        yield stream


@pytest.mark.parametrize(
    "command",
    [
        ("vyre-opt", "--list-passes"),
        ("vyre-graph", "components", GRAPH, "--backend", "reference"),
        ("vyre-run", "--list-devices"),
        ("vyre-run", "--help"),
        ("vyre-fuzz", "--count", "1", "--backend", "reference"),
    ],
    ids=lambda command: " ".join(command[:2]),
)
def test_a_full_disk_is_explained(command, full_disk, tmp_path):
    assert_is_explained(*command, stdout=full_disk, cwd=tmp_path)


def test_no_other_file_is_written_if_standard_output_fails(full_disk, tmp_path):
    flags = "-t", "wgsl", "--interface", tmp_path / "k.json"
    assert_is_explained("vyre-opt", PROGRAM, *flags, stdout=full_disk)
    assert not (tmp_path / "k.json").exists()


def test_a_closed_standard_output_is_explained():
    assert_is_explained("vyre-opt", PROGRAM, preexec_fn=lambda: os.close(1))


def test_a_closed_standard_input_is_explained(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert opt.main([]) == 1
    sys.stdin.close()
    assert "error[E-FILE]: cannot read standard input" in capsys.readouterr().err


def test_a_closed_standard_error_loses_only_the_messages(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert graph.main(["components", "absent.csv", "--backend", "reference"]) == 1
    sys.stderr.close()
    assert not capsys.readouterr().out


def test_text_outside_the_encoding_of_standard_output_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "ascii"))
    with pytest.raises(SystemExit, match="0"):
        run.main(["--help"])
    assert rb"\u2026" in printed.getvalue()


def test_a_link_to_itself_is_refused(tmp_path, capsys):
    (loop := tmp_path / "loop.csv").symlink_to(loop)
    components = "components", "--backend", "reference"
    for main, *words, cause in (
        (graph.main, *components, loop, "-o", tmp_path / "out.csv", "cannot read"),
        (graph.main, *components, GRAPH, "-o", loop, "cannot write"),
        (reduce.main, PROGRAM, "--test", "false", "-o", loop, "cannot write"),
    ):
        assert main(list(map(str, words))) == 1
        assert cause in capsys.readouterr().err
