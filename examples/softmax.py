"""The softmax of each row, a workgroup to a row. Usage: python softmax.py [BACKEND]"""

import math
import sys
from typing import Any

import numpy as np

import vyre
from vyre import Array2D, Const, f32, tile


@vyre.kernel
def softmax(x: Array2D[f32], out: Array2D[f32], WIDTH: Const[int] = 1024) -> None:
    i = vyre.workgroup_id()
    row = tile.load(x[i], 0, WIDTH, fill=-math.inf)
    powers = vyre.exp(row - row.max())
    tile.store(out[i], 0, powers * (1 / powers.sum()))


def by_rows(x: Any, out: Any, **options: Any) -> Any:
    softmax.launch(x, out, 1 << (x.shape[1] - 1).bit_length(), grid=len(x), **options)
    return out


if __name__ == "__main__":
    x = np.log(np.array([[1, 1, 2]], np.float32))
    print(by_rows(x, np.empty_like(x), backend=sys.argv[1] if sys.argv[1:] else "auto"))
