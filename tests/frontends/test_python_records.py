"""Named tuples in kernels."""

from typing import NamedTuple

import numpy as np
import pytest

import vyre

Words = vyre.Buffer[vyre.u32]


class Cursor(NamedTuple):
    data: Words
    at: int
    stride: int = 2

    @property
    def item(self):
        return self.data[self.at] if self.at < len(self.data) else 100

    def advanced(self):
        return self._replace(at=self.at + self.stride)


class Sum(NamedTuple):
    a: int
    b: int

    def value(self):
        return self.a + self.b


class Product(NamedTuple):
    a: int
    b: int

    def value(self):
        return self.a * self.b


def value_of(record):
    return record.value()


def outputs_of(kernel):
    inputs = {"data": np.arange(1, 6, dtype=np.uint32), "out": np.zeros(4, np.uint32)}
    return kernel.run(inputs, grid=1, backend="reference")["out"].tolist()


def test_a_record_keeps_its_fields_and_methods_round_a_loop():
    @vyre.kernel(workgroup=4)
    def walk(data: Words, out: Words):
        lane = vyre.local_id()
        cursor = Cursor(data, at=vyre.u32(0))
        for _ in range(lane):
            cursor = cursor.advanced()
        out[lane] = cursor.item

    assert outputs_of(walk) == [1, 3, 5, 100]


def test_a_helper_is_specialised_for_each_class_of_record():
    @vyre.kernel(workgroup=4)
    def both(data: Words, out: Words):
        x = data[vyre.local_id()]
        out[vyre.local_id()] = 100 * value_of(Sum(x, x)) + value_of(Product(x, x))

    assert outputs_of(both) == [201, 404, 609, 816]


def test_a_name_cannot_hold_records_of_two_classes():
    @vyre.kernel(workgroup=4)
    def either(data: Words, out: Words):
        record = Sum(data[0], 1)
        if data[1]:
            record = Product(data[0], 1)
        out[0] = record.value()

    with pytest.raises(vyre.CompileError, match="different classes"):
        outputs_of(either)
