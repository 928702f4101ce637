"""A layer of the LLVM emitter: a loop over a gang's lanes, for what vectors cannot do.

It visits the set bits of a mask. Vectors wait on the stack, with a word for each bool, where each
lane finds its operands and leaves its results.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from xdsl.ir import SSAValue

from vyre.backends.cpu.spellings import element_type, shaped
from vyre.backends.cpu.values import ValueEmitter
from vyre.dialects import kernel
from vyre.dialects.scalars import BOOL, U32, Scalar


class LaneEmitter(ValueEmitter):
    @contextmanager
    def each_lane(
        self, mask: SSAValue | None, inputs: Iterable[SSAValue], types: Sequence[Scalar] = ()
    ) -> Iterator[list[str]]:
        """A loop over the lanes of a mask, in which the gang's `inputs` are scalars.

        The body puts a scalar of each type in the list. Afterwards that holds their vectors, with
        zeros in the other lanes.
        """
        width, slots, results = self.lanes, count(), list[str]()
        bits = "-1" if mask is None else self.lane_bits(self.shape(mask, width))
        numbers = (value for value in inputs if type(value.type) is not kernel.BufferType)
        held = {value: self._hold(value, next(slots)) for value in numbers}
        outputs = [(self._spill("zeroinitializer", x, next(slots)), x) for x in types]
        turn, end = self.join("lane", f"i{width}"), self.join("end")
        self.jump(turn, bits)
        (left,) = self.land(turn)
        self.go_on_if(self.let(f"icmp ne i{width} {left}, 0"), self.arrive(end))
        self.lanes, self.lane = 1, self.apply("ctz", U32, 1, self.widened(left, width))
        self.lane_values = {value: self._take(value, place) for value, place in held.items()}
        yield results
        for result, (array, scalar) in zip(results, outputs, strict=True):
            self._store(result, scalar, self._element(array, scalar))
        self.lanes, self.lane, self.lane_values = width, "0", {}
        lower = self.let(f"sub i{width} {left}, 1")
        self.jump(turn, self.let(f"and i{width} {left}, {lower}"))
        self.land(end)
        results[:] = [self._load(array, scalar) for array, scalar in outputs]

    def emit_operator(self, op: kernel.OperatorOp) -> None:
        """A user-defined operator is spelled for scalars, so it runs once for each lane."""
        if op.OPERATOR.is_built_in or self.lanes_of(op.result) == 1:
            super().emit_operator(op)
            return
        name, text = op.OPERATOR.name, self.spelling(op)
        with self.each_lane(None, op.operands, [Scalar.of(op.result)]) as results:
            operands = [self[x] for x in op.operands]
            results.append(self.apply(name, op.scalar, 1, *operands, text=text))
        self.define(op.result, *results)

    def widened(self, bits: str, lanes: int) -> str:
        """A bit for each lane, as a u32."""
        return bits if lanes == U32.bits else self.let(f"zext i{lanes} {bits} to i32")

    def _hold(self, value: SSAValue, slot: int) -> str:
        """Where the lanes find a value: in the scalar of the first, or else in an array."""
        is_vector = self.stride(value) is None
        return self._spill(self[value], Scalar.of(value), slot) if is_vector else self[value]

    def _take(self, value: SSAValue, place: str) -> str:
        scalar, stride = Scalar.of(value), self.strides[value]
        if stride is None:
            return self._load(self._element(place, scalar), scalar)
        if stride == 0:
            return place
        lane = self.lane if scalar.bits == 32 else self.apply("to_u64", U32, 1, self.lane)
        return self.apply("add", scalar, 1, place, self.apply("mul", scalar, 1, lane, str(stride)))

    def _type_in_memory(self, scalar: Scalar) -> str:
        return shaped(element_type(scalar.unit), self.lanes)

    def _spill(self, vector: str, scalar: Scalar, slot: int) -> str:
        self._store(vector, scalar, array := self.slot(self._type_in_memory(scalar), slot))
        return array

    def _element(self, array: str, scalar: Scalar) -> str:
        return self.let(f"getelementptr {element_type(scalar.unit)}, ptr {array}, i32 {self.lane}")

    def _store(self, text: str, scalar: Scalar, address: str) -> None:
        text = self.apply("to_u32", BOOL, self.lanes, text) if scalar is BOOL else text
        self.line(f"store {self._type_in_memory(scalar)} {text}, ptr {address}")

    def _load(self, address: str, scalar: Scalar) -> str:
        loaded = self.let(f"load {self._type_in_memory(scalar)}, ptr {address}")
        return self.apply("to_bool", U32, self.lanes, loaded) if scalar is BOOL else loaded
