"""What `vyre.compile` gives for upstream MLIR: a function to call, or a kernel to launch."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint

from vyre.backends.device import Device
from vyre.backends.ptx import interop
from vyre.backends.target import MemoryKind
from vyre.common.errors import LaunchError, VyreError
from vyre.dialects.interface import Interface, Role
from vyre.dialects.registry import make_context
from vyre.dialects.syntax import Size, size_of
from vyre.dialects.upstream.base import INDEX
from vyre.passes.upstream import symbols
from vyre.passes.upstream.aliasing import is_memref, may_be_written
from vyre.passes.upstream.bufferize import is_tensor
from vyre.passes.upstream.builder import Builder
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.outline import launch_func
from vyre.passes.upstream.program import launched_as, prepare, stated_workgroup
from vyre.passes.upstream.stencil import LowerStencilPass
from vyre.passes.upstream.to_kernel.func import Specialization
from vyre.passes.upstream.to_kernel.types import scalar_for
from vyre.runtime.compile.garbage import collecting_rarely
from vyre.runtime.host.arguments import ArrayParameter, NumberParameter, are_same_view, to_caller
from vyre.runtime.host.emitter import place_in_host_code
from vyre.runtime.host.memory import MemRef
from vyre.runtime.host.program import Program
from vyre.runtime.launch import binding, foreign, grids
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.grids import Extent
from vyre.runtime.launch.kernel import Kernel


class _Entry:
    """A host function of a loaded module, with the conversion of its arguments."""

    _start: Callable[..., Any]

    def __init__(
        self,
        module: ModuleOp,
        function: Any,
        device: Device[Any],
        compile: Callable[[ModuleOp], Kernel],
        name: str,
        hidden: int = 0,
    ) -> None:
        """The first `hidden` parameters are not the caller's: `GpuKernel` passes sizes in them."""
        tensors = list(map(is_tensor, function.function_type.inputs))[hidden:]
        prepare(make_context(), module, [function])
        self.device, self._results = device, function.function_type.outputs.data
        values, self._parameters = function.body.block.args[hidden:], list[Any]()
        labels = symbols.parameter_names(values)
        for label, value, is_value in zip(labels, values, tensors, strict=True):
            if is_memref(value):
                writes = not is_value and may_be_written(value)
                self._parameters.append(ArrayParameter(label, value.type, device, writes=writes))
            elif scalar_for(value.type):
                self._parameters.append(NumberParameter(label, value.type))
            else:
                cause = f"takes a {value.type} from the caller"
                raise unsupported(function, cause, "pass a memref.")
        self.interface = Interface(name, arguments=tuple(x.argument for x in self._parameters))
        """The name, and the arguments."""
        self._arrays = [k for k, value in enumerate(values) if is_memref(value)]
        self._tensors = {k for k in self._arrays if tensors[k]}
        self._pairs = [
            pair
            for pair in combinations(self._arrays, 2)
            if any(self._parameters[k].writes for k in pair)
        ]
        """The pairs of arrays that must not overlap, since one of them is written."""
        self._program = Program(module, device, compile)
        self._code = self._program.functions[function]

    @property
    def backend(self) -> str:
        return self.device.backend

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels that have been compiled so far."""
        launchers = self._program.launchers.values()
        return [kernel for each in launchers for kernel, _ in each.variants.values()]

    @property
    def text(self) -> str:
        """The texts of those kernels, one after another."""
        return "\n".join(kernel.text for kernel in self.kernels)

    def _resident(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The fast path: the bound arguments, if all arrays are on the device and none overlap."""
        values = [*arguments]
        for k in self._arrays:
            if (memref := self._parameters[k].resident(arguments[k])) is None:
                return None
            values[k] = memref
        for pair in self._pairs:
            (_, a, _, m), (_, b, _, n) = (values[k].buffer.on_device(False).location for k in pair)
            if a < b + n and b < a + m:
                return None
        return values

    def _bind(
        self, arguments: Sequence[Any], cleanup: ExitStack, write_backs: list[Any]
    ) -> tuple[list[Any], bool]:
        """The bound arguments, and whether any was on the device."""
        if self.device.target.memory is MemoryKind.CUDA:
            interop.enter_callers_stream(arguments, self.device, cleanup)
        arrays = {k: self._parameters[k].take(arguments[k], cleanup) for k in self._arrays}
        firsts = {k: k for k in arrays}
        for j, k in combinations([k for k in arrays if k not in self._tensors], 2):
            has_same_layout = self._parameters[j].layout == self._parameters[k].layout
            if has_same_layout and are_same_view(arrays[j], arrays[k]):
                firsts[k] = firsts[j]
        for pair in self._pairs:
            if firsts[pair[0]] != firsts[pair[1]]:
                binding.check_overlaps([(self._parameters[k].argument, arrays[k]) for k in pair])
        values = [*arguments]
        for first in set(firsts.values()):
            group = [k for k in firsts if firsts[k] == first]
            parameter = max((self._parameters[k] for k in group), key=lambda each: each.writes)
            memref = parameter.bind(arrays[first], write_backs)
            for k in group:
                values[k] = memref
        return values, not all(isinstance(array, np.ndarray) for array in arrays.values())

    def _invoke(self, arguments: Sequence[Any], *hidden: int) -> tuple[Any, ...]:
        if len(arguments) != len(self._parameters):
            raise LaunchError(
                f"`{self.interface.name}` takes {len(self._parameters)} arguments,"
                f" and {len(arguments)} are given",
                code="E-ARGUMENT",
                fix=f"pass ({', '.join(each.name for each in self.interface.arguments)}).",
            )
        if self._arrays and (values := self._resident(arguments)) is not None:
            write_backs = [values[k].buffer.allocation.to_device for k in self._arrays]
            for k in self._arrays:
                if self._parameters[k].writes and interop.is_tensor(arguments[k]):
                    foreign.note_write(arguments[k])
            return self._run(values, hidden, write_backs, True)
        with ExitStack() as cleanup:
            values, on_device = self._bind(arguments, cleanup, write_backs := [])
            return self._run(values, hidden, write_backs, on_device)

    @np.errstate(all="ignore")
    def _run(
        self, values: list[Any], hidden: Sequence[int], write_backs: list[Any], on_device: bool
    ) -> tuple[Any, ...]:
        for k, parameter in enumerate(self._parameters):
            if type(parameter) is NumberParameter:
                values[k] = parameter.bind(values[k])
        try:
            results = self._code(*hidden, *values)
        except VyreError as error:
            first, *rest = error.diagnostics
            place = first.place or place_in_host_code(error)
            error.diagnostics = (replace(first, place=place), *rest)
            raise
        except RecursionError as error:
            cause, place = "the host functions recurse too deeply", place_in_host_code(error)
            raise LaunchError(cause, code="E-LIMIT", fix="use a loop.", place=place) from None
        for write_back in write_backs:
            write_back()
        reachable, given = [values[k].buffer.allocation for k in self._arrays], []
        results = [results] if len(self._results) == 1 else results or ()
        for value, type_ in zip(results, self._results, strict=True):
            shared = isinstance(value, MemRef) and (
                value.buffer.allocation in reachable or self._program.is_global(value)
            )
            reachable += [value.buffer.allocation] if isinstance(value, MemRef) else []
            given.append(to_caller(value, type_, self.device, on_device=on_device, shared=shared))
        return tuple(given)

    def _check_names(self, inputs: Mapping[str, Any]) -> None:
        names = [argument.name for argument in self.interface.arguments]
        if not isinstance(inputs, Mapping):
            cause = "the inputs are not a dict"
        elif unknown := [name for name in inputs if name not in names]:
            cause = f"there is no input `{unknown[0]}`"
        elif missing := [name for name in names if name not in inputs]:
            cause = f"the argument `{missing[0]}` is missing"
        else:
            return
        fix = f"give these inputs by name: {', '.join(names)}." if names else "give no inputs."
        raise LaunchError(cause, code="E-ARGUMENT", fix=fix)

    def _by_name(
        self, inputs: Mapping[str, Any], call: Callable[..., Any]
    ) -> dict[str, NDArray[Any]]:
        """Call on copies of the inputs. Gives the written memrefs, and the results."""
        self._check_names(inputs)
        arguments = self.interface.arguments
        values = {
            a.name: np.array(inputs[a.name]) if a.role is Role.INOUT else inputs[a.name]
            for a in arguments
        }
        results = call(*values.values()) or ()
        changed = {a.name: values[a.name] for a in arguments if a.role is Role.INOUT}
        return changed | {f"result{k}": np.asarray(result) for k, result in enumerate(results)}

    def time(self, inputs: Mapping[str, Any] = {}, repeats: int = 5, **sizes: Any) -> float:
        """The median time of a call in seconds, after a warm-up, with its arrays on the device."""
        self._check_names(inputs)

        def once() -> float:
            given = [(a.role is Role.SCALAR, inputs[a.name]) for a in self.interface.arguments]
            values = [x if is_number else DeviceArray.of(x, self.backend) for is_number, x in given]
            with redirect_stdout(StringIO()):
                return self.device.seconds(lambda: self._start(*values, **sizes))

        once()
        return statistics.median(once() for _ in range(max(repeats, 1)))

    def __repr__(self) -> str:
        names = ", ".join(argument.name for argument in self.interface.arguments)
        return f"<{type(self).__name__} {self.interface.name}({names}) on {self.backend}>"


