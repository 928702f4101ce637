"""From a program to a kernel that is loaded on a device."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre.backends.conversion import ConversionPass
from vyre.backends.device import Device
from vyre.common.errors import InputError, collect_warnings, warn_caller
from vyre.dialects.kernel import FuncOp, ObjectOp
from vyre.dialects.symbols import entry_of
from vyre.dialects.tile import TileOp
from vyre.dialects.verifier import verify
from vyre.passes.arrays.lower import LowerArraysPass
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


def compile_locally(
    module: ModuleOp,
    backend: str,
    opt_level: int = 2,
    pipeline: Pipeline | None = None,
    fast_math: bool = False,
    watches: Mapping[str, Any] = {},
    cache: bool = True,
    debuginfo: bool = False,
    *,
    distributed: bool = False,
) -> Kernel:
    """This process's part of `vyre.compile`. `watches` are the options of the reference."""
    if watches and backend not in ("auto", "reference"):
        raise InputError(
            f"`{next(iter(watches))}` works on the reference, not on {backend}",
            code="E-OPTION",
            fix='use the backend "reference".',
        )
    device = get_device("reference" if watches else backend)
    if pipeline is None:
        level = 0 if watches.keys() & {"sanitize", "profile"} else opt_level
        pipeline = Pipeline.default(device.backend, level, fast_math=fast_math)
    pipeline = pipeline.for_device(device, distributed=distributed, watches=watches)
    if debuginfo:
        pipeline = pipeline.configured(ConversionPass, debuginfo=True)  # type: ignore[type-abstract]
    if "sanitize" in watches:
        pipeline = pipeline.configured(LowerPass, check_lists=True)
        pipeline = pipeline.configured(LowerArraysPass, keep_axes=True)
    # A user's pass may depend on anything, and so may one that reads a file.
    is_pure = all(is_built_in(type(s)) and not hasattr(s, "file") for s in with_inserted(pipeline))
    cache &= is_pure and not watches
    coarsens = any(isinstance(step, OptimizePass) and step.coarsen for step in pipeline)
    if may_coarsen := coarsens and pipeline.backend is not None:
        pipeline = pipeline.configured(OptimizePass, coarsen=False)
    compiler = _Compiler(device, watches, cache)
    may_defer = is_pure and not (distributed or device.target.interprets)
    if may_defer and _lays_out_tiles(module, pipeline):
        return compiler.tile_kernel(module, pipeline, may_coarsen)
    return compiler.kernel(_Source(module), pipeline, may_coarsen=may_coarsen)


def _lays_out_tiles(module: ModuleOp, pipeline: Pipeline) -> bool:
    lowers = LowerArraysPass() in pipeline and LowerTilesPass.name in pipeline.names
    return lowers and any(isinstance(op, TileOp) for op in module.walk())


def _run_passes(passes: list[ModulePass], module: ModuleOp) -> bool:
    """Whether they warned. A warning points at the caller's line."""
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
    is_kept: bool = False
    """Whether this is our own copy of a valid module, from which variants are compiled."""


