"""A device that runs shaders, on either driver.

A submission costs as much as many dispatches, so commands gather in a batch. It is submitted when
it is full, when the host needs a result, or when a large dispatch would otherwise leave the device
idle. Bind groups and memory are used again, within fixed allowances.
"""

from __future__ import annotations

import atexit
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from vyre.backends.device import Device, Executable
from vyre.backends.shader import probe
from vyre.backends.shader.abi import abi_of
from vyre.backends.shader.conversion import ShaderConversionPass
from vyre.backends.shader.driver import (
    BATCH_PARAMETER_BYTES,
    MOST_BIND_GROUPS,
    PARAMETER_ALIGNMENT,
    STAGING_BYTES,
    Driver,
    Layout,
)
from vyre.backends.shader.pool import Block, Memory, Pool, block_size
from vyre.dialects import kernel
from vyre.dialects.errors import DeviceError
from vyre.dialects.interface import Interface
from vyre.dialects.syntax import Size

P = ParamSpec("P")
T = TypeVar("T")

_BATCH_COMMANDS = 64
_LARGE_DISPATCH = 1 << 20
_IDLE_BYTES = {True: 1 << 30, False: 1 << 27}
"""How much released memory is kept, on hardware and elsewhere."""


def _command(
    method: Callable[Concatenate[ShaderDevice, P], T],
) -> Callable[Concatenate[ShaderDevice, P], T]:
    """Let one thread at a time use the driver, and report its failures as ours."""

    @wraps(method)
    def guarded(device: ShaderDevice, *arguments: P.args, **options: P.kwargs) -> T:
        with device.lock:
            try:
                return method(device, *arguments, **options)
            except device.driver.errors as error:
                cause = " ".join(str(error).split())[:500] or type(error).__name__
                raise DeviceError(
                    f"{device.name} failed in `{method.__name__}`: {cause}",
                    code="E-DRIVER",
                    fix="free some device memory, make the kernel smaller, or use another backend.",
                ) from None

    return cast("Callable[Concatenate[ShaderDevice, P], T]", guarded)


def _round_up(size: int, unit: int) -> int:
    return size + -size % unit


class Shader(Executable):
    def __init__(self, device: ShaderDevice, interface: Interface, text: str) -> None:
        self.device, self.lanes = device, interface.lanes
        self.abi = abi_of(interface)
        self.layout = Layout(
            _round_up(max(self.abi.packing.size, 1), PARAMETER_ALIGNMENT),
            tuple(binding.writable for binding in self.abi.bindings),
        )
        self.pipeline = device.driver.create_pipeline(text, self.layout, interface.workgroup)

    def dispatch(self, arguments: Sequence[Any], workgroups: Size) -> None:
        self.device.dispatch(self, arguments, workgroups)

    def __del__(self) -> None:
        if hasattr(self, "pipeline"):
            self.device.retired.append(self.pipeline)


