"""The reference as a device. Its memory is NumPy's, and a dispatch is over when it returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any, Literal

import numpy as np
from xdsl.ir import Operation, SSAValue

from vyre.backends.device import Executable
from vyre.backends.host import HostDevice
from vyre.backends.reference.buffers import Buffer
from vyre.backends.reference.code import Code
from vyre.backends.reference.engines import Engines, watched_array
from vyre.backends.reference.machine import Machine
from vyre.backends.reference.profiler import Profiler
from vyre.backends.reference.sanitizer import Sanitizer
from vyre.backends.reference.state import Slots, State
from vyre.backends.reference.threads import Batch
from vyre.backends.target import Limits, MemoryKind, Target
from vyre.common.errors import CompileError, DeviceError
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.dialects.interface import Argument
from vyre.dialects.kernel.storage import MOST_PRIVATE_BYTES, bytes_in, check_private_bytes
from vyre.dialects.scalars import SUBGROUP_SIZE, U32, Array, Scalar
from vyre.dialects.syntax import Size
from vyre.passes.analysis.profile import Profile, entered_profiles
from vyre.passes.base import walk

SANITIZER_STEPS = 2_000_000
"""The step budget under the sanitizer, unless another is given."""
BATCH_THREADS = 1 << 16
"""Few enough threads for their values to stay in cache, and enough to hide Python's own cost."""
_PROFILE_THREADS = 1 << 20
_BATCH_BYTES = 1 << 24
_GARBAGE = 0xA5


