"""Kernels in text, for the tests of the two shader backends."""

import re

import numpy as np

import vyre

from support import parse

SHADERS = ["wgsl", "spirv"]
_WORDS = "!vyre.kernel.buffer<ui32, read_write>"


def module(body, arguments=f"%out: {_WORDS}", workgroup="1"):
    """A kernel whose ops are written as `k.add`. `%i` is the global id and `%c7` the u32 7."""
    constants = sorted(set(re.findall(r"%c(\d+)\b", body)))
    lines = [f"%c{number} = k.constant {number} : ui32" for number in constants]
    lines += ["%i = k.id global 0", body]
    text = f'k.func "test"({arguments}) workgroup({workgroup}) {{\n' + "\n".join(lines) + "\n}"
    return parse(re.sub(r"(?<![\w.%])(!?)k\.", r"\1vyre.kernel.", text))


def compiled(backend, *parts, **options):
    """Without the optimiser, so that the driver sees what was written."""
    return vyre.compile(module(*parts, **options), backend=backend, opt_level=0)


def words(*values):
    return np.array(values, np.uint32)
