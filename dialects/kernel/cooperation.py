"""The ops of `vyre.kernel` through which threads synchronise, and those that reach the host.

The set of threads that run a `Convergent` op together is a hidden operand, so such an op may not
move into or out of a branch or a loop.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterable, Sequence
from string import Formatter
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import (
    AttrSetConstraint,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import (
    RANK_REDUCTIONS,
    Collective,
    CollectiveAttr,
    NaturalAttr,
    Reduction,
    ReductionAttr,
    Scope,
    ScopeAttr,
    TextAttr,
    flag,
)
from vyre.dialects.base import VyreOp
from vyre.dialects.kernel.traits import HOST, Convergent, Synchronizes, Uniform, Writes
from vyre.dialects.kernel.types import BufferType, Space, layout_of
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import BOOL, BY_TYPE, I32, U32, Scalar

_ANY_SCALAR = AttrSetConstraint.get(*BY_TYPE)
_SAME_SCALAR = VarConstraint("T", _ANY_SCALAR)


class SyncOp(VyreOp, ABC):
    """An op that no access to memory may cross."""

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


@irdl_op_definition
class BarrierOp(SyncOp):
    """The workgroup's threads synchronise, and see each other's earlier writes to any buffer.

    Threads that have returned do not count. `workgroup_only` promises that no two accesses to
    storage rely on this barrier for their order.
    """

    name = "vyre.kernel.barrier"
    workgroup_only = opt_prop_def(UnitAttr)
    traits = traits_def(Convergent(), Synchronizes(Scope.WORKGROUP))
    assembly_format = "(`workgroup_only` $workgroup_only^)? attr-dict"

    def __init__(self, *, workgroup_only: bool = False) -> None:
        self._build(properties={"workgroup_only": flag(workgroup_only)})


@irdl_op_definition
class GridSyncOp(SyncOp):
    """A barrier for the whole grid. No emitter takes it: a pass resolves it first."""

    name = "vyre.kernel.grid_sync"
    traits = traits_def(Convergent(), Synchronizes(Scope.GRID))
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self._build()


@irdl_op_definition
class FenceOp(SyncOp):
    """Acquire and release: no access of this thread moves across it, as the scope sees them."""

    name = "vyre.kernel.fence"
    scope = prop_def(ScopeAttr)
    assembly_format = "$scope attr-dict"

    def __init__(self, scope: Scope = Scope.GRID) -> None:
        self._build(properties={"scope": ScopeAttr(scope)})


@irdl_op_definition
class CollectiveOp(SyncOp):
    """A grid sync during which the ranks of a group exchange whole buffers.

    `as "bool"` or `as "bf16"` says that a reduction combines those, and not the integers that
    hold them.
    """

    name = "vyre.kernel.collective"
    kind = prop_def(CollectiveAttr)
    source = operand_def(BufferType)
    destination = operand_def(BufferType)
    reduction = prop_def(ReductionAttr)
    root = prop_def(NaturalAttr)
    group = prop_def(NaturalAttr)
    stored = opt_prop_def(StringAttr)
    traits = traits_def(Convergent(), Synchronizes(Scope.GRID))
    assembly_format = (
        "$kind $source `to` $destination `by` $reduction `root` $root `group` $group"
        " (`as` $stored^)? attr-dict `:` type($source) `,` type($destination)"
    )

    def __init__(
        self,
        kind: Collective,
        source: SSAValue,
        destination: SSAValue,
        reduction: Reduction = Reduction.ADD,
        root: int = 0,
        group: int = 0,
        stored: str = "",
    ) -> None:
        properties = {
            "kind": CollectiveAttr(kind),
            "reduction": ReductionAttr(reduction),
            "root": NaturalAttr(root),
            "group": NaturalAttr(group),
            "stored": StringAttr(stored) if stored else None,
        }
        self._build([source, destination], (), properties)

    def verify_(self) -> None:
        if not all(isinstance(buffer, BlockArgument) for buffer in self.operands):
            raise VerifyException("ranks exchange only buffers that are arguments")
        if layout_of(self.destination).space is Space.READ:
            raise VerifyException("the destination is read-only")
        if self.reduction.data not in RANK_REDUCTIONS:
            raise VerifyException("ranks combine by add, min, max, and, or, or xor")
        if self.stored is not None and self.stored.data not in ("bool", "bf16"):
            raise VerifyException('`as` takes "bool" or "bf16"')


@irdl_custom_directive
class AllThreads(CustomDirective):
    """The optional keyword `all_threads`, which may be written `raw`."""

    flag: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword_in(("all_threads", "raw")):
            self.flag.set(state, UnitAttr())

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if self.flag.get(op) is not None:
            state.print_whitespace(printer)
            printer.print_string("all_threads")


class SubgroupOp(VyreOp, ABC):
    """An op among the 32 threads of a subgroup. Only the threads that reach it together take part.

    A thread whose mask is false takes no part either, but gets a ballot or a reduction like the
    others. `all_threads` says that every thread of the subgroup reaches the op, which has no mask
    and is the target's own instruction. Version 0.1 wrote it as `raw`.
    """

    all_threads = opt_prop_def(UnitAttr)
    traits = traits_def(Convergent(), Synchronizes(Scope.SUBGROUP))
    custom_directives = (AllThreads,)

    @classmethod
    def create(cls, **parts: Any) -> Self:
        """The generic syntax is read through this, so it is where `raw` migrates."""
        op = super().create(**parts)
        if op.properties.pop("raw", None) or op.attributes.pop("raw", None):
            op.all_threads = UnitAttr()
        return op

    def verify_(self) -> None:
        if self.all_threads is not None and getattr(self, "mask", None) is not None:
            raise VerifyException("with `all_threads` it has no mask")


@irdl_op_definition
class BallotOp(SubgroupOp):
    """Bit k is set if thread k of the subgroup takes part and its condition holds."""

    name = "vyre.kernel.subgroup_ballot"
    condition = operand_def(BOOL.type)
    mask = opt_operand_def(BOOL.type)
    result = result_def(U32.type)
    traits = traits_def(NoMemoryEffect(), Uniform(Scope.SUBGROUP))
    assembly_format = "custom<AllThreads>($all_threads) $condition (`if` $mask^)? attr-dict"

    def __init__(
        self, condition: SSAValue, mask: SSAValue | None = None, *, all_threads: bool = False
    ) -> None:
        self._build([condition, mask], [U32.type], {"all_threads": flag(all_threads)})


@irdl_op_definition
class ShuffleOp(SubgroupOp):
    """The value that another thread holds, or zero if that thread is absent or takes no part.

    With `all_threads` it moves 32 bits, and gives anything for an absent thread.
    """

    name = "vyre.kernel.subgroup_shuffle"
    value = operand_def(_SAME_SCALAR)
    lane = operand_def(U32.type)
    mask = opt_operand_def(BOOL.type)
    result = result_def(_SAME_SCALAR)
    traits = traits_def(NoMemoryEffect(), Uniform(Scope.SUBGROUP, given=(1,)))
    assembly_format = (
        "custom<AllThreads>($all_threads) $value `from` $lane (`if` $mask^)?"
        " attr-dict `:` type($result)"
    )

    def __init__(
        self,
        value: SSAValue,
        lane: SSAValue,
        mask: SSAValue | None = None,
        *,
        all_threads: bool = False,
    ) -> None:
        self._build([value, lane, mask], [value.type], {"all_threads": flag(all_threads)})

    def verify_(self) -> None:
        super().verify_()
        if self.all_threads is not None and Scalar.of(self.value).bits != 32:
            raise VerifyException(f"with `all_threads` it moves 32 bits, not {self.value.type}")


@irdl_op_definition
class ReduceOp(SubgroupOp):
    """The values of the threads that take part, combined by an xor butterfly (16, 8, 4, 2, 1).

    With `all_threads` it is of u32 or i32, and is not a product.
    """

    name = "vyre.kernel.subgroup_reduce"
    reduction = prop_def(ReductionAttr)
    value = operand_def(_SAME_SCALAR)
    mask = opt_operand_def(BOOL.type)
    result = result_def(_SAME_SCALAR)
    traits = traits_def(NoMemoryEffect(), Uniform(Scope.SUBGROUP))
    assembly_format = (
        "custom<AllThreads>($all_threads) $reduction $value (`if` $mask^)?"
        " attr-dict `:` type($result)"
    )

    def __init__(
        self,
        reduction: Reduction,
        value: SSAValue,
        mask: SSAValue | None = None,
        *,
        all_threads: bool = False,
    ) -> None:
        properties = {"reduction": ReductionAttr(reduction), "all_threads": flag(all_threads)}
        self._build([value, mask], [value.type], properties)

    def verify_(self) -> None:
        super().verify_()
        reduction, scalar = self.reduction.data, Scalar.of(self.value)
        if scalar not in OPERATORS[reduction].types:
            raise VerifyException(f"`{reduction}` does not take {scalar.type}")
        is_native = scalar in (U32, I32) and reduction is not Reduction.MUL
        if self.all_threads is not None and not is_native:
            raise VerifyException("with `all_threads` it is of ui32 or si32, and is not a product")


@irdl_op_definition
class SubgroupBarrierOp(SubgroupOp, SyncOp):
    """The threads that take part see each other's earlier writes."""

    name = "vyre.kernel.subgroup_barrier"
    assembly_format = "custom<AllThreads>($all_threads) attr-dict"

    def __init__(self, *, all_threads: bool = False) -> None:
        self._build(properties={"all_threads": flag(all_threads)})


