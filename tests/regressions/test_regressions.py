"""Cases that `vyre-fuzz` once failed on. Each is named for the behaviour that was wrong."""

from pathlib import Path

import pytest

from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.compare import Comparison, routes_of

from support import BACKENDS

CASES = sorted(Path(__file__).parent.glob("*.mlir"))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_case_agrees(path, backend):
    comparison = Comparison(Case.load(str(path)))
    assert comparison.is_valid, comparison.expected.error
    failures = [comparison.check(route) for route in routes_of([backend])]
    assert [str(failure) for failure in failures if failure] == []
