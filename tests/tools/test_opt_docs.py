"""The generated reference pages."""

import runpy
from importlib import import_module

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


def test_every_package_of_passes_is_registered_and_no_name_twice():
    found = (
        path.parent.relative_to(ROOT)
        for folder in ("passes", "backends")
        for path in (ROOT / folder).rglob("__init__.py")
    )
    packages = [import_module(".".join(("vyre", *path.parts))) for path in found]
    names = [name for package in packages for name in getattr(package, "PASSES", ())]
    assert sorted(names) == sorted(UNIVERSE.all_passes)
