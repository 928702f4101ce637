import pytest

from vyre.runtime.launch import variants


@pytest.fixture(autouse=True)
def _variants_for_small_launches(monkeypatch):
    """Only the variant for a layout has the fast copies."""
    monkeypatch.setattr(variants, "_FEWEST_THREADS", 0)
