"""y = a x + y. Usage: python saxpy.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre


@vyre.kernel(workgroup=256)
def saxpy(a: vyre.f32, x: vyre.Buffer[vyre.f32], y: vyre.Buffer[vyre.f32]) -> None:
    i = vyre.global_id()
    if i < len(y):
        y[i] = a * x[i] + y[i]


def scale_and_add(a: float, x: NDArray[np.float32], y: NDArray[np.float32], backend: str) -> None:
    saxpy.launch(a, x, y, threads=y.size, backend=backend)


if __name__ == "__main__":
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    scale_and_add(2.0, x, y, sys.argv[1] if sys.argv[1:] else "auto")
    print(y[:5])
