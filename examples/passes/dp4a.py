"""A new instruction: the dot product of four signed bytes with four more, added to a total.

It is one instruction in PTX. The other targets, the reference and the folder use its formula.
Try it: vyre-opt dp4a.mlir --load dp4a.py -t ptx, or python dp4a.py cuda wgsl
"""

import sys

import numpy as np

import vyre


def signed_byte(word, k):
    return word.to(vyre.i32) << 24 - 8 * k >> 24


def sum_of_products(a, b, total):
    return sum((signed_byte(a, k) * signed_byte(b, k) for k in range(4)), total)


dp4a = vyre.define_operator(
    "dp4a",
    [vyre.u32, vyre.u32, vyre.i32],
    vyre.i32,
    formula=sum_of_products,
    ptx="dp4a.s32.s32 {d}, {0}, {1}, {2};",
    sm=61,
)


@vyre.kernel
def matvec(matrix: vyre.Buffer[vyre.u32], x: vyre.Buffer[vyre.u32], y: vyre.Buffer[vyre.i32]):
    row, total = vyre.global_id(), 0
    for k in range(len(x)):
        total = dp4a(matrix[row * len(x) + k], x[k], total)
    y[row] = total


def main():
    random = np.random.default_rng(0)
    matrix, x = (random.integers(-128, 128, shape, np.int8) for shape in ((100, 64), 64))
    for backend in sys.argv[1:] or ["auto"]:
        y = np.zeros(len(matrix), np.int32)
        matvec.compile(backend).launch(matrix.view(np.uint32), x.view(np.uint32), y, threads=len(y))
        print(f"{backend} agrees with NumPy:", np.array_equal(y, matrix.astype(np.int32) @ x))


if __name__ == "__main__":
    main()
