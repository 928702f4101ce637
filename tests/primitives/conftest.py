import warnings

import pytest

from vyre.primitives.calls import Call


@pytest.fixture
def sanitized(monkeypatch):
    """The primitives' kernels run on the reference under the sanitizer."""
    # The kernels rely on zeros past the end of an array, and in new workgroup memory.
    warnings.filterwarnings("ignore", ".*W-(OUT-OF-BOUNDS|UNWRITTEN)")
    monkeypatch.setattr(Call, "compiled", lambda _, k: k.compile("reference", sanitize=True))
