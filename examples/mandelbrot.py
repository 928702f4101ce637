"""The Mandelbrot set, as a PGM picture. Usage: python mandelbrot.py [BACKEND [FILE]]"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import vyre

LIMIT = 255


def escape_time(real: float, imaginary: float) -> int:
    x = y = 0.0
    for step in range(LIMIT):
        if x * x + y * y > 4:
            return step
        x, y = x * x - y * y + real, 2 * x * y + imaginary
    return LIMIT


@vyre.kernel(workgroup=(16, 16))
def mandelbrot(picture: vyre.Array2D[vyre.u8]) -> None:
    (y, x), (height, width) = vyre.index(2), picture.shape
    picture[y, x] = LIMIT - escape_time(3 * x / width - 2.25, 2 * y / height - 1)


def draw(width: int, height: int, backend: str) -> NDArray[np.uint8]:
    picture = np.empty((height, width), np.uint8)
    mandelbrot.launch(picture, shape=picture.shape, backend=backend)
    return picture


if __name__ == "__main__":
    path = Path(sys.argv[2] if sys.argv[2:] else "mandelbrot.pgm")
    picture = draw(480, 320, sys.argv[1] if sys.argv[1:] else "auto")
    path.write_bytes(b"P5 480 320 255\n" + picture.tobytes())
    print(f"wrote {path}")
