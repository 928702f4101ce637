"""A compiled kernel, and the two ways to call it."""

from __future__ import annotations

import math
import operator
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.backends.device import Device
from vyre.backends.ptx import interop
from vyre.common.errors import DeviceError, LaunchError
from vyre.dialects import kernel
from vyre.dialects.interface import BUFFERS, Argument, Exchange, Interface, Role
from vyre.dialects.scalars import Number
from vyre.dialects.syntax import Size
from vyre.passes.optimize.specialize import size_class
from vyre.runtime.launch import binding, grids
from vyre.runtime.launch.arrays import allocate
from vyre.runtime.launch.binding import Bound
from vyre.runtime.launch.dispatch import Launch, launched_grid
from vyre.runtime.launch.fast_launch import Launcher, direct_launcher
from vyre.runtime.launch.grids import Extent, Grid

_FEWEST_NARROW_THREADS = 4096
"""A smaller launch would not repay compiling a variant with 32-bit arithmetic."""
_MOST_NARROW_VARIANTS = 8


class Variant(Enum):
    """Another way to compile a kernel, and the launch that calls for it."""

    COARSE = "the grid is large enough to give each thread several lanes"
    SPLIT = "the grid is too large for a cooperative launch"
    SCALAR = "an array is not aligned for vector accesses"
    WIDE = "the grid or an argument is outside the bounds that the code was specialised for"


