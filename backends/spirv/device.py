"""The device of the `spirv` backend."""

from __future__ import annotations

from functools import partial

from vyre.backends.shader.device import ShaderDevice
from vyre.backends.shader.driver import no_device, without_display
from vyre.backends.spirv.convert import ConvertToSpirvPass


class SpirvDevice(ShaderDevice):
    backend = "spirv"


def open_device() -> SpirvDevice:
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
    return SpirvDevice(driver, partial(ConvertToSpirvPass, **driver.physical.execution_modes))
