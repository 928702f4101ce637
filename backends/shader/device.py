"""A device that runs shaders, on either driver. A lock guards its pool and its queue."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from vyre.backends.device import Device, Executable
from vyre.backends.shader import probe
from vyre.backends.shader.abi import Abi, abi_of
from vyre.backends.shader.conversion import ShaderConversionPass
from vyre.backends.shader.driver import PARAMETER_ALIGNMENT, STAGING_BYTES, Driver, Layout
from vyre.backends.shader.pool import Block, Memory, Pool, block_size
from vyre.backends.shader.queue import Pipeline, Queue
from vyre.backends.target import Target
from vyre.common.errors import DeviceError
from vyre.dialects import kernel
from vyre.dialects.scalars import SUBGROUP_SIZE
from vyre.dialects.syntax import Size

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_BYTES = {True: 1 << 30, False: 1 << 27}
"""How much released memory the pool keeps, by whether the device is a GPU."""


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


@dataclass(frozen=True, eq=False)
class Shader(Executable):
    device: ShaderDevice
    abi: Abi
    pipeline: Pipeline

    def dispatch(
        self, arguments: Sequence[Any], workgroups: Size, grid: Size | None = None
    ) -> None:
        self.device.dispatch(self, arguments, workgroups)


def shader_target(conversion: ShaderConversionPass, **facts: Any) -> Target:
    """A target from a conversion's options, with `facts` as its other fields."""
    return Target(
        conversion.TARGET,
        conversion,
        subgroup_width=SUBGROUP_SIZE if conversion.subgroups else 0,
        fused_fma=conversion.fused_fma,
        subnormals=conversion.subnormals,
        **facts,
    )


class ShaderDevice(Device[Memory]):
    def __init__(self, driver: Driver, conversion: ShaderConversionPass) -> None:
        target = partial(
            shader_target,
            limits=driver.limits,
            features=driver.features,
            is_gpu=driver.is_hardware,
            # Neither API reports this. Assume a large GPU, as spare workgroups cost little.
            multiprocessors=128 if driver.is_hardware else 4,
        )
        super().__init__(driver.name, target(conversion))
        self.driver, self.lock = driver, threading.RLock()
        self.is_automatic = driver.is_hardware
        self._pool, self._queue = Pool(), Queue(driver)
        atexit.register(self._finish)
        self.target = target(probe.describe(self, driver, conversion))

    def _finish(self) -> None:
        """Wait at exit, since unloading a busy driver crashes the process."""
        with suppress(DeviceError):
            self.wait()

    @_command
    def allocate(self, nbytes: int, *, zeroed: bool = True) -> Memory:
        limit = self.target.limits.buffer_bytes
        if nbytes > limit:
            raise DeviceError(
                f"a buffer of {nbytes:,} bytes is past the limit of {limit:,} on {self.name}",
                code="E-LIMIT",
                fix="split the data into smaller buffers, or use another backend.",
            )
        size = min(block_size(nbytes), limit)
        memory = self._pool.lend(self._pool.take(size) or self._new_block(size), nbytes)
        if zeroed and nbytes:
            self._queue.clear(memory.block, _round_up(nbytes, 4))
        return memory

    def _new_block(self, size: int) -> Block:
        self._trim(_IDLE_BYTES[self.target.is_gpu])
        try:
            return self._queue.create_block(size)
        except self.driver.errors:
            self._trim(0)
            return self._queue.create_block(size)

    def _trim(self, allowance: int) -> None:
        if self._pool.trim(allowance):
            self._queue.free_blocks()

    @_command
    def clear(self, memory: Memory) -> None:
        if memory.nbytes:
            self._queue.clear(memory.block, _round_up(memory.nbytes, 4))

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
        for start, piece in pieces:
            self._queue.upload(memory.block, start, piece)

    @_command
    def read(self, memory: Memory, start: int, nbytes: int) -> NDArray[np.uint8]:
        if not nbytes:
            self.wait()
            return np.empty(0, np.uint8)
        skipped = start % 4
        words = np.empty(_round_up(skipped + nbytes, 4), np.uint8)
        self._trim(_IDLE_BYTES[self.target.is_gpu])  # first, while the device may still be working
        self._queue.download(memory.block, start - skipped, words)
        return words[skipped : skipped + nbytes]

    @_command
    def flush(self) -> None:
        self._queue.submit()

    @_command
    def load(self, code: Operation) -> Shader:
        assert isinstance(code, kernel.ObjectOp)
        if missing := sorted(set(code.interface.features) - self.target.features):
            raise DeviceError(
                f"{self.name} lacks {', '.join(f'`{name}`' for name in missing)}, "
                f"which the kernel {code.interface.name!r} needs",
                code="E-FEATURE",
                fix="keep to 32-bit types, or use another backend.",
            )
        abi = abi_of(code.interface)
        layout = Layout(
            _round_up(max(abi.packing.size, 1), PARAMETER_ALIGNMENT),
            tuple(binding.writable for binding in abi.bindings),
        )
        pipeline = self._queue.create_pipeline(code.text.data, layout, code.interface.workgroup)
        return Shader(self, abi, pipeline)

    @_command
    def dispatch(self, shader: Shader, arguments: Sequence[Any], workgroups: Size) -> None:
        abi = shader.abi
        parameters = abi.packing.pack(*[arguments[p.argument] for p in abi.parameters])
        blocks = tuple([arguments[binding.argument].block for binding in abi.bindings])
        self._queue.dispatch(shader.pipeline, blocks, parameters, workgroups)

    @_command
    def wait(self) -> None:
        self._queue.wait()
        self._trim(_IDLE_BYTES[self.target.is_gpu])

    @_command
    def seconds(self, work: Callable[[], object]) -> float:
        queue = self._queue
        if not self.driver.has_clock or queue.is_timing:
            return super().seconds(work)
        queue.wait()
        try:
            queue.is_timing = True
            queue.stamp(0)
            work()
            queue.stamp(1)
        finally:
            queue.is_timing = False
        return queue.interval()
