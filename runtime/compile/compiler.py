"""From a program to a kernel that is loaded on a device."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre.backends.conversion import ConversionPass
from vyre.backends.device import Device
from vyre.common.errors import InputError, collect_warnings, warn_caller
from vyre.dialects.kernel import FuncOp, ObjectOp
from vyre.dialects.kernel.arrays import StridedMetadataOp
from vyre.dialects.symbols import entry_of
from vyre.dialects.tile import TileOp
from vyre.dialects.verifier import verify
from vyre.passes.arrays.lower import LowerArraysPass
from vyre.passes.base import walk
from vyre.passes.cloning import copy_module
from vyre.passes.grid_sync.resolve import ResolveGridSyncPass
from vyre.passes.legalize.threads import GuardThreadsPass
from vyre.passes.legalize.vectors import SplitVectorsPass
from vyre.passes.lower.calls import registered_functions
from vyre.passes.lower.lower import LowerPass
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.tile.lower import LowerTilesPass
from vyre.runtime.compile import cache as disk
from vyre.runtime.compile.garbage import collecting_rarely
from vyre.runtime.compile.pass_manager import is_built_in, run_passes, with_inserted
from vyre.runtime.compile.pickling import from_text, to_text
from vyre.runtime.compile.pipeline import Pipeline, code_of
from vyre.runtime.devices import get_device
from vyre.runtime.launch.kernel import Kernel, TileKernel
from vyre.runtime.launch.layouts import Layout
from vyre.runtime.launch.variants import Variant, VariantTree

_MOST_KERNELS_KEPT = 256
_kernels: OrderedDict[str, Kernel] = OrderedDict()


def _has_strided_tiles(module: ModuleOp) -> bool:
    kinds = set(map(type, walk(module.body.block)))
    return StridedMetadataOp in kinds and any(issubclass(kind, TileOp) for kind in kinds)


def _run_passes(passes: list[ModulePass], module: ModuleOp) -> bool:
    """Run passes, and return whether they warned. A warning points at the caller's line."""
    caught = collect_warnings(lambda: run_passes(passes, module))
    for warning in caught:
        warn_caller(warning)
    return bool(caught)


def _without_vectors(pipeline: Pipeline) -> Pipeline:
    scalar = pipeline.configured(OptimizePass, vectors=False)
    return scalar.insert_before(ResolveGridSyncPass.name, SplitVectorsPass())


_PIPELINE_FOR: dict[Variant, Callable[[Pipeline], Pipeline]] = {
    Variant.COARSE: lambda pipeline: pipeline.configured(OptimizePass, coarsen=True),
    Variant.SPLIT: lambda pipeline: pipeline.configured(ResolveGridSyncPass, cooperative=False),
    Variant.SCALAR: _without_vectors,
}


class _Source(NamedTuple):
    module: ModuleOp
    fingerprint: str = ""
    """Known once the cache has been asked."""
    is_copy: bool = False
    """Whether this is our own copy of a valid module, from which variants are compiled."""


