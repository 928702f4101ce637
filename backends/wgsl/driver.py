"""The calls into wgpu."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray
from wgpu.backends.wgpu_native import _api as native
from wgpu.backends.wgpu_native.extras import set_instance_extras

from vyre.backends.device import DeviceSelector
from vyre.backends.shader.driver import (
    BATCH_PARAMETER_BYTES,
    NVIDIA,
    STAGING_BYTES,
    Driver,
    Layout,
)
from vyre.backends.target import Limits
from vyre.backends.wgsl.convert import FEATURES
from vyre.dialects.syntax import Size

_RANKS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_APPLE = 0x106B
_MOST_RUNNING = 64
_USAGE = wgpu.BufferUsage


def _best_adapter() -> Any:
    # OpenGL offers less than Vulkan on the same devices. This fails if wgpu is already in use.
    with suppress(RuntimeError):
        set_instance_extras(backends=["Primary"])
    adapters = [a for a in wgpu.gpu.enumerate_adapters_sync() if a.info["backend_type"] != "OpenGL"]
    if not adapters:
        raise RuntimeError("wgpu found no adapter")
    return DeviceSelector.choose(
        adapters, key=lambda adapter: _RANKS.get(adapter.info["adapter_type"], 2)
    )


def _has_only_subgroups_of_32(info: Mapping[str, Any]) -> bool:
    """wgpu cannot require a width, and other makers' compilers choose one for each shader."""
    if info["backend_type"] == "Metal":  # which has no vendor ids
        return bool(info["device"].startswith("Apple"))
    return info["vendor_id"] in (NVIDIA, _APPLE)


