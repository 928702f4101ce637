"""The host's processor as a device."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from vyre.backends.cpu.convert import ConvertToLlvmPass
from vyre.backends.cpu.emitter import ENTRY, MEMORY_BYTES
from vyre.backends.cpu.jit import Jit, keep_for_ever
from vyre.backends.device import Executable, Location
from vyre.backends.host import HostDevice
from vyre.backends.target import Limits, MemoryKind, Target
from vyre.common.errors import DeviceError, InputError
from vyre.dialects import kernel
from vyre.dialects.interface import BUFFERS, Argument
from vyre.dialects.scalars import SUBGROUP_SIZE, U32
from vyre.dialects.syntax import Size

THREADS = "VYRE_NUM_THREADS"
_MOST_THREADS = 1024
_POOL_WORDS, _HELPER_WORDS = 2, 4
_FORMATS = {"bool": "Q", "float32": "f4x", "float64": "d", "int32": "q", "int64": "q"}
_Launch = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p)
"""It is called with the GIL, which it releases itself, so that it can leave an exception set."""


def _format(argument: Argument) -> str:
    return "Q" if argument.role in BUFFERS else _FORMATS.get(argument.dtype, "Q")


class CpuExecutable(Executable):
    """A kernel's machine code. A buffer's handle is its address.

    LLVM runs at the first dispatch, since a launch often goes to a variant of the kernel instead.
    """

    resident = 1

    def __init__(self, device: CpuDevice, binary: kernel.ObjectOp, cache: bool) -> None:
        self._device, self._text, self._cache = device, binary.text.data, cache
        self._pack = struct.Struct(f"=5Q{''.join(map(_format, binary.interface.arguments))}").pack

    @cached_property
    def _loaded(self) -> tuple[Callable[[bytes], bool], int, int, object]:
        jit = self._device.jit
        library = jit.link(jit.compile(self._text, cache=self._cache), [ENTRY, MEMORY_BYTES])
        memory_bytes = ctypes.c_uint64.from_address(library[MEMORY_BYTES]).value
        return self._device.launcher(self._cache), library[ENTRY], memory_bytes, library

    def dispatch(
        self, arguments: Sequence[Any], workgroups: Size, grid: Size | None = None
    ) -> None:
        launch, entry, memory_bytes, _library = self._loaded
        if not launch(self._pack(entry, memory_bytes, *workgroups, *arguments)):
            raise DeviceError(
                f"the host cannot allocate the {memory_bytes:,} bytes of a workgroup",
                code="E-LIMIT",
                fix="use smaller local arrays, or smaller workgroups.",
            )


def _thread_count() -> int:
    if not (asked := os.environ.get(THREADS, "").strip()):
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with suppress(ValueError):
        if 1 <= int(asked) <= _MOST_THREADS:
            return int(asked)
    raise InputError(
        f"{THREADS} is {asked!r:.40}, which is not a number of threads",
        code="E-OPTION",
        fix=f"set it to an integer from 1 to {_MOST_THREADS}, or unset it to use every core.",
    )


def _locate_array(array: Any) -> Location | None:
    """Where a writable, contiguous, aligned array is. `from_buffer` is the fastest way to ask."""
    try:
        address = ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError, BufferError):
        return None
    return None if address % array.itemsize else (address, address, array.dtype, array.nbytes)


class CpuDevice(HostDevice):
    """The cores that this process may use. A forked child starts its own helper threads."""

    caches_objects = True

    def __init__(self) -> None:
        threads, self.jit = _thread_count(), Jit()
        target = replace(make_target(vector_bits=self.jit.vector_bits), multiprocessors=threads)
        super().__init__(self.jit.processor, target)
        self.locators[np.ndarray] = _locate_array
        self._pool = np.zeros(_POOL_WORDS + _HELPER_WORDS * threads, np.uint64)
        self._pool[0] = threads - 1
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=partial(self._pool[1:].fill, 0))
        self._launch: Callable[[bytes], bool] | None = None

    def launcher(self, cache: bool) -> Callable[[bytes], bool]:
        """The function of `launcher.ll` that runs a packed request on this device's threads."""
        if self._launch is None:
            text = Path(__file__).with_name("launcher.ll").read_text()
            library = self.jit.link(self.jit.compile(text, cache=cache), ["launch"])
            keep_for_ever((library, self._pool))
            self._launch = partial(_Launch(library["launch"]), self._pool.ctypes.data)
        return self._launch

    def locate(self, memory: NDArray[Any]) -> tuple[Any, int]:
        address = (_locate_array(memory) or [memory.ctypes.data])[0]
        return address, address

    def load(self, code: Operation, *, cache: bool = False) -> Executable:
        assert isinstance(code, kernel.ObjectOp)
        return CpuExecutable(self, code, cache)


def make_target(**options: Any) -> Target:
    return Target(
        "cpu",
        ConvertToLlvmPass(**options),
        Limits(workgroups=(U32.highest, 0xFFFF, 0xFFFF)),
        memory=MemoryKind.HOST,
        subgroup_width=SUBGROUP_SIZE,
        forward_progress=True,
        fused_fma=True,
        subnormals=True,
    )


def open_device() -> CpuDevice:
    return CpuDevice()
