"""The commands, when their standard output cannot be written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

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
