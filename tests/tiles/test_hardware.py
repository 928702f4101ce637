"""NVIDIA's levels without a GPU: `ptxas`, the driver's arguments, and the strict model."""

import ctypes
import re
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import vyre
from vyre.backends.ptx import device, tensor_maps
from vyre.backends.registry import target_of
from vyre.dialects import kernel
from vyre.dialects.attributes import NaturalAttr
from vyre.dialects.tile import Swizzled, hardware
from vyre.passes.base import KernelPass, walk
from vyre.passes.edits import erase
from vyre.runtime.compile import compiler

from support.mock_cupy import two_gpus
from support.tiles import example, integers


def test_the_swizzle_xors_a_chunk_with_its_row():
    for row, chunk in np.ndindex(64, 8):
        expected = row * 128 + ((chunk ^ row & 7) << 4)
        assert Swizzled(1).offset((row, 8 * chunk), (64, 256), 2) == expected
        assert Swizzled(1).offset((row, 128 + 8 * chunk), (64, 256), 2) == expected + 2 * 8192


@pytest.fixture
def gpu(monkeypatch):
    """A mock H100, with the text that it loads and the tensor maps that it is asked for."""
    monkeypatch.setitem(sys.modules, "cupy", cupy := two_gpus())
    seen = SimpleNamespace(
        texts=[], maps=[], cupy=cupy, facts=cupy.cuda.runtime.getDeviceProperties(0)
    )
    load = cupy.cuda.function.Module.load

    def encode(room, *given):
        assert room.value % 64 == 0
        seen.maps.append(
            [list(x) if isinstance(x, ctypes.Array) else getattr(x, "value", x) for x in given]
        )
        return 0

    cupy.cuda.function.Module.load = lambda self, text: (
        seen.texts.append(text.decode()),
        load(self, text),
    )
    monkeypatch.setattr(
        tensor_maps, "driver", lambda: SimpleNamespace(cuTensorMapEncodeTiled=encode)
    )
    monkeypatch.setattr(compiler, "get_device", lambda backend: device.CudaDevice(cupy))
    return seen


def assembled(text, tmp_path):
    (source := tmp_path / "k.ptx").write_text(text)
    architecture = re.search(r"\.target (\w+)", text)[1]
    command = ["ptxas", "-v", f"-arch={architecture}", source, "-o", tmp_path / "k.cubin"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_a_product_gets_its_tensor_maps_once(gpu, tmp_path):
    a, b, c = (
        gpu.cupy.asarray(np.zeros(shape, "f2")) for shape in ((300, 80), (80, 520), (300, 520))
    )
    compiled = example("tile_matmul")["matmul"].specialize(T=vyre.f16, M=128, N=256, K=64)
    compiled = vyre.compile(compiled, "cuda", cache=False)
    for _ in range(3):
        compiled.launch(a, b, c, grid=(3, 3))
    rest = [[1, 1], 0, 3, 2, 0]  # no interleave, the swizzle of 128 bytes, zeros outside
    assert gpu.maps == [
        [6, 2, a.data.ptr, [80, 300], [160], [64, 128], *rest],
        [6, 2, b.data.ptr, [520, 80], [1040], [64, 64], *rest],
        [6, 2, c.data.ptr, [520, 300], [1040], [64, 128], *rest],
    ]
    (text,) = gpu.texts
    assert len(re.findall(r"m64n256k16.f32.f16.f16 .*, 1, 1, 1, 0, 1;", text)) == 4
    assert "0x4000004000000000" in text  # that swizzle, and 1,024 bytes between groups of rows
    report = assembled(text, tmp_path)
    assert " 0 bytes spill stores" in report
    assert "serialized" not in report


@pytest.mark.parametrize(
    ("major", "minor", "has"), [(9, 0, "wgmma"), (8, 0, "ldmatrix"), (12, 0, "ldmatrix")]
)
def test_attention_assembles_without_spills(gpu, tmp_path, major, minor, has):
    gpu.facts.update(major=major, minor=minor)
    arrays = [gpu.cupy.asarray(np.zeros((2, 2, 256, 64), "f2")) for _ in range(4)]
    attention = example("attention")["attention"].specialize(D=64, M=128, N=64)
    vyre.compile(attention, "cuda", fast_math=True, cache=False).launch(*arrays, grid=(2, 2, 2))
    (text,) = gpu.texts
    assert has in text
    assert ("sm_90a" in text) == (major == 9)
    report = assembled(text, tmp_path)
    assert " 0 bytes spill stores" in report
    assert "serialized" not in report


@dataclass(frozen=True)
class Sabotage(KernelPass):
    """Erase some ops of one kind, or add one to a number of theirs."""

    name = "sabotage"
    kind: type = kernel.BarrierOp
    which: slice = None
    setting: str = ""

    def run(self, function):
        for op in [op for op in walk(function.body) if type(op) is self.kind][self.which]:
            if self.setting:
                op.properties[self.setting] = NaturalAttr(op.properties[self.setting].data + 1)
            else:
                erase(op)


@pytest.mark.parametrize(
    ("sm", "sabotage", "said"),
    [
        (80, Sabotage(hardware.WaitOp, slice(None), "later"), "has not been waited for"),
        (80, Sabotage(kernel.BarrierOp, slice(None)), "no barrier between"),
        (90, Sabotage(kernel.BarrierOp, slice(1, 2)), "may still be waiting"),
        (90, Sabotage(hardware.TensorLoadOp, slice(1)), "waits for ever"),
        (90, Sabotage(hardware.WaitOp, slice(1), "later"), "in flight still reads"),
        (90, Sabotage(hardware.WaitOp, slice(1, 2), "later"), "does not wait for"),
        (90, Sabotage(hardware.WaitOp, slice(2, 3)), "ends while"),
        (90, Sabotage(hardware.ProxyFenceOp, slice(None)), "no proxy fence"),
    ],
)
def test_the_reference_catches_a_broken_protocol(sm, sabotage, said):
    pipeline = vyre.Pipeline.default(target_of("cuda", sm=sm, emit=False), 0)
    pipeline = pipeline.insert_after("vyre-lower-tiles", sabotage)
    arrays = integers(64, 80), integers(80, 32), np.zeros((64, 32), "f2")
    with pytest.raises(vyre.LaunchError, match=said):
        example("tile_matmul")["multiply"](
            *arrays, 64, 32, 16, backend="reference", pipeline=pipeline
        )
