"""The target: what the compiler, the runtime and the primitives may assume of a device.

They ask this record, and never test a backend's name. A device has its own, as `device.target`;
`registry.target_of` makes one without a device, from the options of the backend's conversion.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from vyre.backends.conversion import ConversionPass
from vyre.dialects.scalars import U32
from vyre.dialects.syntax import Size


@dataclass(frozen=True)
class Limits:
    """What a device can do; by default, the most that any can. Errors name the limit at fault."""

    workgroup: Size = (1024, 1024, 1024)
    lanes: int = 1024
    workgroup_bytes: int = 227 << 10
    workgroups: Size = (U32.highest, U32.highest, U32.highest)
    """In one dispatch. A larger grid takes several."""
    buffer_bytes: int = 8 * U32.highest
    buffers: int = U32.highest


class MemoryKind(Enum):
    """What a device's memory is, and so whose arrays its kernels use without a copy."""

    HOST = auto()
    """A NumPy array of bytes."""
    CUDA = auto()
    """A contiguous CuPy array of any type."""
    OPAQUE = auto()
    """A driver's buffer, which no other library shares."""


@dataclass(frozen=True)
class Target:
    """A description of a device. The defaults assume nothing."""

    backend: str
    conversion: ConversionPass | None = None
    """The pass that makes the device's `vyre.kernel.binary`, with the device's options."""
    limits: Limits = Limits()
    features: frozenset[str] = frozenset()
    """What the device offers of all that a binary's `Interface.features` may ask for."""
    memory: MemoryKind = MemoryKind.OPAQUE
    is_gpu: bool = False
    """Whether threads and arithmetic are cheap, while latency and contention are expensive."""
    multiprocessors: int = 1
    """A hint for sizing grids: about how many workgroups make progress independently."""
    subgroup_width: int = 0
    """The width of the device's own subgroups, if code can rely on them; else 0."""
    vectors: bool = False
    """Whether it has vector loads and stores."""
    cooperative: bool = False
    """Whether a launch can keep all its workgroups resident, and synchronise them."""
    forward_progress: bool = False
    """Whether a workgroup may wait for one that has started."""
    fused_fma: bool = False
    """Whether the device's own `fma` rounds once. If not, the conversion emulates it."""
    subnormals: bool = False
    """Whether its own f32 arithmetic keeps subnormals. If not, the conversion emulates that."""

    @property
    def is_cpu(self) -> bool:
        """Whether it runs machine code on the host's cores."""
        return self.memory is MemoryKind.HOST and not self.interprets

    @property
    def interprets(self) -> bool:
        """Whether it runs `vyre.kernel` itself, legalised or not."""
        return self.conversion is None
