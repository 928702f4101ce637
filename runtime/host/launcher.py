"""Launching a `gpu.func`: choosing its specialisation, and taking its memrefs apart."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from xdsl.dialects.builtin import MemRefType, ModuleOp, i1

from vyre.common.errors import LaunchError
from vyre.dialects.syntax import Size
from vyre.passes.upstream.aliasing import is_written
from vyre.passes.upstream.contractions import TILE_SIZES
from vyre.passes.upstream.to_kernel.descriptors import StaticLayout
from vyre.passes.upstream.to_kernel.driver import convert_kernel
from vyre.passes.upstream.to_kernel.func import Slot, Specialization, slots_of
from vyre.runtime.host.memory import MemRef
from vyre.runtime.launch.kernel import Kernel

_LARGEST_STORED_SPLAT = 4 << 20
"""In bytes. A larger constant whose elements are all equal becomes a number in the kernel."""
_CONVERTING = threading.Lock()
"""Held by a conversion, which puts a temporary op into the shared module."""


class Launcher:
    """A `gpu.func`, which is compiled once for each specialisation that launches need."""

    def __init__(self, op: Any, name: str, compile: Callable[[ModuleOp], Kernel]) -> None:
        self.op, self.name, self._compile = op, name, compile
        self.types = op.function_type.inputs.data
        self._offsets = {
            k: StaticLayout.of(x).offset
            for k, x in enumerate(self.types)
            if isinstance(x, MemRefType)
        }
        self._written = {k for k in self._offsets if is_written(op.body.block.args[k])}
        tiled = [x for x in op.body.block.ops if TILE_SIZES in x.attributes]
        self.has_tiles = bool(tiled)
        """Whether it is compiled for the alignment of its memrefs, and so at its first launch."""
        self._in_tiles = [
            k
            for k in self._offsets
            if all(x.operation in tiled for x in op.body.block.args[k].uses)
        ]
        self.variants: dict[Specialization, tuple[Kernel, list[Callable[[Any], Any]]]] = {}
        """Each compiled kernel, with what gives each of its arguments."""

    def converted(self, specialization: Specialization) -> ModuleOp:
        with _CONVERTING:
            return ModuleOp([convert_kernel(self.op, self.name, specialization)])

    def variant(self, specialization: Specialization) -> tuple[Kernel, list[Callable[[Any], Any]]]:
        if (known := self.variants.get(specialization)) is None:
            workgroup, shared_bytes = specialization.workgroup, specialization.shared_bytes
            if min(workgroup) < 1:
                cause = f"`{self.name}` is launched with blocks of {workgroup} threads"
                raise LaunchError(cause, code="E-GRID", fix="give each axis at least one.")
            if not isinstance(shared_bytes, Integral) or shared_bytes < 0:
                cause = f"`{self.name}` is launched with {shared_bytes!r} bytes of shared memory"
                raise LaunchError(cause, code="E-GRID", fix="give a whole number from 0.")
            slots = slots_of(self.types, specialization)
            getters = [self._getter(slot, specialization) for slot in slots]
            kernel = self._compile(self.converted(specialization))
            known = self.variants[specialization] = kernel, getters
        return known

    def _getter(self, slot: Slot, specialization: Specialization) -> Callable[[Any], Any]:
        """The function that picks one of the kernel's arguments out of the launch's operands."""
        k, part, axis = slot
        if part == "buffer" and any(k == splat[0] for splat in specialization.splats):
            return lambda xs: MemRef.new(
                xs[k].buffer.allocation.device, xs[k].buffer.dtype, None, ()
            ).buffer.on_device(False)
        group = {k, *(j for j, first in specialization.aliases if first == k)}
        writes = not group.isdisjoint(self._written)
        getters: dict[str, Callable[[Any], Any]] = {
            "value": (lambda xs: bool(xs[k])) if self.types[k] == i1 else lambda xs: xs[k],
            "element": lambda xs: xs[k][axis],
            "buffer": lambda xs: xs[k].buffer.on_device(writes),
            "offset": lambda xs: xs[k].offset,
            "extent": lambda xs: xs[k].extents[axis],
            "stride": lambda xs: xs[k].strides[axis],
        }
        return getters[part]

    def _stays_splat(self, k: int, arguments: Sequence[Any]) -> bool:
        """Whether a memref holds one repeated value, which the launch does not write."""
        allocation = arguments[k].buffer.allocation
        is_splat = allocation.is_untouched and allocation.fill is not None and not self.has_tiles
        return is_splat and all(
            arguments[j].buffer.allocation is not allocation for j in self._written
        )

    def _with_rows(self, known: Specialization, arguments: Sequence[MemRef]) -> Specialization:
        rows = {k: arguments[k].rows() for k in self._in_tiles}
        aligned, whole = (tuple(k for k in rows if rows[k][j]) for j in range(2))
        return known._replace(aligned_rows=aligned, whole_rows=whole)

    def launch(
        self, grid: Size, workgroup: Size, shared_bytes: int, arguments: Sequence[Any]
    ) -> None:
        firsts, aliases, shifted, splats = dict[Any, int](), [], [], []
        for k, offset in self._offsets.items():
            buffer, actual, _, _ = arguments[k]
            allocation = buffer.allocation
            if (first := firsts.setdefault((allocation, buffer.dtype), k)) != k:
                aliases.append((k, first))
            elif allocation.nbytes > _LARGEST_STORED_SPLAT and self._stays_splat(k, arguments):
                splats.append((k, int(allocation.fill[0]), buffer.count))
            if actual != offset and offset is not None:
                shifted.append(k)
        known = Specialization(
            workgroup, shared_bytes, tuple(aliases), tuple(shifted), tuple(splats)
        )
        kernel, getters = self.variant(
            self._with_rows(known, arguments) if self.has_tiles else known
        )
        if 0 not in grid:
            kernel.launch(*[get(arguments) for get in getters], grid=grid)
