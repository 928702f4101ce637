"""The examples' kernels in numba, each with `prange` on its outer loop and the same arithmetic."""

import math

import numpy as np
from numba import njit, prange

f32, u32, u64 = np.float32, np.uint32, np.uint64
parallel = njit(parallel=True, error_model="numpy")


@parallel
def saxpy(a, x, y):
    for i in prange(len(y)):
        y[i] = a * x[i] + y[i]


@parallel
def mandelbrot(picture):
    height, width = picture.shape
    for row in prange(height):
        imaginary = f32(2 * row) / f32(height) - f32(1)
        for column in range(width):
            real = f32(3 * column) / f32(width) - f32(2.25)
            x = y = f32(0)
            step = 0
            while step < 255 and x * x + y * y <= f32(4):
                x, y, step = x * x - y * y + real, f32(2) * x * y + imaginary, step + 1
            picture[row, column] = 255 - step


@parallel
def nbody(bodies, accelerations):
    for i in prange(len(bodies)):
        own_x, own_y, own_z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        x = y = z = f32(0)
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - own_x, bodies[j, 1] - own_y, bodies[j, 2] - own_z
            nearness = f32(1) / np.sqrt(f32(0.01) + dx * dx + dy * dy + dz * dz)
            pull = bodies[j, 3] * nearness * nearness * nearness
            x, y, z = x + dx * pull, y + dy * pull, z + dz * pull
        accelerations[i, 0], accelerations[i, 1], accelerations[i, 2] = x, y, z


@parallel
def stencil(old, new, rate):
    depth, height, width = old.shape
    for i in prange(1, depth - 1):
        for j in range(1, height - 1):
            for k in range(1, width - 1):
                around = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
                around += old[i, j, k - 1] + old[i, j, k + 1]
                new[i, j, k] = old[i, j, k] + rate * (around - 6 * old[i, j, k])


@njit(error_model="numpy")
def random_normal(low, high):
    """Philox 4x32-10 with a key of zero, then the Box–Muller transform."""
    a, b, c, d, key, other_key = u32(low), u32(high), u32(0), u32(0), u32(0), u32(0)
    for _ in range(10):
        p, q = u64(a) * u64(0xD2511F53), u64(c) * u64(0xCD9E8D57)
        a, b, c, d = (
            u32(u32(q >> u64(32)) ^ b ^ key),
            u32(q),
            u32(u32(p >> u64(32)) ^ d ^ other_key),
            u32(p),
        )
        key, other_key = u32(key + u32(0x9E3779B9)), u32(other_key + u32(0xBB67AE85))
    radius = np.sqrt(f32(-2) * np.log((f32(a) + f32(0.5)) * f32(2.0**-32)))
    return radius * np.sin((f32(np.int32(b) >> 8) + f32(0.5)) * f32(math.pi * 2.0**-24))


@parallel
def monte_carlo(payoffs, spot, strike, rate, volatility, years, steps):
    interval = years / f32(steps)
    drift = (rate - volatility * volatility / f32(2)) * interval
    spread = volatility * np.sqrt(interval)
    for path in prange(len(payoffs)):
        price, total = spot, f32(0)
        for step in range(steps):
            price *= np.exp(drift + spread * random_normal(step, path))
            total += price
        payoffs[path] = max(total / f32(steps) - strike, f32(0))


@parallel
def tree(boxes, queries, counts, radius):
    for query in prange(len(queries)):
        x, y = queries[query, 0], queries[query, 1]
        stack, top, count = np.empty(64, np.uint32), 1, 0
        stack[0] = 0
        while top > 0:
            top -= 1
            node = stack[top]
            dx = max(boxes[node, 0] - x, x - boxes[node, 2], f32(0))
            dy = max(boxes[node, 1] - y, y - boxes[node, 3], f32(0))
            if dx * dx + dy * dy <= radius * radius:
                if node >= len(boxes) // 2:
                    count += 1
                else:
                    stack[top], stack[top + 1] = 2 * node + 2, 2 * node + 1
                    top += 2
        counts[query] = count
