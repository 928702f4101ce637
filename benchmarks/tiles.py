"""The examples of tiles beside cuBLAS, PyTorch and Triton. Needs an H100, CuPy, PyTorch and nvcc.

Each side gets the best of a few tile sizes. More than twice Triton's error is a failure.
"""

import os
import statistics
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import torch
from peers import dense
from table import Table, parser_for

import vyre
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.frontends.text import parse_text

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
multiply = import_module("tile_matmul").multiply

HALVES = (128, 256, 64), (128, 128, 64), (256, 128, 64), (64, 128, 32)
FLOATS = (128, 128, 16), (128, 128, 32), (128, 256, 16), (64, 128, 32)
EXAMPLES = {
    "matmul f32": (multiply, FLOATS),
    "matmul": (multiply, HALVES),
    "attention": (import_module("attention").attend, ((128, 64), (128, 128), (64, 64), (64, 128))),
    "softmax": (import_module("softmax").by_rows, ((),)),
    "layernorm": (import_module("layer_norm").by_rows, ((),)),
}
LINALG = """
func.func @f(%a: memref<4096x4096xf16>, %b: memref<4096x4096xf16>, %c: memref<4096x4096xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<4096x4096xf32>)
  linalg.matmul ins(%a, %b : memref<4096x4096xf16>, memref<4096x4096xf16>)
      outs(%c : memref<4096x4096xf32>)
  return
}"""


def require_accurate(name, case, result):
    if not (error := case.error(result)) <= 2 * case.error(case.peers["Triton"]()):
        sys.exit(f"{name} has an error of {error:.1e}")


def blank(case):
    return torch.full_like(case.expected, float("nan"), dtype=case.inputs[0].dtype)


def best_ms(name, case, run, sizes, **options):
    times = {}
    for size in sizes:
        call = partial(run, *case.inputs, blank(case), *size, **options)
        require_accurate(name, case, call())
        times[size] = dense.time_ms(call)
    print("   ", {size: round(ms, 3) for size, ms in times.items()})
    return min(times.values())


def examples(table):
    for name, make in dense.CASES.items():
        case, (run, sizes) = make(), next(x for k, x in EXAMPLES.items() if name.startswith(k))
        ours = best_ms(name, case, run, sizes)
        for peer, theirs in case.peers.items():
            table.add(*name.split(" ", 1), ours, peer, dense.time_ms(theirs))


def persistent(table):
    run = import_module("persistent_matmul").multiply
    for name in (x for x in dense.CASES if x.startswith("matmul") and "f32" not in x):
        ours = best_ms(name, case := dense.CASES[name](), run, HALVES[:1])
        theirs = dense.time_ms(case.peers["cuBLAS"])
        table.add("persistent matmul", name.split(" ", 1)[1], ours, "cuBLAS", theirs)


def sm80(table):
    case = dense.CASES["matmul f16 4096^3"]()
    pipeline = vyre.Pipeline.default("cuda").configured(ConvertToPtxPass, sm=80)
    ours = best_ms("sm_80", case, multiply, HALVES, pipeline=pipeline)
    theirs = dense.hand_written_sm80(*case.inputs, blank(case))
    table.add("matmul", "f16 4096^3, sm_80", ours, "hand-written mma.sync", dense.time_ms(theirs))


def linalg(table):
    case, c = dense.CASES["matmul f16 4096^3"](), torch.empty(4096, 4096, device="cuda")
    (call := partial(vyre.compile(parse_text(LINALG, "matmul.mlir"), "cuda"), *case.inputs, c))()
    require_accurate("linalg.matmul", case, c)
    theirs = dense.time_ms(case.peers["cuBLAS"])
    table.add("linalg.matmul", "f16 4096^3", dense.time_ms(call), "cuBLAS", theirs)


def shaders(table):
    """On the host's clock, over five launches and one wait."""
    case = dense.CASES["matmul f32 4096^3"]()
    for backend in ("wgsl", "spirv"):
        arrays = [
            vyre.DeviceArray.of(x.cpu().numpy(), backend) for x in (*case.inputs, blank(case))
        ]
        device, times = vyre.get_device(backend), []
        for size in FLOATS:
            call = partial(multiply, *arrays, *size, backend=backend, fast_math=True)
            require_accurate(backend, case, torch.from_numpy(call().numpy()).cuda())
            start = time.perf_counter()
            for _ in range(5):
                call()
            device.wait()
            times.append(1e3 * (time.perf_counter() - start) / 5)
        theirs = dense.time_ms(case.peers["cuBLAS"])
        table.add("matmul", f"f32 4096^3, {backend}", min(times), "cuBLAS", theirs)


def compiling(table):
    """From source to the end of the first launch. A median of three, after one to warm up."""
    a, b, c = (torch.ones(1024, 1024, device="cuda", dtype=torch.float16) for _ in range(3))

    def theirs(m, n, k):
        grid = (1024 // m * (1024 // n),)
        dense._matmul.fn[grid](a, b, c, 1024, 1024, 1024, m, n, k, num_warps=8, num_stages=3)

    def milliseconds(run):
        def once(*size):
            start = time.perf_counter()
            run(*size)
            torch.cuda.synchronize()
            return 1e3 * (time.perf_counter() - start)

        once(128, 64, 32)
        return statistics.median([once(128, 256, 32), once(256, 64, 64), once(64, 256, 64)])

    ours = milliseconds(partial(multiply, a, b, c))
    table.add("compiling", "one product", ours, "Triton", milliseconds(theirs))


SECTIONS = {f.__name__: f for f in (examples, persistent, sm80, linalg, shaders, compiling)}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("VYRE_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[name] = str(Path(folder, name))
        table = Table()
        for name in args.only:
            SECTIONS[name](table)


if __name__ == "__main__":
    main()
