"""PyTorch's tensors on the fast launch paths, which read them without converting them.

A locator declines whatever the general launch treats specially: a tensor on another device, one
whose write autograd would have to record, or a current stream that is not the device's.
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


def _usability(device: Device[Any], *, writes: bool) -> Callable[[Any], bool]:
    torch, cuda = sys.modules["torch"], cast(CudaDevice, device)
    ordinal, own_stream = cuda.ordinal, cuda.cupy.cuda.get_current_stream
    strided, is_recording = torch.strided, torch.is_grad_enabled
    # The public `torch.cuda.current_stream` takes microseconds. A build without CUDA lacks this.
    torchs_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    if torchs_stream is None or torch.version.hip:
        return lambda tensor: False

    def is_usable(tensor: Any) -> bool:
        return bool(
            tensor.is_cuda
            and tensor.get_device() == ordinal
            and tensor.layout is strided
            and not tensor.is_neg()
            and not (writes and tensor.requires_grad and is_recording())
            and torchs_stream(ordinal) == own_stream(ordinal).ptr
        )

    return is_usable


def tensor_locator(device: Device[Any], *, writes: bool) -> Callable[[Any], Location | None]:
    """The locator of contiguous tensors."""
    if device.target.memory is not MemoryKind.CUDA:
        return _through_numpy(device, writes=writes)
    torch, is_usable = sys.modules["torch"], _usability(device, writes=writes)
    stored = [*(element.dtype for element in ELEMENTS.values()), np.dtype(np.float16)]
    dtypes = {getattr(torch, dtype.name, None): dtype for dtype in stored}
    dtypes[torch.bfloat16] = np.dtype(np.uint16)

    def locate(tensor: Any) -> Location | None:
        if is_usable(tensor) and tensor.is_contiguous() and (dtype := tensor.dtype) in dtypes:
            return (address := tensor.data_ptr()), address, dtypes[dtype], tensor.nbytes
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
    is_usable = _usability(device, writes=writes)

    def locate(tensor: Any) -> ViewLocation | None:
        if not is_usable(tensor):
            return None
        address = tensor.data_ptr()
        return address, address, (tensor.dtype, tensor.shape, tensor.stride())

    return locate
