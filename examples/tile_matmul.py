"""A matrix product on tensor cores. Usage: python tile_matmul.py [BACKEND]"""

import sys
from typing import Any, TypeVar

import numpy as np

import vyre
from vyre import Array2D, Const, tile

T = TypeVar("T")
BAND = 8


@vyre.kernel
def matmul(
    a: Array2D[T],
    b: Array2D[T],
    c: Array2D[T],
    M: Const[int] = 128,
    N: Const[int] = 256,
    K: Const[int] = 64,
) -> None:
    # Bands of eight rows of tiles keep their operands in the L2 cache.
    band, within = divmod(vyre.u32(vyre.workgroup_id(1)), BAND)
    within = within * vyre.workgroup_count(0) + vyre.workgroup_id(0)
    height = min(vyre.u32(vyre.workgroup_count(1)) - BAND * band, BAND)
    row, column = (BAND * band + within % height) * M, within // height * N
    total = tile.zeros((M, N), vyre.f32)
    for k in range(0, a.shape[1], K):
        total = tile.dot(tile.load(a, (row, k), (M, K)), tile.load(b, (k, column), (K, N)), total)
    tile.store(c, (row, column), total)


def multiply(
    a: Any, b: Any, c: Any, M: int = 128, N: int = 256, K: int = 64, **options: Any
) -> Any:
    matmul.launch(a, b, c, M, N, K, grid=(-(-c.shape[1] // N), -(-c.shape[0] // M)), **options)
    return c


if __name__ == "__main__":
    a = np.arange(6, dtype=np.float16).reshape(2, 3)
    backend = sys.argv[1] if sys.argv[1:] else "auto"
    print(multiply(a, a.T, np.empty((2, 2), np.float16), 16, 16, 16, backend=backend))
