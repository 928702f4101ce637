"""Causal flash attention, on arrays of batch x heads x length x depth.

Usage: python attention.py [BACKEND]
"""

import math
import sys
from typing import Any

import numpy as np

import vyre
from vyre import Array4D, Const, f16, f32, tile


@vyre.kernel(fast_math=True)
def attention(
    q: Array4D[f16],
    k: Array4D[f16],
    v: Array4D[f16],
    out: Array4D[f16],
    D: Const[int] = 64,
    M: Const[int] = 128,
    N: Const[int] = 64,
) -> None:
    """A workgroup takes M queries through all earlier keys, N at a time. The last go first."""
    head = vyre.workgroup_id(2), vyre.workgroup_id(1)
    first = (vyre.workgroup_count() - 1 - vyre.workgroup_id()) * M
    queries, scale = tile.load(q[head], (first, 0), (M, D)), math.log2(math.e) / q.shape[3] ** 0.5
    total, weight, peak = (
        tile.zeros((M, D), f32),
        tile.zeros((M, 1), f32),
        tile.full((M, 1), -math.inf, f32),
    )
    for start in range(0, first + M, N):
        scores = queries @ tile.load(k[head], (start, 0), (N, D)).T
        if start + N > first:
            is_past = start + tile.arange(N) <= first + tile.arange(M)[:, None]
            scores = tile.where(is_past, scores, -math.inf)
        higher = vyre.fmax(peak, scores.max(1, keepdims=True) * scale)
        shares, decay = vyre.exp2(scores * scale - higher), vyre.exp2(peak - higher)
        weight, peak = weight * decay + shares.sum(1, keepdims=True), higher
        total = tile.dot(shares.astype(f16), tile.load(v[head], (start, 0), (N, D)), total * decay)
    tile.store(out[head], (first, 0), total * (1 / weight))


def attend(q: Any, k: Any, v: Any, out: Any, M: int = 128, N: int = 64, **options: Any) -> Any:
    batch, heads, length, depth = q.shape
    grid, D = (-(-length // M), heads, batch), 1 << (depth - 1).bit_length()
    attention.launch(q, k, v, out, D, M, N, grid=grid, **options)
    return out


if __name__ == "__main__":
    v = np.array([2, 4, 9], np.float16).reshape(1, 1, 3, 1)
    backend = sys.argv[1] if sys.argv[1:] else "auto"
    print(attend(0 * v, v.copy(), v, np.empty_like(v), 16, 16, backend=backend).ravel())
