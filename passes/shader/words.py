"""Buffers as arrays of whole words, since a shader has no smaller element.

Elements of 8 and 16 bits are packed. A store changes its part of the word atomically, so threads
that own neighbouring elements do not race. In private memory each gets a word of its own instead.
Bounds must have been guarded already.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.scalars import U32
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import erase, replace, retry_exchange


def _in_words(layout: kernel.Layout, floats: bool) -> kernel.Layout:
    element, space, count = layout
    if space is kernel.Space.PRIVATE:
        return kernel.Layout(kernel.ELEMENTS[element.scalar.name], space, count)
    if element.bits < 32:
        return kernel.Layout(kernel.ELEMENTS["u32"], space, -(-count * element.bits // 32))
    if floats and element.scalar.is_float and space is not kernel.Space.READ:
        return kernel.Layout(kernel.ELEMENTS[element.scalar.unsigned.name], space, count)
    return layout


def _rewrite_float(op: kernel.OrderedOp) -> None:
    b = kernel.Builder.before(op)
    how = {"order": op.order.data, "in_bounds": op.in_bounds is not None}
    if isinstance(op, kernel.StoreOp):
        b.store(op.buffer, op.index, b[op.value].apply("bits"), op.mask, **how)
        erase(op)
    else:
        replace(op, b.load(op.buffer, op.index, op.mask, **how).apply("from_bits"))


class _Field:
    """The place of a small element in its word."""

    def __init__(self, op: kernel.OrderedOp, element: kernel.Element) -> None:
        self.op, self.element = op, element
        self.b = b = kernel.Builder.before(op)
        per_word = 32 // element.bits
        self.word = b[op.index] >> per_word.bit_length() - 1
        self.shift = (b[op.index] & per_word - 1) * element.bits

    def read_word(self, mask: SSAValue | None) -> kernel.Value:
        order = Order.PLAIN if self.op.layout.space is kernel.Space.READ else Order.STALE_OK
        return self.b.load(self.op.buffer, self.word, mask, order=order, in_bounds=True)

    def load(self) -> kernel.Value:
        """The field goes to the top of the word and back, which extends it by its own sign."""
        spare = 32 - self.element.bits
        top = self.read_word(self.op.mask) << spare - self.shift
        return top.to(self.element.scalar) >> spare

    def store(self) -> None:
        op, b = self.op, self.b
        field = (1 << self.element.bits) - 1 << self.shift
        bits = b[op.data[0]].to(U32) << self.shift & field

        def set_in_two_steps() -> None:
            b.atomic(kernel.Update.AND, op.buffer, self.word, bits | ~field, in_bounds=True)
            b.atomic(kernel.Update.OR, op.buffer, self.word, bits, in_bounds=True)

        def set_at_once() -> None:
            first = self.read_word(None)
            retry_exchange(first, op.buffer, self.word, lambda x: x & ~field | bits, in_bounds=True)

        # Only a store that may overlap other accesses must never show half of its value.
        write = set_at_once if op.order.data is Order.STALE_OK else set_in_two_steps
        if op.mask is None:
            write()
        else:
            b.if_(op.mask, write)


@dataclass(frozen=True)
class StoreWordsPass(KernelPass):
    """Pack small elements into words. With `floats`, writable floats become their patterns."""

    name = "vyre-store-words"
    floats: bool = False

    def run(self, function: kernel.FuncOp) -> None:
        accesses = [(op, op.layout.element) for op in ops_of(function, kernel.OrderedOp)]
        allocations = (op.result for op in ops_of(function, kernel.AllocOp))
        for buffer in (*function.body.args, *allocations):
            if isinstance(type := buffer.type, kernel.BufferType):
                words = kernel.BufferType(_in_words(type.data, self.floats))
                if words != type:
                    Rewriter.replace_value_with_new_type(buffer, words)
        for op, element in accesses:
            if op.layout.element is element:
                continue
            if op.layout.space is kernel.Space.PRIVATE:
                if op.writes:
                    value = kernel.Builder.before(op)[op.data[0]]
                    op.operands[2] = element.narrow(value, lambda name, x, n: x.apply(name, n)).ssa
            elif element.scalar.is_float:
                _rewrite_float(op)
            elif op.writes:
                _Field(op, element).store()
                erase(op)
            else:
                replace(op, _Field(op, element).load())