class HostFunction(_Entry):
    """A compiled `func.func`."""

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        """Run it. Memrefs change in place, and its results come back as a tuple.

        A resulting array is NumPy's if all the arguments are, and else a `DeviceArray`.
        """
        return self._invoke(arguments)

    _start = __call__

    def run(self, inputs: Mapping[str, Any] = {}) -> dict[str, NDArray[Any]]:
        """Run on copies of the inputs, given by name. Gives each written memref and each result."""
        return self._by_name(inputs, self)


class GpuKernel(_Entry):
    """A compiled `gpu.func`."""

    def __init__(
        self, module: ModuleOp, op: Any, device: Device[Any], compile: Callable[[ModuleOp], Kernel]
    ) -> None:
        launched = launched_as(module).get(op)
        self.workgroup: Size | None = stated_workgroup(op) or (launched and launched.workgroup)
        """The block size that the IR gives, if it does."""
        self._is_fixed = stated_workgroup(op) is not None
        super().__init__(module, _launcher_of(op), device, compile, symbols.name_of(op), hidden=7)
        if self.workgroup:
            self._program.launchers[op].variant(Specialization(self.workgroup))

    def launch(
        self,
        *arguments: Any,
        grid: Extent | None = None,
        threads: Extent | None = None,
        workgroup: Extent | None = None,
        shared_bytes: int = 0,
    ) -> None:
        """Run in place, on `grid` workgroups, or on the fewest that have `threads` threads."""
        size = self.workgroup
        if workgroup is not None:
            size = size_of(grids.whole_numbers("workgroup", workgroup, 3))
        if size is None or 0 in size or (self._is_fixed and size != self.workgroup):
            cause, fix = "needs a block size", "pass `workgroup=`, or `--workgroup`."
            if self._is_fixed:
                cause = f"has the block size {self.workgroup}, not {size}"
                fix = "leave out `workgroup=`."
            raise LaunchError(f"`{self.interface.name}` {cause}", code="E-GRID", fix=fix)
        if (wanted := grids.requested(size, grid, threads, ())) is None:
            fix = "pass `grid=` or `threads=`; or `--grid` or `--threads`."
            raise LaunchError(f"`{self.interface.name}` needs a grid", code="E-GRID", fix=fix)
        self._invoke(arguments, *wanted.workgroups, *size, shared_bytes)

    _start = launch

    def run(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
        *,
        workgroup: Extent | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Run on copies of the inputs, given by name, and return each written memref."""
        launch = partial(self.launch, grid=grid, threads=threads, workgroup=workgroup)
        return self._by_name(inputs, launch)


def _launcher_of(kernel: Any) -> Operation:
    """A new host function that takes a grid, a block, a shared size, and the kernel's arguments."""
    types, container = [*[INDEX] * 6, i32, *kernel.function_type.inputs], kernel.parent_op()
    b = Builder(InsertPoint.at_end(body := Block(arg_types=types)), kernel.location)
    for ours, theirs in zip(body.args[7:], kernel.body.blocks[0].args, strict=False):
        ours.name_hint = theirs.name_hint
    launch_func(b, kernel, body.args[:6], body.args[7:], body.args[6:7])
    b.insert(func.ReturnOp())
    name = symbols.fresh_name(container.parent_op(), "launch")
    function = func.FuncOp(name, (types, []), Region(body))
    return Builder.before(container).insert(function, kernel.location)


@collecting_rarely()
def compile_upstream(
    module: ModuleOp, entry: str | None, device: Device[Any], compile: Callable[[ModuleOp], Kernel]
) -> HostFunction | GpuKernel:
    """Compile a function or a kernel of a module, which is used up. `compile` takes each kernel."""
    LowerStencilPass().apply(make_context(), module)
    op = symbols.find_entry(module, entry)
    if symbols.is_kernel(op):
        return GpuKernel(module, op, device, compile)
    return HostFunction(module, op, device, compile, symbols.name_of(op))
