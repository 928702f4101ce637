"""The vectors of Rust vyre, through its checker, on every backend."""

import runpy

import pytest

from support import BACKENDS, SHARED

FOLDER = SHARED / "conformance"
VECTORS = sorted(
    path for name in ("catalog", "operators", "graph") for path in (FOLDER / name).glob("*.json")
)
SHARES = 8


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("share", range(SHARES))
def test_vectors_give_their_results(share, backend):
    check = runpy.run_path(str(FOLDER / "check.py"))["check"]
    verdicts = {path.stem: check(path, backend, 2) for path in VECTORS[share::SHARES]}
    assert verdicts
    assert {name: found for name, found in verdicts.items() if found[0] != "passed"} == {}
