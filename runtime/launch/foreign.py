"""Other libraries' arrays: what they hold besides their items, and whose memory they are in.

An array is honoured or refused. A mask is never dropped, a write never goes to a copy that the
caller does not see, and PyTorch's autograd learns of every write. Kernels and primitives word their
errors differently, so each function takes a `refusal`, which makes one from a cause and a fix.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vyre.backends.ptx import interop
from vyre.backends.ptx.device import CudaDevice, import_cupy
from vyre.common.errors import VyreError

Refusal: TypeAlias = Callable[[str, str], VyreError]

_DLPACK_HOSTS = 1, 3, 11  # plain memory, and memory that CUDA or ROCm has pinned
_EXPORT_ERRORS = BufferError, NotImplementedError, RuntimeError, TypeError, ValueError


def _has_missing_items(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return type(value) is not np.ndarray and bool(np.ma.is_masked(value))
    if interop.is_tensor(value):
        return hasattr(value, "get_mask")
    if isinstance(nulls := getattr(value, "null_count", None), int):  # Arrow
        return nulls > 0
    if callable(nulls):  # Polars
        return bool(nulls())
    if hasattr(getattr(value, "dtype", None), "na_value"):  # The nullable types of pandas
        return bool(value.isna().any())
    if type(value).__module__ == "cupy" or not interop.is_on_cuda(value):
        return False
    return getattr(value, "__cuda_array_interface__", {}).get("mask") is not None


def check_complete(value: Any, refusal: Refusal) -> None:
    """Refuse an array with masked or null items, whose places hold anything."""
    if _has_missing_items(value):
        raise refusal(
            "has masked or missing items",
            "fill them in or leave them out, as NumPy's `.filled(0)` and `.compressed()` do.",
        )


def plain(value: Any, refusal: Refusal, *, bit_patterns: bool = False) -> Any:
    """The same memory, in an array that any library can take. A tensor leaves its autograd graph.

    NumPy has no bfloat16, so such a tensor is refused unless its `bit_patterns` will do.
    """
    check_complete(value, refusal)
    if not interop.is_tensor(value):
        return value
    torch, tensor = sys.modules["torch"], value.detach()
    if tensor.layout is not torch.strided or tensor.is_neg():
        fix = "pass `.to_dense().resolve_neg()`."
        raise refusal("is a tensor whose memory does not hold its items as they are", fix)
    if tensor.dtype is not torch.bfloat16:
        return tensor
    if not bit_patterns:
        raise refusal("is a tensor of bfloat16, which NumPy lacks", "convert it with `.float()`.")
    return tensor.view(torch.uint16)


# The host.


def on_host(value: Any, refusal: Refusal, *, writes: bool) -> NDArray[Any]:
    """A NumPy array on the memory of a `plain` array; or a copy, if that is only to be read."""
    place = interop.dlpack_device(value)
    if isinstance(value, np.ndarray) or (place is None and not hasattr(value, "__dlpack__")):
        return np.asarray(value)
    shared = converted = None
    if place is None or place[0] in _DLPACK_HOSTS:
        with suppress(*_EXPORT_ERRORS):
            shared = np.from_dlpack(value)
    if shared is not None and (shared.flags.writeable or not writes):
        return shared
    if hasattr(value, "__array__"):
        with suppress(*_EXPORT_ERRORS):
            converted = np.asarray(value)
    if shared is not None:
        # DLPack before 1.0 cannot say that memory is writable, and `__array__` can.
        is_same = converted is not None and np.may_share_memory(shared, converted)
        return converted if converted is not None and is_same else shared
    if converted is not None and not writes:
        return converted
    where = "memory that NumPy cannot share"
    if place is not None and place[0] not in _DLPACK_HOSTS:
        where = "the memory of a device that is neither the host nor a CUDA GPU"
    raise refusal(
        f"is in {where}{', and the kernel writes to it' if writes else ''}",
        "pass a NumPy copy of it" + (", and copy the results back." if writes else "."),
    )


def for_reading(value: Any, refusal: Refusal) -> NDArray[Any]:
    """The items of an array that is anywhere, on the host. They may be in its own memory."""
    value = plain(value, refusal)
    if not interop.is_on_cuda(value):
        return on_host(value, refusal, writes=False)
    with import_cupy().cuda.Device(interop.gpu_of(value)):
        return np.asarray(as_cupy(value).get())


# CUDA.


def check_gpu(value: Any, device: CudaDevice, refusal: Refusal) -> None:
    """Refuse a CUDA array on another GPU than the device's, which is the current one."""
    if (gpu := interop.gpu_of(value)) != device.ordinal:
        raise refusal(
            f"is on GPU {gpu}, and vyre runs on GPU {device.ordinal} in this process",
            f"copy it to GPU {device.ordinal}, or call `cupy.cuda.Device({gpu}).use()` before"
            " vyre first uses CUDA.",
        )


def as_cupy(value: Any) -> Any:
    """A CuPy array on the memory of a `plain` array on the current GPU, or a copy of NumPy's."""
    cupy = import_cupy()
    if isinstance(value, cupy.ndarray | np.ndarray) or not hasattr(value, "__dlpack__"):
        return cupy.asarray(value)
    return cupy.from_dlpack(value)


def is_read_only(value: Any) -> bool:
    """Whether a CUDA array says that it must not be written, as JAX's do."""
    interface = getattr(value, "__cuda_array_interface__", None)
    return interface is not None and bool(interface["data"][1])


# Autograd.


def check_autograd(tensor: Any, refusal: Refusal) -> None:
    """Refuse to write a tensor where PyTorch would record the write, since it cannot see ours."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise refusal(
            "requires a gradient, and autograd cannot follow the kernel's writes to it",
            "launch under `torch.no_grad()`, or in the `forward` of a `torch.autograd.Function`.",
        )


def note_write(tensor: Any) -> None:
    """Raise a tensor's version, so that a backward pass that needs its old items is an error."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)
