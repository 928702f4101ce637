"""Writes a folder of stored files with the installed vyre. Usage: python record.py FOLDER

Run it once for each release, in that release's environment. A folder is never written again:
its files stand for those that users have on their disks.

For each kernel below the folder gets the program in every form that the release can store, a
profile, and `NAME.json` with the launch and the bytes that it gave.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import vyre
from vyre import Buffer, f32, i32, u32

EXAMPLES = Path(__file__).parent / "examples"
sys.path.insert(0, str(EXAMPLES))
from mandelbrot import mandelbrot  # noqa: E402
from saxpy import saxpy  # noqa: E402


@vyre.kernel(workgroup=8)
def subnormals(x: Buffer[f32], out: Buffer[f32]):
    i = vyre.global_id()
    out[4 * i] = x[i]
    out[4 * i + 1] = x[i] * 0.5 + 1e-40
    out[4 * i + 2] = 1.0 if x[i] > 0 else 2.0
    out[4 * i + 3] = vyre.sqrt(abs(x[i]))


@vyre.kernel(workgroup=8)
def wrapping_ids(a: Buffer[u32], out: Buffer[u32]):
    i = vyre.global_id()
    out[3 * i] = a[(i - 1) % len(a)]
    out[3 * i + 1] = (i - 3) // 2 + (len(a) - 9) // 7
    out[3 * i + 2] = (i * 2654435761 >> 7) + (1 if i - 2 < 3 else 0)


@vyre.kernel(workgroup=8)
def surplus_threads(out: Buffer[u32]):
    out[vyre.global_id()] += vyre.global_id() + 1


@vyre.kernel(workgroup=8)
def grid_stride(a: Buffer[i32], total: Buffer[u32]):
    for i in range(vyre.global_id(), len(a), vyre.global_size()):
        if a[i] % 3:
            vyre.atomic_add(total, i % (vyre.local_id() + 1), u32(a[i]) << (i & 7))


FLOATS = np.float32([1e-40, -1e-40, 1.5e-38, 1e-45, 0, -0.0, 2.5, 1.1754944e-38])
WORDS = np.arange(10, 15, dtype=np.uint32)

# The kernel, its inputs, and the threads that are asked for.
LAUNCHES = [
    (subnormals, {"x": FLOATS, "out": np.zeros(32, np.float32)}, 8),
    (wrapping_ids, {"a": WORDS, "out": np.zeros(24, np.uint32)}, 8),
    (surplus_threads, {"out": np.ones(12, np.uint32)}, 3),
    (grid_stride, {"a": np.arange(-20, 23, dtype=np.int32), "total": np.zeros(8, np.uint32)}, 11),
    (saxpy, {"a": 2.5, "x": WORDS.astype(np.float32), "y": np.ones(5, np.float32)}, 5),
    (mandelbrot, {"picture": np.zeros(96, np.uint8), "width": 12, "height": 8}, (12, 8)),
]

# The end of each file's name, and the flags of `vyre-opt` that write it.
FORMS = {
    "program.mlir": [],
    "kernel.mlir": ["-p", "vyre-lower"],
    "v4.vir": ["-t", "vir{version=4}"],
    "v6.vir": ["-t", "vir{version=6}"],
    "v4.vyre": ["-t", "vyre{version=4}"],
    "v6.vyre": ["-t", "vyre{version=6}"],
    "generic.mlir": ["-p", "vyre-lower", "--print-op-generic"],
    "optimized.mlir": ["-p", "vyre-lower,vyre-optimize"],
    "legal-ptx.mlir": ["-p", "vyre-lower,vyre-optimize,vyre-convert-to-ptx{emit=false}"],
    "legal-wgsl.mlir": ["-p", "vyre-lower,vyre-optimize,vyre-convert-to-wgsl{emit=false}"],
}
BLOBS = ["v4.vir", "v6.vir", "v4.vyre", "v6.vyre"]
FORMS_OF = {
    subnormals: [form for form in FORMS if form != "generic.mlir"],
    wrapping_ids: FORMS,
    surplus_threads: ["program.mlir", "kernel.mlir", "optimized.mlir", *BLOBS],
    grid_stride: ["program.mlir", "kernel.mlir", "optimized.mlir", "legal-ptx.mlir"],
    saxpy: ["program.mlir"],
    mandelbrot: ["program.mlir"],
}


def spelled(value):
    """A number as it is, and an array as its dtype and its bytes in hexadecimal."""
    return [value.dtype.name, value.tobytes().hex()] if isinstance(value, np.ndarray) else value


def record(folder, kernel, inputs, threads):
    name, text = kernel.__name__, str(kernel.program).encode()
    for form in FORMS_OF[kernel]:
        output = folder / f"{name}.{form}"
        subprocess.run(["vyre-opt", *FORMS[form], "-o", output], input=text, check=True)
    profile = vyre.Profile()
    outputs = vyre.compile(kernel.program, profile=profile).run(inputs, threads=threads)
    profile.save(folder / f"{name}.profile")
    launch = {
        "threads": threads,
        "inputs": {key: spelled(value) for key, value in inputs.items()},
        "outputs": {key: spelled(value) for key, value in outputs.items()},
    }
    (folder / f"{name}.json").write_text(json.dumps(launch, indent=1) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    for launch in LAUNCHES:
        record(Path(sys.argv[1]), *launch)
