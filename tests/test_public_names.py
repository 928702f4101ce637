"""Every public name can be looked up, with `help` and in the manual."""

import re
from pathlib import Path

import pytest

import vyre

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("package", [vyre, vyre.primitives], ids=lambda package: package.__name__)
def test_every_public_name_has_a_docstring_and_is_in_the_manual(package):
    words = set(re.findall(r"\w+", " ".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))))
    assert [name for name in package.__all__ if name not in words] == []
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []
