"""PyTorch's tensors on the fast launch paths, which read them without converting them.

A locator declines whatever the general launch treats specially: a tensor on another device, or one
whose write autograd would have to record. So does a launch whose stream is not PyTorch's.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, cast

import numpy as np

from vyre.backends.device import Device, Location
from vyre.backends.ptx.device import CudaDevice
from vyre.backends.target import MemoryKind
from vyre.dialects.scalars import ELEMENTS

ViewLocation: TypeAlias = tuple[Any, int, Hashable]
"""The handle and address of an array's first element, and a key for its type and geometry."""

TENSOR_TYPES: set[type] = set()
"""Those that `is_plain_tensor` has met."""


def is_plain_tensor(kind: type) -> bool:
    """Subclasses other than `Parameter` may hold no memory, or more than memory."""
    torch = sys.modules.get("torch")
    if torch is not None and kind in (torch.Tensor, torch.nn.Parameter):
        TENSOR_TYPES.add(kind)
    return kind in TENSOR_TYPES


def stream_test(device: Device[Any]) -> Callable[[], bool]:
    """Whether PyTorch's current stream is the one that the device launches in."""
    if device.target.memory is not MemoryKind.CUDA:
        return lambda: True
    cuda = cast(CudaDevice, device)
    ordinal, own_stream, modules = cuda.ordinal, cuda.cupy.cuda.get_current_stream, sys.modules
    # The public `torch.cuda.current_stream` takes microseconds.
    return lambda: bool(
        modules["torch"]._C._cuda_getCurrentRawStream(ordinal) == own_stream(ordinal).ptr
    )


def _ordinal(device: Device[Any]) -> int | None:
    """What `get_device` gives for a tensor on this GPU. ROCm's tensors claim CUDA too."""
    return None if sys.modules["torch"].version.hip else cast(CudaDevice, device).ordinal


def tensor_locator(device: Device[Any], *, writes: bool) -> Callable[[Any], Location | None]:
    """The locator of contiguous tensors."""
    if device.target.memory is not MemoryKind.CUDA:
        return _through_numpy(device, writes=writes)
    torch, ordinal = sys.modules["torch"], _ordinal(device)
    stored = [*(element.dtype for element in ELEMENTS.values()), np.dtype(np.float16)]
    dtypes = {getattr(torch, dtype.name, None): dtype for dtype in stored}
    dtypes[torch.bfloat16] = np.dtype(np.uint16)

    def locate(tensor: Any) -> Location | None:
        if writes and tensor.requires_grad and torch.is_grad_enabled():
            return None
        try:
            is_here = tensor.is_cuda and tensor.get_device() == ordinal
            if is_here and tensor.is_contiguous() and not tensor.is_neg():
                return (address := tensor.data_ptr()), address, dtypes[tensor.dtype], tensor.nbytes
        except (KeyError, RuntimeError):  # Another type; or it is sparse, or nested.
            pass
        return None

    return locate


def _through_numpy(device: Device[Any], *, writes: bool) -> Callable[[Any], Location | None]:
    locate_array, torch = device.locators.get(np.ndarray), sys.modules["torch"]

    def locate(tensor: Any) -> Location | None:
        if locate_array is None or (writes and tensor.requires_grad and torch.is_grad_enabled()):
            return None
        try:
            return locate_array(tensor.detach().numpy())
        except (RuntimeError, TypeError):  # It is not an ordinary tensor of the host.
            return None

    return locate


def tensor_view_locator(
    device: Device[Any], *, writes: bool
) -> Callable[[Any], ViewLocation | None]:
    """The locator of tensors of any strides, on CUDA."""
    torch, ordinal = sys.modules["torch"], _ordinal(device)

    def locate(tensor: Any) -> ViewLocation | None:
        if writes and tensor.requires_grad and torch.is_grad_enabled():
            return None
        try:
            if tensor.is_cuda and tensor.get_device() == ordinal and not tensor.is_neg():
                address = tensor.data_ptr()
                return address, address, (tensor.dtype, tensor.shape, tensor.stride())
        except RuntimeError:  # It is sparse, or nested.
            pass
        return None

    return locate
