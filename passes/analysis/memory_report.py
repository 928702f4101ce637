"""The memory report: coalescing of storage accesses, and bank conflicts in workgroup memory.

Indices are computed for the threads of the first workgroup, on each loop's first iteration. A value
that is uniform but known only at run time, such as a row's length, gets a stand-in. That is done
twice, with different stand-ins, to tell whether the answer depends on them. Arrays are taken to be
in C order. The report is advice: no pass reads it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import prod

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from vyre.common.errors import SourceLocation
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope
from vyre.dialects.base import place_of
from vyre.dialects.interface import DYNAMIC, Role
from vyre.dialects.scalars import BY_TYPE, SUBGROUP_SIZE, Array, Scalar
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.analysis.uniformity.subject import functions_to_report, located

_SECTOR_BYTES, _BANKS, _BANK_BYTES = 32, 32, 4
_STAND_INS = (4096, 6151)
_SEVERITIES = {16: "critical", 5: "severe", 2: "mild"}

_REMEDIES = {
    "strided": "let neighbouring lanes touch neighbouring elements: swap the roles of the indices,"
    " give each field a buffer of its own, or stage a tile in workgroup memory.",
    "scattered": "sort or group the indices so that neighbouring lanes touch nearby elements, or"
    " stage the data in workgroup memory.",
    "conflict": "pad each row by one element, or let neighbouring lanes touch neighbouring words.",
    "unknown": "if it is slow, make the step between neighbouring lanes an odd number of words.",
}


@dataclass(frozen=True)
class Access:
    """How one load, store or atomic spreads over memory, in the subgroup where it does worst."""

    kind: str
    buffer: str
    space: str
    """`storage` or `workgroup`."""
    pattern: str
    """`coalesced`, `broadcast`, `strided` or `scattered`; in workgroup memory `clear`,
    `broadcast`, `conflict` or `unknown`."""
    stride: int | None
    """The elements between neighbouring threads, if that is one number, known before the run."""
    ways: int | None
    """How many words the busiest bank serves, for each one that it has to."""
    place: SourceLocation | None

    @property
    def line(self) -> int | None:
        return self.place.line or None if self.place is not None else None

    @property
    def remedy(self) -> str | None:
        return _REMEDIES.get(self.pattern)

    def __str__(self) -> str:
        what = self.pattern
        if self.pattern == "strided":
            what += f" by {self.stride or 'a run-time number of'} elements"
        elif self.pattern == "conflict" and (ways := self.ways):
            severity = next(word for least, word in _SEVERITIES.items() if ways >= least)
            what = f"{ways}-way bank conflict ({severity})"
        line = located(self.place, f"{self.kind} of {self.buffer!r} in {self.space} memory: {what}")
        return f"{line}\n  Fix: {self.remedy}" if self.remedy else line


@dataclass(frozen=True)
class MemoryReport:
    """The accesses of a kernel, in pre-order, but for those to private memory."""

    kernel_id: str
    accesses: tuple[Access, ...]

    def __str__(self) -> str:
        count = sum(access.remedy is not None for access in self.accesses)
        title = f"kernel {self.kernel_id!r}: {count} of {len(self.accesses)} accesses to look at"
        return "\n".join([title, *map(str, self.accesses)])

    def to_json(self) -> str:
        accesses = [asdict(x) | {"line": x.line, "remedy": x.remedy} for x in self.accesses]
        return json.dumps({"kernel_id": self.kernel_id, "accesses": accesses}, indent=2)


def analyze_memory(module: ModuleOp) -> MemoryReport:
    """The report on a module. A program is lowered first, in a copy."""
    functions = functions_to_report(module)
    accesses = tuple(access for function in functions for access in _accesses(function))
    return MemoryReport(", ".join(function.interface.name for function in functions), accesses)


def _accesses(function: kernel.FuncOp) -> Iterator[Access]:
    uniformity = Uniformity(function)
    with np.errstate(all="ignore"):
        first, second = (_Sample(function, uniformity, number).indices for number in _STAND_INS)
    for op in (op for op in first if op.layout.space is not kernel.Space.PRIVATE):
        in_workgroup = op.layout.space is kernel.Space.WORKGROUP
        judge = _judge_banks if in_workgroup else _judge_sectors
        size = op.layout.element.bits // 8
        width = op.width if isinstance(op, kernel.VectorOp) else 1
        verdicts = {judge(sample[op], size, width) for sample in (first, second)}
        strides = {_stride(sample[op]) for sample in (first, second)}
        _, pattern, ways = max(verdicts)
        if in_workgroup and len(verdicts) > 1:
            pattern, ways = "unknown", 0
        elif pattern == "scattered" and None not in strides:
            pattern = "strided"
        yield Access(
            op.name.rpartition(".")[2],
            _name_of(op.buffer, function),
            "workgroup" if in_workgroup else "storage",
            pattern,
            strides.pop() if len(strides) == 1 else None,
            ways or None,
            place_of(op),
        )


def _name_of(buffer: SSAValue, function: kernel.FuncOp) -> str:
    if isinstance(buffer.owner, kernel.StorageOp):
        return buffer.owner.label.data
    return function.argument_of(buffer).name


_Subgroups = list[Array] | None
"""The indices that the active threads of each subgroup use; `None` if they depend on data."""

_Verdict = tuple[int, str, int]
"""How bad it is, the pattern, and the ways of a conflict or 0."""


def _stride(subgroups: _Subgroups) -> int | None:
    steps = {int(step) for indices in subgroups or () for step in np.diff(indices)}
    return steps.pop() if len(steps) == 1 else None


def _judge_sectors(subgroups: _Subgroups, size: int, width: int) -> _Verdict:
    def judge(indices: Array) -> _Verdict:
        elements = np.unique(indices[:, None] + np.arange(width))
        if len(elements) == width and len(indices) > 1:
            return 0, "broadcast", 0
        runs = np.split(elements, np.flatnonzero(np.diff(elements) > 1) + 1)
        sectors = sum(-(-len(run) * size // _SECTOR_BYTES) for run in runs)
        is_tight = sectors <= -(-len(elements) * size // _SECTOR_BYTES) + 1
        return (1, "coalesced", 0) if is_tight else (2, "scattered", 0)

    return (2, "scattered", 0) if subgroups is None else max(map(judge, subgroups))


def _judge_banks(subgroups: _Subgroups, size: int, width: int) -> _Verdict:
    def judge(indices: Array) -> _Verdict:
        span = max(size * width // _BANK_BYTES, 1)
        words = np.unique((indices * size // _BANK_BYTES)[:, None] + np.arange(span))
        if len(words) == span and len(indices) > 1:
            return 0, "broadcast", 1
        ways = -(-int(np.bincount(words % _BANKS).max()) // span)
        return ways, "conflict" if ways > 1 else "clear", ways

    return (0, "unknown", 0) if subgroups is None else max(map(judge, subgroups))


def _contiguous(function: kernel.FuncOp) -> Iterator[tuple[SSAValue, int]]:
    """The offsets and the strides that are known of arrays in C order."""
    shapes = {argument.name: argument.shape or () for argument in function.interface.arguments}
    for value, argument in zip(function.body.args, function.interface.arguments, strict=True):
        if argument.role is Role.OFFSET:
            yield value, 0
        inner = shapes.get(argument.of, ())[argument.axis + 1 :]
        if argument.role is Role.STRIDE and DYNAMIC not in inner:
            yield value, prod(inner)


class _Sample:
    """Runs a function's arithmetic for the first workgroup, and notes each access's indices."""

    def __init__(self, function: kernel.FuncOp, uniformity: Uniformity, stand_in: int) -> None:
        self._uniformity, self._stand_in = uniformity, stand_in
        self._linear = np.arange(function.interface.lanes, dtype=np.uint32)
        self._local = np.unravel_index(self._linear, function.interface.workgroup, order="F")
        self._values: dict[SSAValue, Array] = {
            value: np.array([number], np.uint32) for value, number in _contiguous(function)
        }
        self.indices: dict[kernel.AccessOp, _Subgroups] = {}
        self._visit(function.body, np.ones(len(self._linear), bool))

    def _get(self, value: SSAValue) -> Array | None:
        if value in self._values:
            return self._values[value]
        if value.type in BY_TYPE and self._uniformity.value(value, Scope.SUBGROUP):
            return np.array([self._stand_in]).astype(Scalar.of(value).dtype)
        return None

    def _narrow(self, active: Array, condition: SSAValue | None, holds: bool = True) -> Array:
        known = None if condition is None else self._get(condition)
        narrowed = active if known is None else active & (known == holds)
        return narrowed if narrowed.any() else active

    def _visit(self, block: Block, active: Array) -> None:
        for op in block.ops:
            if isinstance(op, kernel.ConstantOp):
                self._values[op.result] = Scalar.of(op.result).array(op.bits.data)
            elif isinstance(op, kernel.IdOp):
                self._visit_id(op)
            elif isinstance(op, kernel.OperatorOp):
                operands = [x for operand in op.operands if (x := self._get(operand)) is not None]
                if len(operands) == len(op.operands):
                    self._values[op.result] = op.operator.evaluate(*operands)
            elif isinstance(op, kernel.AccessOp):
                self.indices[op] = self._by_subgroup(op.index, self._narrow(active, op.mask))
            elif isinstance(op, kernel.IfOp):
                self._visit(op.then, self._narrow(active, op.condition))
                self._visit(op.otherwise, self._narrow(active, op.condition, holds=False))
            elif isinstance(op, kernel.LoopLikeOp):
                for argument, start in zip(op.body.args, map(self._get, op.starts), strict=True):
                    if start is not None:
                        self._values[argument] = start
                self._visit(op.body, active)

    def _visit_id(self, op: kernel.IdOp) -> None:
        if op.kind.data is IdKind.LINEAR:
            self._values[op.result] = self._linear
        elif op.kind.data is IdKind.WORKGROUP:
            self._values[op.result] = np.zeros(1, np.uint32)
        elif op.kind.data is not IdKind.WORKGROUP_COUNT:
            self._values[op.result] = self._local[op.axis.data].astype(np.uint32)

    def _by_subgroup(self, index: SSAValue, active: Array) -> _Subgroups:
        if (indices := self._get(index)) is None:
            return None
        signed = np.broadcast_to(indices, active.shape).astype(np.int32).astype(np.int64)
        subgroups = self._linear // SUBGROUP_SIZE
        return [signed[active & (subgroups == number)] for number in np.unique(subgroups[active])]
