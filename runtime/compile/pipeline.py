"""Pipelines: the passes between a program and a target, as a value that users can edit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from vyre.backends.conversion import ConversionPass
from vyre.backends.device import Device
from vyre.backends.registry import check_backend, target_of
from vyre.backends.target import Limits, Target
from vyre.common.errors import CompileError, InputError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.scalars import SUBGROUP_SIZE
from vyre.dialects.symbols import entry_of
from vyre.passes.analysis.uniformity.barriers import CheckBarriersPass
from vyre.passes.grid_sync.resolve import ResolveGridSyncPass
from vyre.passes.legalize.fast_math import FastMathPass
from vyre.passes.lower.lower import LowerPass
from vyre.passes.lowering import lowering
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.optimize.schedule import Edit, Position, name_of
from vyre.passes.tile.lower import LowerTilesPass
from vyre.runtime.compile.pass_manager import PatternPass, is_built_in, run_passes
from vyre.runtime.devices import get_device

Step: TypeAlias = ModulePass | RewritePattern


def _as_pass(step: Step) -> ModulePass:
    if isinstance(step, ModulePass):
        return step
    if isinstance(step, RewritePattern):
        return PatternPass(step)
    raise InputError(
        f"a pipeline holds passes and rewrite patterns, not {step!r}",
        code="E-PIPELINE",
        fix="give an instance of an xDSL `ModulePass` or `RewritePattern`, such as `MyPass()`.",
    )


def _options_of(step: ModulePass) -> dict[str, Any]:
    return {option.name: getattr(step, option.name) for option in fields(step)}


def _with_options(step: ModulePass, options: dict[str, Any]) -> ModulePass:
    """The pass with these options. `dataclasses.replace` would lose a subclass's own state."""
    if unknown := sorted(options.keys() - _options_of(step).keys()):
        raise InputError(
            f"the pass `{name_of(step)}` has no option `{unknown[0]}`",
            code="E-PIPELINE",
            fix="see `vyre-opt --list-passes`.",
        )
    if all(getattr(step, name) == value for name, value in options.items()):
        return step
    changed = copy(step)
    vars(changed).update(options)
    return changed


def _labels_in(step: ModulePass) -> list[str]:
    return step.schedule().labels() if isinstance(step, OptimizePass) else []


def _optimizer_options(target: Target) -> dict[str, Any]:
    has_subgroups = target.is_gpu and target.subgroup_width == SUBGROUP_SIZE
    return {"gpu": target.is_gpu, "subgroups": has_subgroups, "vectors": target.vectors}


def _tile_options(target: Target, conversion: ModulePass | None) -> dict[str, Any]:
    """The options of `vyre-lower-tiles`. A target with no device leaves `memory` to the pass."""
    sm, limits = getattr(conversion, "sm", 0), target.limits
    sm = sm if sm == 90 and "sm_90a" in target.features else min(sm, 89)  # only sm_90a has `wgmma`
    return {
        "keep": conversion is None,
        "sm": sm,
        "subgroups": _optimizer_options(target)["subgroups"],
        "fma": target.fused_fma,
        "lanes": min(limits.lanes, limits.workgroup[0]),
        "memory": 0 if limits == Limits() else limits.workgroup_bytes,
    }


