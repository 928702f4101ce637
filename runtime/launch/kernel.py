"""A compiled kernel, and the two ways to call it."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.backends.device import Device
from vyre.backends.ptx import interop
from vyre.backends.target import MemoryKind
from vyre.common.errors import DeviceError, LaunchError
from vyre.dialects import kernel
from vyre.dialects.interface import BUFFERS, Argument, Exchange, Interface, Role
from vyre.dialects.scalars import Number
from vyre.runtime.launch import binding, grids
from vyre.runtime.launch.arrays import DeviceArray, allocate
from vyre.runtime.launch.dispatch import Launch
from vyre.runtime.launch.grids import Extent, Grid
from vyre.runtime.launch.plan import LaunchPlan, Values
from vyre.runtime.launch.variants import Variant, VariantTree


class Kernel:
    """A program that is compiled for one device. `vyre.compile` makes one."""

    device: Device[Any]
    interface: Interface
    """The arguments, the workgroup size, and the rest of how the code is launched."""

    def __init__(
        self,
        device: Device[Any],
        code: kernel.ObjectOp | kernel.FuncOp,
        variants: Mapping[Variant, Callable[[], VariantTree]] = {},
        load_options: Mapping[str, Any] = {},
        specialize: Callable[[tuple[int, ...]], VariantTree] | None = None,
        recipe: Callable[[], tuple[Any, ...]] | None = None,
    ) -> None:
        self.device, self.interface = device, code.interface
        self._code, self._recipe = code, recipe
        self._parameters = self.interface.callers_arguments
        _check_limits(self.interface, device)
        plan = LaunchPlan(device, device.load(code, **load_options), self.interface)
        self.variants = VariantTree(plan, variants, specialize)

    @property
    def backend(self) -> str:
        return self.device.backend

    @property
    def text(self) -> str:
        """The PTX, WGSL or SPIR-V; on the reference, the `vyre.kernel` IR.

        A large grid, or a misaligned array, may run another variant, made when it is first needed.
        """
        return self._code.text.data if isinstance(self._code, kernel.ObjectOp) else str(self._code)

    @property
    def resident_workgroups(self) -> int:
        """The largest grid whose grid syncs stay on the device; 0 if they never do."""
        return self.variants.plan.executable.resident

    def launch(
        self, *arguments: Any, grid: Extent | None = None, threads: Extent | None = None
    ) -> None:
        """Run in place on arrays and numbers, given in declaration order.

        Device arrays are not copied, and the call does not wait unless the kernel can trap or
        print. An output buffer starts as what the caller's array holds.
        """
        if self.variants.launch_fast(arguments, grid, threads):
            return
        if len(arguments) != len(self._parameters):
            raise LaunchError(
                f"`{self.interface.name}` takes {len(self._parameters)} arguments,"
                f" and {len(arguments)} are given",
                code="E-ARGUMENT",
                fix=f"pass ({self._signature()}), then `threads=` or `grid=` by name.",
            )
        with ExitStack() as cleanup:
            if self.device.target.memory is MemoryKind.CUDA:
                interop.enter_callers_stream(arguments, self.device, cleanup)
            values, arrays = self._convert(zip(self._parameters, arguments, strict=True), cleanup)
            binding.check_overlaps(arrays)
            write_backs: list[Callable[[], object]] = []
            for argument, array in arrays:
                values[argument.name] = binding.bind_in_place(
                    argument, array, self.device, write_backs
                )
            self._launch(values, grid, threads)
            for write_back in write_backs:
                write_back()

    def run(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Run on copies of arrays or bytes, given by name, and return each writable buffer."""
        values = self._copy_in(inputs)
        self._launch(values, grid, threads)
        return {
            argument.name: self._copy_out(argument, buffer, inputs.get(argument.name))
            for argument in self._parameters
            if argument.role is not Role.INPUT
            and isinstance(buffer := values[argument.name], DeviceArray)
        }

    def time(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
        repeats: int = 5,
    ) -> float:
        """The median device time of `run` in seconds, after a warm-up and without its copies."""

        def once() -> float:
            values = self._copy_in(inputs)
            return self.device.seconds(lambda: self._launch(values, grid, threads))

        once()
        return statistics.median(once() for _ in range(max(repeats, 1)))

    def _signature(self) -> str:
        return ", ".join(argument.name for argument in self._parameters)

    def _convert(
        self, pairs: Any, cleanup: ExitStack
    ) -> tuple[dict[str, DeviceArray | Number], list[tuple[Argument, Any]]]:
        """The numbers by name, and the arrays, each checked against its declaration."""
        numbers: dict[str, DeviceArray | Number] = {}
        arrays = []
        for argument, value in pairs:
            if argument.role is Role.SCALAR:
                numbers[argument.name] = binding.bind_scalar(argument, value)
            else:
                array = binding.as_array(argument, value, self.device, cleanup)
                binding.check_size(argument, array)
                arrays.append((argument, array))
        return numbers, arrays

    def _copy_in(self, inputs: Mapping[str, Any]) -> dict[str, DeviceArray | Number]:
        needed = [argument for argument in self._parameters if argument.role is not Role.OUTPUT]
        self._check_names(inputs, needed)
        with self.device.selected(), ExitStack() as cleanup:
            # Only copies are written, so an immutable array will do for any buffer.
            pairs = [(binding.as_input(argument), inputs[argument.name]) for argument in needed]
            values, arrays = self._convert(pairs, cleanup)
            values |= {a.name: binding.bind_copy(a, array, self.device) for a, array in arrays}
        for argument in self._parameters:
            if argument.role is Role.OUTPUT:
                name, nbytes = argument.name, argument.least_bytes
                memory = allocate(self.device, nbytes, f"`{name}`")
                values[name] = DeviceArray(self.device, memory, np.dtype(np.uint8), (nbytes,))
        return values

    def _check_names(self, inputs: Mapping[str, Any], needed: Sequence[Argument]) -> None:
        names = ", ".join(argument.name for argument in needed)
        fix = f"give these inputs by name: {names}." if needed else "give no inputs."
        if not isinstance(inputs, Mapping):
            raise LaunchError("the inputs are not a dict", code="E-ARGUMENT", fix=fix)
        known = {argument.name for argument in self._parameters}
        for name in inputs:
            if name not in known:
                raise LaunchError(f"the kernel has no input `{name}`", code="E-ARGUMENT", fix=fix)
        for argument in needed:
            if argument.name not in inputs:
                raise binding.refuse(argument, "is missing", fix)

    def _copy_out(self, argument: Argument, buffer: DeviceArray, original: Any) -> NDArray[Any]:
        span = range(buffer.nbytes)[slice(*argument.byte_range or (None,))]
        data = self.device.read(buffer.memory, span.start, len(span))
        if len(data) % np.dtype(argument.dtype).itemsize:
            return data
        typed = data.view(argument.dtype)
        if argument.is_bool and str(getattr(original, "dtype", "")).endswith("bool"):
            typed = typed != 0
        shape = tuple(getattr(original, "shape", ())) if argument.role is Role.INOUT else ()
        return typed.reshape(shape) if shape and math.prod(shape) == len(typed) else typed

    def _grid(self, values: Values, grid: Extent | None, threads: Extent | None) -> Grid:
        interface, workgroup = self.interface, self.interface.callers_workgroup
        buffers = {name: value for name, value in values.items() if isinstance(value, DeviceArray)}
        size = grids.requested(workgroup, grid, threads)
        if (indirect := interface.indirect) is not None:
            source = buffers[indirect.buffer]
            if indirect.offset + 12 > source.nbytes:
                raise LaunchError(
                    f"`{indirect.buffer}` ends before the grid at its byte {indirect.offset}",
                    code="E-GRID",
                    fix="pass a buffer that holds three u32 there.",
                )
            words = self.device.read(source.memory, indirect.offset, 12).view("u4")
            size = Grid(tuple(words.tolist()))
        if size is None:
            sizing = (a for a in self._parameters if a.sizes_grid and a.name in buffers)
            lengths = (a.elements_in(buffers[a.name].nbytes) for a in sizing)
            size = self._inferred(max(lengths, default=1))
        grids.check(workgroup, size.workgroups)
        return size

    def _inferred(self, elements: int) -> Grid:
        interface = self.interface
        if not interface.infers_grid:
            raise LaunchError(
                f"`{interface.name}` has ids on several axes, and its buffers' lengths do not tell"
                " how many threads each needs",
                code="E-GRID",
                fix="pass `threads=(width, height)`, or `grid=`.",
            )
        if interface.threads is None:
            return Grid(grids.inferred(interface.callers_workgroup, elements))
        return grids.covering(interface.callers_workgroup, (elements, 1, 1))

    def _launch(self, values: Values, grid: Extent | None, threads: Extent | None) -> None:
        size = self._grid(values, grid, threads)
        plan = self.variants.choose(values, size.workgroups)
        Launch(plan, values, size, self._exchanger(values)).run()

    def _exchanger(self, values: Values) -> Callable[[Exchange], None] | None:
        """What runs collectives on these arguments, for a kernel that has a communicator."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise LaunchError(
                f"{self!r} belongs to this process, and cannot be pickled",
                code="E-ARGUMENT",
                fix="pickle the `@vyre.kernel` or the program's text, and compile it there.",
            )
        return self._recipe()

    def __repr__(self) -> str:
        return f"<Kernel {self.interface.name}({self._signature()}) on {self.backend}>"


def _check_limits(interface: Interface, device: Device[Any]) -> None:
    limits = device.limits
    buffers = sum(argument.role in BUFFERS for argument in interface.arguments)
    axes = zip("xyz", interface.workgroup, limits.workgroup, strict=True)
    for what, needed, most in (
        *((f"lanes on a workgroup's {axis} axis", n, most) for axis, n, most in axes),
        ("lanes in a workgroup", interface.lanes, limits.lanes),
        ("bytes of workgroup memory", interface.workgroup_bytes, limits.workgroup_bytes),
        ("buffers", buffers, limits.buffers),
    ):
        if needed > most:
            raise DeviceError(
                f"the kernel needs {needed:,} {what}, and {device.name} allows {most:,}",
                code="E-LIMIT",
                fix=f"use fewer {what}, or another backend.",
            )