class Kernel:
    """A program that is compiled for one device. `vyre.compile` makes one."""

    device: Device[Any]
    interface: Interface
    """The arguments, the workgroup size, and the rest of how the code is launched."""

    def __init__(
        self,
        device: Device[Any],
        code: kernel.ObjectOp | kernel.FuncOp,
        forms: Mapping[Variant, Callable[[], Kernel]] = {},
        load_options: Mapping[str, Any] = {},
        specialize: Callable[[tuple[int, ...]], Kernel] | None = None,
        recipe: Callable[[], tuple[Any, ...]] | None = None,
    ) -> None:
        self.device, self.interface = device, code.interface
        self._code, self._forms = code, dict(forms)
        self._specialize, self._recipe = specialize, recipe
        self._parameters = self.interface.callers_arguments
        _check_limits(self.interface, device)
        self._executable = device.load(code, **load_options)
        self._coarse: Kernel | None = None
        self._coarse_from = self.interface.least_grid if Variant.COARSE in forms else math.inf
        self._narrow: list[Kernel] = []
        """The variants with 32-bit arithmetic that launches have needed, the latest first."""
        self._narrow_from = math.inf
        if specialize is not None:
            self._narrow_from = -(-_FEWEST_NARROW_THREADS // self.interface.lanes)
        self._direct = self._direct_launcher()

    def _direct_launcher(self) -> Launcher | None:
        coarse = None if self._coarse is None else self._coarse._direct
        own = direct_launcher(
            self.device,
            self._executable,
            self.interface,
            self._coarse_from,
            coarse,
            self._narrow_from - 1,
        )
        if own is None or not (variants := self._narrow):
            return own

        def launch(arguments: Sequence[Any], grid: Any, threads: Any) -> bool:
            for variant in variants:
                if variant._direct is not None and variant._direct(arguments, grid, threads):
                    return True
            return own(arguments, grid, threads)

        return launch

    @property
    def backend(self) -> str:
        return self.device.backend

    @property
    def text(self) -> str:
        """The PTX, WGSL or SPIR-V; on the reference, the `vyre.kernel` IR.

        A large grid, or a misaligned array, may run another form, compiled when it is first needed.
        """
        return self._code.text.data if isinstance(self._code, kernel.ObjectOp) else str(self._code)

    @property
    def resident_workgroups(self) -> int:
        """The largest grid whose grid syncs need no trip to the host; 0 if they always do."""
        return self._executable.resident

    def launch(
        self, *arguments: Any, grid: Extent | None = None, threads: Extent | None = None
    ) -> None:
        """Run in place on arrays and numbers, given in declaration order.

        Device arrays are not copied, and the call does not wait unless the kernel can trap or
        print. An output buffer starts as what the caller's array holds.
        """
        if self._direct is not None and self._direct(arguments, grid, threads):
            return
        if len(arguments) != len(self._parameters):
            raise LaunchError(
                f"`{self.interface.name}` takes {len(self._parameters)} arguments,"
                f" and {len(arguments)} are given",
                code="E-ARGUMENT",
                fix=f"pass ({self._signature()}), then `threads=` or `grid=` by name.",
            )
        with ExitStack() as cleanup:
            interop.enter_callers_stream(arguments, self.device, cleanup)
            given, arrays = self._convert(zip(self._parameters, arguments, strict=True), cleanup)
            binding.check_overlaps(arrays)
            bound = {a.name: binding.bind_in_place(a, array, self.device) for a, array in arrays}
            self._launch({**given, **bound}, grid, threads)
            for buffer in bound.values():
                if buffer.write_back is not None:
                    buffer.write_back()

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
            and isinstance(buffer := values[argument.name], Bound)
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
    ) -> tuple[dict[str, Bound | Number], list[tuple[Argument, Any]]]:
        """The numbers by name, and the arrays, each checked against its declaration."""
        numbers: dict[str, Bound | Number] = {}
        arrays = []
        for argument, value in pairs:
            if argument.role is Role.SCALAR:
                numbers[argument.name] = binding.bind_scalar(argument, value)
            else:
                array = binding.as_array(argument, value, self.device, cleanup)
                binding.check_size(argument, array)
                arrays.append((argument, array))
        return numbers, arrays

    def _copy_in(self, inputs: Mapping[str, Any]) -> dict[str, Bound | Number]:
        needed = [argument for argument in self._parameters if argument.role is not Role.OUTPUT]
        self._check_names(inputs, needed)
        with ExitStack() as cleanup:
            # Only copies are written, so an immutable array will do for any buffer.
            pairs = [(binding.as_input(argument), inputs[argument.name]) for argument in needed]
            values, arrays = self._convert(pairs, cleanup)
            values |= {a.name: binding.bind_copy(a, array, self.device) for a, array in arrays}
        for argument in self._parameters:
            if argument.role is Role.OUTPUT:
                nbytes = argument.least_bytes
                memory = allocate(self.device, nbytes, f"`{argument.name}`")
                values[argument.name] = Bound(memory, nbytes)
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

    def _copy_out(self, argument: Argument, buffer: Bound, original: Any) -> NDArray[Any]:
        span = range(buffer.nbytes)[slice(*argument.byte_range or (None,))]
        data = self.device.read(buffer.memory, span.start, len(span))
        if len(data) % np.dtype(argument.dtype).itemsize:
            return data
        typed = data.view(argument.dtype)
        if argument.is_bool and str(getattr(original, "dtype", "")).endswith("bool"):
            typed = typed != 0
        shape = tuple(getattr(original, "shape", ())) if argument.role is Role.INOUT else ()
        return typed.reshape(shape) if shape and math.prod(shape) == len(typed) else typed

    def _grid(
        self, values: Mapping[str, Bound | Number], grid: Extent | None, threads: Extent | None
    ) -> Grid:
        interface, workgroup = self.interface, self.interface.callers_workgroup
        buffers = {name: value for name, value in values.items() if isinstance(value, Bound)}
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
            size = self._inferred(
                max((a.elements_in(buffers[a.name].nbytes) for a in sizing), default=1)
            )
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

    def _launch(
        self, values: Mapping[str, Bound | Number], grid: Extent | None, threads: Extent | None
    ) -> None:
        size = self._grid(values, grid, threads)
        chosen = self._narrowed(values, size.workgroups)._coarsened(size.workgroups[0])
        while (form := chosen._form_needed(values, size.workgroups)) is not None:
            if form not in chosen._forms:
                fix = "compile the program itself, so that another form can be made."
                raise LaunchError(form.value, code="E-LIMIT", fix=fix)
            chosen = chosen._forms[form]()
        exchanger = self._exchanger(values)
        Launch(self.device, chosen._executable, chosen.interface, values, size, exchanger).run()

    def _exchanger(self, values: Mapping[str, Bound | Number]) -> Callable[[Exchange], None] | None:
        """What runs collectives on these arguments, for a kernel that has a communicator."""
        return None

    def _sizes(self, values: Mapping[str, Bound | Number]) -> list[int]:
        """Each buffer's length and each integer. A float counts as zero."""
        return [
            a.elements_in(x.nbytes)
            if isinstance(x := values[a.name], Bound)
            else int(x)
            if isinstance(x, int)
            else 0
            for a in self._parameters
        ]

    def _admits(self, values: Mapping[str, Bound | Number], grid: Size) -> bool:
        """Whether a launch is within the bounds that the code assumes."""
        if (most := self.interface.most_workgroups) is None:
            return True
        sizes = zip(self._parameters, self._sizes(values), strict=True)
        is_within = all(a.bounds[0] <= n <= a.bounds[1] for a, n in sizes if a.bounds)
        return is_within and all(map(operator.le, grid, most))

    def _narrowed(self, values: Mapping[str, Bound | Number], grid: Size) -> Kernel:
        """A variant with 32-bit arithmetic, if the launch is large enough to pay for one."""
        if self._specialize is None or math.prod(grid) < self._narrow_from:
            return self
        if known := next((x for x in self._narrow if x._admits(values, grid)), None):
            return known
        if len(self._narrow) >= _MOST_NARROW_VARIANTS:
            self._narrow_from = math.inf
            self._direct = self._direct_launcher()
            return self
        threads = map(operator.mul, grid, self.interface.workgroup)
        variant = self._specialize(tuple(map(size_class, (*threads, *self._sizes(values)))))
        self._narrow = [variant, *self._narrow]
        self._direct = self._direct_launcher()
        return variant

    def _coarsened(self, workgroups: int) -> Kernel:
        """The coarse form where it pays. Its code is large, so it waits for a large grid."""
        if workgroups < self._coarse_from:
            return self
        coarse = self._forms[Variant.COARSE]()
        pays_from = coarse.interface.least_grid if coarse.interface.coarsening > 1 else math.inf
        if self._coarse is None:
            self._coarse, self._coarse_from = coarse, pays_from
            self._direct = self._direct_launcher()
        return coarse if workgroups >= pays_from else self

    def _form_needed(self, values: Mapping[str, Bound | Number], grid: Size) -> Variant | None:
        if not self._admits(values, grid):
            return Variant.WIDE
        workgroups = math.prod(launched_grid(self.interface, grid))
        if self.interface.cooperative and 0 < self._executable.resident < workgroups:
            return Variant.SPLIT
        for argument in self._parameters:
            buffer = values[argument.name]
            if isinstance(buffer, Bound) and buffer.address % (argument.alignment or 1):
                return Variant.SCALAR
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
