import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# IR is many small objects in cycles: by default, looking for garbage takes an eighth of the time.
gc.set_threshold(50_000)


def pytest_ignore_collect(collection_path, config):
    """The checks on outside data run only when they are named."""
    if collection_path.name == "shared" and not any("shared" in arg for arg in config.args):
        return True
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") is not None:
        import vyre

        try:
            vyre.get_device("cuda")
        except vyre.DeviceError:
            pytest.skip("needs an NVIDIA GPU and CuPy")


@pytest.fixture(scope="session", autouse=True)
def _private_kernel_cache(tmp_path_factory):
    os.environ["VYRE_CACHE_DIR"] = str(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(scope="session")
def warm_tools(tmp_path_factory):
    """A folder for `PATH`, with the commands of `support/fork_server.py`."""
    folder, script = (
        tmp_path_factory.mktemp("bin"),
        Path(__file__).parent / "support/fork_server.py",
    )
    command = [sys.executable, "-P", script, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        yield str(folder)
        server.kill()


@pytest.fixture
def ctrl_c():
    """SIGINT raises `KeyboardInterrupt`, also in a background job, which starts by ignoring it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
