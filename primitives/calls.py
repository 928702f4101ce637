"""What every primitive does around its kernels: choose a device, take arrays in, hand them back.

    call = Call(backend, pipeline, values)
    words = call.words("values", values, below=bins)    # checked, and on the device
    counts = call.zeros(bins)
    call.launch(kernel, words, counts, threads=len(words))
    return call.result(counts)                          # NumPy, CuPy or `DeviceArray`, as given

A host array is checked as it comes in. The bound on a device array is left to a kernel, which only
raises a flag; `Call.refuse` then finds the first bad position on the host, so that the message is
the same on every backend and under every schedule.
"""

from __future__ import annotations

import sys
import weakref
from functools import cache, partial
from threading import get_ident
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

import vyre
from vyre.backends.device import Device
from vyre.backends.ptx.device import import_cupy
from vyre.backends.ptx.interop import is_on_cuda, is_read_only, is_tensor
from vyre.backends.target import MemoryKind
from vyre.common.errors import DeviceError, InputError
from vyre.primitives.arguments import (
    ALL_WORDS,
    LONGEST,
    SEQUENCES,
    Array,
    check_integers,
    check_range,
    on_host,
    typed,
    unusable,
)
from vyre.primitives.elements import is_element
from vyre.runtime.devices import get_device
from vyre.runtime.launch import binding, foreign
from vyre.runtime.launch.arrays import DeviceArray, allocate, reusable
from vyre.runtime.launch.fast_launch import Launched

Words: TypeAlias = vyre.Buffer[vyre.u32]

UNREACHED = 0xFFFFFFFF
"""The depth of a node that a search does not reach."""
_U32, _U8 = np.dtype(np.uint32), np.dtype(np.uint8)
_USUAL = frozenset(map(np.dtype, ("u4", "i4", "u8", "i8", "f4", "f8")))
_MOST_ATTEMPTS = 64
_MOST_KEPT = 1 << 24
"""Words. A call that needs more is too long for its allocations to show."""
_by_pipeline: dict[int, dict[tuple[ModuleOp, str], vyre.Kernel]] = {}
"""Kernels by the identity of a living pipeline, since a user's passes need not compare or hash."""


@vyre.kernel(workgroup=256)
def check_below(values: Words, bound: vyre.u32, fault: Words) -> None:
    """Raise the flag if any value is not below the bound. A thread takes four."""
    first = 1024 * vyre.u32(vyre.workgroup_id()) + vyre.u32(vyre.local_id())
    if max([values[first + 256 * k] for k in range(4)]) >= bound:
        vyre.atomic_store(fault, 0, 1)


@cache
def nothing(device: Device[Any]) -> DeviceArray:
    """An empty array, for an argument that a launch does without."""
    return DeviceArray(device, device.allocate(0), _U32, (0,))


