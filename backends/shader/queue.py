"""The commands of a shader device, on their way to its driver.

A submission costs as much as many dispatches, so commands gather in a batch. It is submitted when
it is full, when the host needs a result, or when a large dispatch would otherwise leave the device
idle. Bind groups are used again, up to a fixed number.

A `KeyboardInterrupt` must not separate a call to the driver from our record of it, and deferring
one costs about as much as a dispatch. So a command is first only appended to a list, which is
atomic. The driver is called by `uninterrupted` methods alone, for the whole list at once.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.backends.interrupts import uninterrupted
from vyre.backends.shader.driver import (
    BATCH_PARAMETER_BYTES,
    MOST_BIND_GROUPS,
    STAGING_BYTES,
    Driver,
    Layout,
)
from vyre.backends.shader.pool import Block, Reclaimer
from vyre.dialects.syntax import Size

_BATCH_COMMANDS = 64
_LARGE_DISPATCH = 1 << 20
_LARGE_UPLOAD = 1 << 14


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The owner of one compute pipeline of the driver's."""

    handle: Any
    layout: Layout
    threads: int


class Queue:
    """Runs commands in order, and frees what they no longer use. For one thread at a time."""

    def __init__(self, driver: Driver) -> None:
        self.is_timing = False
        """While set, a large dispatch waits for its batch, so that the clock sees no gap."""
        self._driver = driver
        self._recorded: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self._batch_size, self._is_idle = 0, True
        self._parameters = bytearray()
        self._bind_groups: dict[tuple[Layout, tuple[Block, ...]], Any] = {}
        self._buffers: Reclaimer[Any] = Reclaimer()
        self._pipelines: Reclaimer[Any] = Reclaimer()

    # Recording.

    def _record(self, encode: Callable[..., None], *arguments: Any) -> None:
        self._recorded.append((encode, arguments))
        self._batch_size += 1
        if self._batch_size >= _BATCH_COMMANDS:
            self.submit()

    def clear(self, block: Block, size: int) -> None:
        self._record(self._encode_clear, block, size)

    def upload(self, block: Block, offset: int, data: NDArray[np.uint8]) -> None:
        """The caller may change the data when this returns."""
        if len(data) <= _LARGE_UPLOAD:
            self._record(self._encode_upload, block, offset, data.copy())
        else:
            self._upload_now(block, offset, data)

    def dispatch(
        self, pipeline: Pipeline, blocks: tuple[Block, ...], parameters: bytes, workgroups: Size
    ) -> None:
        self._record(self._encode_dispatch, pipeline, blocks, parameters, workgroups)
        is_large = math.prod(workgroups) * pipeline.threads >= _LARGE_DISPATCH
        if is_large and self._is_idle and not self.is_timing:
            self.submit()

    def stamp(self, index: int) -> None:
        self._record(self._driver.stamp, index)

    # The critical sections.

    @uninterrupted
    def create_block(self, size: int) -> Block:
        block = Block(size, self._driver.create_buffer(size))
        self._buffers.watch(block, block.buffer)
        return block

    @uninterrupted
    def create_pipeline(self, text: str, layout: Layout, workgroup: Size) -> Pipeline:
        handle = self._driver.create_pipeline(text, layout, workgroup)
        pipeline = Pipeline(handle, layout, math.prod(workgroup))
        self._pipelines.watch(pipeline, handle)
        return pipeline

    @uninterrupted
    def submit(self) -> None:
        self._encode()
        self._submit()

    def wait(self) -> None:
        has_garbage = self._buffers.has_collected() or self._pipelines.has_collected()
        if self._recorded or self._batch_size or not self._is_idle or has_garbage:
            self._wait()

    @uninterrupted
    def _wait(self) -> None:
        self._encode()
        self._drain()

    @uninterrupted
    def download(self, block: Block, offset: int, out: NDArray[np.uint8]) -> None:
        """Wait, and copy at least one word from the device."""
        self._encode()
        self._close_batch()
        for done in range(0, len(out), STAGING_BYTES):
            self._driver.download(block.buffer, offset + done, out[done : done + STAGING_BYTES])
        self._is_idle = True
        self._free()

    @uninterrupted
    def interval(self) -> float:
        """Wait, and give the seconds between the two stamps."""
        self._encode()
        self._drain()
        return self._driver.interval()

    @uninterrupted
    def free_blocks(self) -> None:
        """Wait, and free the blocks that only bind groups hold."""
        self._encode()
        self._unbind()

    @uninterrupted
    def _upload_now(self, block: Block, offset: int, data: NDArray[np.uint8]) -> None:
        self._record(self._encode_upload, block, offset, np.ascontiguousarray(data))
        self._encode()

    # Inside a critical section.

    def _encode(self) -> None:
        while self._recorded:
            encode, arguments = self._recorded.popleft()
            encode(*arguments)

    def _encode_clear(self, block: Block, size: int) -> None:
        self._driver.clear(block.buffer, size)

    def _encode_upload(self, block: Block, offset: int, data: NDArray[np.uint8]) -> None:
        if self._parameters:
            self._submit()
        self._driver.upload(block.buffer, offset, data)

    def _encode_dispatch(
        self, pipeline: Pipeline, blocks: tuple[Block, ...], parameters: bytes, workgroups: Size
    ) -> None:
        layout = pipeline.layout
        if (group := self._bind_groups.get((layout, blocks))) is None:
            if len(self._bind_groups) == MOST_BIND_GROUPS:
                self._unbind()
            group = self._driver.create_bind_group(layout, [block.buffer for block in blocks])
            self._bind_groups[layout, blocks] = group
        if len(self._parameters) + layout.parameter_bytes > BATCH_PARAMETER_BYTES:
            self._submit()
        offset = len(self._parameters)
        self._parameters += parameters.ljust(layout.parameter_bytes, b"\0")
        self._driver.dispatch(pipeline.handle, group, offset, workgroups)

    def _close_batch(self) -> None:
        parameters, self._parameters, self._batch_size = self._parameters, bytearray(), 0
        self._is_idle = False
        if parameters:
            self._driver.set_parameters(parameters)

    def _submit(self) -> None:
        self._close_batch()
        self._driver.submit()

    def _drain(self) -> None:
        self._submit()
        self._driver.wait()
        self._is_idle = True
        self._free()

    def _unbind(self) -> None:
        self._drain()
        self._bind_groups.clear()
        self._driver.destroy_bind_groups()
        self._free()

    def _free(self) -> None:
        for handle in self._pipelines.reclaim():
            self._driver.destroy_pipeline(handle)
        for buffer in self._buffers.reclaim():
            self._driver.destroy_buffer(buffer)
