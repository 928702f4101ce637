"""Choosing a Vulkan device, reading what it offers, and opening it."""

from __future__ import annotations

from typing import Any

import vulkan as vk

from vyre.backends.device import Limits, Seat

_RANKS = {
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: 0,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: 1,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: 3,
}
_SUBGROUP_CAPABILITIES = {
    "GroupNonUniform": vk.VK_SUBGROUP_FEATURE_BASIC_BIT,
    "GroupNonUniformArithmetic": vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
    "GroupNonUniformBallot": vk.VK_SUBGROUP_FEATURE_BALLOT_BIT,
    "GroupNonUniformShuffle": vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
}
_VULKAN_1_2 = vk.VK_MAKE_VERSION(1, 2, 0)
MOST_BUFFERS = 64


def _compute_family(handle: Any) -> tuple[int, int] | None:
    """The first family of queues that computes, and the bits in its timestamps."""
    for index, family in enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)):
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
            return index, family.timestampValidBits
    return None


def _chained(query: Any, handle: Any, whole: Any, extension: Any) -> None:
    """Fill in a record of properties or features, and one that extends it."""
    whole.pNext = vk.ffi.addressof(extension)
    query(handle, vk.ffi.addressof(whole))


class PhysicalDevice:
    """The best device of a new instance. Raises `LookupError` if there is none."""

    def __init__(self) -> None:
        application = vk.VkApplicationInfo(pEngineName="vyre", apiVersion=_VULKAN_1_2)
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        candidates = [
            (_RANKS.get(properties.deviceType, 2), handle, family)
            for handle in vk.vkEnumeratePhysicalDevices(instance)
            if (properties := vk.vkGetPhysicalDeviceProperties(handle)).apiVersion >= _VULKAN_1_2
            and (family := _compute_family(handle)) is not None
        ]
        if not candidates:
            raise LookupError("no device computes with Vulkan 1.2")
        _, self.handle, (self.family, self.clock_bits) = Seat.choose(candidates, key=lambda c: c[0])
        self._read_properties()
        self._read_features()

    def _read_properties(self) -> None:
        subgroups = vk.VkPhysicalDeviceSubgroupProperties()
        whole = vk.VkPhysicalDeviceProperties2()
        _chained(vk.vkGetPhysicalDeviceProperties2, self.handle, whole, subgroups)
        properties, limits = whole.properties, whole.properties.limits
        self.name: str = vk.ffi.string(properties.deviceName).decode(errors="replace")
        self.is_hardware: bool = properties.deviceType != vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        self.tick: float = limits.timestampPeriod * 1e-9
        self.limits = Limits(
            workgroup=tuple(limits.maxComputeWorkGroupSize),
            lanes=limits.maxComputeWorkGroupInvocations,
            workgroup_bytes=limits.maxComputeSharedMemorySize,
            workgroups=tuple(limits.maxComputeWorkGroupCount),
            buffer_bytes=limits.maxStorageBufferRange & ~255,
            buffers=min(limits.maxPerStageDescriptorStorageBuffers, MOST_BUFFERS),
        )
        computes = subgroups.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
        operations = subgroups.supportedOperations if computes else 0
        self.capabilities = {
            name for name, bit in _SUBGROUP_CAPABILITIES.items() if operations & bit
        }
        is_complete = len(self.capabilities) == len(_SUBGROUP_CAPABILITIES)
        self.subgroup_size: int = subgroups.subgroupSize if is_complete else 0

    def _read_features(self) -> None:
        self._atomics = vk.VkPhysicalDeviceShaderAtomicInt64Features()
        whole = vk.VkPhysicalDeviceFeatures2()
        _chained(vk.vkGetPhysicalDeviceFeatures2, self.handle, whole, self._atomics)
        offered = {
            "Int64": whole.features.shaderInt64,
            "Float64": whole.features.shaderFloat64,
            "Int64Atomics": self._atomics.shaderBufferInt64Atomics
            and self._atomics.shaderSharedInt64Atomics,
        }
        self.capabilities |= {name for name, present in offered.items() if present}

    def open(self) -> Any:
        """A logical device with one queue, and with every capability."""
        features = vk.VkPhysicalDeviceFeatures(
            shaderInt64="Int64" in self.capabilities, shaderFloat64="Float64" in self.capabilities
        )
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=self._atomics if "Int64Atomics" in self.capabilities else None,
            pQueueCreateInfos=[queue],
            pEnabledFeatures=features,
        )
        return vk.vkCreateDevice(self.handle, info, None)

    def memory_type(self, allowed: int, needed: int, liked: int) -> int:
        """The first allowed type with the needed properties, and the liked ones if any has them."""
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self.handle)
        flags = {
            index: memory.memoryTypes[index].propertyFlags
            for index in range(memory.memoryTypeCount)
            if allowed >> index & 1 and memory.memoryTypes[index].propertyFlags & needed == needed
        }
        return min(flags, key=lambda index: flags[index] & liked != liked)