class ReferenceExecutable(Executable):
    """A function, translated once."""

    resident = U32.highest

    def __init__(
        self,
        function: kernel.FuncOp,
        sanitize: bool | Literal["strict"],
        profile: Profile | None,
        max_steps: int | None,
    ) -> None:
        self._function, self._code, self._sanitize = function, Code(function), sanitize
        self._profiles = [] if profile is None else [profile]
        self._idle_profilers: list[Profiler] = []
        self._max_steps = SANITIZER_STEPS if sanitize and max_steps is None else max_steps
        self._spans_grid = any(map(_spans_grid, walk(function.body)))
        self._watched_array = watched_array(function)
        workgroup_bytes = bytes_in(function, kernel.Space.WORKGROUP)
        if workgroup_bytes > Limits.workgroup_bytes:
            raise DeviceError(
                f"the kernel needs {workgroup_bytes:,} bytes of workgroup memory, and no target "
                f"has more than {Limits.workgroup_bytes:,}",
                code="E-LIMIT",
                fix="use less workgroup memory.",
                place=place_of(function),
            )
        check_private_bytes(function, MOST_PRIVATE_BYTES, "any target")
        private_bytes = bytes_in(function, kernel.Space.PRIVATE) * function.interface.lanes
        self._groups_that_fit = _BATCH_BYTES // max(workgroup_bytes + private_bytes, 1)

    def dispatch(
        self, arguments: Sequence[Any], workgroups: Size, grid: Size | None = None
    ) -> None:
        """Run the workgroups. `grid` is what `id workgroup_count` gives, if it differs."""
        if not (profiles := self._profiles + entered_profiles()):
            self._run_grid(arguments, workgroups, grid or workgroups, None)
            return
        try:
            profiler = self._idle_profilers.pop()
        except IndexError:  # This is the first such dispatch, or another thread has the profiler.
            profiler = Profiler(self._function)
        try:
            self._run_grid(arguments, workgroups, grid or workgroups, profiler)
        finally:
            profiler.report({id(profile): profile for profile in profiles}.values())
            self._idle_profilers.append(profiler)

    def _run_grid(
        self, arguments: Sequence[Any], workgroups: Size, grid: Size, profiler: Profiler | None
    ) -> None:
        interface, total = self._function.interface, math.prod(workgroups)
        threads = BATCH_THREADS if profiler is None else _PROFILE_THREADS
        groups = max(min(threads // interface.lanes, self._groups_that_fit), 1)
        stride = total if self._spans_grid else groups
        sanitizer = None
        if self._sanitize:
            sanitizer = Sanitizer(self._function, strict=self._sanitize == "strict")
        quiet = copy_context()  # an interrupt could leave `np.errstate` in force for the caller
        quiet.run(np.seterr, all="ignore")
        try:
            with ExitStack() as cleanup:
                slots = quiet.run(self._bind, arguments, cleanup)
                for first in range(0, total, stride):
                    groups = min(stride, total - first)
                    batch = Batch(interface.workgroup, workgroups, grid, first, groups)
                    quiet.run(self._run, batch, slots, sanitizer, profiler)
        except MemoryError:
            raise DeviceError(
                f"the host has too little memory to run {min(stride, total):,} workgroups at once",
                code="E-LIMIT",
                fix="launch a smaller grid, or use a GPU backend.",
            ) from None

    def _bind(self, arguments: Sequence[Any], cleanup: ExitStack) -> Slots:
        slots = list(self._code.slots)
        for value, given in zip(self._function.body.args, arguments, strict=True):
            if isinstance(value.type, kernel.BufferType):
                argument = self._function.argument_of(value)
                given = np.zeros(0, np.uint8) if argument.tensor else given
                data = _elements(given, argument, value.type.data, cleanup)
                slots[value.index] = Buffer(argument.name, data, len(data))
            else:
                scalar = Scalar.of(value)
                slots[value.index] = self._code.scalar(scalar, scalar.encode(given))
        return slots

    def _run(
        self, batch: Batch, slots: Slots, sanitizer: Sanitizer | None, profiler: Profiler | None
    ) -> None:
        for slot, op in self._code.allocs.items():
            element, space, count = op.layout
            is_private = space is kernel.Space.PRIVATE
            owners = batch.size if is_private else batch.groups
            data: Array = np.zeros(owners * count, element.dtype)
            if op.uninitialized is not None:
                data.view(np.uint8).fill(_GARBAGE)
            slots[slot] = Buffer(op.label.data, data, count, not is_private, is_private)
        if sanitizer is not None:
            sanitizer.begin(batch)
        code = self._code if profiler is None else profiler.code
        state = State(batch, sanitizer)
        if self._watched_array is not None:
            state.engines = Engines(
                batch, slots[self._slot_of(self._watched_array)], self._function, slots
            )
        Machine(code, slots, state, profiler, self._max_steps).run()
        if state.engines is not None:
            state.engines.finish()

    def _slot_of(self, array: SSAValue) -> int:
        return next(slot for slot, op in self._code.allocs.items() if op.result is array)


def _elements(
    memory: Array, argument: Argument, layout: kernel.Layout, cleanup: ExitStack
) -> Array:
    """The memory as whole elements. Where a pass packed smaller ones, the last word is padded."""
    dtype = layout.element.dtype
    ragged = len(memory) % dtype.itemsize
    if not ragged or argument.bits >= layout.element.bits:
        return memory[: len(memory) - ragged].view(dtype)
    padded = np.pad(memory, (0, dtype.itemsize - ragged))
    if layout.space is not kernel.Space.READ:
        cleanup.callback(np.copyto, memory, padded[: len(memory)])
    return padded.view(dtype)


def _spans_grid(op: Operation) -> bool:
    """Whether the op needs all workgroups to run together."""
    if type(op) is kernel.AssumeUniformOp:
        return op.scope.data is Scope.GRID
    return type(op) is kernel.GridSyncOp


class ReferenceDevice(HostDevice):
    """The host. Its limits are the widest that any target has."""

    def __init__(self) -> None:
        super().__init__("NumPy", make_target())

    def load(
        self,
        code: Operation,
        *,
        sanitize: bool | Literal["strict"] = False,
        profile: Profile | None = None,
        max_steps: int | None = None,
    ) -> ReferenceExecutable:
        """Load a function. Each dispatch adds to `profile`; `max_steps` bounds its loops."""
        if not isinstance(code, kernel.FuncOp):
            raise CompileError(
                f"the reference runs a `vyre.kernel.func`, not a `{code.name}`",
                code="E-UNSUPPORTED",
                fix="lower the program, and leave conversion out of the pipeline.",
                place=place_of(code),
            )
        return ReferenceExecutable(code, sanitize, profile, max_steps)


def make_target() -> Target:
    return Target(
        "reference",
        memory=MemoryKind.HOST,
        subgroup_width=SUBGROUP_SIZE,
        fused_fma=True,
        subnormals=True,
    )


def open_device() -> ReferenceDevice:
    return ReferenceDevice()