class Call:
    """The device, the passes and the kind of array of one call, or of one `Graph`."""

    def __init__(self, backend: str, pipeline: vyre.Pipeline | None, *given: Array) -> None:
        """The first of `given` that is on a device decides `"auto"`, and the kind of results."""
        if pipeline is not None and not isinstance(pipeline, vyre.Pipeline):
            raise InputError(
                f"`pipeline` is a {type(pipeline).__name__}",
                code="E-PIPELINE",
                fix="pass a `vyre.Pipeline`, such as an edit of `vyre.Pipeline.default()`.",
            )
        self.pipeline, self._kind = pipeline, "numpy"
        for array in given:
            if (kind := _kind_of(array)) != "numpy":
                own = "cuda" if kind == "cupy" else array.device.backend
                self._kind, backend = kind, own if backend == "auto" else backend
                break
        self.device = get_device(backend)
        self.backend, self.target = self.device.backend, self.device.target
        self._unchecked: list[tuple[str, Array, DeviceArray, int]] = []
        self._kept: dict[str, tuple[tuple[int, ...], DeviceArray]] = {}

    def again(self, *given: Array) -> Call:
        """Another call on this device, whose results are on the device if this one's are."""
        call = Call(self.backend, self.pipeline, *given)
        if call._kind == "numpy":
            call._kind = self._kind
        call._kept = self._kept
        return call

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as that of a `Graph` holds, is on the backend's one device too."""
        return Call, (self.backend, self.pipeline), {"_kind": self._kind}

    # Arrays in.

    def words(self, name: str, given: Array, below: int = ALL_WORDS) -> DeviceArray:
        """Integers as u32 on the device. It may share the caller's memory, so only read it.

        If the caller's array is on the device too, `below` is not checked yet: either call
        `check`, or test it in a kernel and call `refuse`.
        """
        array, words = given, self._as_it_is(given) if below else None
        if words is None or words.dtype != _U32:
            with self.device.selected():
                array = self.flat(name, given)
                # A negative i32 is a large u32, which the test against a small bound finds.
                is_alike = array.dtype == _U32 or (array.dtype == np.int32 and below <= 1 << 31)
                if isinstance(array, np.ndarray) or not is_alike or not below:
                    array = np.asarray(array) if isinstance(array, DeviceArray) else array
                    check_range(name, array, below)
                    return binding.place(name, array.astype(_U32, copy=False), self.device, _U32)
                words = binding.place(name, array, self.device, _U32)
        if below < ALL_WORDS:
            self._unchecked.append((name, array, words, below))
        return words

    def numbers(self, name: str, given: Array) -> DeviceArray:
        """Integers or floats on the device, in their own type. Only read them, as with `words`."""
        numbers = self._as_it_is(given)
        if numbers is not None and numbers.dtype in _USUAL:
            return numbers
        with self.device.selected():
            array = self.flat(name, given)
            if array.dtype == object or isinstance(given, SEQUENCES):
                array = typed(name, array)
            if not is_element(array.dtype):
                cause = f"holds {array.dtype}, and integers or floats of up to 64 bits are needed"
                kind = "uint32" if array.dtype == np.bool_ else "float64"
                raise unusable(name, cause, f'convert it, as with `.astype("{kind}")`.')
            if not array.dtype.isnative:
                array = np.asarray(array).astype(array.dtype.newbyteorder())
            return binding.place(name, array, self.device, array.dtype)

    def flags(self, name: str, given: Array) -> DeviceArray:
        """Booleans, or integers that are true unless zero, as bytes on the device."""
        with self.device.selected():
            array = self.flat(name, given)
            if array.dtype != np.bool_:
                array = np.asarray(array) if isinstance(array, DeviceArray) else array
                check_integers(name, array)
                array = array != 0
            return binding.place(name, array, self.device, _U8)

    def require_writable(self, name: str, given: Array) -> None:
        """Refuse any array but a NumPy one that can take results, or one that `words` shares."""
        array = self.flat(name, given)
        if isinstance(array, np.ndarray):
            is_writable = isinstance(given, np.ndarray) and given.flags.writeable
        else:
            is_shared = isinstance(array, DeviceArray) or array.flags.c_contiguous
            is_writable = is_shared and not is_read_only(given)
        if not is_writable or array.dtype != _U32:
            fix = f"pass uint32: a writable NumPy array, or a contiguous one on {self.backend}."
            raise unusable(name, "cannot be changed in place", fix)
        if is_tensor(given):
            foreign.note_write(given)

    def _as_it_is(self, given: Array) -> DeviceArray | None:
        """The usual argument, a contiguous row on this device."""
        row = binding.as_it_is(given, self.device)
        return row if row is not None and len(row.shape) == 1 and row.shape[0] <= LONGEST else None

    def flat(self, name: str, given: Array) -> Array:
        """An array of one dimension, which is on this device or else on the host."""
        refusal = partial(unusable, name)
        if isinstance(given, DeviceArray) and given.device is self.device:
            array = _as_cupy(given, given.shape) if self.target.memory is MemoryKind.CUDA else given
        elif isinstance(given, (DeviceArray, *SEQUENCES)):
            array = on_host(name, given)
        else:
            array = foreign.take(given, refusal, self.device)
        if len(array.shape) != 1:
            found = f"has the shape {array.shape}" if array.shape else f"is {given!r:.40}"
            raise refusal(found, "pass a list, or an array of one dimension.")
        if len(array) > LONGEST:
            cause = f"`{name}` has {len(array):,} items, and at most {LONGEST:,} are allowed"
            raise InputError(cause, code="E-LIMIT", fix="split it.")
        return array

    # Bounds of arrays that were on the device.

    def check(self) -> None:
        """Test the bounds that `words` left open. This waits for the device, if there are any."""
        if self._unchecked:
            fault = self.zeros(1)
            for _, _, words, below in self._unchecked:
                self.launch(check_below, words, below, fault, grid=-(-len(words) // 1024))
            if fault.read()[0]:
                self.refuse()
            self._unchecked.clear()

    def refuse(self) -> NoReturn:
        """Name the first value that is out of bounds, once a kernel has seen that there is one."""
        for name, array, _, below in self._unchecked:
            check_range(name, on_host(name, array), below)
        raise InputError(
            "a kernel saw a value out of range, which is no longer in the array",
            code="E-RANGE",
            fix="do not write to the arrays during the call.",
        )

    # Scratch and launches.

    def empty(
        self, count: int, dtype: np.dtype[Any] = _U32, *, zeroed: bool = False
    ) -> DeviceArray:
        """A new array on the device."""
        memory = allocate(self.device, count * dtype.itemsize, "a working array", zeroed=zeroed)
        return DeviceArray(self.device, memory, dtype, (count,))

    def zeros(self, count: int, dtype: np.dtype[Any] = _U32) -> DeviceArray:
        return self.empty(count, dtype, zeroed=True)

    def few(self, purpose: str, count: int, dtype: np.dtype[Any] = _U32) -> DeviceArray:
        """A few items that do not outlive the call. A "mailbox" is for `Device.read_later`."""
        return reusable(self.device, purpose, count, dtype)

    def working(self, purpose: str, count: int) -> DeviceArray:
        """Words that do not outlive the call. A `Graph` on a GPU keeps them for its next."""
        if count > _MOST_KEPT or not self.target.is_gpu or (stream := self.device.stream()) is None:
            return self.empty(count)
        key = count, get_ident(), stream
        known, array = self._kept.get(purpose) or (None, None)
        if array is None or known != key:
            self._kept[purpose] = key, (array := self.empty(count))
        return array

    def head(self, array: DeviceArray, count: int) -> DeviceArray:
        """The first items of an array, in the same memory."""
        memory = array.memory
        if self.target.interprets:  # It takes a length from the memory.
            memory = memory[: count * array.dtype.itemsize]
        return DeviceArray(self.device, memory, array.dtype, (count,))

    def view(self, array: DeviceArray, dtype: np.dtype[Any]) -> DeviceArray:
        """The same memory, as items of another type of the same width."""
        return DeviceArray(self.device, array.memory, dtype, array.shape)

    def compiled(self, kernel: vyre.PythonKernel) -> vyre.Kernel:
        if self.pipeline is None:
            return kernel.compile(self.backend)
        if (key := id(self.pipeline)) not in _by_pipeline:
            # This comes first, so that no interrupt leaves kernels to the id's next owner.
            weakref.finalize(self.pipeline, _by_pipeline.pop, key, None)
        known = _by_pipeline.setdefault(key, {})
        if (wanted := (kernel.program, self.backend)) not in known:
            known[wanted] = vyre.compile(*wanted, pipeline=self.pipeline)
        return known[wanted]

    def launch(
        self,
        kernel: vyre.PythonKernel,
        *arguments: Any,
        threads: int | None = None,
        grid: int | None = None,
    ) -> Launched:
        """Launch on this call's arrays and on numbers. An empty grid does nothing."""
        if not (threads or grid):
            return False
        compiled = self.compiled(kernel)
        if not (launched := compiled.variants.launch_fast(arguments, grid, threads)):
            compiled.launch(*arguments, threads=threads, grid=grid)
        return launched or True

    def launch_with_retry(self, kernel: vyre.PythonKernel, *arguments: Any, threads: int) -> None:
        """Launch again while the device cuts loops short. Each attempt must leave them shorter."""
        for attempts_left in range(_MOST_ATTEMPTS - 1, -1, -1):
            try:
                self.launch(kernel, *arguments, threads=threads)
                return
            except DeviceError as error:
                if error.code != "E-LIMIT" or not attempts_left:
                    raise

    # Arrays out.

    def as_numpy(self, array: DeviceArray) -> NDArray[Any]:
        """An array of a CPU, in the same memory."""
        return np.ndarray(array.shape, array.dtype, array.memory)

    def result(self, array: DeviceArray, shape: tuple[int, ...] | None = None) -> Array:
        """One of this call's own arrays, as the kind of array that the caller gave."""
        if self._kind == "cupy" and self.target.memory is MemoryKind.CUDA:
            return _as_cupy(array, shape or array.shape)
        if shape is not None:
            array = DeviceArray(self.device, array.memory, array.dtype, shape)
        if self._kind == "device":
            return array
        if self._kind == "numpy" and self.target.is_cpu:
            return self.as_numpy(array)
        return array.numpy() if self._kind == "numpy" else import_cupy().asarray(array.numpy())


def _as_cupy(array: DeviceArray, shape: tuple[int, ...]) -> Array:
    return sys.modules["cupy"].ndarray(shape, array.dtype, array.memory.data)


def _kind_of(array: Array) -> str:
    if isinstance(array, DeviceArray):
        return "device"
    return "cupy" if type(array).__module__ == "cupy" or is_on_cuda(array) else "numpy"
