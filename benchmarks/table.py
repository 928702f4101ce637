"""Each script prints a Markdown table, a row at a time, which `report.py` copies to the manual."""

import argparse
import statistics
import sys
import time

REPEATS = 201
"""The host's part of a short call varies too much for the median of a few to hold still."""


def parser_for(description):
    return argparse.ArgumentParser(description=description.splitlines()[0])


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*names):
    """A name that ends in `>` heads a column of numbers."""
    print_row(*(name.rstrip(">") for name in names))
    print(f"|{'|'.join('--:' if name.endswith('>') else '---' for name in names)}|")


def figure(number):
    """Three significant digits, or all before the point."""
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def require_equal(is_equal, name):
    if not is_equal:
        sys.exit(f"the results of {name} differ")


def host_ms(run, repeats):
    """The median time on the host's clock, from a call until its result's device is idle."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run().device.wait()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


class Table:
    """vyre's time beside a peer's."""

    def __init__(self):
        print_head("Work", "Case", "vyre, ms>", "Peer, ms>", "Ratio>", "Peer")

    def add(self, work, case, vyre_ms, peer, peer_ms):
        print_row(work, case, figure(vyre_ms), figure(peer_ms), f"{vyre_ms / peer_ms:.2f}", peer)
