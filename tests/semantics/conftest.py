import pytest

import vyre

from support import BACKENDS
from support.sketch import sketch


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=[0, 2], ids=["O0", "O2"])
def compiled(request, backend):
    """Compiles a sketch, on each backend and with the optimiser off and on."""
    return lambda *args, **buffers: vyre.compile(sketch(*args, **buffers), backend, request.param)