@dataclass(frozen=True, init=False)
class Pipeline:
    """A sequence of xDSL passes. Each edit gives a new pipeline.

    Compiling adds lowering and conversion if the pipeline lacks them, and gives the options that
    were left at their defaults the device's values. It undoes no edit.

    An edit names a pass, or else a step of `vyre-optimize`: `"vyre-dce"` for each time that it
    runs, `"vyre-dce#3"` for one of its `places`. What is put at a step runs at least once, on
    every device, even where the step itself does not.
    """

    passes: tuple[ModulePass, ...]
    backend: str | None
    """The backend that a default pipeline was made for. Its passes follow the device."""
    _configured: tuple[tuple[type[ModulePass], str], ...] = field(repr=False)
    """The options that `configured` has set, which may have been set to their defaults."""

    def __init__(self, passes: Iterable[Step] = (), backend: str | None = None) -> None:
        vars(self).update(passes=tuple(map(_as_pass, passes)), backend=backend, _configured=())

    def _edited(self, passes: Iterable[Step], **changes: Any) -> Pipeline:
        edited = copy(self)
        vars(edited).update(passes=tuple(map(_as_pass, passes)), **changes)
        return edited

    @staticmethod
    def default(
        backend: str | Target = "auto", opt_level: int = 2, *, fast_math: bool = False
    ) -> Pipeline:
        """What `vyre.compile` runs. It needs no device, unless the backend is `"auto"`."""
        backend = get_device().backend if backend == "auto" else backend
        target = backend if isinstance(backend, Target) else target_of(check_backend(backend))
        if opt_level not in (0, 1, 2):
            raise InputError(
                f"there is no optimisation level {opt_level!r}",
                code="E-OPTION",
                fix="use 0, 1 or 2.",
            )
        passes: list[ModulePass] = [*lowering(), CheckBarriersPass()]
        passes.append(LowerTilesPass(**_tile_options(target, target.conversion)))
        if fast_math:
            passes.append(FastMathPass())
        if opt_level:
            passes.append(OptimizePass(level=opt_level, **_optimizer_options(target)))
        if target.conversion is not None:
            passes += [ResolveGridSyncPass(cooperative=target.cooperative), target.conversion]
        return Pipeline(passes, target.backend)

    def __iter__(self) -> Iterator[ModulePass]:
        return iter(self.passes)

    @property
    def names(self) -> list[str]:
        """The name of each pass, in order."""
        return [name_of(step) for step in self.passes]

    @property
    def places(self) -> list[str]:
        """All that an edit can name, in order: each pass, and the steps of `vyre-optimize`."""
        return [label for step in self for label in (name_of(step), *_labels_in(step))]

    def split_at_lowering(self) -> tuple[Pipeline, Pipeline]:
        """The passes that are for a whole upstream program, and those for each of its kernels."""
        lowered = [step.name for step in lowering()]

        def is_for_kernels(step: ModulePass) -> bool:
            is_upstream = type(step).__module__.startswith("vyre.passes.upstream.")
            return step.name in lowered or (is_built_in(type(step)) and not is_upstream)

        at = [*map(is_for_kernels, self), True].index(True)
        return Pipeline(self.passes[:at]), self._edited(self.passes[at:])

    def _splice(self, position: Position, name: str, steps: Iterable[Step]) -> Pipeline:
        passes, new = list(self.passes), tuple(map(_as_pass, steps))
        if name in self.names:
            at = self.names.index(name)
            passes[at + (position == "after") : at + (position != "before")] = new
            return self._edited(passes)
        for at, step in enumerate(passes):
            if isinstance(step, OptimizePass) and step.schedule().find(name):
                edits = (*step.edits, Edit(position, name, new))
                passes[at] = _with_options(step, {"edits": edits})
                return self._edited(passes)
        names = dict.fromkeys(label.partition("#")[0] for label in self.places)
        wanted = str(name).partition("#")[0]
        numbered = [label for label in self.places if label.partition("#")[0] == wanted]
        raise InputError(
            f"the pipeline has no pass named {name!r}",
            code="E-PIPELINE",
            fix=f"name one of {', '.join(numbered or names)}.",
        )

    def insert_before(self, name: str, *steps: Step) -> Pipeline:
        """With these passes or patterns just before the named pass."""
        return self._splice("before", name, steps)

    def insert_after(self, name: str, *steps: Step) -> Pipeline:
        """With these passes or patterns just after the named pass."""
        return self._splice("after", name, steps)

    def replace(self, name: str, *steps: Step) -> Pipeline:
        """With these in place of the named pass; given none, without it."""
        return self._splice("instead", name, steps)

    def configured(self, kind: type[ModulePass], **options: Any) -> Pipeline:
        """With these options set on each pass of one class, whatever the device."""

        def changed(step: ModulePass) -> ModulePass:
            if isinstance(step, OptimizePass) and step.edits:
                edits = (e._replace(passes=tuple(map(changed, e.passes))) for e in step.edits)
                vars(step := copy(step)).update(edits=tuple(edits))
            return _with_options(step, options) if isinstance(step, kind) else step

        chosen = (*self._configured, *((kind, name) for name in options))
        return self._edited(map(changed, self.passes), _configured=chosen)

    def for_device(
        self,
        device: Device[Any],
        *,
        distributed: bool = False,
        sanitize: bool = False,
        profile: bool = False,
    ) -> Pipeline:
        """This pipeline, ending in what the device loads. If `distributed`, collectives stay.

        The reference gets the IR that the pipeline's own backend would print, unless it is to
        `sanitize`: guards would hide what that looks for. To `profile`, any conversion will do.
        """
        target = device.target
        simulates = target.interprets and not sanitize
        passes = [self._fitted(step, target, simulates) for step in self]
        converts = [isinstance(step, ConversionPass) and step.emit for step in passes]
        at = converts.index(True) if any(converts) else len(converts)
        given = cast("ConversionPass", passes[at]) if any(converts) else None
        conversion = None if profile else self._conversion(given, target)
        if simulates and given is not None:
            conversion = _with_options(given, {"emit": False})
        legalizing = next((x for x in passes if isinstance(x, ConversionPass) and not x.emit), None)
        passes = [self._for_tiles(x, target, conversion or legalizing, simulates) for x in passes]
        needed: list[ModulePass] = lowering()
        if conversion is not None:
            needed.append(LowerTilesPass(**_tile_options(target, conversion)))
        if conversion is not None or distributed:
            needed.append(ResolveGridSyncPass(cooperative=target.cooperative))
        needed = [step for step in needed if step.name not in self.names]
        if conversion is not None:
            needed.append(conversion)
        passes[at : at + 1] = needed
        fitted = self._edited(passes, backend=self.backend and device.backend)
        return fitted.configured(LowerPass, distributed=True) if distributed else fitted

    def _configured_on(self, step: ModulePass) -> set[str]:
        return {name for kind, name in self._configured if isinstance(step, kind)}

    def _fitted(self, step: ModulePass, target: Target, simulates: bool) -> ModulePass:
        """A pass of a default pipeline, with its target-dependent options set for the device."""
        if self.backend is None:
            return step
        assumed, configured, facts = target_of(self.backend), self._configured_on(step), {}
        target = assumed if simulates else target
        if isinstance(step, OptimizePass):
            facts = _optimizer_options(target)
            left = {name: getattr(step, name) for name in facts.keys() - configured}.items()
            defaults = _options_of(OptimizePass()), _optimizer_options(assumed)
            if not any(left <= options.items() for options in defaults):
                return step
        elif isinstance(step, ResolveGridSyncPass) and assumed.cooperative > target.cooperative:
            facts = {"cooperative": False}
        return _with_options(step, {name: facts[name] for name in facts.keys() - configured})

    def _for_tiles(
        self, step: ModulePass, target: Target, conversion: ModulePass | None, simulates: bool
    ) -> ModulePass:
        """As `_fitted`, for `vyre-lower-tiles`, whose options also depend on the conversion."""
        if self.backend is None or not isinstance(step, LowerTilesPass):
            return step
        assumed = target_of(self.backend)
        facts = _tile_options(assumed if simulates else target, conversion)
        defaults = _options_of(LowerTilesPass()), _tile_options(assumed, assumed.conversion)
        left = {name for name in facts if any(getattr(step, name) == x[name] for x in defaults)}
        return _with_options(step, {name: facts[name] for name in left - self._configured_on(step)})

    def _conversion(self, given: ConversionPass | None, target: Target) -> ModulePass | None:
        """The conversion to run: the given one with the device's options, or the device's own.

        One for another target is replaced, unless the user has configured or subclassed it.
        """
        if given is None:
            return target.conversion
        stock = next(kind for kind in type(given).__mro__ if is_built_in(kind))
        options, chosen = _options_of(given), self._configured_on(given)
        chosen |= {o.name for o in fields(stock) if options[o.name] != o.default}
        if (own := target.conversion) is not None and given.TARGET == own.TARGET:
            facts = _options_of(own)
            left = (facts.keys() & options.keys()) - chosen
            return _with_options(given, {name: facts[name] for name in left})
        if chosen or type(given) is not stock:
            raise InputError(
                f"the pipeline has a `{name_of(given)}` of your own, which converts to"
                f" {given.TARGET}, and the backend is {target.backend}",
                code="E-PIPELINE",
                fix="use the backend that it converts for, or leave the pass out.",
            )
        return target.conversion

    def apply(self, module: ModuleOp) -> None:
        """Run the passes on a module, in place."""
        run_passes(self.passes, module)


def code_of(module: ModuleOp, backend: str) -> kernel.ObjectOp | kernel.FuncOp:
    """The one kernel that a finished module holds, if it is one that the backend runs."""
    code = entry_of(module)
    assert isinstance(code, kernel.ObjectOp | kernel.FuncOp)
    target = code.target.data if isinstance(code, kernel.ObjectOp) else "reference"
    if target != getattr(target_of(backend).conversion, "TARGET", "reference"):
        raise CompileError(
            f"the kernel is already converted to {target}, which {backend} does not run",
            code="E-TARGET",
            fix="start from the program, or use the backend that it was converted for.",
            place=place_of(code),
        )
    return code