class ShaderDevice(Device[Memory]):
    def __init__(self, driver: Driver, conversion: Callable[..., ShaderConversionPass]) -> None:
        self.driver, self.lock = driver, threading.RLock()
        self.name, self.limits, self.is_hardware = driver.name, driver.limits, driver.is_hardware
        # Neither API tells. A GPU's figure is a large one's, since spare workgroups cost little.
        self.multiprocessors = 128 if driver.is_hardware else 4
        self.retired: deque[Any] = deque()
        self._pool = Pool()
        self._bind_groups: dict[tuple[Layout, tuple[Block, ...]], Any] = {}
        self._parameters = bytearray()
        self._commands = 0
        self._is_idle, self._is_timing = True, False
        atexit.register(self._finish)
        self.conversion = options = probe.describe(self, cast("Any", conversion))
        self.has_subgroups = options.subgroups

    def _finish(self) -> None:
        """A driver that is unloaded while it works takes the process down."""
        with suppress(DeviceError):
            self.wait()

    @_command
    def allocate(self, nbytes: int, *, zeroed: bool = True) -> Memory:
        limit = self.limits.buffer_bytes
        if nbytes > limit:
            raise DeviceError(
                f"a buffer of {nbytes:,} bytes is past the limit of {limit:,} on {self.name}",
                code="E-LIMIT",
                fix="split the data into smaller buffers, or use another backend.",
            )
        size = min(block_size(nbytes), limit)
        memory = Memory(self._pool, self._pool.take(size) or self._new_block(size), nbytes)
        if zeroed:
            self.clear(memory)
        return memory

    def _new_block(self, size: int) -> Block:
        self._trim(_IDLE_BYTES[self.is_hardware])
        try:
            return Block(size, self.driver.create_buffer(size))
        except self.driver.errors:
            self._trim(0)
            return Block(size, self.driver.create_buffer(size))

    def _trim(self, allowance: int) -> None:
        if surplus := self._pool.surplus(allowance):
            self._unbind()
            for block in surplus:
                self.driver.destroy_buffer(block.buffer)

    def _unbind(self) -> None:
        self._drain()
        self._bind_groups.clear()
        self.driver.destroy_bind_groups()

    @_command
    def clear(self, memory: Memory) -> None:
        if memory.nbytes:
            self.driver.clear(memory.block.buffer, _round_up(memory.nbytes, 4))
            self._count_command()

    @_command
    def write(self, memory: Memory, data: NDArray[np.uint8]) -> None:
        whole = len(data) - len(data) % 4
        pieces = [
            (start, data[start : min(start + STAGING_BYTES, whole)])
            for start in range(0, whole, STAGING_BYTES)
        ]
        if whole < len(data):
            is_last = len(data) == memory.nbytes
            word = np.zeros(4, np.uint8) if is_last else self.read(memory, whole, 4)
            word[: len(data) - whole] = data[whole:]
            pieces.append((whole, word))
        if self._parameters:
            self._submit()
        for start, piece in pieces:
            self.driver.upload(memory.block.buffer, start, np.ascontiguousarray(piece))
            self._count_command()

    @_command
    def read(self, memory: Memory, start: int, nbytes: int) -> NDArray[np.uint8]:
        skipped = start % 4
        words = np.empty(_round_up(skipped + nbytes, 4) if nbytes else 0, np.uint8)
        self._close_batch()
        for done in range(0, len(words), STAGING_BYTES):
            piece = words[done : done + STAGING_BYTES]
            self.driver.download(memory.block.buffer, start - skipped + done, piece)
        self.wait()
        return words[skipped : skipped + nbytes]

    @_command
    def read_later(self, mailbox: Memory, nbytes: int) -> Callable[[], NDArray[np.uint8]]:
        self._submit()  # the device works while the host records what comes before the read
        return super().read_later(mailbox, nbytes)

    @_command
    def load(self, code: Operation) -> Shader:
        assert isinstance(code, kernel.BinaryOp)
        if missing := sorted(set(code.interface.features) - self.driver.features):
            raise DeviceError(
                f"{self.name} lacks {', '.join(f'`{name}`' for name in missing)}, "
                f"which the kernel {code.interface.name!r} needs",
                code="E-FEATURE",
                fix="keep to 32-bit types, or use another backend.",
            )
        return Shader(self, code.interface, code.text.data)

    @_command
    def dispatch(self, shader: Shader, arguments: Sequence[Any], workgroups: Size) -> None:
        abi, layout = shader.abi, shader.layout
        values = abi.packing.pack(*[arguments[p.argument] for p in abi.parameters])
        key = layout, tuple([arguments[binding.argument].block for binding in abi.bindings])
        if (group := self._bind_groups.get(key)) is None:
            if len(self._bind_groups) == MOST_BIND_GROUPS:
                self._unbind()
            buffers = [block.buffer for block in key[1]]
            group = self._bind_groups[key] = self.driver.create_bind_group(layout, buffers)
        if len(self._parameters) + layout.parameter_bytes > BATCH_PARAMETER_BYTES:
            self._submit()
        offset = len(self._parameters)
        self._parameters += values.ljust(layout.parameter_bytes, b"\0")
        self.driver.dispatch(shader.pipeline, group, offset, workgroups)
        is_large = math.prod(workgroups) * shader.lanes >= _LARGE_DISPATCH
        if self._is_idle and is_large and not self._is_timing:
            self._submit()
        else:
            self._count_command()

    def _count_command(self) -> None:
        self._commands += 1
        if self._commands == _BATCH_COMMANDS:
            self._submit()

    def _close_batch(self) -> None:
        parameters, self._parameters, self._commands = self._parameters, bytearray(), 0
        if parameters:
            self.driver.set_parameters(parameters)

    def _submit(self) -> None:
        self._close_batch()
        self.driver.submit()
        self._is_idle = False

    def _drain(self) -> None:
        self._submit()
        self.driver.wait()
        self._is_idle = True
        while self.retired:
            self.driver.destroy_pipeline(self.retired.popleft())

    @_command
    def wait(self) -> None:
        self._drain()
        self._trim(_IDLE_BYTES[self.is_hardware])

    @_command
    def seconds(self, work: Callable[[], object]) -> float:
        if not self.driver.has_clock or self._is_timing:
            return super().seconds(work)
        self._drain()
        self._is_timing = True
        try:
            self.driver.stamp(0)
            work()
            self.driver.stamp(1)
        finally:
            self._is_timing = False
        self._drain()
        return self.driver.interval()
