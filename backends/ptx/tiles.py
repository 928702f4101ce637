"""Prints the ops of `vyre.ptx`: tensor cores, asynchronous copies and their barriers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from vyre.backends.ptx.emitter import PtxEmitter
from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.tile import hardware
from vyre.passes.analysis.kinds import block_of
from vyre.passes.base import ops_of, walk

_CANONICAL_NAN = {"f16": 0x7E00, "bf16": 0x7FC0}
_IN_PLACE = "add", "sub", "mul", "fma"
_QUEUES = {
    "cp_async": ("cp.async.commit_group", "cp.async.wait_group"),
    "wgmma": ("wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned"),
    "bulk": ("cp.async.bulk.commit_group", "cp.async.bulk.wait_group"),
}
_MBARRIER = {
    "init": "mbarrier.init.shared::cta.b64 {at}, {n};",
    "expect": "mbarrier.arrive.expect_tx.shared::cta.b64 _, {at}, {n};",
    "wait": "{{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, {at}, {n};"
    " @!p bra.uni again; }}",
    "inval": "mbarrier.inval.shared::cta.b64 {at};",
}
_MMA = {
    "f16": "m16n8k16.row.col.f32.f16.f16.f32",
    "bf16": "m16n8k16.row.col.f32.bf16.bf16.f32",
    "i8": "m16n8k32.row.col.s32.s8.s8.s32",
}


def _vector(registers: Iterable[str]) -> str:
    return f"{{{', '.join(registers)}}}"


class TileEmitter(PtxEmitter):
    def text(self) -> str:
        for op in ops_of(self.function, hardware.HardwareOp):
            self.require(op)
        return super().text()

    def require(self, op: hardware.HardwareOp) -> None:
        if self.architecture < op.SM or (op.SM == 90 and self.architecture != 90):
            raise CompileError(
                f"sm_{self.architecture} has no `{op.name}`",
                code="E-NO-SPELLING",
                fix="give `vyre-lower-tiles` the same `sm` as the conversion.",
                place=place_of(op),
            )
        if op.SM == 90:
            self.versions.add("8.0")
            self.suffix = "a"

    def each(self, values: Iterable[SSAValue]) -> str:
        return _vector(self[value] for value in values)

    def results(self, op: Operation) -> str:
        return _vector(map(self.define, op.results))

    def shared(self, op: Operation, offset: int = 1) -> str:
        return self.address(op.operands[0], op.operands[offset], 1)

    def element(self, buffer: SSAValue, index: SSAValue) -> str:
        return self.address(buffer, index, kernel.layout_of(buffer).element.bits // 8)

    @cached_property
    def positions(self) -> dict[Operation, int]:
        return {op: k for k, op in enumerate(walk(self.function.body))}

    def dies_at(self, value: SSAValue, op: Operation) -> bool:
        """Whether nothing needs a value's register after an op that takes it."""
        is_own = block_of(value) is op.parent and type(value.owner) is not kernel.AssumeUniformOp
        later = (self.positions[use.operation] >= self.positions[op] for use in value.uses)
        return is_own and sum(later) == 1

    def emit_operator(self, op: kernel.OperatorOp) -> None:
        """Sums scaled between two products keep their registers, or `ptxas` copies them."""
        use = op.result.first_use if self.suffix else None
        if use and type(use.operation) is hardware.WgmmaFenceOp and op.operator.name in _IN_PLACE:
            for operand in (x for x in op.operands if self.dies_at(x, op)):
                self.names[op.result] = self[operand]
                self.line(
                    self.spelling(op).format(*(self[x] for x in op.operands), d=self[operand])
                )
                return
        super().emit_operator(op)

    def in_place(self, op: Operation, operands: Sequence[SSAValue]) -> None:
        """Give an op's results its operands' registers. `wgmma` allows no move of one in flight."""
        for operand, result in zip(operands, op.results, strict=True):
            if self.dies_at(operand, op):
                self.names[result] = self[operand]
            else:
                self.move([self.define(result)], [operand])

    def emit_ptx_pack(self, op: hardware.PackOp) -> None:
        (low, high), word, element = op.operands, self.define(op.result), op.element.data
        self.line(f"cvt.rn.{element}x2.f32 {word}, {self[high]}, {self[low]};")
        if op.any_nan is not None:
            return
        # The hardware's NaN is 0x7FFF: the one signed half above ours.
        nan = _CANONICAL_NAN[element]
        if self.architecture >= 90:
            self.versions.add("8.0")
            self.line(
                f"{{ .reg .b32 n; mov.b32 n, {nan * 0x10001}; min.s16x2 {word}, {word}, n; }}"
            )
        else:
            halves = f"mov.b32 {{x, y}}, {word}; min.s16 x, x, {nan}; min.s16 y, y, {nan};"
            self.line(f"{{ .reg .b16 x, y; {halves} mov.b32 {word}, {{x, y}}; }}")

    def emit_ptx_extremum(self, op: hardware.ExtremumOp) -> None:
        x, y = (self[operand] for operand in op.operands)
        self.line(f"{op.by.data}.NaN.f32 {self.define(op.result)}, {x}, {y};")

    def emit_ptx_load_words(self, op: hardware.LoadWordsOp) -> None:
        (buffer, index, mask), count = op.operands, len(op.results)
        address, words = self.element(buffer, index), self.results(op)
        for result in op.results:
            self.line(f"mov.b32 {self[result]}, 0;")
        cache = ".nc" * (kernel.layout_of(buffer).space is kernel.Space.READ)
        self.line(
            f"@{self[mask]} ld.global{cache}{f'.v{count}' * (count > 1)}.b32 {words}, {address};"
        )

    def emit_ptx_store_words(self, op: hardware.StoreWordsOp) -> None:
        buffer, index, mask, *words = op.operands
        vector, address = f".v{len(words)}" * (len(words) > 1), self.element(buffer, index)
        self.line(f"@{self[mask]} st.global{vector}.b32 {address}, {self.each(words)};")

    def emit_ptx_cp_async(self, op: hardware.CpAsyncOp) -> None:
        _, _, buffer, index, count = op.operands
        places = f"{self.shared(op)}, {self.element(buffer, index)}"
        self.line(f"cp.async.cg.shared.global {places}, 16, {self[count]};")

    def emit_ptx_commit(self, op: hardware.CommitOp) -> None:
        self.line(f"{_QUEUES[op.queue.data][0]};")

    def emit_ptx_wait(self, op: hardware.WaitOp) -> None:
        self.line(f"{_QUEUES[op.queue.data][1]}{'.read' if op.read else ''} {op.later.data};")
        self.in_place(op, op.operands)

    def emit_ptx_ldmatrix(self, op: hardware.LdmatrixOp) -> None:
        how, address = f"m8n8.x4{'.trans' if op.trans else ''}.shared.b16", self.shared(op)
        self.line(f"ldmatrix.sync.aligned.{how} {self.results(op)}, {address};")

    def emit_ptx_mma(self, op: hardware.MmaOp) -> None:
        a, b, c = (self.each(op.operands[i:j]) for i, j in ((0, 4), (4, 6), (6, 10)))
        self.line(f"mma.sync.aligned.{_MMA[op.element.data]} {self.results(op)}, {a}, {b}, {c};")

    def emit_ptx_address(self, op: hardware.AddressOp) -> None:
        self.line(f"mov.u32 {self.define(op.result)}, {self[op.operands[0]]};")

    def emit_ptx_elect(self, op: hardware.ElectOp) -> None:
        self.line(f"elect.sync _|{self.define(op.result)}, 0xFFFFFFFF;")

    def emit_ptx_proxy_fence(self, op: hardware.ProxyFenceOp) -> None:
        self.line("fence.proxy.async.shared::cta;")

    def emit_ptx_mbarrier(self, op: hardware.MbarrierOp) -> None:
        self.line(_MBARRIER[op.do.data].format(at=self.shared(op), n=self[op.operands[2]]))

    def emit_ptx_tensor_load(self, op: hardware.TensorLoadOp) -> None:
        _, _, described, _, *corner, _ = op.operands
        how = f"{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
        places = (
            f"{self.shared(op)}, [{self[described]}, {self.each(corner)}], {self.shared(op, -1)}"
        )
        self.line(f"cp.async.bulk.tensor.{how} {places};")

    def emit_ptx_tensor_store(self, op: hardware.TensorStoreOp) -> None:
        _, _, described, _, *corner = op.operands
        places = f"[{self[described]}, {self.each(corner)}], {self.shared(op)}"
        self.line(f"cp.async.bulk.tensor.{len(corner)}d.global.shared::cta.bulk_group {places};")

    def emit_ptx_wgmma_fence(self, op: hardware.WgmmaFenceOp) -> None:
        self.in_place(op, op.operands)
        self.line("wgmma.fence.sync.aligned;")

    def emit_ptx_wgmma(self, op: hardware.WgmmaOp) -> None:
        (_, b, *a), sums = op.operands[: op.first_sum], op.operands[op.first_sum :]
        if sums:
            self.in_place(op, sums)
        totals, element = self.each(op.results) if sums else self.results(op), op.element.data
        flags = [op.trans_a, op.trans_b] if len(a) == 1 else [op.trans_b]
        left = self[a[0]] if len(a) == 1 else self.each(a)
        rest = ", ".join(str(int(x)) for x in (bool(sums), 1, 1, *(x is not None for x in flags)))
        how = f"m64n{2 * len(op.results)}k16.f32.{element}.{element}"
        self.line(f"wgmma.mma_async.sync.aligned.{how} {totals}, {left}, {self[b]}, {rest};")