@dataclass(frozen=True)
class _Compiler:
    """Makes a kernel, and later its variants, with the same options."""

    device: Device[Any]
    watches: Mapping[str, Any]
    caches: bool

    @collecting_rarely()
    def kernel(self, source: _Source, pipeline: Pipeline, *, may_coarsen: bool = False) -> Kernel:
        key = None
        if self.caches:
            if not source.fingerprint:
                source = source._replace(fingerprint=disk.fingerprint(source.module))
            called = registered_functions(source.module)
            key = disk.key_of(called, source.fingerprint, pipeline, may_coarsen)
            if (known := _kernels.get(key)) is not None:
                return known
        code: ObjectOp | FuncOp | None = None
        if key is not None and not self.device.target.interprets:
            code = disk.fetch(key)
        if code is None:
            code, has_warned = self._run(source, pipeline)
            key = None if has_warned else key  # so that the warning is given again next time
            if key is not None and isinstance(code, ObjectOp):
                disk.publish(key, code)
        made = self._loaded(code, source, pipeline, may_coarsen)
        if key is not None:
            made = _kernels.setdefault(key, made)  # another thread may have been first
            if len(_kernels) > _MOST_KERNELS_KEPT:
                _kernels.popitem(last=False)
        return made

    @collecting_rarely()
    def tile_kernel(self, module: ModuleOp, pipeline: Pipeline, may_coarsen: bool) -> Kernel:
        """Run only the passes that check and allocate tiles, and leave the rest to a launch."""
        verify(module)
        source = _Source(module.clone(), is_kept=True)
        general = functools.partial(self.kernel, source, pipeline, may_coarsen=may_coarsen)
        *before, tiles = list(pipeline)[: pipeline.names.index(LowerTilesPass.name) + 1]
        assert isinstance(tiles, LowerTilesPass)
        _run_passes([*before, *tiles.steps()[:-1]], allocated := copy_module(module))
        declared = cast(FuncOp, entry_of(allocated)).interface
        if not declared.is_strided:
            return general()
        recipe = functools.partial(self._recipe, source.module, pipeline, may_coarsen)
        lay_out = functools.partial(self._laid_out, source, pipeline, may_coarsen)
        return TileKernel(self.device, declared, general, recipe, lay_out)

    def _laid_out(
        self, source: _Source, pipeline: Pipeline, may_coarsen: bool, layout: Layout
    ) -> VariantTree:
        fitted = pipeline.configured(LowerArraysPass, **layout._asdict())
        return self.kernel(source, fitted, may_coarsen=may_coarsen).variants

    def _run(self, source: _Source, pipeline: Pipeline) -> tuple[ObjectOp | FuncOp, bool]:
        if not source.is_kept:
            verify(source.module)
        module = copy_module(source.module)
        # A conversion has guarded the threads already, and so has the optimiser.
        has_warned = _run_passes([*pipeline, GuardThreadsPass()], module)
        verify(module)
        return code_of(module, self.device.backend), has_warned

    def _loaded(
        self, code: ObjectOp | FuncOp, source: _Source, pipeline: Pipeline, may_coarsen: bool
    ) -> Kernel:
        """The kernel, with the means to compile its variants from the same module."""
        interface, module = code.interface, source.module
        options = {"cache": self.caches} if self.device.caches_objects else self.watches
        applies = {
            Variant.COARSE: may_coarsen and interface.least_grid > 0,
            Variant.SPLIT: interface.cooperative,
            Variant.SCALAR: any(argument.alignment for argument in interface.arguments),
        }
        narrows = interface.narrows and any(isinstance(s, ConversionPass) for s in pipeline)
        narrows &= any(isinstance(step, OptimizePass) and step.level > 0 for step in pipeline)
        narrows &= not interface.tiles  # Only their origins are wide, which costs next to nothing.
        lays_out = interface.is_strided and not self.watches and LowerArraysPass() in pipeline
        has_variants = narrows or lays_out or any(applies.values())
        if not has_variants or any(type(op) is ObjectOp for op in module.ops):
            alone = Pipeline().for_device(self.device)
            recipe = lambda: self._recipe(ModuleOp([code.clone()]), alone, False)  # noqa: E731
            return Kernel(self.device, code, options, recipe)
        if not source.is_kept:  # The caller may go on to change theirs.
            source = _Source(module.clone(), source.fingerprint, is_kept=True)

        def compiled(variant: Variant) -> VariantTree:
            return self.kernel(source, _PIPELINE_FOR[variant](pipeline)).variants

        def specialized(sizes: tuple[int, ...]) -> VariantTree:
            sized = pipeline.configured(OptimizePass, sizes=sizes)
            return self.kernel(source, sized, may_coarsen=may_coarsen).variants

        laid_out = functools.partial(self._laid_out, source, pipeline, may_coarsen)
        variants = {
            variant: functools.cache(functools.partial(compiled, variant))
            for variant in applies
            if applies[variant]
        }
        recipe = functools.partial(self._recipe, source.module, pipeline, may_coarsen)
        makers = specialized if narrows else None, laid_out if lays_out else None
        return Kernel(self.device, code, options, recipe, variants, *makers)

    def _recipe(self, module: ModuleOp, pipeline: Pipeline, may_coarsen: bool) -> tuple[Any, ...]:
        """What `pickle` stores of a kernel."""
        options = self.watches, self.caches, pipeline, may_coarsen
        return _restore, (to_text(module), self.device.backend, *options)


def _restore(
    text: str,
    backend: str,
    watches: Mapping[str, Any],
    caches: bool,
    pipeline: Pipeline,
    may_coarsen: bool,
) -> Kernel:
    compiler = _Compiler(get_device(backend), watches, caches)
    return compiler.kernel(_Source(from_text(text)), pipeline, may_coarsen=may_coarsen)
