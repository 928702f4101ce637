"""A layer of the LLVM emitter: accesses, each with its own test against the length.

A wrong analysis or a false promise can give a wrong number, but no address is formed from an index
that has not been compared with its buffer's length. The only `in_bounds` left is that of
`interior.py`, which has made the comparison for the whole gang.

| The index is | A load is | A store is |
|---|---|---|
| Uniform | One scalar load | One scalar store, if the value is uniform too |
| Consecutive, and the gang is inside | A vector load | A vector store, masked if need be |
| Likely consecutive | The same, after a comparison with the run that it should be | The same |
| Anything else | A gather | A loop over the lanes |

An atomic is such a loop too, unless the gang can combine its updates of one element. In workgroup
memory it needs no lock, as one core has it all.
A private array is interleaved, so that a uniform index is consecutive for the gang.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import SSAValue

from vyre.backends.cpu.lanes import LaneEmitter
from vyre.backends.cpu.spellings import element_type, shaped, suffix
from vyre.backends.cpu.values import LIKELY
from vyre.dialects import kernel
from vyre.dialects.attributes import Order, Reduction
from vyre.dialects.kernel import Space, Update
from vyre.dialects.scalars import BOOL, I32, U32, U64, Element
from vyre.passes.analysis.lane_strides import LaneStrides

_ORDERINGS = {Order.RELAXED: "monotonic", Order.ACQUIRE: "acquire", Order.RELEASE: "release"}
_REDUCTIONS = Update.ADD, Update.AND, Update.OR, Update.XOR, Update.MIN, Update.MAX
MOST_FIELDS = 4
"""The longest span of a record that is loaded whole."""
_MIDDLE = 1 << 31
"""Processors gather by signed 32-bit offsets, so those count from this element."""


def is_combined(op: kernel.AtomicOp, strides: LaneStrides) -> bool:
    """Whether a gang reduces its values, and then makes one update."""
    return op.update.data in _REDUCTIONS and strides[op.index] == 0 and op.result.first_use is None


class MemoryEmitter(LaneEmitter):
    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.lengths: dict[SSAValue, str] = {}
        self.starts: dict[tuple[SSAValue, int], str] = {}
        """For a buffer and a span, the number of indices at which so many elements can start."""

    def declare(self, buffer: SSAValue, length: str) -> None:
        self.lengths[buffer] = length
        for span in sorted({*range(2, MOST_FIELDS + 1), self.width} - {1}):
            self.starts[buffer, span] = self.apply("saturating_sub", U32, 1, length, str(span - 1))
        self.starts[buffer, 1] = length

    def emit_load(self, op: kernel.LoadOp) -> None:
        element, stride = op.layout.element, self.stride(op.index)
        if op.result.first_use is None and not op.is_atomic:
            self._prefetch(op)
            return
        if self.lanes == 1 or (stride == 0 and op.layout.space is not Space.PRIVATE):
            loaded = self._load_uniform(op)
        elif op.is_atomic:
            loaded = self._per_lane(op, self._load_scalar)
        else:
            type = shaped(element_type(element.scalar), self.lanes)
            loaded = self._by_pattern(op, self._load_vector, self.load_gathered, type)
        self.define(op.result, loaded)

    def emit_store(self, op: kernel.StoreOp) -> None:
        is_uniform = self.stride(op.index) == self.stride(op.value) == 0
        if self.lanes == 1 or (is_uniform and op.layout.space is not Space.PRIVATE):
            self._checked(op, self._store_scalar)
        elif op.is_atomic:
            self._per_lane(op, self._store_scalar)
        else:
            self._by_pattern(
                op, self._store_vector, partial(self._per_lane, act=self._store_scalar)
            )

    def emit_atomic(self, op: kernel.AtomicOp | kernel.CompareExchangeOp) -> None:
        act = self._update_nonatomic if op.layout.space is Space.WORKGROUP else self._update
        if self.lanes > 1 and isinstance(op, kernel.AtomicOp) and is_combined(op, self.strides):
            self._checked(op, partial(act, data=[self._combined(op)]))
            return
        old = self._checked(op, act) if self.lanes == 1 else self._per_lane(op, act)
        self.define(op.result, old)

    emit_compare_exchange = emit_atomic

    # One element.

    def address(self, op: kernel.AccessOp, index: str) -> str:
        if op.layout.space is Space.PRIVATE and self.width > 1:
            index = self.apply("mul", U32, 1, index, str(self.width))
            index = self.apply("add", U32, 1, index, self.lane)
        offset, type = self.apply("to_u64", U32, 1, index), element_type(op.layout.element)
        return self.let(f"getelementptr {type}, ptr {self.names[op.buffer]}, i64 {offset}")

    def _checked(
        self,
        op: kernel.AccessOp,
        act: Callable[..., str | None],
        masks: bool = True,
        index: str = "",
    ) -> str:
        """Act on the first lane's element, if it is in bounds and any lane is in the mask."""
        index, length = index or self.shape(op.index, 1), self.lengths[op.buffer]
        if masks and op.mask is not None:
            length = self.apply("select", U32, 1, self._any(op.mask), length, "0")
        type = element_type(op.layout.element.scalar) if op.results else ""
        is_inside = self.apply("lt", U32, 1, index, length)
        return self.choose(is_inside, lambda: act(op, self.address(op, index)), None, type, LIKELY)

    def _any(self, mask: SSAValue) -> str:
        if self.lanes_of(mask) == 1:
            return self[mask]
        return self.let(f"icmp ne i{self.lanes} {self.lane_bits(self[mask])}, 0")

    def _per_lane(self, op: kernel.AccessOp, act: Callable[..., str | None]) -> str:
        types = [op.layout.element.scalar] * len(op.results)
        with self.each_lane(op.mask, [op.index, *op.data], types) as results:
            results += [self._checked(op, act, masks=False)] * len(types)
        return "".join(results)

    def _extended(self, loaded: str, element: Element, lanes: int) -> str:
        if element is element.scalar:
            return loaded
        opcode, type = "sext" if element.is_signed else "zext", element_type(element)
        return self.let(f"{opcode} {shaped(type, lanes)} {loaded} to {shaped('i32', lanes)}")

    def _truncated(self, op: kernel.StoreOp, lanes: int) -> str:
        element, value = op.layout.element, self.shape(op.value, lanes)
        if element is element.scalar:
            return value
        narrow = shaped(element_type(element), lanes)
        return self.let(f"trunc {shaped('i32', lanes)} {value} to {narrow}")

    def _qualifiers(self, op: kernel.OrderedOp) -> tuple[str, str]:
        """The text before and after the operands of a load or a store: ordering and alignment."""
        alignment = f", align {op.layout.element.bits // 8}"
        if op.is_atomic and op.layout.space.is_global:
            return "atomic ", f" {_ORDERINGS[op.order.data]}{alignment}"
        return "", alignment

    def _load_scalar(self, op: kernel.LoadOp, address: str) -> str:
        element, (before, after) = op.layout.element, self._qualifiers(op)
        loaded = self.let(f"load {before}{element_type(element)}, ptr {address}{after}")
        return self._extended(loaded, element, 1)

    def _prefetch(self, op: kernel.LoadOp) -> None:
        """A load without users is a prefetch. It needs no bounds check, as it cannot fault."""
        address = self.address(op, self.shape(op.index, 1))
        self.line(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 3, i32 1)")

    def load_checked(self, op: kernel.LoadOp, index: str = "") -> str:
        return self._checked(op, self._load_scalar, index=index)

    def _load_uniform(self, op: kernel.LoadOp) -> str:
        loaded = self.load_checked(op)
        if self.lanes_of(op.result) == 1:
            return loaded
        return self.masked(op, self.splat(loaded, element_type(op.layout.element.scalar)))

    def _store_scalar(self, op: kernel.StoreOp, address: str) -> None:
        type, (before, after) = element_type(op.layout.element), self._qualifiers(op)
        self.line(f"store {before}{type} {self._truncated(op, 1)}, ptr {address}{after}")

    def _combined(self, op: kernel.AtomicOp) -> str:
        scalar, reduction = op.layout.element.scalar, Reduction(op.update.data)
        values = self.shape(op.value, self.lanes)
        if op.mask is not None:
            mask, identity = self.shape(op.mask, self.lanes), reduction.identity(scalar)
            neutral = self.number(identity, self.lanes, scalar)
            values = self.apply("select", scalar, self.lanes, mask, values, neutral)
        return self.reduce(reduction, scalar, values)

    def _update(self, op: kernel.AccessOp, address: str, data: Sequence[str] = ()) -> str:
        scalar = op.layout.element.scalar
        type, data = element_type(scalar), data or [self[x] for x in op.data]
        operands = ", ".join([f"ptr {address}", *(f"{type} {x}" for x in data)])
        if not isinstance(op, kernel.AtomicOp):
            pair = self.let(f"cmpxchg {operands} monotonic monotonic")
            return self.let(f"extractvalue {{{type}, i1}} {pair}, 0")
        update = op.update.data
        sign = "u" if update in (Update.MIN, Update.MAX) and not scalar.is_signed else ""
        name = "xchg" if update is Update.EXCHANGE else sign + update
        return self.let(f"atomicrmw {name} {operands} monotonic")

    def _update_nonatomic(self, op: kernel.AccessOp, address: str, data: Sequence[str] = ()) -> str:
        scalar, (*expected, new) = op.layout.element.scalar, data or [self[x] for x in op.data]
        old = self.let(f"load {element_type(scalar)}, ptr {address}")
        if not isinstance(op, kernel.AtomicOp):
            is_expected = self.apply("eq", scalar, 1, old, *expected)
            new = self.apply("select", scalar, 1, is_expected, new, old)
        elif op.update.data is not Update.EXCHANGE:
            new = self.apply(op.update.data, scalar, 1, old, new)
        self.line(f"store {element_type(scalar)} {new}, ptr {address}")
        return old

    # A whole gang's elements.

    def _by_pattern(
        self,
        op: kernel.OrderedOp,
        whole: Callable[..., str | None],
        scattered: Callable[..., str | None],
        type: str = "",
    ) -> str:
        """Access one vector if the elements are consecutive and inside, and else each apart."""
        is_private = op.layout.space is Space.PRIVATE
        if op.in_bounds and self.stride(op.index) == 1:
            return whole(op, self.address(op, self[op.index])) or ""
        if self.stride(op.index) == (0 if is_private else 1):
            first, is_run = self[op.index], "true"
        elif not is_private and self.strides.is_likely_consecutive(op.index):
            first, is_run = self._find_run(op)
        else:
            return scattered(op) or ""
        starts = self.starts[op.buffer, 1 if is_private else self.lanes]
        fits = self.apply("and", BOOL, 1, is_run, self.apply("lt", U32, 1, first, starts))
        arms = (lambda: whole(op, self.address(op, first))), partial(scattered, op)
        return self.choose(fits, *arms, type, LIKELY)

    def _find_run(self, op: kernel.AccessOp) -> tuple[str, str]:
        """The first lane's index, and whether the active lanes' are consecutive from it."""
        first, lanes = self.shape(op.index, 1), self.lanes
        mismatches = self.apply("ne", U32, lanes, self[op.index], self.ramp(first, 1))
        if op.mask is not None:
            mismatches = self.apply("and", BOOL, lanes, mismatches, self.shape(op.mask, lanes))
        return first, self.let(f"icmp eq i{lanes} {self.lane_bits(mismatches)}, 0")

    def masked(self, op: kernel.LoadOp, vector: str) -> str:
        if op.mask is None:
            return vector
        mask, scalar = self.shape(op.mask, self.lanes), op.layout.element.scalar
        return self.apply("select", scalar, self.lanes, mask, vector, "zeroinitializer")

    def _load_vector(self, op: kernel.LoadOp, address: str) -> str:
        element, (_, after) = op.layout.element, self._qualifiers(op)
        loaded = self.let(f"load {shaped(element_type(element), self.lanes)}, ptr {address}{after}")
        return self.masked(op, self._extended(loaded, element, self.lanes))

    def load_gathered(self, op: kernel.LoadOp, index: str = "") -> str:
        element, lanes = op.layout.element, self.lanes
        if element.bits < 32:
            return self._per_lane(op, self._load_scalar)
        index, type = index or self.shape(op.index, lanes), element_type(element)
        mask = self.apply("lt", U32, lanes, index, self.splat(self.lengths[op.buffer], "i32"))
        if op.mask is not None:
            mask = self.apply("and", BOOL, lanes, mask, self.shape(op.mask, lanes))
        if op.layout.space is Space.PRIVATE:
            index = self.apply("mul", U32, lanes, index, self.number(lanes, lanes))
            index = self.apply("add", U32, lanes, index, self.ramp("0", 1))
        offsets = self.apply("sub", U32, lanes, index, self.number(_MIDDLE, lanes))
        middle = self.let(f"getelementptr {type}, ptr {self.names[op.buffer]}, i64 {_MIDDLE}")
        return self.gather(element, middle, offsets, mask)

    def gather(self, element: Element, base: str, offsets: str, mask: str) -> str:
        lanes, type = self.lanes, element_type(element)
        wide = f"{shaped(element_type(U64), lanes)} {self.apply('to_i64', I32, lanes, offsets)}"
        addresses = self.let(f"getelementptr {type}, ptr {base}, {wide}")
        return self.let(
            f"call {shaped(type, lanes)} @llvm.masked.gather.{suffix(element, lanes)}.v{lanes}p0("
            f"{shaped('ptr', lanes)} {addresses}, i32 {element.bits // 8}, "
            f"{shaped('i1', lanes)} {mask}, {shaped(type, lanes)} zeroinitializer)"
        )

    def _store_vector(self, op: kernel.StoreOp, address: str) -> None:
        element, lanes, (_, after) = op.layout.element, self.lanes, self._qualifiers(op)
        type, value = shaped(element_type(element), lanes), self._truncated(op, lanes)

        def store(vector: str = value) -> None:
            self.line(f"store {type} {vector}, ptr {address}{after}")

        def store_some() -> None:
            self.line(
                f"call void @llvm.masked.store.{suffix(element, lanes)}.p0({type} {value}, "
                f"ptr {address}, i32 {element.bits // 8}, {shaped('i1', lanes)} {mask})"
            )

        def store_per_lane() -> None:
            self._per_lane(op, self._store_scalar)

        if op.mask is None:
            return store()
        mask = self.shape(op.mask, lanes)
        if not op.layout.space.is_global:  # No other core could see the old values rewritten.
            old = self.let(f"load {type}, ptr {address}{after}")
            blend = f"select {shaped('i1', lanes)} {mask}, {type} {value}, {type} {old}"
            return store(self.let(blend))
        is_full = self.let(f"icmp eq i{lanes} {self.lane_bits(mask)}, -1")
        self.choose(is_full, store, store_some if element.bits >= 32 else store_per_lane)
        return None
