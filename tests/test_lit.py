"""Runs each lit test as a pytest case, so that one command, and its workers, run everything."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TESTS = sorted(
    p for suite in ("tests/filecheck", "examples") for p in (ROOT / suite).rglob("*.mlir")
)


@pytest.mark.parametrize("path", TESTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_lit(path, tmp_path, warm_tools):
    options = "--verbose", "--workers=1", f"--path={warm_tools}", f"-Dscratch={tmp_path}"
    command = [f"{warm_tools}/lit", *options, str(path)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "PASS: " in result.stdout, result.stdout
