"""The price of an Asian option, from random paths. Usage: python monte_carlo.py [BACKEND]"""

import math
import sys
from typing import NamedTuple

import numpy as np

import vyre
from vyre import Buffer, f32, u64


class Option(NamedTuple):
    spot: f32
    strike: f32
    rate: f32
    volatility: f32
    years: f32


@vyre.kernel
def monte_carlo(payoffs: Buffer[f32], option: Option, steps: int = 64, seed: u64 = 0) -> None:
    """Each thread follows one path of the price, and is paid its mean above the strike."""
    path, interval = vyre.global_id(), option.years / steps
    drift = (option.rate - option.volatility**2 / 2) * interval
    spread = option.volatility * math.sqrt(interval)
    price, total = option.spot, 0.0
    for step in range(steps):
        price *= math.exp(drift + spread * vyre.random_normal(seed, path << 32 | step))
        total += price
    payoffs[path] = max(total / steps - option.strike, 0)


def price_of(option: Option, paths: int, backend: str, steps: int = 64) -> float:
    payoffs = np.empty(paths, np.float32)
    monte_carlo.launch(payoffs, option, steps, backend=backend)
    return math.exp(-option.rate * option.years) * float(payoffs.mean())


if __name__ == "__main__":
    option = Option(spot=100, strike=100, rate=0.05, volatility=0.2, years=1)
    print(f"{price_of(option, 20_000, sys.argv[1] if sys.argv[1:] else 'auto'):.1f}")
