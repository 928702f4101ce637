"""Other libraries' arrays: what they hold besides their items, and whose memory they are in.

An array is honoured or refused. A mask is never dropped, a write never goes to a copy that the
caller does not see, and PyTorch's autograd learns of every write. Kernels and primitives word their
errors differently, so each function takes a `refusal`, which makes one from a cause and a fix.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from vyre.backends.device import Device
from vyre.backends.ptx import interop
from vyre.backends.ptx.device import CudaDevice, import_cupy
from vyre.backends.target import MemoryKind
from vyre.common.errors import VyreError

Refusal: TypeAlias = Callable[[str, str], VyreError]

_DLPACK_HOSTS = 1, 3, 11  # plain memory, and memory that CUDA or ROCm has pinned
_EXPORT_ERRORS = BufferError, NotImplementedError, RuntimeError, TypeError, ValueError


def take(
    value: Any,
    refusal: Refusal,
    device: Device[Any] | None = None,
    launch: ExitStack | None = None,
    *,
    writes: bool = False,
) -> Any:
    """Any library's array as NumPy's, or as CuPy's if it is in the device's memory.

    It shares the value's memory, or is a copy if it is only read and cannot. For a kernel's
    argument, `launch` is what closes after the launch, and bfloat16 counts as its bit patterns.
    """
    value = _plain(value, refusal, bit_patterns=launch is not None)
    if not interop.is_on_cuda(value):
        return _on_host(value, refusal, writes)
    if device is None or device.target.memory is not MemoryKind.CUDA:
        with import_cupy().cuda.Device(interop.gpu_of(value)):
            return np.asarray(interop.borrow(value, ExitStack()).get())
    with device.selected():
        if (gpu := interop.gpu_of(value)) != (own := cast("CudaDevice", device).ordinal):
            raise refusal(
                f"is on GPU {gpu}, and vyre runs on GPU {own} in this process",
                f"copy it to GPU {own}, or call `cupy.cuda.Device({gpu}).use()` before"
                " vyre first uses CUDA.",
            )
        return interop.borrow(value, launch or ExitStack())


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


def _first_missing(value: Any) -> str:
    """Its position in words, for the arrays that tell it."""
    test = getattr(value, "is_null", None) or getattr(value, "isna", None)
    mask = np.ma.getmaskarray(value) if isinstance(value, np.ndarray) else test and test()
    return "" if mask is None else f", the first at position {np.asarray(mask).argmax()}"


def check_complete(value: Any, refusal: Refusal) -> None:
    """Refuse an array with masked or null items, whose memory holds arbitrary values."""
    if _has_missing_items(value):
        raise refusal(
            f"has masked or missing items{_first_missing(value)}",
            "fill them in or leave them out, as NumPy's `.filled(0)` and `.compressed()` do.",
        )


def _plain(value: Any, refusal: Refusal, bit_patterns: bool) -> Any:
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


def _on_host(value: Any, refusal: Refusal, writes: bool) -> NDArray[Any]:
    """A NumPy array on the memory of a plain array; or a copy, if that is only to be read."""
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
