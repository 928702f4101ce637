"""The conversion to LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vyre.backends.conversion import ConversionPass
from vyre.backends.cpu.emitter import LlvmEmitter
from vyre.backends.cpu.floats import ExactFloatsPass
from vyre.backends.cpu.gangs import FormGangsPass
from vyre.backends.cpu.interior import SpecializeInteriorPass
from vyre.backends.cpu.prefetch import PrefetchPass
from vyre.backends.cpu.promises import DropPromisesPass
from vyre.backends.cpu.waiting import YieldPass
from vyre.dialects import kernel
from vyre.passes.base import KernelPass
from vyre.passes.convergence.linearize import LinearizePass
from vyre.passes.convergence.subgroups import LowerSubgroupsPass
from vyre.passes.legalize.atomics import ExpandAtomicsPass
from vyre.passes.legalize.ids import LowerIdsPass
from vyre.passes.legalize.operators import GuardOperatorsPass, expand_unless
from vyre.passes.legalize.prints import LowerPrintsPass
from vyre.passes.legalize.private_memory import ZeroPrivateMemoryPass
from vyre.passes.legalize.traps import LowerTrapsPass
from vyre.passes.legalize.vectors import SplitVectorsPass
from vyre.passes.optimize.cse import CsePass
from vyre.passes.optimize.dce import DcePass


@dataclass(frozen=True)
class ConvertToLlvmPass(ConversionPass):
    """Legalise each function and print it as LLVM IR, for vector registers of `vector_bits`.

    `width` fixes the number of threads that share them, in place of the compiler's choice.
    """

    name = "vyre-convert-to-llvm"
    TARGET = "llvm"
    vector_bits: int = 256
    width: int = 0

    def legalizations(self) -> Sequence[KernelPass]:
        return [
            YieldPass(),
            LowerPrintsPass(),
            LowerTrapsPass(),
            ZeroPrivateMemoryPass(target="cpu", starts_zeroed=True),
            SplitVectorsPass(),
            ExpandAtomicsPass(),
            expand_unless(LlvmEmitter.find_spelling),
            DropPromisesPass(),
            FormGangsPass(self.vector_bits, self.width),
            SpecializeInteriorPass(),
            LinearizePass(),
            LowerSubgroupsPass(),
            GuardOperatorsPass(),
            ExactFloatsPass(),
            LowerIdsPass(whole_x=True),
            CsePass(),
            DcePass(),
            PrefetchPass(),
        ]

    def print(self, function: kernel.FuncOp) -> str:
        return LlvmEmitter(function, self.debuginfo).text()
