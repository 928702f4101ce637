"""Choosing a Vulkan device, reading what it offers, and opening it."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import vulkan as vk

from vyre.backends.device import DeviceSelector
from vyre.backends.target import Limits
from vyre.dialects.scalars import SUBGROUP_SIZE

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
_SIZE_CONTROL = "VK_EXT_subgroup_size_control"
_RECONVERGENCE = "VK_KHR_shader_maximal_reconvergence"
_RECONVERGENCE_FEATURES = 1000434000
_VULKAN_1_2 = vk.VK_MAKE_VERSION(1, 2, 0)
MOST_BUFFERS = 64


def _compute_family(handle: Any) -> tuple[int, int] | None:
    """The first family of queues that computes, and the bits in its timestamps."""
    for index, family in enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)):
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
            return index, family.timestampValidBits
    return None


def _chain(whole: Any, *extensions: Any) -> Any:
    """Link records that extend another. The caller keeps them alive."""
    for record, following in pairwise((whole, *extensions)):
        record.pNext = vk.ffi.addressof(following)
    return whole


def _widths(controls: Any, mode: str, independence: int) -> tuple[int, ...]:
    """The widths of float that have a mode. A device may insist on one mode for all of them."""
    widths = tuple(n for n in (32, 64) if getattr(controls, f"shader{mode}Float{n}"))
    are_tied = independence == vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE
    return () if are_tied and len(widths) < 2 else widths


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
        _, self.handle, (self.family, self.clock_bits) = DeviceSelector.choose(
            candidates, key=lambda c: c[0]
        )
        listed = vk.vkEnumerateDeviceExtensionProperties(self.handle, None)
        self._offered = {extension.extensionName for extension in listed}
        self._extensions: list[str] = []
        self._features: list[Any] = []
        self.execution_modes: dict[str, Any] = {}
        """The execution modes that the device has, as options of the conversion."""
        self._read_properties()
        self._read_features()
        self._read_float_controls()
        self.fixed_subgroups = self._can_fix_subgroups()
        """Whether a pipeline can require subgroups of 32, and they have all the operations."""
        self.execution_modes["maximal_reconvergence"] = self._can_reconverge()

    def _properties(self, *extensions: Any) -> Any:
        """The device's properties. Also fills in the records that extend them."""
        whole = _chain(vk.VkPhysicalDeviceProperties2(), *extensions)
        vk.vkGetPhysicalDeviceProperties2(self.handle, vk.ffi.addressof(whole))
        return whole

    def _enable(self, record: Any) -> Any:
        """Fill in a record of features, all of which `open` enables, and give the core ones."""
        whole = _chain(vk.VkPhysicalDeviceFeatures2(), record)
        vk.vkGetPhysicalDeviceFeatures2(self.handle, vk.ffi.addressof(whole))
        self._features.append(record)
        return whole

    def _read_properties(self) -> None:
        whole = self._properties(subgroups := vk.VkPhysicalDeviceSubgroupProperties())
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

    def _read_features(self) -> None:
        whole = self._enable(atomics := vk.VkPhysicalDeviceShaderAtomicInt64Features())
        offered = {
            "Int64": whole.features.shaderInt64,
            "Float64": whole.features.shaderFloat64,
            "Int64Atomics": atomics.shaderBufferInt64Atomics and atomics.shaderSharedInt64Atomics,
        }
        self.capabilities |= {name for name, present in offered.items() if present}

    def _read_float_controls(self) -> None:
        self._properties(controls := vk.VkPhysicalDeviceFloatControlsProperties())
        always = vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL
        for option, mode, independence in (
            ("rounding_mode_rte", "RoundingModeRTE", controls.roundingModeIndependence),
            ("denorm_preserve", "DenormPreserve", controls.denormBehaviorIndependence),
            ("signed_zero_inf_nan_preserve", "SignedZeroInfNanPreserve", always),
        ):
            self.execution_modes[option] = _widths(controls, mode, independence)

    def _can_fix_subgroups(self) -> bool:
        """`subgroupSize` is no promise: Intel's driver reports 32, and may launch 8 or 16."""
        if _SIZE_CONTROL not in self._offered:
            return False
        self._extensions.append(_SIZE_CONTROL)
        self._enable(control := vk.VkPhysicalDeviceSubgroupSizeControlFeatures())
        self._properties(sizes := vk.VkPhysicalDeviceSubgroupSizeControlProperties())
        return bool(
            self.capabilities.issuperset(_SUBGROUP_CAPABILITIES)
            and control.subgroupSizeControl
            and control.computeFullSubgroups
            and sizes.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
            and sizes.minSubgroupSize <= SUBGROUP_SIZE <= sizes.maxSubgroupSize
            and sizes.maxComputeWorkgroupSubgroups * SUBGROUP_SIZE >= self.limits.lanes
        )

    def _can_reconverge(self) -> bool:
        if _RECONVERGENCE not in self._offered:
            return False
        self._extensions.append(_RECONVERGENCE)
        # The `vulkan` package is older than the extension. This record has the same layout.
        record = vk.VkPhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR(
            sType=_RECONVERGENCE_FEATURES
        )
        self._enable(record)
        return bool(record.shaderSubgroupUniformControlFlow)

    def open(self) -> Any:
        """A logical device with one queue, and with every capability."""
        features = vk.VkPhysicalDeviceFeatures(
            shaderInt64="Int64" in self.capabilities, shaderFloat64="Float64" in self.capabilities
        )
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=self._extensions,
            pEnabledFeatures=features,
        )
        return vk.vkCreateDevice(self.handle, _chain(info, *self._features), None)

    def memory_type(self, allowed: int, needed: int, preferred: int) -> int:
        """The first allowed type with the needed properties, and the preferred if possible."""
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self.handle)
        flags = {
            index: memory.memoryTypes[index].propertyFlags
            for index in range(memory.memoryTypeCount)
            if allowed >> index & 1 and memory.memoryTypes[index].propertyFlags & needed == needed
        }
        return min(flags, key=lambda index: flags[index] & preferred != preferred)
