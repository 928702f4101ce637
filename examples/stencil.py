"""A step of heat diffusion on a plate with insulated edges. Usage: python stencil.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Buffer, f32, i32

NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))


def clamp(x: int, size: int) -> int:
    return min(max(x, 0), size - 1)


@vyre.kernel(workgroup=(32, 8))
def stencil(old: Buffer[f32], new: Buffer[f32], width: i32, height: i32) -> None:
    x, y = i32(vyre.global_id(0)), i32(vyre.global_id(1))
    if x >= width or y >= height:
        return
    around = 0.0
    for dx, dy in NEIGHBOURS:
        around += old[clamp(y + dy, height) * width + clamp(x + dx, width)]
    new[y * width + x] = 0.5 * old[y * width + x] + 0.125 * around


def diffuse(plate: NDArray[np.float32], backend: str) -> NDArray[np.float32]:
    height, width = plate.shape
    after = np.empty_like(plate)
    stencil.launch(plate, after, width, height, threads=(width, height), backend=backend)
    return after


if __name__ == "__main__":
    plate = np.zeros((3, 3), np.float32)
    plate[1, 1] = 8
    print(diffuse(plate, sys.argv[1] if sys.argv[1:] else "auto"))
