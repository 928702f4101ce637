"""The optimiser's passes, in order. Each runs a bounded number of times, so time is linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vyre.common.errors import InputError
from vyre.dialects import kernel
from vyre.passes.base import KernelPass, RewritePass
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
from vyre.passes.optimize.ranges import UseRangesPass
from vyre.passes.optimize.selects import BranchesToSelectsPass
from vyre.passes.optimize.simplify import SimplifyPass
from vyre.passes.optimize.specialize import SpecializeSizesPass
from vyre.passes.optimize.unroll import UnrollPass
from vyre.passes.optimize.vectorize import ShareChecksPass, VectorizePass


class _Stage(NamedTuple):
    """Passes, and the stages that are needed only if one of them reports a change."""

    passes: Sequence[KernelPass]
    then: Sequence[_Stage] = ()
    applies: Callable[[kernel.FuncOp], bool] = lambda function: True


def _run(stages: Sequence[_Stage], function: kernel.FuncOp) -> None:
    for passes, then, applies in stages:
        changed = False
        for step in passes if applies(function) else ():
            if isinstance(step, RewritePass):
                changed |= step.rewrite(function)
            else:
                step.run(function)
        if changed:
            _run(then, function)


def _flattened(stages: Sequence[_Stage]) -> list[KernelPass]:
    return [step for passes, then, _ in stages for step in (*passes, *_flattened(then))]


_SIMPLIFY, _DCE = _Stage([SimplifyPass()]), _Stage([DcePass()])
_HOIST = _Stage([LicmPass()], then=[_Stage([CsePass()])])
_RANGES = [_Stage([UseRangesPass()], then=[_SIMPLIFY]), _DCE]
_CLEAN_UP = [_SIMPLIFY, *_RANGES]
_MEMORY = _Stage([ForwardMemoryPass()], then=[_SIMPLIFY, _DCE])
_BARRIERS = _Stage([MergeBarriersPass(), SkipZeroingPass()])
_CONTROL = [
    _HOIST,
    _Stage([LoopsToForPass()]),
    # Before ranges, which put constants in place of the carried values that these look for.
    _Stage([LeaveSettledLoopsPass(), LeaveIdleLoopsPass(), AtomicsToLoadsPass()]),
    *_RANGES,
    _Stage([UnrollPass()], then=_CLEAN_UP),
    _Stage([BranchesToSelectsPass()], then=[_SIMPLIFY, _HOIST, _DCE]),
]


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
    """Whether a GPU's grid may be regrouped, which pays only from `Interface.least_grid` on."""
    sizes: tuple[int, ...] = ()
    """The sizes of a launch, for `vyre-specialize-sizes`."""

    def _stages(self) -> list[_Stage]:
        if self.level not in (0, 1, 2):
            message = f"there is no optimisation level {self.level}"
            raise InputError(message, code="E-OPTION", fix="use 0, 1 or 2.")
        if self.level == 0:
            return []
        specialize = SpecializeSizesPass(self.sizes)
        narrowing = [specialize, UseRangesPass(), SimplifyPass(), DcePass(), NarrowIntegersPass()]
        stages = [
            _Stage([GuardThreadsPass(), SimplifyPass()]),
            _Stage(narrowing, then=[_SIMPLIFY], applies=has_wide_integers),
        ]
        if self.level == 1:
            return [*stages, *_RANGES, _MEMORY, _BARRIERS]
        stages += [*_CONTROL, _MEMORY]
        if self.gpu:
            coarsen = CoarsenPass(self.vectors, announce=not self.coarsen)
            stages.append(_Stage([coarsen], then=[_HOIST, *_CLEAN_UP]))
        passes: list[KernelPass] = [SinkAtomicsPass()]
        if self.gpu:
            passes += [PrivatizeAtomicsPass(), BatchLoopsPass()]
        if self.gpu and self.subgroups:
            passes.append(ReduceAtomicsPass())
        stages += [_Stage(passes, then=[*_CLEAN_UP, _MEMORY]), _BARRIERS]
        if self.gpu:
            stages.append(_Stage([ShareChecksPass()], then=[_SIMPLIFY, _DCE]))
        if self.vectors:
            stages.append(_Stage([VectorizePass()], then=[_DCE]))
        return stages

    def steps(self) -> Sequence[KernelPass]:
        """The passes in order. `run` skips the clean-up after one that changed nothing."""
        return _flattened(self._stages())

    def run(self, function: kernel.FuncOp) -> None:
        _run(self._stages(), function)
