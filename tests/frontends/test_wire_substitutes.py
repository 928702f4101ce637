"""Operators that a blob lacks are written with those that it has."""

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, f64
from vyre.dialects.operators import OPERATORS


def blob_of(name, element):
    function, arity = vyre.operator(name), OPERATORS[name].arity

    @vyre.kernel(workgroup=8)
    def test(x: Buffer[element], y: Buffer[element], out: Buffer[element]):
        i = vyre.global_id()
        out[i] = function(*(x[i], y[i])[:arity])

    return vyre.to_wire(test.program)


@pytest.mark.parametrize("name", ["pow", "log1p", "expm1", "log10", "log_base"])
def test_the_blob_computes_the_function(name):
    x = np.float32([-2, -0.5, 0, 1e-9, 0.3, 1, 7, np.inf])
    y = np.float32([3, 0.5, 0, 2, -1.5, 9, 2.5, 2])
    compiled = vyre.compile(vyre.from_wire(blob_of(name, f32)), "reference")
    got = compiled.run({"x": x, "y": y, "out": np.zeros_like(x)}, grid=1)["out"]
    with np.errstate(all="ignore"):
        expected = OPERATORS[name].evaluate(*(x, y)[: OPERATORS[name].arity])
    np.testing.assert_allclose(got, expected, rtol=1e-5)


def test_f64_is_refused():
    with pytest.raises(vyre.CompileError, match="a blob cannot hold"):
        blob_of("pow", f64)
