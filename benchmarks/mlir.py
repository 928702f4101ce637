"""Upstream MLIR with no hints, beside a copy, PyTorch and plain CUDA C. Needs CuPy and PyTorch.

A row is the median time of a whole call, of calls that are queued ten at a time. The CUDA stencil
gets the best of several block shapes. `--tune` also tries other sizes of `vyre-map-to-grid`, and
`--backend cpu --small` tries the script without a GPU, beside PyTorch's CPU code.
"""

import statistics
import sys
from functools import partial
from importlib import import_module

import torch
from table import Table, parser_for

import vyre
from vyre.frontends.text import parse_text
from vyre.passes.upstream.mapping.map import MapToGridPass
from vyre.passes.upstream.program import preparation
from vyre.passes.upstream.stencil import LowerStencilPass

CHAIN = """
!t = tensor<{n}xf32>
func.func @chain(%x: !t) -> !t {{
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !t
  %e = tensor.empty({sizes}) : !t
  %0 = linalg.square ins(%x : !t) outs(%e : !t) -> !t
  %1 = linalg.add ins(%0, %x : !t, !t) outs(%e : !t) -> !t
  %2 = linalg.mul ins(%1, %x : !t, !t) outs(%e : !t) -> !t
  %3 = linalg.sub ins(%2, %0 : !t, !t) outs(%e : !t) -> !t
  %4 = linalg.abs ins(%3 : !t) outs(%e : !t) -> !t
  return %4 : !t
}}"""
SUM = """
!in = tensor<{n}x{n}xf32>
!out = tensor<{rest}f32>
func.func @sum(%x: !in) -> !out {{
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !out
  %z = linalg.fill ins(%zero : f32) outs(%e : !out) -> !out
  %s = linalg.reduce {{ arith.addf }} ins(%x : !in) outs(%z : !out) dimensions = {axes}
  return %s : !out
}}"""
STENCIL = """
!field = !stencil.field<[-1,{end}]x[-1,{end}]x[-1,{end}]xf32>
!temp = !stencil.temp<?x?x?xf32>
func.func @heat(%in: !field, %out: !field) {{
  %old = stencil.load %in : !field -> !temp
  %new = stencil.apply(%u = %old : !temp) -> (!temp) {{
    %weight = arith.constant -6.0 : f32
    %centre = stencil.access %u[0, 0, 0] : !temp
    %s0 = arith.mulf %centre, %weight : f32
    {neighbours}
    stencil.return %s6 : f32
  }}
  stencil.store %new to %out(<[0, 0, 0], [{inner}, {inner}, {inner}]>) : !temp to !field
  return
}}"""
OFFSETS = [-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]
CUDA_STENCIL = """
extern "C" __global__ void heat(const float* __restrict__ u, float* __restrict__ out) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x + 1;
  const int y = blockIdx.y * blockDim.y + threadIdx.y + 1;
  const int z = blockIdx.z * blockDim.z + threadIdx.z + 1;
  if (x >= N - 1 || y >= N - 1 || z >= N - 1) return;
  const int i = (z * N + y) * N + x;
  out[i] = -6.0f * u[i] + u[i - N * N] + u[i + N * N] + u[i - N] + u[i + N] + u[i - 1] + u[i + 1];
}"""
BLOCKS = (32, 8, 1), (128, 2, 1), (256, 1, 1), (32, 4, 4)
TUNINGS = {
    "sums": [{"workgroups": 512}, {"workgroups": 2048}, {"workgroups": 4096}, {"threads": 512}],
    "columns": [{"columns": 32}, {"columns": 128}, {"columns": 256}],
    "stencil": [{"unroll": 1}, {"unroll": 2}, {"unroll": 6}, {"row_threads": 32}, {"threads": 512}],
}


