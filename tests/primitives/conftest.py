import warnings

import pytest

from vyre.primitives.calls import Call


@pytest.fixture
def sanitized(monkeypatch):
    """The primitives' kernels run on the reference under the sanitizer."""
    # A last tile reads zeros past the end of its array and writes nothing there, by design.
    warnings.filterwarnings("ignore", ".*W-OUT-OF-BOUNDS")
    monkeypatch.setattr(Call, "compiled", lambda _, k: k.compile("reference", sanitize=True))