@irdl_op_definition
class AssumeUniformOp(VyreOp):
    """The value itself, with the author's promise that all threads of the scope agree on it."""

    name = "vyre.kernel.assume_uniform"
    scope = prop_def(ScopeAttr)
    value = operand_def(_SAME_SCALAR)
    result = result_def(_SAME_SCALAR)
    traits = traits_def(NoMemoryEffect(), Convergent())
    assembly_format = "$scope $value attr-dict `:` type($result)"

    def __init__(self, scope: Scope, value: SSAValue) -> None:
        self._build([value], [value.type], {"scope": ScopeAttr(scope)})


@irdl_op_definition
class UniformLoadOp(SyncOp):
    """A load of element 0 of workgroup memory, between two `workgroup_only` barriers."""

    name = "vyre.kernel.uniform_load"
    buffer = operand_def(BufferType)
    result = result_def(U32.type)
    traits = traits_def(Convergent(), Synchronizes(Scope.WORKGROUP), Uniform(Scope.WORKGROUP))
    assembly_format = "$buffer attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue) -> None:
        self._build([buffer], [U32.type])

    def verify_(self) -> None:
        element, space, _ = layout_of(self.buffer)
        if space is not Space.WORKGROUP or element.name != "u32":
            raise VerifyException("it reads workgroup memory of ui32")


