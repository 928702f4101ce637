"""A matrix product, in tiles of workgroup memory. Usage: python matmul.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Array2D, f32

TILE = 16


@vyre.kernel(workgroup=(TILE, TILE))
def matmul(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
    """Past an edge a load gives zero and a store is dropped, so ragged tiles need no test."""
    a_tile, b_tile = (vyre.workgroup_array(f32, (TILE, TILE)) for _ in "ab")
    (row, column), y, x = vyre.index(2), vyre.local_id(1), vyre.local_id(0)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x], b_tile[y, x] = a[row, start + x], b[start + y, column]
        vyre.barrier()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        vyre.barrier()
    c[row, column] = total


def multiply(a: NDArray[np.float32], b: NDArray[np.float32], backend: str) -> NDArray[np.float32]:
    c = np.empty((len(a), b.shape[1]), np.float32)
    matmul.launch(a, b, c, shape=c.shape, backend=backend)
    return c


if __name__ == "__main__":
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    print(multiply(a, a.T, sys.argv[1] if sys.argv[1:] else "auto"))
