"""Choosing among the variants of a kernel. Each is compiled at the first launch that needs it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

from vyre.common.errors import LaunchError
from vyre.dialects.syntax import Size
from vyre.passes.optimize.specialize import size_class
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.fast_launch import Launched, Launcher, decline, fast_launcher
from vyre.runtime.launch.grids import Grid
from vyre.runtime.launch.layouts import Layout, coarsenable
from vyre.runtime.launch.plan import LaunchPlan, Values

_FEWEST_THREADS = 4096
"""A smaller launch would not repay compiling a variant for its sizes or its layout."""
_MOST_NARROW_VARIANTS, _MOST_LAYOUTS = 8, 32


class Variant(Enum):
    """Another way to compile a kernel, and the launch that calls for it."""

    COARSE = "the grid is large enough for each thread to do the work of several"
    SPLIT = "the grid is too large for a cooperative launch"
    SCALAR = "an array is not aligned for vector accesses"
    WIDE = "the grid or an argument is outside the bounds that the code was specialised for"


class VariantTree:
    """One loaded variant, and the means to compile those that derive from it."""

    launch_fast: Launcher
    """Launches a variant that is loaded already, if one suits."""

    def __init__(
        self,
        plan: LaunchPlan,
        others: Mapping[Variant, Callable[[], VariantTree]],
        specialize: Callable[[tuple[int, ...]], VariantTree] | None = None,
    ) -> None:
        self.plan, self._others, self._specialize = plan, others, specialize
        self._coarse: VariantTree | None = None
        self._coarse_from = plan.interface.least_grid if Variant.COARSE in others else math.inf
        self._narrow: list[VariantTree] = []
        """The variants with 32-bit arithmetic that launches have needed, the latest first."""
        self._narrow_from = math.inf
        if specialize is not None:
            self._narrow_from = -(-_FEWEST_THREADS // plan.interface.lanes)
        self._update_launcher()

    def _update_launcher(self) -> None:
        coarse = decline if self._coarse is None else self._coarse.launch_fast
        own = fast_launcher(self.plan, self._coarse_from, coarse, self._narrow_from - 1)
        narrow = self._narrow

        def launch(arguments: Sequence[Any], grid: Any, threads: Any) -> Launched:
            for variant in narrow:
                if launched := variant.launch_fast(arguments, grid, threads):
                    return launched
            return own(arguments, grid, threads)

        self.launch_fast = launch if narrow else own

    def choose(self, values: Values, size: Grid) -> LaunchPlan:
        """The plan of the best variant that can run a launch."""
        grid = size.workgroups
        chosen = self._narrowed(values, grid)._coarsened(coarsenable(size, self.plan.interface))
        while (variant := _needed(chosen.plan, values, grid)) is not None:
            if variant not in chosen._others:
                fix = "compile the program itself, so that another form can be made."
                raise LaunchError(variant.value, code="E-LIMIT", fix=fix)
            chosen = chosen._others[variant]()
        return chosen.plan

    def _narrowed(self, values: Values, grid: Size) -> VariantTree:
        """A variant with 32-bit arithmetic, if the launch is large enough to pay for one."""
        if self._specialize is None or math.prod(grid) < self._narrow_from:
            return self
        if known := next((x for x in self._narrow if x.plan.admits(values, grid)), None):
            return known
        if len(self._narrow) >= _MOST_NARROW_VARIANTS:
            self._narrow_from, variant = math.inf, self
        else:
            threads = map(operator.mul, grid, self.plan.interface.workgroup)
            variant = self._specialize(tuple(map(size_class, (*threads, *self.plan.sizes(values)))))
            self._narrow = [variant, *self._narrow]
        self._update_launcher()
        return variant

    def _coarsened(self, workgroups: int) -> VariantTree:
        """The coarse variant where it pays. Its code is large, so it waits for a large grid."""
        if workgroups < self._coarse_from:
            return self
        coarse = self._others[Variant.COARSE]()
        interface = coarse.plan.interface
        pays_from = interface.least_grid if interface.coarsening > 1 else math.inf
        if self._coarse is None:
            self._coarse, self._coarse_from = coarse, pays_from
            self._update_launcher()
        return coarse if workgroups >= pays_from else self


class LayoutVariants:
    """A kernel's variants for the layouts of strided arrays."""

    def __init__(self, lay_out: Callable[[Layout], VariantTree] | None) -> None:
        self.fewest_threads = _FEWEST_THREADS
        """The smallest launch that gets one."""
        self._lay_out = lay_out
        self._known: dict[Layout, VariantTree] = {}

    def get(self, layout: Layout, threads: int) -> VariantTree | None:
        """The variant for a layout, if there is one or the launch is large enough to pay."""
        is_worth_it = threads >= self.fewest_threads and len(self._known) < _MOST_LAYOUTS
        if layout not in self._known and self._lay_out and is_worth_it:
            self._known[layout] = self._lay_out(layout)
        return self._known.get(layout)


def _needed(plan: LaunchPlan, values: Values, grid: Size) -> Variant | None:
    """The variant that a launch needs in place of this one, if any."""
    if not plan.admits(values, grid):
        return Variant.WIDE
    if plan.interface.cooperative and 0 < plan.executable.resident < math.prod(plan.launched(grid)):
        return Variant.SPLIT
    for argument in plan.given:
        value = values[argument.name]
        if isinstance(value, DeviceArray) and value.location[1] % (argument.alignment or 1):
            return Variant.SCALAR
    return None
