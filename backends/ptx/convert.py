"""The conversion to PTX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vyre.backends.conversion import ConversionPass
from vyre.backends.legalization import legalize_structure
from vyre.backends.ptx.emitter import PtxEmitter
from vyre.backends.ptx.floats import ExactFloatsPass
from vyre.backends.ptx.memory import MOST_EMBEDDED_BYTES, PlaceMemoryPass
from vyre.backends.ptx.products import WidenProductsPass
from vyre.backends.ptx.tiles import TileEmitter
from vyre.common.errors import InputError
from vyre.dialects import kernel
from vyre.passes.analysis.uniformity.mark import MarkUniformPass
from vyre.passes.base import KernelPass
from vyre.passes.legalize.operators import GuardOperatorsPass, expand_unless
from vyre.passes.legalize.private_memory import ZeroPrivateMemoryPass
from vyre.passes.legalize.tables import BindTablesPass
from vyre.passes.optimize.cse import CsePass
from vyre.passes.optimize.dce import DcePass

OLDEST_SM = 70
_FIRST_SM_WITH_REDUX = 80


@dataclass(frozen=True)
class ConvertToPtxPass(ConversionPass):
    """Legalise each function and print it as PTX, for GPUs of compute capability `sm` and later."""

    name = "vyre-convert-to-ptx"
    TARGET = "ptx"
    sm: int = 80

    def legalizations(self) -> Sequence[KernelPass]:
        if self.sm < OLDEST_SM:
            fix = f"give a compute capability from {OLDEST_SM}, such as `sm=90`."
            raise InputError(f"sm_{self.sm} is not supported", code="E-OPTION", fix=fix)
        has_redux = self.sm >= _FIRST_SM_WITH_REDUX
        return [
            ZeroPrivateMemoryPass(target=PtxEmitter.LANGUAGE, vectors=True),
            *legalize_structure(
                reductions=has_redux, vectors=True, whole_x=True, float_atomics=True
            ),
            BindTablesPass(above=MOST_EMBEDDED_BYTES),
            expand_unless(lambda op: PtxEmitter.find_spelling(op, self.sm)),
            GuardOperatorsPass(casts=False),
            ExactFloatsPass(),
            CsePass(),
            WidenProductsPass(),
            DcePass(),
            PlaceMemoryPass(),
            MarkUniformPass(),
        ]

    def print(self, function: kernel.FuncOp) -> str:
        return TileEmitter(function, self.debuginfo, self.sm).text()
