"""The gravity that each of many bodies feels from all others. Usage: python nbody.py [BACKEND]"""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Array1D, f32

TILE, SOFTENING = 256, 0.01


class Vector(NamedTuple):
    x: f32
    y: f32
    z: f32


class Body(NamedTuple):
    at: Vector
    mass: f32


@vyre.kernel(workgroup=TILE)
def nbody(bodies: Array1D[Body], accelerations: Array1D[Vector]) -> None:
    """A workgroup reads each tile of bodies once. Those past the end have no mass."""
    tile, own = vyre.workgroup_array(Body, TILE), bodies[vyre.global_id()].at
    x = y = z = 0.0
    for start in range(0, len(bodies), TILE):
        tile[vyre.local_id()] = bodies[start + vyre.local_id()]
        vyre.barrier()
        for at, mass in tile:
            dx, dy, dz = at.x - own.x, at.y - own.y, at.z - own.z
            nearness = vyre.inverse_sqrt(SOFTENING + dx * dx + dy * dy + dz * dz)
            pull = mass * nearness * nearness * nearness
            x, y, z = x + dx * pull, y + dy * pull, z + dz * pull
        vyre.barrier()
    accelerations[vyre.global_id()] = x, y, z


def gravity(bodies: NDArray[np.float32], backend: str) -> NDArray[np.float32]:
    """Each row of `bodies` is a position and a mass."""
    accelerations = np.empty((len(bodies), 3), np.float32)
    nbody.launch(bodies, accelerations, threads=len(bodies), backend=backend)
    return accelerations


if __name__ == "__main__":
    pair = np.array([[0, 0, 0, 100], [10, 0, 0, 200]], np.float32)
    print(gravity(pair, sys.argv[1] if sys.argv[1:] else "auto").round(2))
