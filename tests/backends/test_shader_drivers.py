"""What the drivers make of other GPUs, which are mocked by changing this device's answers."""

from types import SimpleNamespace

import numpy as np
import pytest
import vulkan as vk

from vyre.backends.spirv import device as spirv
from vyre.backends.spirv.physical import PhysicalDevice
from vyre.backends.wgsl import device as wgsl
from vyre.backends.wgsl import driver as wgpu_driver
from vyre.runtime.launch.kernel import Kernel

from support.shaders import SUBGROUPS, converted, module

SIZE_CONTROL = "VK_EXT_subgroup_size_control"
RECONVERGENCE = "VK_KHR_shader_maximal_reconvergence"
INTEL = {
    "subgroupSize": 32,
    "minSubgroupSize": 8,
    "maxSubgroupSize": 32,
    "maxComputeWorkgroupSubgroups": 64,
    "requiredSubgroupSizeStages": vk.VK_SHADER_STAGE_COMPUTE_BIT,
    "subgroupSizeControl": True,
    "computeFullSubgroups": True,
}
RECORDS = {
    getattr(vk, f"VkPhysicalDevice{name}")().sType: name
    for name in (
        "SubgroupProperties",
        "SubgroupSizeControlProperties",
        "SubgroupSizeControlFeatures",
        "FloatControlsProperties",
    )
} | {1000434000: "ShaderSubgroupUniformControlFlowFeaturesKHR"}


def chain(head):
    """The known records that extend a Vulkan record."""
    link = vk.ffi.cast("VkBaseOutStructure *", head.pNext)
    while link:
        if link.sType in RECORDS:
            yield vk.ffi.cast(f"VkPhysicalDevice{RECORDS[link.sType]} *", link)
        link = link.pNext


@pytest.fixture
def report(monkeypatch):
    """Makes Vulkan list these extensions, and give these values of properties and features."""

    def report(extensions, **fields):
        def altering(query):
            def altered(handle, whole):
                query(handle, whole)
                for record in chain(whole):
                    for name in fields.keys() & dir(record):
                        setattr(record, name, fields[name])

            return altered

        for name in ("vkGetPhysicalDeviceProperties2", "vkGetPhysicalDeviceFeatures2"):
            monkeypatch.setattr(vk, name, altering(getattr(vk, name)))
        listed = [SimpleNamespace(extensionName=name) for name in extensions]
        monkeypatch.setattr(vk, "vkEnumerateDeviceExtensionProperties", lambda *_: listed)

    return report


def test_a_reported_subgroup_size_is_not_trusted(report):
    report([], **INTEL)
    device = spirv.open_device()
    assert not device.target.subgroup_width
    total = "%sum = k.subgroup_reduce add %c1 : ui32 k.store %out[%i], %sum : ui32"
    code = converted(module(total, workgroup="32"), device.conversion)
    assert Kernel(device, code).run({"out": np.zeros(32, np.uint32)})["out"].tolist() == [32] * 32


@pytest.mark.parametrize(
    ("fields", "is_fixed"),
    [
        ({}, True),
        ({"subgroupSize": 64, "minSubgroupSize": 32, "maxSubgroupSize": 64}, True),
        ({"subgroupSize": 64, "minSubgroupSize": 64, "maxSubgroupSize": 64}, False),
        ({"maxSubgroupSize": 16}, False),
        ({"maxComputeWorkgroupSubgroups": 2}, False),
        ({"requiredSubgroupSizeStages": vk.VK_SHADER_STAGE_FRAGMENT_BIT}, False),
        ({"subgroupSizeControl": False}, False),
        ({"computeFullSubgroups": False}, False),
        ({"supportedOperations": vk.VK_SUBGROUP_FEATURE_BASIC_BIT}, False),
    ],
)
def test_subgroups_are_native_only_where_their_size_can_be_required(report, fields, is_fixed):
    report([SIZE_CONTROL], **INTEL | fields)
    assert PhysicalDevice().fixed_subgroups is is_fixed


