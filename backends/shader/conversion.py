"""The legalisations of both shader targets, and the options that describe a device."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import ClassVar

from vyre.backends.conversion import ConversionPass
from vyre.backends.emitter import Emitter
from vyre.backends.legalization import legalize_structure
from vyre.dialects import kernel
from vyre.dialects.scalars import BY_TYPE, I64, U64, Scalar
from vyre.passes.base import KernelPass, walk
from vyre.passes.legalize.operators import GuardOperatorsPass, expand_unless
from vyre.passes.legalize.private_memory import ZeroPrivateMemoryPass
from vyre.passes.legalize.tables import BindTablesPass, TablesToSelectsPass
from vyre.passes.optimize.cse import CsePass
from vyre.passes.optimize.dce import DcePass
from vyre.passes.shader.branches import BranchOnMasksPass, FlattenBranchesPass
from vyre.passes.shader.exits import KeepExitsFlatPass
from vyre.passes.shader.floats import HardenFloatsPass
from vyre.passes.shader.inactive_lanes import DismissSpareLanesPass
from vyre.passes.shader.integers import HardenIntegersPass
from vyre.passes.shader.loop_budget import WatchLoopBudgetPass
from vyre.passes.shader.spill_private import SpillPrivatePass
from vyre.passes.shader.wide_integers import EmulateWideIntegersPass
from vyre.passes.shader.words import StoreWordsPass

_MOST_PRIVATE_BYTES = 32 << 10
"""For each thread. No device states a limit; WebGPU promises 8 KiB, and drivers take more."""


@dataclass(frozen=True)
class ShaderConversionPass(ConversionPass, ABC):
    """The defaults assume nothing of the device. A device's own options give faster code."""

    EMITTER: ClassVar[type[Emitter]]
    ZEROES_VARIABLES: ClassVar[bool] = False

    subgroups: bool = False
    """Subgroups are 32 threads wide, and a thread's place in one is its linear index modulo 32."""
    reductions: bool = False
    """The driver's subgroup reductions are right. Without, a reduction is a butterfly of shuffles.

    NVIDIA's are not. Its compiler guards the `REDUX` instruction by a uniform predicate, which the
    instruction cannot take: `@!UP1` is encoded as `@!P1`, so an unrelated condition skips it.
    """
    fused_fma: bool = False
    """`fma` rounds once."""
    subnormals: bool = False
    """f32 subnormals are kept, as operands and as results."""
    int64: bool = False
    """The device has 64-bit integers. If not, they are emulated where a kernel's types allow."""
    loop_budget: int = 0
    """The iterations after which llvmpipe cuts a thread's loops short; 0 on other devices."""

    def memory_quirks(self) -> Sequence[KernelPass]:
        """The target's own passes on accesses, whose bounds are guarded by then."""
        return ()

    def control_quirks(self) -> Sequence[KernelPass]:
        """The target's own passes on control flow, when all operators are legal."""
        return ()

    def run(self, function: kernel.FuncOp) -> None:
        if self.int64 and function.interface.narrows:
            # Its large launches run a 32-bit variant, so this one can do without the feature.
            vars(portable := copy(self)).update(int64=False)
            ShaderConversionPass.run(portable, function)
        else:
            super().run(function)

    def _survives_splitting(self, op: kernel.OperatorOp) -> object:
        """Whether an operator may stay unexpanded until 64-bit integers have been split."""
        if op.operator.is_built_in:
            return True
        is_wide = any(Scalar.of(x) in (U64, I64) for x in (*op.operands, op.result))
        return not is_wide and self.EMITTER.find_spelling(op)

    def legalizations(self) -> Sequence[KernelPass]:
        operators = [expand_unless(self.EMITTER.find_spelling), GuardOperatorsPass()]
        emulate_int64 = [expand_unless(self._survives_splitting), EmulateWideIntegersPass()]
        for_llvmpipe = [
            WatchLoopBudgetPass(trips=self.loop_budget),
            DismissSpareLanesPass(),
            KeepExitsFlatPass(),
        ]
        return [
            ZeroPrivateMemoryPass(
                _MOST_PRIVATE_BYTES, self.EMITTER.LANGUAGE, starts_zeroed=self.ZEROES_VARIABLES
            ),
            *([SpillPrivatePass()] if self.loop_budget else []),
            TablesToSelectsPass(),
            *legalize_structure(subgroups=self.subgroups, reductions=self.reductions),
            BindTablesPass(),
            StoreWordsPass(),
            *([] if self.int64 else emulate_int64),
            *self.memory_quirks(),
            *operators,
            HardenFloatsPass(self.fused_fma, self.subnormals, repeat_loops=not self.loop_budget),
            # Hardening writes integer formulas of its own.
            *operators,
            HardenIntegersPass(),
            *self.control_quirks(),
            CsePass(),
            DcePass(),
            BranchOnMasksPass(),
            FlattenBranchesPass(),
            *(for_llvmpipe if self.loop_budget else []),
        ]


def scalars_in(function: kernel.FuncOp) -> set[Scalar]:
    """The types of the function's values and of its buffers' elements."""
    values = [*function.body.args, *(x for op in walk(function.body) for x in op.results)]
    types = {id(value.type): value.type for value in values}.values()
    return {
        type.data.element.scalar if isinstance(type, kernel.BufferType) else BY_TYPE[type]
        for type in types
    }