class Bench:
    def __init__(self, args):
        self.device, self.tunes = vyre.get_device(args.backend), args.tune
        self.on_gpu = args.backend == "cuda"
        print(self.device.name)
        self.table = Table()

    def integers(self, *shape):
        """Small ones, so that every order of additions gives the same sum."""
        return torch.randint(-2, 3, shape, device="cuda" if self.on_gpu else "cpu").float()

    def array(self, tensor):
        """A tensor's memory as CuPy's or NumPy's array."""
        return import_module("cupy").from_dlpack(tensor) if self.on_gpu else tensor.numpy()

    def tensor(self, result):
        return torch.from_dlpack(import_module("cupy").asarray(result) if self.on_gpu else result)

    def ms(self, work):
        def ten():
            for _ in range(10):
                work()

        work()
        return statistics.median(100 * self.device.seconds(ten) for _ in range(9))

    def run(self, work, case, text, tensors, is_right, peer, peer_ms, tunings=()):
        arrays = [self.array(tensor) for tensor in tensors]
        for tuning in [{}, *(tunings if self.tunes else ())]:
            module = parse_text(text)
            if tuning:
                passes = [
                    MapToGridPass(**tuning) if type(x) is MapToGridPass else x
                    for x in preparation()
                ]
                vyre.Pipeline([LowerStencilPass(), *passes]).apply(module)
            function = vyre.compile(module, self.device.backend)
            results = [self.tensor(x) for x in function(*arrays)]
            if not is_right(function, *results):
                sys.exit(f"{work} is wrong, with {tuning}")
            label = " ".join(f"{name}={size}" for name, size in tuning.items())
            self.table.add(work, label or case, self.ms(partial(function, *arrays)), peer, peer_ms)

    def chain(self, n):
        x = self.integers(n)
        wanted = ((x * x + x) * x - x * x).abs()

        def is_right(function, result):
            return len(function.kernels) == 1 and torch.equal(result, wanted)

        copy_ms = self.ms(partial(torch.empty_like(x).copy_, x))
        for case, extent in ((f"{n:,}", n), ("dynamic", "?")):
            text = CHAIN.format(n=extent, sizes="%n" * (extent == "?"))
            self.run("five elementwise ops", case, text, [x], is_right, "copy", copy_ms)

    def sums(self, n):
        x = self.integers(n, n)
        for work, axes in {"row sums": [1], "column sums": [0], "total": [0, 1]}.items():
            text, wanted = SUM.format(n=n, axes=axes, rest=f"{n}x" * (2 - len(axes))), x.sum(axes)
            tunings = TUNINGS["sums"] + TUNINGS["columns"] * (axes == [0])
            is_right = partial(lambda wanted, _, result: torch.equal(result, wanted), wanted)
            self.run(
                work,
                f"{n} x {n}",
                text,
                [x],
                is_right,
                "PyTorch",
                self.ms(partial(x.sum, axes)),
                tunings,
            )

    def stencil(self, n):
        u = self.integers(n, n, n)
        out, wanted, inner = torch.zeros_like(u), torch.zeros_like(u), (slice(1, -1),) * 3

        def by_slices():
            shifted = (u[tuple(slice(1 + k, n - 1 + k) for k in offset)] for offset in OFFSETS)
            wanted[inner] = sum(shifted, -6 * u[inner])

        by_slices()
        peer, times = "PyTorch", []
        if self.on_gpu:
            peer, kernel = (
                "CUDA C",
                import_module("cupy").RawKernel(f"#define N {n}\n{CUDA_STENCIL}", "heat"),
            )
            for block in BLOCKS:
                grid = tuple(-(-(n - 2) // size) for size in block)
                times.append(
                    self.ms(partial(kernel, grid, block, (self.array(u), self.array(out))))
                )
            if not torch.equal(out, wanted):
                sys.exit("the CUDA stencil is wrong")
        neighbours = "\n".join(
            f"%n{k} = stencil.access %u{offset} : !temp %s{k + 1} = arith.addf %s{k}, %n{k} : f32"
            for k, offset in enumerate(OFFSETS)
        )

        def is_right(_):
            agrees = torch.equal(out, wanted)
            out.zero_()
            return agrees

        text = STENCIL.format(end=n - 1, inner=n - 2, neighbours=neighbours)
        out.zero_()
        self.run(
            "7-point stencil",
            f"{n}^3",
            text,
            [u, out],
            is_right,
            peer,
            min(times or [self.ms(by_slices)]),
            TUNINGS["stencil"],
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--small", action="store_true", help="use sizes that any machine runs")
    parser.add_argument("--tune", action="store_true", help="also try other mappings")
    args = parser.parse_args()
    bench = Bench(args)
    bench.chain(1 << (16 if args.small else 28))
    bench.sums(512 if args.small else 8192)
    for n in (34,) if args.small else (512,):
        bench.stencil(n)


if __name__ == "__main__":
    main()
