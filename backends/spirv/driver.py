"""The calls into Vulkan.

A few command buffers take turns, each with a fence and its own part of the parameter buffer. A
barrier follows every command. Calls that are made for each dispatch go straight to the library:
the `vulkan` package's wrappers take several times as long as the calls themselves.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk
from numpy.typing import NDArray

from vyre.backends.shader.driver import (
    BATCH_PARAMETER_BYTES,
    MOST_BIND_GROUPS,
    STAGING_BYTES,
    Driver,
    Layout,
)
from vyre.backends.spirv.assembler import assemble
from vyre.backends.spirv.physical import MOST_BUFFERS, PhysicalDevice
from vyre.dialects.scalars import SUBGROUP_SIZE
from vyre.dialects.syntax import Size

ffi, lib = vk.ffi, vk.lib

_BATCHES = 4
_LONGEST_INLINE_UPDATE = 1 << 14
_FOREVER = (1 << 64) - 1
_USES_SUBGROUPS = "\nOpCapability GroupNonUniform\n"
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_UNIFORM = vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_TRANSFER = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT


class _Buffer(NamedTuple):
    handle: Any
    memory: Any
    size: int


class _Barrier:
    """Makes all earlier writes visible to these later stages."""

    def __init__(self, stages: int, accesses: int) -> None:
        self._record = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=accesses)
        memory = ffi.addressof(self._record)
        self.arguments = _STAGES, stages, 0, 1, memory, 0, ffi.NULL, 0, ffi.NULL


class _Batch:
    def __init__(self, device: Any, pool: Any, index: int) -> None:
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.commands = vk.vkAllocateCommandBuffers(device, info)[0]
        self.fence = ffi.new("VkFence[1]", [vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)])
        self.submission = vk.VkSubmitInfo(pCommandBuffers=[self.commands])
        self.parameters = index * BATCH_PARAMETER_BYTES
        self.is_running = False


def _check(result: int) -> None:
    if result != vk.VK_SUCCESS:
        raise vk.exception_codes.get(result, vk.VkError)


def _required_subgroups(workgroup: Size) -> dict[str, Any]:
    """The fields of a stage that make its subgroups 32 wide.

    Vulkan lets only a workgroup whose rows are whole subgroups require that all be full.
    """
    size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
        requiredSubgroupSize=SUBGROUP_SIZE
    )
    full = lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
    return {"pNext": size, "flags": 0 if workgroup[0] % SUBGROUP_SIZE else full}


class VulkanDriver(Driver):
    errors = (vk.VkError, vk.VkException)

    def __init__(self) -> None:
        self.physical = physical = PhysicalDevice()
        self.name, self.limits = physical.name, physical.limits
        self.is_hardware, self.has_clock = physical.is_hardware, physical.clock_bits > 0
        self.features = frozenset(physical.capabilities)
        self.fixed_subgroups = physical.fixed_subgroups
        self.device = device = physical.open()
        self._queue = vk.vkGetDeviceQueue(device, physical.family, 0)

        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        info = vk.VkCommandPoolCreateInfo(flags=flags, queueFamilyIndex=physical.family)
        pool = vk.vkCreateCommandPool(device, info, None)
        self._batches = [_Batch(device, pool, index) for index in range(_BATCHES)]
        self._is_recording = False
        self._once = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._to_device = _Barrier(_STAGES, _READS | _WRITES)
        self._to_host = _Barrier(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)

        self._parameters, self._mapped_parameters = self._mapped_buffer(
            _BATCHES * BATCH_PARAMETER_BYTES, vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, _LOCAL
        )
        self._staging, self._mapped_staging = self._mapped_buffer(
            STAGING_BYTES, _TRANSFER, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
        )
        sizes = [
            vk.VkDescriptorPoolSize(type=kind, descriptorCount=count * MOST_BIND_GROUPS)
            for kind, count in ((_UNIFORM, 1), (_STORAGE, MOST_BUFFERS))
        ]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=MOST_BIND_GROUPS, pPoolSizes=sizes)
        self._descriptors = vk.vkCreateDescriptorPool(device, info, None)
        info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        self._stamps = vk.vkCreateQueryPool(device, info, None)
        self._layouts: dict[int, tuple[Any, Any]] = {}

    # Objects.

    def _buffer(self, size: int, usage: int, needed: int, preferred: int) -> _Buffer:
        handle = vk.vkCreateBuffer(self.device, vk.VkBufferCreateInfo(size=size, usage=usage), None)
        try:
            wants = vk.vkGetBufferMemoryRequirements(self.device, handle)
            kind = self.physical.memory_type(wants.memoryTypeBits, needed, preferred)
            info = vk.VkMemoryAllocateInfo(allocationSize=wants.size, memoryTypeIndex=kind)
            memory = vk.vkAllocateMemory(self.device, info, None)
        except self.errors:
            vk.vkDestroyBuffer(self.device, handle, None)
            raise
        vk.vkBindBufferMemory(self.device, handle, memory, 0)
        return _Buffer(handle, memory, size)

    def _mapped_buffer(
        self, size: int, usage: int, preferred: int
    ) -> tuple[_Buffer, NDArray[np.uint8]]:
        buffer = self._buffer(size, usage, _MAPPABLE, preferred)
        mapping = vk.vkMapMemory(self.device, buffer.memory, 0, size, 0)
        return buffer, np.frombuffer(mapping, np.uint8)

    def create_buffer(self, size: int) -> _Buffer:
        return self._buffer(size, vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | _TRANSFER, 0, _LOCAL)

    def destroy_buffer(self, buffer: _Buffer) -> None:
        vk.vkDestroyBuffer(self.device, buffer.handle, None)
        vk.vkFreeMemory(self.device, buffer.memory, None)

    def _layouts_of(self, layout: Layout) -> tuple[Any, Any]:
        """The layouts of the descriptor set and of the pipeline."""
        if (count := len(layout.writable)) not in self._layouts:
            bindings = [
                vk.VkDescriptorSetLayoutBinding(
                    binding=binding,
                    descriptorType=_STORAGE if binding else _UNIFORM,
                    descriptorCount=1,
                    stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT,
                )
                for binding in range(count + 1)
            ]
            info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
            of_set = vk.vkCreateDescriptorSetLayout(self.device, info, None)
            info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=[of_set])
            self._layouts[count] = of_set, vk.vkCreatePipelineLayout(self.device, info, None)
        return self._layouts[count]

    def create_pipeline(self, text: str, layout: Layout, workgroup: Size) -> tuple[Any, Any]:
        code, (_, of_pipeline) = assemble(text), self._layouts_of(layout)
        info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        module = vk.vkCreateShaderModule(self.device, info, None)
        try:
            is_fixed = self.fixed_subgroups and _USES_SUBGROUPS in text
            subgroups = _required_subgroups(workgroup) if is_fixed else {}
            stage = vk.VkPipelineShaderStageCreateInfo(
                stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName="main", **subgroups
            )
            info = vk.VkComputePipelineCreateInfo(stage=stage, layout=of_pipeline)
            handles = vk.vkCreateComputePipelines(self.device, vk.VK_NULL_HANDLE, 1, [info], None)
        finally:
            vk.vkDestroyShaderModule(self.device, module, None)
        return handles[0], of_pipeline

    def destroy_pipeline(self, pipeline: tuple[Any, Any]) -> None:
        vk.vkDestroyPipeline(self.device, pipeline[0], None)

    def create_bind_group(self, layout: Layout, buffers: Sequence[_Buffer]) -> Any:
        of_set, _ = self._layouts_of(layout)
        info = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=self._descriptors, pSetLayouts=[of_set]
        )
        sets = vk.vkAllocateDescriptorSets(self.device, info)
        ranges = [(self._parameters.handle, 0, layout.parameter_bytes)]
        ranges += [(buffer.handle, 0, buffer.size) for buffer in buffers]
        resources = ffi.new("VkDescriptorBufferInfo[]", ranges)
        writes = [
            {
                "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                "dstSet": sets[0],
                "dstBinding": binding,
                "descriptorCount": 1,
                "descriptorType": _STORAGE if binding else _UNIFORM,
                "pBufferInfo": resources + binding,
            }
            for binding in range(len(ranges))
        ]
        array = ffi.new("VkWriteDescriptorSet[]", writes)
        lib.vkUpdateDescriptorSets(self.device, len(writes), array, 0, ffi.NULL)
        return sets

    def destroy_bind_groups(self) -> None:
        vk.vkResetDescriptorPool(self.device, self._descriptors, 0)

    # Commands. The first batch is the one that is recorded, and the oldest.

    def _commands(self) -> Any:
        batch = self._batches[0]
        if not self._is_recording:
            self._wait_for(batch)
            _check(lib.vkBeginCommandBuffer(batch.commands, ffi.addressof(self._once)))
            self._is_recording = True
        return batch.commands

    def _record(self, command: Any, *arguments: Any) -> None:
        commands = self._commands()
        command(commands, *arguments)
        lib.vkCmdPipelineBarrier(commands, *self._to_device.arguments)

    def dispatch(self, pipeline: Any, bind_group: Any, offset: int, workgroups: Size) -> None:
        commands, (handle, layout) = self._commands(), pipeline
        offsets = [self._batches[0].parameters + offset]
        lib.vkCmdBindPipeline(commands, _COMPUTE, handle)
        lib.vkCmdBindDescriptorSets(commands, _COMPUTE, layout, 0, 1, bind_group, 1, offsets)
        self._record(lib.vkCmdDispatch, *workgroups)

    def clear(self, buffer: _Buffer, size: int) -> None:
        self._record(lib.vkCmdFillBuffer, buffer.handle, 0, size, 0)

    def stamp(self, index: int) -> None:
        commands, stage = self._commands(), vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        lib.vkCmdResetQueryPool(commands, self._stamps, index, 1)
        lib.vkCmdWriteTimestamp(commands, stage, self._stamps, index)

    def interval(self) -> float:
        ticks = ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        _check(lib.vkGetQueryPoolResults(self.device, self._stamps, 0, 2, 16, ticks, 8, flags))
        return int(ticks[1] - ticks[0]) % (1 << self.physical.clock_bits) * self.physical.tick

    def set_parameters(self, parameters: bytearray) -> None:
        start = self._batches[0].parameters
        self._mapped_parameters.data[start : start + len(parameters)] = parameters

    def submit(self) -> None:
        if not self._is_recording:
            return
        batch, self._is_recording = self._batches.pop(0), False
        self._batches.append(batch)
        _check(lib.vkEndCommandBuffer(batch.commands))
        _check(lib.vkQueueSubmit(self._queue, 1, ffi.addressof(batch.submission), batch.fence[0]))
        batch.is_running = True

    def _wait_for(self, batch: _Batch) -> None:
        if batch.is_running:
            self.spin(lambda: lib.vkGetFenceStatus(self.device, batch.fence[0]) != vk.VK_NOT_READY)
            _check(lib.vkWaitForFences(self.device, 1, batch.fence, True, _FOREVER))
            batch.is_running = False
            _check(lib.vkResetFences(self.device, 1, batch.fence))

    def wait(self) -> None:
        for batch in self._batches:
            self._wait_for(batch)

    def _copy(self, source: _Buffer, target: _Buffer, region: tuple[int, int, int]) -> None:
        """Copy to or from the staging buffer, which is free again when this returns."""
        self._record(lib.vkCmdCopyBuffer, source.handle, target.handle, 1, [region])
        lib.vkCmdPipelineBarrier(self._commands(), *self._to_host.arguments)
        self.submit()
        self.wait()

    def upload(self, buffer: _Buffer, offset: int, data: NDArray[np.uint8]) -> None:
        if len(data) <= _LONGEST_INLINE_UPDATE:
            source = ffi.from_buffer(data)
            self._record(lib.vkCmdUpdateBuffer, buffer.handle, offset, len(data), source)
        else:
            self._mapped_staging[: len(data)] = data
            self._copy(self._staging, buffer, (0, offset, len(data)))

    def download(self, buffer: _Buffer, offset: int, out: NDArray[np.uint8]) -> None:
        self._copy(buffer, self._staging, (offset, 0, len(out)))
        out[:] = self._mapped_staging[: len(out)]