def test_a_pipeline_with_subgroups_requires_their_size(report, monkeypatch):
    report([SIZE_CONTROL], **INTEL)
    create, asked = vk.vkCreateComputePipelines, []

    def note(device, cache, count, infos, allocator):
        stage = infos[0].stage
        size = vk.ffi.cast("VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *", stage.pNext)
        asked.append((size.requiredSubgroupSize if size else None, stage.flags))
        stage.pNext, stage.flags = vk.ffi.NULL, 0  # the real device may not have them
        return create(device, cache, count, infos, allocator)

    monkeypatch.setattr(vk, "vkCreateComputePipelines", note)
    device, native = spirv.open_device(), spirv.ConvertToSpirvPass(subgroups=True)
    for body, workgroup in (SUBGROUPS, "64"), (SUBGROUPS, "16, 4"), ("", "64"):
        device.load(converted(module(body, workgroup=workgroup), native))
    full = vk.lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
    assert asked[-3:] == [(32, full), (32, 0), (None, 0)]


def test_the_device_is_opened_with_the_extensions_and_their_features(report, monkeypatch):
    report([SIZE_CONTROL, RECONVERGENCE], **INTEL, shaderSubgroupUniformControlFlow=True)
    monkeypatch.setattr(vk, "vkCreateDevice", lambda handle, info, allocator: info)
    physical = PhysicalDevice()
    info = physical.open()
    names = [vk.ffi.string(name) for name in info.ppEnabledExtensionNames[0:2]]
    assert names == [SIZE_CONTROL.encode(), RECONVERGENCE.encode()]
    sizes, reconvergence = chain(info)
    assert sizes.subgroupSizeControl and sizes.computeFullSubgroups
    assert reconvergence.shaderSubgroupUniformControlFlow
    assert physical.execution_modes["maximal_reconvergence"]


@pytest.mark.parametrize(
    ("independence", "of_64", "widths"),
    [("ALL", True, (32, 64)), ("ALL", False, (32,)), ("NONE", True, (32, 64)), ("NONE", False, ())],
)
def test_the_conversion_has_the_float_modes_that_the_device_allows(
    report, independence, of_64, widths
):
    report(
        [],
        denormBehaviorIndependence=getattr(
            vk, f"VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_{independence}"
        ),
        shaderDenormPreserveFloat32=True,
        shaderDenormPreserveFloat64=of_64,
    )
    assert PhysicalDevice().execution_modes["denorm_preserve"] == widths


def test_a_device_asks_for_its_own_modes():
    device = spirv.open_device()
    modes = device.driver.physical.execution_modes
    assert {option: getattr(device.conversion, option) for option in modes} == modes


@pytest.mark.parametrize(
    ("api", "vendor", "name", "is_fixed"),
    [
        ("Metal", 0, "Apple M2", True),
        ("Metal", 0, "AMD Radeon Pro 5500M", False),
        ("Vulkan", 0x10DE, "NVIDIA H100", True),
        ("Vulkan", 0x8086, "Intel(R) Arc(tm) A770", False),
    ],
)
def test_wgpu_has_native_subgroups_on_gpus_with_one_width(api, vendor, name, is_fixed):
    info = {"backend_type": api, "vendor_id": vendor, "device": name}
    assert wgpu_driver._has_only_subgroups_of_32(info) is is_fixed


def test_work_on_metal_is_timed_by_the_host(monkeypatch):
    adapter = wgpu_driver._best_adapter()
    adapter.info.update(backend_type="Metal", vendor_id=0)
    monkeypatch.setattr(wgpu_driver, "_best_adapter", lambda: adapter)
    monkeypatch.setattr(wgpu_driver.WgpuDriver, "interval", lambda self: 0.0)
    device = wgsl.open_device()
    assert device.seconds(lambda: device.allocate(4)) > 0
