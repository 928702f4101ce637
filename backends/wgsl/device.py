"""The device of the `wgsl` backend."""

from __future__ import annotations

from vyre.backends.shader.device import ShaderDevice
from vyre.backends.shader.driver import no_device, without_display
from vyre.backends.wgsl.convert import ConvertToWgslPass


class WgslDevice(ShaderDevice):
    backend = "wgsl"


def open_device() -> WgslDevice:
    """The best adapter that wgpu has: a discrete GPU, else an integrated one, else a CPU."""
    try:
        with without_display():
            from vyre.backends.wgsl.driver import WgpuDriver

            driver = WgpuDriver()
    except (ImportError, OSError, RuntimeError) as error:
        raise no_device("wgsl", error) from None
    return WgslDevice(driver, ConvertToWgslPass)
