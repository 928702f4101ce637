"""A compiled kernel, and the two ways to call it."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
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
from vyre.runtime.launch.layouts import Layout, geometry_arguments, layout_of, with_rows
from vyre.runtime.launch.plan import LaunchPlan, Values
from vyre.runtime.launch.replay import Replays
from vyre.runtime.launch.variants import LayoutVariants, Variant, VariantTree
from vyre.runtime.launch.views import View


class Kernel:
    """A program that is compiled for one device. `vyre.compile` makes one."""

    device: Device[Any]
    interface: Interface
    """The arguments, the workgroup size, and the rest of how the code is launched."""

    def __init__(
        self,
        device: Device[Any],
        code: kernel.ObjectOp | kernel.FuncOp,
        load_options: Mapping[str, Any] = {},
        recipe: Callable[[], tuple[Any, ...]] | None = None,
        variants: Mapping[Variant, Callable[[], VariantTree]] = {},
        specialize: Callable[[tuple[int, ...]], VariantTree] | None = None,
        lay_out: Callable[[Layout], VariantTree] | None = None,
    ) -> None:
        self.interface, self._code = code.interface, code
        _check_limits(self.interface, device)
        plan = LaunchPlan(device, device.load(code, **load_options), self.interface)
        self.variants = VariantTree(plan, variants, specialize)
        self._declare(device, self.interface, recipe, lay_out)

    def _declare(
        self,
        device: Device[Any],
        declared: Interface,
        recipe: Callable[[], tuple[Any, ...]] | None,
        lay_out: Callable[[Layout], VariantTree] | None,
    ) -> None:
        """Set up what a launch needs before it has chosen its variant."""
        self.device, self._declared, self._recipe = device, declared, recipe
        self.parameters, self.layouts = declared.callers_arguments, LayoutVariants(lay_out)
        self._replays = Replays(device, declared) if declared.is_strided else None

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

    def launch_fast(self, arguments: Sequence[Any], grid: Any, threads: Any, shape: Any) -> bool:
        """Launch, if the call needs no conversion, compilation or explanation."""
        if self._replays is not None:
            return self._replays.launch(arguments, grid, threads, shape)
        if shape is not None:
            is_flat = type(shape) is int or (isinstance(shape, tuple) and len(shape) == 1)
            if not is_flat or threads is not None:
                return False
            threads = shape if type(shape) is int else shape[0]
        return self.variants.launch_fast(arguments, grid, threads) is not False

    def launch(
        self,
        *arguments: Any,
        grid: Extent | None = None,
        threads: Extent | None = None,
        shape: Extent | None = None,
    ) -> None:
        """Run in place on arrays and numbers, given in declaration order.

        Device arrays are not copied, and the call does not wait unless the kernel can trap or
        print. An output buffer starts as what the caller's array holds.
        """
        if self.launch_fast(arguments, grid, threads, shape):
            return
        if len(arguments) != len(self.parameters):
            raise LaunchError(
                f"`{self._declared.name}` takes {len(self.parameters)} arguments,"
                f" and {len(arguments)} are given",
                code="E-ARGUMENT",
                fix=f"pass ({self._signature()}), then `threads=`, `shape=` or `grid=` by name.",
            )
        with ExitStack() as cleanup:
            if self.device.target.memory is MemoryKind.CUDA:
                is_torchs = interop.enter_callers_stream(arguments, self.device, cleanup)
                if is_torchs and self.launch_fast(arguments, grid, threads, shape):
                    return
            values, arrays = self._convert(zip(self.parameters, arguments, strict=True), cleanup)
            binding.check_overlaps(arrays)
            write_backs: list[Callable[[], object]] = []
            views = {}
            for argument, array in arrays:
                name, how = argument.name, (argument, array, self.device, write_backs)
                if argument.shape is None:
                    values[name] = binding.bind_in_place(*how)
                else:
                    values[name], views[name] = binding.bind_view(*how)
            launch = self._launch(values, views, grid, threads, shape)
            for write_back in write_backs:
                write_back()
            if self._replays is not None:
                self._replays.record(arguments, (grid, threads, shape), launch)

    def run(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
        *,
        shape: Extent | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Run on copies of arrays or bytes, given by name, and return each writable buffer."""
        values, views = self._copy_in(inputs)
        self._launch(values, views, grid, threads, shape)
        return {
            argument.name: self._copy_out(argument, buffer, inputs.get(argument.name))
            for argument in self.parameters
            if argument.role is not Role.INPUT
            and isinstance(buffer := values[argument.name], DeviceArray)
        }

    def time(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
        repeats: int = 5,
        *,
        shape: Extent | None = None,
    ) -> float:
        """The median device time of `run` in seconds, after a warm-up and without its copies."""

        def once() -> float:
            values, views = self._copy_in(inputs)
            return self.device.seconds(lambda: self._launch(values, views, grid, threads, shape))

        once()
        return statistics.median(once() for _ in range(max(repeats, 1)))

    def _signature(self) -> str:
        return ", ".join(argument.name for argument in self.parameters)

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

    def _copy_in(self, inputs: Mapping[str, Any]) -> tuple[Values, dict[str, View]]:
        needed = [argument for argument in self.parameters if argument.role is not Role.OUTPUT]
        self._check_names(inputs, needed)
        with self.device.selected(), ExitStack() as cleanup:
            # Only copies are written, so an immutable array will do for any buffer.
            pairs = [(binding.as_input(argument), inputs[argument.name]) for argument in needed]
            values, arrays = self._convert(pairs, cleanup)
            values |= {a.name: binding.bind_copy(a, array, self.device) for a, array in arrays}
        for argument in self.parameters:
            if argument.role is Role.OUTPUT:
                name, nbytes = argument.name, argument.least_bytes
                memory = allocate(self.device, nbytes, f"`{name}`")
                values[name] = DeviceArray(self.device, memory, np.dtype(np.uint8), (nbytes,))
        return values, {a.name: View.contiguous(x.shape) for a, x in arrays if a.shape is not None}

    def _check_names(self, inputs: Mapping[str, Any], needed: Sequence[Argument]) -> None:
        names = ", ".join(argument.name for argument in needed)
        fix = f"give these inputs by name: {names}." if needed else "give no inputs."
        if not isinstance(inputs, Mapping):
            raise LaunchError("the inputs are not a dict", code="E-ARGUMENT", fix=fix)
        known = {argument.name for argument in self.parameters}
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
        has_shape = (shape or argument.shape == ()) and math.prod(shape) == len(typed)
        return typed.reshape(shape) if has_shape else typed

    def _grid(self, values: Values, views: Mapping[str, View], size: Grid | None) -> Grid:
        """The grid that a buffer holds, or that the caller asks for, or else an inferred one."""
        interface = self._declared
        buffers = {name: value for name, value in values.items() if isinstance(value, DeviceArray)}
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
            sizing = (a for a in self.parameters if a.sizes_grid and a.name in buffers)
            lengths = (
                views[a.name].shape[0] if a.shape else a.elements_in(buffers[a.name].nbytes)
                for a in sizing
            )
            size = self._inferred(max(lengths, default=1))
        return size

    def _inferred(self, elements: int) -> Grid:
        interface = self._declared
        if not interface.infers_grid:
            raise LaunchError(
                f"`{interface.name}` has tiles, or ids on several axes or on a later axis of an"
                " array, so its arguments' lengths do not tell how many threads it needs",
                code="E-GRID",
                fix="pass `shape=a.shape` or `threads=(width, height)`; for tiles, `grid=`.",
            )
        if interface.threads is None:
            return Grid(grids.inferred(interface.callers_workgroup, elements))
        return grids.covering(interface.callers_workgroup, (elements, 1, 1))

    def _launch(
        self,
        values: Values,
        views: Mapping[str, View],
        grid: Extent | None,
        threads: Extent | None,
        shape: Extent | None,
    ) -> Launch:
        interface, variants = self._declared, None
        extents = grids.shape_of(interface, shape)
        size = grids.requested(interface.callers_workgroup, grid, threads, extents)
        size = self._grid(values, views, size)
        if interface.is_strided:
            values = {**values, **geometry_arguments(views, extents)}
            layout = layout_of(interface, views, extents, size.threads)
            if interface.tiles:
                layout = with_rows(layout, interface, views, values)
            variants = self.layouts.get(layout, math.prod(size.workgroups) * interface.lanes)
        variants = variants or self.variants
        size = grids.refitted(size, interface, variants.plan.interface)
        grids.check(variants.plan.interface.callers_workgroup, size.workgroups)
        plan = variants.choose(values, size)
        launch = Launch(plan, values, size, self._exchanger(values))
        launch.run()
        return launch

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
        return f"<Kernel {self._declared.name}({self._signature()}) on {self.backend}>"


class TileKernel(Kernel):
    """Most launches of tiles run a variant for their layout, so the general code waits for a use.

    `declared` is the interface once the tiles are allocated, and before any code is made.
    """

    def __init__(
        self,
        device: Device[Any],
        declared: Interface,
        general: Callable[[], Kernel],
        recipe: Callable[[], tuple[Any, ...]],
        lay_out: Callable[[Layout], VariantTree],
    ) -> None:
        self._general = cache(general)
        self._declare(device, declared, recipe, lay_out)

    @cached_property
    def interface(self) -> Interface:  # type: ignore[override]
        return self._general().interface

    @cached_property
    def variants(self) -> VariantTree:  # type: ignore[override]
        return self._general().variants

    @property
    def text(self) -> str:
        return self._general().text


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
