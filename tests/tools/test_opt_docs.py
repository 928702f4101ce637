"""The generated reference pages."""

import runpy

import pytest

from vyre.universe import UNIVERSE

from support import ROOT

PAGES = runpy.run_path(str(ROOT / "docs" / "generate.py"))["PAGES"]


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    current = (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name]()
    assert current, "run `python docs/generate.py`"


@pytest.mark.parametrize("name", UNIVERSE.all_passes)
def test_a_pass_is_registered_under_its_name_and_described(name):
    step = UNIVERSE.all_passes[name]()
    assert step.name == name and name.startswith("vyre-")
    # A dataclass without a docstring is given its signature as one.
    assert not step.__doc__.startswith(f"{step.__name__}(")
