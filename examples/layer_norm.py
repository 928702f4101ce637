"""Each row scaled to a mean of 0 and a variance of 1. Usage: python layer_norm.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

import vyre
from vyre import Array2D, Const, f32, tile


@vyre.kernel
def layer_norm(x: Array2D[f32], out: Array2D[f32], WIDTH: Const[int] = 1024) -> None:
    i, n = vyre.workgroup_id(), x.shape[1]
    row = tile.load(x[i], 0, WIDTH)
    centred = tile.where(tile.arange(WIDTH) < n, row - row.sum() / n, 0)
    tile.store(out[i], 0, centred * vyre.inverse_sqrt((centred * centred).sum() / n + 1e-5))


def by_rows(x: Any, out: Any, **options: Any) -> Any:
    layer_norm.launch(x, out, 1 << (x.shape[1] - 1).bit_length(), grid=len(x), **options)
    return out


if __name__ == "__main__":
    x = np.array([[10, 30]], np.float32)
    print(by_rows(x, np.empty_like(x), backend=sys.argv[1] if sys.argv[1:] else "auto").round(3))
