"""What branch melding gains in CUDA's pipeline, counted without a GPU: `python melding_gain.py`."""

import numpy as np
from melding import MeldBranches

import vyre

Floats = vyre.Buffer[vyre.f32]


@vyre.kernel
def relax(position: Floats, velocity: Floats, is_wall: vyre.Buffer[vyre.u32]):
    i = vyre.global_id()
    x, v = position[i], velocity[i]
    if is_wall[i]:
        force = vyre.exp(-4.0 * x * x) * 9.0
        velocity[i] = v * -0.5 + force / vyre.sqrt(1.0 + v * v)
    else:
        force = vyre.exp(-0.5 * x * x) * 2.0
        velocity[i] = v * 0.99 + force / vyre.sqrt(1.0 + v * v)


def measure(pipeline: vyre.Pipeline) -> tuple[vyre.Profile, bytes]:
    random, profile = np.random.default_rng(0), vyre.Profile()
    position, velocity = random.normal(size=(2, 2048)).astype(np.float32)
    is_wall = random.integers(0, 2, 2048, np.uint32)
    relax.launch(position, velocity, is_wall, pipeline=pipeline, profile=profile)
    return profile, velocity.tobytes()


if __name__ == "__main__":
    stock = vyre.Pipeline.default("cuda")
    before, expected = measure(stock)
    after, found = measure(stock.insert_before("vyre-branches-to-selects", MeldBranches()))
    print(before.compare(after))
    print("same results:", found == expected)
    print(f"instructions saved: {1 - after.instructions / before.instructions:.0%}")
    print(f"efficiency: {before.efficiency:.0%} -> {after.efficiency:.0%}")
