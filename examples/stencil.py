"""Heat diffusion in a block whose faces keep their heat. Usage: python stencil.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Array3D, f64


@vyre.kernel
def stencil(old: Array3D[f64], new: Array3D[f64], rate: float = 0.125) -> None:
    i, j, k = vyre.index(3)
    depth, height, width = old.shape
    if 0 < i < depth - 1 and 0 < j < height - 1 and 0 < k < width - 1:
        around = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
        around += old[i, j, k - 1] + old[i, j, k + 1]
        new[i, j, k] = old[i, j, k] + rate * (around - 6 * old[i, j, k])


def diffuse(block: NDArray[np.float64], backend: str) -> NDArray[np.float64]:
    after = block.copy()
    stencil.launch(block, after, shape=block.shape, backend=backend)
    return after


if __name__ == "__main__":
    block = np.zeros((3, 3, 5))
    block[1, 1, 2] = 8
    print(diffuse(block, sys.argv[1] if sys.argv[1:] else "auto")[1, 1])
