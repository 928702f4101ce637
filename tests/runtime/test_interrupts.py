"""Ctrl-C raises `KeyboardInterrupt` wherever it arrives, and the device goes on."""

import inspect
import signal
import sys
from itertools import count

import numpy as np
import pytest

import vyre
from vyre.backends.interrupts import uninterrupted

from support import BACKENDS
from support.shaders import SHADERS, compiled

ADDING = (
    "%old = k.atomic add %out[%c0], %step : ui32",
    "%out: !k.buffer<ui32, read_write>, %step: ui32",
)


pytestmark = pytest.mark.usefixtures("ctrl_c")


def interrupt_everywhere(work, check):
    """Interrupt the work at its first call or return from C, then at its second, and so on."""
    for moment in count():
        left = moment

        def profile(frame, event, argument):
            nonlocal left
            # Closing a generator counts as a call, and Python runs no handler there.
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
            if event == "c_return" or (event == "call" and not is_generator):
                left -= 1
                if left == -1:
                    signal.raise_signal(signal.SIGINT)

        try:
            sys.setprofile(profile)
            work()
            sys.setprofile(None)
        except KeyboardInterrupt:
            sys.setprofile(None)
            check()
        else:
            assert left >= 0, f"the interrupt at {moment} was lost"
            assert moment > 10
            return


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_launch_after_an_interrupt_gives_its_own_result(backend):
    add, steps, errors = compiled(backend, *ADDING), count(), np.geterr()

    def launch():
        data, step = np.full(3, 7, np.uint32), next(steps)
        add.launch(data, step, grid=1)
        assert data.tolist() == [7 + step, 7, 7]

    launch()
    interrupt_everywhere(launch, launch)
    assert np.geterr() == errors


@pytest.mark.parametrize("backend", SHADERS)
def test_work_from_before_an_interrupt_is_done_exactly_once(backend):
    add, total = compiled(backend, *ADDING), vyre.DeviceArray.zeros(1, np.uint32, backend)
    launches = count(1)

    def check_and_start():
        add.launch(total, 1, grid=1)
        assert total.numpy()[0] == 2 * next(launches) - 1
        add.launch(total, 1, grid=1)

    check_and_start()
    interrupt_everywhere(lambda: add.device.seconds(total.numpy), check_and_start)


def test_every_handler_runs_after_a_critical_section_and_is_put_back():
    events = []

    def note(number, frame):
        events.append("handled")

    @uninterrupted
    def critical():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGUSR1)
        events.append("finished")

    before = signal.signal(signal.SIGUSR1, note)
    with pytest.raises(KeyboardInterrupt):
        critical()
    assert events == ["finished", "handled"]
    assert signal.signal(signal.SIGUSR1, before) is note
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
