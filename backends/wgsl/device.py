"""The device of the `wgsl` backend."""

from __future__ import annotations

from typing import Any

from vyre.backends.shader.device import ShaderDevice, shader_target
from vyre.backends.shader.driver import no_device, without_display
from vyre.backends.target import Target
from vyre.backends.wgsl.convert import ConvertToWgslPass


def make_target(**options: Any) -> Target:
    return shader_target(ConvertToWgslPass(**options))


def open_device() -> ShaderDevice:
    """The best adapter that wgpu has: a discrete GPU, else an integrated one, else a CPU."""
    try:
        with without_display():
            from vyre.backends.wgsl.driver import WgpuDriver

            driver = WgpuDriver()
    except (ImportError, OSError, RuntimeError) as error:
        raise no_device("wgsl", error) from None
    return ShaderDevice(driver, ConvertToWgslPass())
