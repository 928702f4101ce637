"""The optimiser's passes, in order. Each runs a bounded number of times, so time is linear."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre.common.errors import InputError
from vyre.dialects import kernel
from vyre.dialects.registry import make_context
from vyre.passes.base import KernelPass
from vyre.passes.legalize.threads import GuardThreadsPass
from vyre.passes.optimize.atomics import (
    AtomicsToLoadsPass,
    PrivatizeAtomicsPass,
    ReduceAtomicsPass,
    SinkAtomicsPass,
)
from vyre.passes.optimize.barriers import MergeBarriersPass, SkipZeroingPass
from vyre.passes.optimize.batch import BatchLoopsPass
from vyre.passes.optimize.coarsen import CoarsenPass
from vyre.passes.optimize.counted_loops import LoopsToForPass
from vyre.passes.optimize.cse import CsePass
from vyre.passes.optimize.dce import DcePass
from vyre.passes.optimize.exit_guarded_loops import LeaveSettledLoopsPass
from vyre.passes.optimize.exit_retry_loops import LeaveIdleLoopsPass
from vyre.passes.optimize.licm import LicmPass
from vyre.passes.optimize.memory import ForwardMemoryPass
from vyre.passes.optimize.narrow import NarrowIntegersPass, has_wide_integers
from vyre.passes.optimize.private_zeros import SkipPrivateZerosPass
from vyre.passes.optimize.promote import PromotePrivatePass
from vyre.passes.optimize.ranges import UseRangesPass
from vyre.passes.optimize.schedule import Edit, Schedule, Stage, Step, run_step
from vyre.passes.optimize.selects import BranchesToSelectsPass
from vyre.passes.optimize.simplify import SimplifyPass
from vyre.passes.optimize.specialize import SpecializeSizesPass
from vyre.passes.optimize.unroll import UnrollPass
from vyre.passes.optimize.vectorize import ShareChecksPass, VectorizePass


def _stage(*passes: KernelPass, then: tuple[Stage, ...] = (), on: bool = True) -> Stage:
    return Stage(tuple(Step(step, on) for step in passes), then)


_SIMPLIFY, _DCE = _stage(SimplifyPass()), _stage(DcePass())
_HOIST = _stage(LicmPass(), then=(_stage(CsePass()),))
_RANGES = _stage(UseRangesPass(), then=(_SIMPLIFY,))
_CLEAN_UP = (_SIMPLIFY, _RANGES, _DCE)
_MEMORY = _stage(ForwardMemoryPass(), then=(_SIMPLIFY, _DCE))


@dataclass(frozen=True)
class OptimizePass(KernelPass):
    """Run the optimiser. Level 1 cleans up; level 2 also reshapes loops, branches and the grid."""

    name = "vyre-optimize"

    level: int = 2
    gpu: bool = False
    """Whether the device is a hardware GPU, on which latency and contention are what cost."""
    subgroups: bool = False
    """Whether it has subgroups of 32 lanes of its own."""
    vectors: bool = False
    """Whether the target has vector loads and stores."""
    coarsen: bool = True
    """Whether a GPU's grid may be coarsened, which pays only from `Interface.least_grid` on."""
    sizes: tuple[int, ...] = ()
    """The sizes of a launch, for `vyre-specialize-sizes`."""
    edits: tuple[Edit, ...] = field(default=(), init=False)
    """What a `Pipeline` has inserted, replaced or removed among the steps."""

    def schedule(self) -> Schedule:
        """Every step, whatever the options, which only turn steps off. So edits fit any device."""
        if self.level not in (0, 1, 2):
            message = f"there is no optimisation level {self.level}"
            raise InputError(message, code="E-OPTION", fix="use 0, 1 or 2.")
        gpu = self.gpu and self.level == 2
        level1, level2 = (partial(_stage, on=self.level >= level) for level in (1, 2))
        specialize = SpecializeSizesPass(self.sizes)
        narrowing = specialize, UseRangesPass(), SimplifyPass(), DcePass(), NarrowIntegersPass()
        coarsen = CoarsenPass(self.vectors, announce=not self.coarsen)
        contention = (
            Step(SinkAtomicsPass(), self.level == 2),
            Step(PrivatizeAtomicsPass(), gpu),
            Step(BatchLoopsPass(), gpu),
            Step(ReduceAtomicsPass(), gpu and self.subgroups),
        )
        private_arrays = level1(PromotePrivatePass(self.level == 2), SkipPrivateZerosPass()).steps
        stages = (
            level1(GuardThreadsPass(), SimplifyPass()),
            level1(*narrowing, then=(_SIMPLIFY,))._replace(applies=has_wide_integers),
            level2(LicmPass(), then=_HOIST.then),
            level2(LoopsToForPass()),
            # Before ranges, which put constants in place of the carried values that these look for.
            level2(LeaveSettledLoopsPass(), LeaveIdleLoopsPass(), AtomicsToLoadsPass()),
            level1(UseRangesPass(), then=_RANGES.then),
            level1(DcePass()),
            # Before branches become selects, after which a store may or may not happen.
            Stage((*private_arrays, Step(UnrollPass(), self.level == 2)), then=_CLEAN_UP),
            level2(BranchesToSelectsPass(), then=(_SIMPLIFY, _HOIST, _DCE)),
            level1(ForwardMemoryPass(), then=_MEMORY.then),
            _stage(coarsen, then=(_HOIST, *_CLEAN_UP), on=gpu),
            Stage(contention, then=(*_CLEAN_UP, _MEMORY)),
            level1(MergeBarriersPass(), SkipZeroingPass()),
            _stage(ShareChecksPass(), then=(_SIMPLIFY, _DCE), on=gpu),
            _stage(VectorizePass(), then=(_DCE,), on=self.vectors and self.level == 2),
        )
        schedule = Schedule(stages, last_clean_up=(_SIMPLIFY, _DCE))
        for edit in self.edits:
            schedule = schedule.edited(edit)
        return schedule

    def steps(self) -> list[ModulePass]:
        """The passes in order. `run` skips the clean-up after one that changed nothing."""
        return self.schedule().passes()

    def run(self, function: kernel.FuncOp) -> None:
        module = cast("ModuleOp", function.parent_op())

        def apply(step: ModulePass) -> bool:
            step.apply(make_context(), module)
            return True

        self.schedule().run(lambda: [function], run_step, apply)
