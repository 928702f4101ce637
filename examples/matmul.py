"""A matrix product, in tiles of workgroup memory. Usage: python matmul.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Buffer, f32, u32

TILE = 16


@vyre.kernel(workgroup=(TILE, TILE))
def matmul(a: Buffer[f32], b: Buffer[f32], c: Buffer[f32], m: u32, k: u32, n: u32) -> None:
    """c (m × n) = a (m × k) times b (k × n), all row-major."""
    a_tile = vyre.workgroup_array(f32, TILE * TILE)
    b_tile = vyre.workgroup_array(f32, TILE * TILE)
    x, y = vyre.local_id(0), vyre.local_id(1)
    column, row = vyre.global_id(0), vyre.global_id(1)
    total = 0.0
    for start in range(0, k, TILE):
        a_tile[y * TILE + x] = a[row * k + start + x] if row < m and start + x < k else 0.0
        b_tile[y * TILE + x] = b[(start + y) * n + column] if start + y < k and column < n else 0.0
        vyre.barrier()
        for i in range(TILE):
            total += a_tile[y * TILE + i] * b_tile[i * TILE + x]
        vyre.barrier()
    if row < m and column < n:
        c[row * n + column] = total


def multiply(a: NDArray[np.float32], b: NDArray[np.float32], backend: str) -> NDArray[np.float32]:
    (m, k), n = a.shape, b.shape[1]
    c = np.empty((m, n), np.float32)
    matmul.launch(a, b, c, m, k, n, threads=(n, m), backend=backend)
    return c


if __name__ == "__main__":
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    print(multiply(a, a.T.copy(), sys.argv[1] if sys.argv[1:] else "auto"))
