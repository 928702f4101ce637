"""The device of the `spirv` backend."""

from __future__ import annotations

from typing import Any

from vyre.backends.shader.device import ShaderDevice, shader_target
from vyre.backends.shader.driver import no_device, without_display
from vyre.backends.spirv.convert import ConvertToSpirvPass
from vyre.backends.target import Target


def make_target(**options: Any) -> Target:
    return shader_target(ConvertToSpirvPass(**options))


def open_device() -> ShaderDevice:
    """The best Vulkan device: a discrete GPU, else an integrated one, else a CPU."""
    try:
        from vyre.backends.spirv.driver import VulkanDriver
    except (ImportError, OSError) as error:
        raise no_device("spirv", error) from None
    try:
        with without_display():
            driver = VulkanDriver()
    except (LookupError, *VulkanDriver.errors) as error:
        raise no_device("spirv", str(error) or type(error).__name__) from None
    return ShaderDevice(driver, ConvertToSpirvPass(**driver.physical.execution_modes))
