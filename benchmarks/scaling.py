"""Decoding and compiling a program of 10,000 statements and one of 100,000: the cost is linear.

Each measurement is a process of its own, and reads a blob made beforehand. Times are CPU seconds.
A target is compiled as far as its text, so no device is needed.

    python benchmarks/scaling.py --backends reference cuda wgsl spirv
"""

import argparse
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from table import figure, print_head, print_row
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

import vyre
from vyre.dialects import program as p
from vyre.dialects.attributes import IdKind
from vyre.dialects.scalars import U32
from vyre.dialects.verifier import verify
from vyre.runtime.compile.pipeline import code_of, run_passes

STATEMENTS_PER_REGION = 20_000  # a blob limits the size of each top-level statement


def add(block: Block, op):
    block.add_op(op)
    return op.results[0] if op.results else None


def fill(block: Block, statements: int, rng: random.Random) -> None:
    """Loads, arithmetic, branches, loops and stores over ever more variables, all of them live."""
    add(block, p.LetOp("v0", add(block, p.IdOp(IdKind.GLOBAL))))
    for k in range(1, statements // 10 + 1):

        def var(where: Block, back: int = 0, k: int = k):
            return add(where, p.VarOp(f"v{max(k - back, 0)}"))

        def mixed(where: Block, k: int = k):
            operator = rng.choice(["add", "xor", "mul"])
            return add(where, p.ApplyOp(operator, var(where), var(where, rng.randint(1, k))))

        add(block, p.LetOp(f"v{k}", add(block, p.LoadOp("in", var(block, 1)))))
        for _ in range(3):
            add(block, p.AssignOp(f"v{k}", mixed(block)))
        then, otherwise, body = Block(), Block(), Block()
        for inner in (then, otherwise, body):
            add(inner, p.AssignOp(f"v{k}", mixed(inner)))
        add(block, p.IfOp(var(block), then, otherwise))
        add(block, p.ForOp("i", add(block, p.LiteralOp(0, U32)), var(block, 1), body))
        add(block, p.StoreOp("out", var(block, 1), var(block)))


def blob_of(statements: int) -> bytes:
    rng, word = random.Random(0), p.WireType("u32")
    inputs = p.BufferOp("in", p.Access.READ_ONLY, word)
    body = Block([inputs, p.BufferOp("out", p.Access.READ_WRITE, word, binding=1)])
    for start in range(0, statements, STATEMENTS_PER_REGION):
        fill(block := Block(), min(statements - start, STATEMENTS_PER_REGION) - 10, rng)
        add(body, p.RegionOp("scaling", block))
    return vyre.to_wire(ModuleOp([p.KernelOp((64, 1, 1), body)]))


def measure(blob: bytes, backend: str, opt_level: int) -> dict[str, float]:
    """The seconds of each step of `vyre.compile`, and the peak MiB."""
    pipeline, figures = vyre.Pipeline.default(backend, opt_level), {}
    pipeline.apply(vyre.from_wire(blob_of(100)))  # loads what is imported lazily
    clock = time.process_time()

    def lap(name: str) -> None:
        nonlocal clock
        figures[name], clock = time.process_time() - clock, time.process_time()

    program = vyre.from_wire(blob)
    lap("decode")
    verify(program)
    module = program.clone()
    lap("verify and copy")
    run_passes(pipeline, module, after=lambda step, *_: lap(step.name))
    code_of(module, backend)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return figures | {"total": sum(figures.values()), "peak MiB": peak}


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backends", nargs="+", default=["cuda"])
    parser.add_argument("--statements", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--opt-level", type=int, default=2)
    args = parser.parse_args()
    blobs = [alone(blob_of, statements) for statements in args.statements]
    print_head(
        "Backend", *(f"{n:,} statements, s>" for n in args.statements), "Ratio>", "Peak MiB>"
    )
    for backend in args.backends:
        small, large = (alone(measure, blob, backend, args.opt_level) for blob in blobs)
        for name in small:
            print(f"  {name:26} {small[name]:10.2f} {large[name]:10.2f}")
        totals = small["total"], large["total"], large["total"] / small["total"]
        print_row(backend, *map(figure, (*totals, large["peak MiB"])))


if __name__ == "__main__":
    main()
