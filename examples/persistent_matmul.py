"""A product whose workgroups each take many tiles. Usage: python persistent_matmul.py [BACKEND]"""

import sys
from typing import Any, TypeVar

import numpy as np

import vyre
from vyre import Array2D, Const, tile, u32

T = TypeVar("T")
BAND = 8


@vyre.kernel
def matmul(
    a: Array2D[T], b: Array2D[T], c: Array2D[T], M: Const[int], N: Const[int], K: Const[int]
) -> None:
    down, across = u32(-(-c.shape[0] // M)), u32(-(-c.shape[1] // N))
    for index in range(vyre.workgroup_id(), down * across, vyre.workgroup_count()):
        # Bands of eight rows of tiles keep their operands in the L2 cache.
        band, within = divmod(u32(index), BAND * across)
        height = min(down - BAND * band, BAND)
        row, column = (BAND * band + within % height) * M, within // height * N
        total = tile.zeros((M, N), vyre.f32)
        for k in range(0, a.shape[1], K):
            left, right = tile.load(a, (row, k), (M, K)), tile.load(b, (k, column), (K, N))
            total = tile.dot(left, right, total)
        tile.store(c, (row, column), total)


def multiply(
    a: Any, b: Any, c: Any, M: int = 128, N: int = 256, K: int = 64, **options: Any
) -> Any:
    workgroups = vyre.get_device(options.get("backend", "auto")).target.multiprocessors
    matmul.launch(a, b, c, M, N, K, grid=workgroups, **options)
    return c


if __name__ == "__main__":
    a = np.arange(6, dtype=np.float16).reshape(2, 3)
    backend = sys.argv[1] if sys.argv[1:] else "auto"
    print(multiply(a, a.T, np.empty((2, 2), np.float16), 16, 16, 16, backend=backend))