@dataclass(frozen=True)
class Compiler:
    """Compiles kernels in this process, for one device and with one pipeline."""

    device: Device[Any]
    pipeline: Pipeline
    reference_options: Mapping[str, Any]
    """Those of `sanitize`, `profile` and `max_steps` that are given."""
    caches: bool
    may_coarsen: bool
    """Whether coarsening was taken out of the pipeline, to be compiled as a variant."""
    defers_tiles: bool = False
    """Whether a tile kernel with strided arrays is finished only at a launch."""

    @staticmethod
    def of(
        backend: str,
        opt_level: int = 2,
        pipeline: Pipeline | None = None,
        *,
        fast_math: bool = False,
        debuginfo: bool = False,
        cache: bool = True,
        distributed: bool = False,
        **reference_options: Any,
    ) -> Compiler:
        """The compiler for the options of `vyre.compile`."""
        if reference_options and backend not in ("auto", "reference"):
            raise InputError(
                f"`{next(iter(reference_options))}` works on the reference, not on {backend}",
                code="E-OPTION",
                fix='use the backend "reference".',
            )
        device = get_device("reference" if reference_options else backend)
        sanitize, profile = "sanitize" in reference_options, "profile" in reference_options
        if pipeline is None:
            level = 0 if sanitize or profile else opt_level
            pipeline = Pipeline.default(device.backend, level, fast_math=fast_math)
        pipeline = pipeline.for_device(
            device, distributed=distributed, sanitize=sanitize, profile=profile
        )
        if debuginfo:
            pipeline = pipeline.configured(ConversionPass, debuginfo=True)  # type: ignore[type-abstract]
        if sanitize:
            pipeline = pipeline.configured(LowerPass, check_lists=True)
            pipeline = pipeline.configured(LowerArraysPass, keep_axes=True)
        # A user's pass may depend on anything, and so may one that reads a file.
        steps = with_inserted(pipeline)
        is_pure = all(is_built_in(type(step)) and not hasattr(step, "file") for step in steps)
        coarsens = any(isinstance(step, OptimizePass) and step.coarsen for step in pipeline)
        if may_coarsen := coarsens and pipeline.backend is not None:
            pipeline = pipeline.configured(OptimizePass, coarsen=False)
        lowers_tiles = LowerArraysPass() in pipeline and LowerTilesPass.name in pipeline.names
        defers_tiles = is_pure and lowers_tiles and not (distributed or device.target.interprets)
        caches = cache and is_pure and not reference_options
        return Compiler(device, pipeline, reference_options, caches, may_coarsen, defers_tiles)

    @collecting_rarely()
    def compile(self, module: ModuleOp) -> Kernel:
        """The kernel of a module, which is left as it was."""
        if self.defers_tiles and _has_strided_tiles(module):
            return self._tile_kernel(module)
        return self._kernel(_Source(module))

    @collecting_rarely()
    def _kernel(self, source: _Source) -> Kernel:
        key = None
        if self.caches:
            if not source.fingerprint:
                source = source._replace(fingerprint=disk.fingerprint(source.module))
            called = registered_functions(source.module)
            key = disk.key_of(called, source.fingerprint, self.pipeline, self.may_coarsen)
            if (known := _kernels.get(key)) is not None:
                return known
        code: ObjectOp | FuncOp | None = None
        if key is not None and not self.device.target.interprets:
            code = disk.fetch(key)
        if code is None:
            code, has_warned = self._run(source)
            key = None if has_warned else key  # so that the warning is given again next time
            if key is not None and isinstance(code, ObjectOp):
                disk.publish(key, code)
        made = self._load(code, source)
        if key is not None:
            made = _kernels.setdefault(key, made)  # another thread may have been first
            if len(_kernels) > _MOST_KERNELS_KEPT:
                _kernels.popitem(last=False)
        return made

    def _tile_kernel(self, module: ModuleOp) -> Kernel:
        """Run only the passes that check and allocate tiles, and leave the rest to a launch."""
        verify(module)
        source = _Source(module.clone(), is_copy=True)
        *before, tiles = self.pipeline.passes[: self.pipeline.names.index(LowerTilesPass.name) + 1]
        assert isinstance(tiles, LowerTilesPass)
        _run_passes([*before, *tiles.steps()[:-1]], allocated := copy_module(module))
        declared = cast(FuncOp, entry_of(allocated)).interface
        general, recipe = partial(self._kernel, source), partial(self._recipe, source.module)
        return TileKernel(self.device, declared, general, recipe, partial(self._laid_out, source))

    def _run(self, source: _Source) -> tuple[ObjectOp | FuncOp, bool]:
        """The code that the pipeline makes, and whether a pass warned."""
        if not source.is_copy:
            verify(source.module)
        module = copy_module(source.module)
        # The guard adds nothing if the optimiser or a conversion has run.
        has_warned = _run_passes([*self.pipeline, GuardThreadsPass()], module)
        verify(module)
        return code_of(module, self.device.backend), has_warned

    def _load(self, code: ObjectOp | FuncOp, source: _Source) -> Kernel:
        """The kernel, with the means to compile its variants from the same module."""
        interface, module, pipeline = code.interface, source.module, self.pipeline
        options = {"cache": self.caches} if self.device.caches_objects else self.reference_options
        applies = {
            Variant.COARSE: self.may_coarsen and interface.least_grid > 0,
            Variant.SPLIT: interface.cooperative,
            Variant.SCALAR: any(argument.alignment for argument in interface.arguments),
        }
        narrows = interface.narrows and any(isinstance(s, ConversionPass) for s in pipeline)
        narrows &= any(isinstance(step, OptimizePass) and step.level > 0 for step in pipeline)
        narrows &= not interface.tiles  # Only their origins are wide, which costs next to nothing.
        lays_out = interface.is_strided and not self.reference_options
        lays_out = lays_out and LowerArraysPass() in pipeline
        has_variants = narrows or lays_out or any(applies.values())
        if not has_variants or any(type(op) is ObjectOp for op in module.ops):

            def recipe() -> tuple[Any, ...]:
                empty = Pipeline().for_device(self.device)
                loader = replace(self, pipeline=empty, may_coarsen=False)
                return loader._recipe(ModuleOp([code.clone()]))

            return Kernel(self.device, code, options, recipe)
        if not source.is_copy:  # The caller may go on to change theirs.
            source = _Source(module.clone(), source.fingerprint, is_copy=True)
        return Kernel(
            self.device,
            code,
            options,
            partial(self._recipe, source.module),
            {x: functools.cache(partial(self._variant, source, x)) for x in applies if applies[x]},
            partial(self._narrowed, source) if narrows else None,
            partial(self._laid_out, source) if lays_out else None,
        )

    def _variant(self, source: _Source, variant: Variant) -> VariantTree:
        pipeline = _PIPELINE_FOR[variant](self.pipeline)
        return replace(self, pipeline=pipeline, may_coarsen=False)._kernel(source).variants

    def _narrowed(self, source: _Source, sizes: tuple[int, ...]) -> VariantTree:
        pipeline = self.pipeline.configured(OptimizePass, sizes=sizes)
        return replace(self, pipeline=pipeline)._kernel(source).variants

    def _laid_out(self, source: _Source, layout: Layout) -> VariantTree:
        pipeline = self.pipeline.configured(LowerArraysPass, **layout._asdict())
        return replace(self, pipeline=pipeline)._kernel(source).variants

    def _recipe(self, module: ModuleOp) -> tuple[Any, ...]:
        """What `pickle` stores of a kernel."""
        options = self.pipeline, self.reference_options, self.caches, self.may_coarsen
        return _restore, (to_text(module), self.device.backend, *options)


def _restore(text: str, backend: str, *options: Any) -> Kernel:
    return Compiler(get_device(backend), *options)._kernel(_Source(from_text(text)))
