"""Counting the points near each query, in a tree of boxes. Usage: python tree.py [BACKEND]"""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Array1D, Buffer, f32, u32


class Point(NamedTuple):
    x: f32
    y: f32


class Box(NamedTuple):
    low: Point
    high: Point


@vyre.kernel(workgroup=128)
def tree(boxes: Array1D[Box], queries: Array1D[Point], counts: Buffer[u32], radius: f32) -> None:
    """Box k holds boxes 2k + 1 and 2k + 2, and a box with no children is a point."""
    x, y = queries[vyre.global_id()]
    stack, top, count = vyre.local_array(u32, 64), u32(1), 0
    stack[0] = 0
    while top > 0:
        top -= 1
        low, high = boxes[node := stack[top]]
        dx, dy = vyre.fmax(low.x - x, x - high.x), vyre.fmax(low.y - y, y - high.y)
        if vyre.fmax(dx, 0) ** 2 + vyre.fmax(dy, 0) ** 2 <= radius**2:
            if node >= len(boxes) // 2:
                count += 1
            else:
                stack[top], stack[top + 1] = 2 * node + 2, 2 * node + 1
                top += 2
    counts[vyre.global_id()] = count


def boxes_of(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """A k-d tree, level by level. Points that fill it up to a power of two are far away."""
    depth = (len(points) - 1).bit_length()
    points = np.pad(points, [(0, 2**depth - len(points)), (0, 0)], constant_values=np.inf)
    levels = []
    for level in range(depth + 1):
        groups = points.reshape(2**level, -1, 2)
        points = np.take_along_axis(groups, groups[..., [level % 2]].argsort(axis=1), axis=1)
        levels.append(np.hstack([groups.min(axis=1), groups.max(axis=1)]))
    return np.vstack(levels)


def count_near(
    points: NDArray[np.float32], queries: NDArray[np.float32], radius: float, backend: str
) -> NDArray[np.uint32]:
    counts = np.empty(len(queries), np.uint32)
    tree.launch(boxes_of(points), queries, counts, radius, backend=backend)
    return counts


if __name__ == "__main__":
    lattice = np.indices((5, 5), np.float32).reshape(2, -1).T
    print(count_near(lattice, lattice[:5], 1.5, sys.argv[1] if sys.argv[1:] else "auto"))