class WgpuDriver(Driver):
    errors = (wgpu.GPUError, wgpu.GPUPipelineError)

    def __init__(self) -> None:
        adapter = _best_adapter()
        wanted = {*FEATURES, "timestamp-query"} & adapter.features
        self.device = device = adapter.request_device_sync(required_features=sorted(wanted))
        self.name = adapter.info["device"]
        self.is_hardware = adapter.info["adapter_type"] != "CPU"
        self.features = frozenset(wanted)
        has_subgroups = {"subgroup", "subgroup-barrier"} <= wanted
        self.fixed_subgroups = has_subgroups and _has_only_subgroups_of_32(adapter.info)
        # Metal gives 0 for the timestamps of an empty pass, and on some systems for all of them.
        self.has_clock = "timestamp-query" in wanted and adapter.info["backend_type"] != "Metal"
        limits = device.limits
        x, y, z = (limits[f"max-compute-workgroup-size-{axis}"] for axis in "xyz")
        most = limits["max-compute-workgroups-per-dimension"]
        largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"])
        self.limits = Limits(
            workgroup=(x, y, z),
            lanes=limits["max-compute-invocations-per-workgroup"],
            workgroup_bytes=limits["max-compute-workgroup-storage-size"],
            workgroups=(most, most, most),
            buffer_bytes=largest - largest % 8,
            buffers=limits["max-storage-buffers-per-shader-stage"],
        )
        self._parameters = self._buffer(BATCH_PARAMETER_BYTES, _USAGE.UNIFORM | _USAGE.COPY_DST)
        self._staging = self._buffer(STAGING_BYTES, _USAGE.MAP_READ | _USAGE.COPY_DST)
        if self.has_clock:
            self._stamps = device.create_query_set(type="timestamp", count=2)
            self._ticks = self._buffer(16, _USAGE.QUERY_RESOLVE | _USAGE.COPY_SRC)
        self._mappings: list[int] = []
        self._note_mapping = native.ffi.callback(
            "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)",
            lambda status, *_: self._mappings.append(status),
        )
        self._on_mapped = native.new_struct(
            "WGPUBufferMapCallbackInfo",
            mode=native.lib.WGPUCallbackMode_AllowProcessEvents,
            callback=self._note_mapping,
        )
        self._layouts: dict[Layout, Any] = {}
        self._encoder: Any = None
        self._pass: Any = None
        self._is_writing = False
        self._running = 0

    def _buffer(self, size: int, usage: int) -> Any:
        return self.device.create_buffer(size=size, usage=usage)

    def create_buffer(self, size: int) -> Any:
        return self._buffer(size, _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST)

    def destroy_buffer(self, buffer: Any) -> None:
        buffer.destroy()

    def _bind_group_layout(self, layout: Layout) -> Any:
        """An explicit layout, since an inferred one omits the buffers that the code never uses."""
        if layout not in self._layouts:
            kinds = [{"type": "uniform", "has_dynamic_offset": True}] + [
                {"type": "storage" if writable else "read-only-storage"}
                for writable in layout.writable
            ]
            self._layouts[layout] = self.device.create_bind_group_layout(
                entries=[
                    {"binding": binding, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": kind}
                    for binding, kind in enumerate(kinds)
                ]
            )
        return self._layouts[layout]

    def _shader_module(self, text: str) -> Any:
        """A module without wgpu's bounds checks, or its loop counters, which stop unrolling.

        wgpu-native offers that choice, and its Python binding does not pass it on.
        """
        source = native.new_struct_p("WGPUShaderSourceWGSL *", code=native.to_c_string_view(text))
        source.chain.sType = native.lib.WGPUSType_ShaderSourceWGSL
        descriptor = native.new_struct_p(
            "WGPUShaderModuleDescriptor *",
            label=native.to_c_string_view("kernel"),
            nextInChain=native.ffi.cast("WGPUChainedStruct *", source),
        )
        handle = native.libf.wgpuDeviceCreateShaderModuleTrusted(
            self.device._internal, descriptor, native.lib.WGPUShaderRuntimeChecks_None
        )
        return native.GPUShaderModule("kernel", handle, self.device)

    def create_pipeline(self, text: str, layout: Layout, workgroup: Size) -> Any:
        layouts = [self._bind_group_layout(layout)]
        return self.device.create_compute_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=layouts),
            compute={"module": self._shader_module(text), "entry_point": "main"},
        )

    def destroy_pipeline(self, pipeline: Any) -> None:
        """wgpu frees it with its last reference."""

    def create_bind_group(self, layout: Layout, buffers: Sequence[Any]) -> Any:
        resources = [(self._parameters, layout.parameter_bytes), *((b, b.size) for b in buffers)]
        return self.device.create_bind_group(
            layout=self._bind_group_layout(layout),
            entries=[
                {"binding": binding, "resource": {"buffer": buffer, "offset": 0, "size": size}}
                for binding, (buffer, size) in enumerate(resources)
            ],
        )

    def destroy_bind_groups(self) -> None:
        """wgpu frees them with their last references."""

    def _commands(self) -> Any:
        """The batch's encoder, outside any pass."""
        if self._pass is not None:
            finished, self._pass = self._pass, None
            finished.end()
        if self._encoder is None:
            self._encoder = self.device.create_command_encoder()
        return self._encoder

    def dispatch(self, pipeline: Any, bind_group: Any, offset: int, workgroups: Size) -> None:
        if self._pass is None:
            self._pass = self._commands().begin_compute_pass()
        self._pass.set_pipeline(pipeline)
        self._pass.set_bind_group(0, bind_group, (offset,))
        self._pass.dispatch_workgroups(*workgroups)

    def clear(self, buffer: Any, size: int) -> None:
        self._commands().clear_buffer(buffer, 0, size)

    def stamp(self, index: int) -> None:
        moment = ("beginning", "end")[index]
        writes = {"query_set": self._stamps, f"{moment}_of_pass_write_index": index}
        self._commands().begin_compute_pass(timestamp_writes=writes).end()

    def interval(self) -> float:
        ticks = np.empty(2, np.uint64)
        self._commands().resolve_query_set(self._stamps, 0, 2, self._ticks, 0)
        self.download(self._ticks, 0, ticks.view(np.uint8))
        period = native.libf.wgpuQueueGetTimestampPeriod(self.device.queue._internal)
        return (int(ticks[1]) - int(ticks[0])) * float(period) * 1e-9

    def set_parameters(self, parameters: bytearray) -> None:
        self.device.queue.write_buffer(self._parameters, 0, parameters)

    def submit(self) -> None:
        if self._encoder is None and not self._is_writing:
            return
        try:
            batch = self._commands().finish()
        finally:
            self._encoder, self._is_writing = None, False
        self.device.queue.submit([batch])
        self._running += 1
        if self._running == _MOST_RUNNING:
            self.wait()

    def wait(self) -> None:
        if self._running:
            self._running = 0
            self.device._poll_wait()  # The public call waits through another thread, and is slower.

    def upload(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        # A write goes ahead of the next submission, and wgpu holds a copy until that has run.
        if self._encoder is not None:
            self.submit()
        self.device.queue.write_buffer(buffer, offset, data)
        self._is_writing = True
        if len(data) >= STAGING_BYTES // _MOST_RUNNING:
            self.submit()
            self.wait()

    def _is_mapped(self) -> bool:
        native.libf.wgpuDevicePoll(self.device._internal, False, native.ffi.NULL)
        return bool(self._mappings)

    def download(self, buffer: Any, offset: int, out: NDArray[np.uint8]) -> None:
        self._commands().copy_buffer_to_buffer(buffer, offset, self._staging, 0, len(out))
        self.submit()
        # wgpu-py would wait through another thread, which takes several times as long.
        staging, self._running = self._staging._internal, 0
        native.libf.wgpuBufferMapAsync(
            staging, native.lib.WGPUMapMode_Read, 0, len(out), self._on_mapped
        )
        self.spin(self._is_mapped)
        if not self._mappings:
            self.device._poll_wait()
        if self._mappings.pop() != native.lib.WGPUMapAsyncStatus_Success:
            raise wgpu.GPUError("the result could not be mapped")
        source = native.libf.wgpuBufferGetConstMappedRange(staging, 0, len(out))
        native.ffi.memmove(out.data, source, len(out))
        native.libf.wgpuBufferUnmap(staging)
