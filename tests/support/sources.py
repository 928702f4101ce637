"""Kernels from text, as a notebook defines them."""

import itertools
import linecache
import math
import textwrap

import numpy as np

import vyre

_CELLS = itertools.count()
_TYPES = ("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "bf16", "f32", "f64")


def run_cell(text, **names):
    """Execute text whose source is in `linecache` alone, and give its names."""
    text, file = textwrap.dedent(text).lstrip("\n"), f"<cell {next(_CELLS)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    scope = {name: getattr(vyre, name) for name in (*_TYPES, "Buffer")}
    scope |= {"vyre": vyre, "math": math, "np": np, **names}
    exec(compile(text, file, "exec"), scope)
    return scope