def verify_template(template: str, count: int) -> None:
    """A print template has one `{}` or `{:spec}` for each value, and reaches for nothing else."""
    try:
        slots = [part[1:] for part in Formatter().parse(template) if part[1] is not None]
    except ValueError as error:
        raise VerifyException(f"the template is malformed: {error}") from None
    if len(slots) != count or any(name or "{" in (spec or "") for name, spec, _ in slots):
        raise VerifyException(f"the template needs {count} of `{{}}`, one for each value")


def printed_line(template: str, values: Iterable[np.generic]) -> str:
    """What a print shows. A bare f32 has the fewest digits that tell it from its neighbours."""
    specs = (spec for _, name, spec, _ in Formatter().parse(template) if name is not None)
    pairs = zip(values, specs, strict=True)
    numbers = (float(str(x)) if x.dtype == np.float32 and not y else x.item() for x, y in pairs)
    return template.format(*numbers)


@irdl_op_definition
class PrintOp(SyncOp):
    """Print a line on the host. The template is `str.format`'s, with `{}` for each value."""

    name = "vyre.kernel.print"
    template = prop_def(TextAttr)
    values = var_operand_def(_ANY_SCALAR)
    traits = traits_def(Writes(HOST))
    assembly_format = "$template (`(` $values^ `:` type($values) `)`)? attr-dict"

    def __init__(self, template: str, values: Sequence[SSAValue] = ()) -> None:
        self._build(values, (), {"template": TextAttr(template)})

    def verify_(self) -> None:
        verify_template(self.template.data, len(self.operands))
        try:
            printed_line(self.template.data, (Scalar.of(x).array(0)[0] for x in self.operands))
        except ValueError as error:
            raise VerifyException(f"the template does not suit the values: {error}") from None
