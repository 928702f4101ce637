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


def converted(program, conversion):
    """The `vyre.kernel.binary` that a conversion makes of a lowered module."""
    vyre.Pipeline([conversion]).apply(program)
    return program.ops.first


# Every subgroup op, as the device's own instruction when the conversion says so.
SUBGROUPS = """
    %odd = k.and %i, %c1 : ui32
    %is_odd = k.ne %odd, %c0 : ui32
    %votes = k.subgroup_ballot %is_odd
    %neighbour = k.xor %i, %c1 : ui32
    %other = k.subgroup_shuffle %i from %neighbour : ui32
    %sum = k.subgroup_reduce add %i : ui32
    %signed = k.to_i32 %i : ui32
    %negative = k.neg %signed : si32
    %least = k.subgroup_reduce min %negative : si32
    %size = k.neg %least : si32
    %most = k.to_u32 %size : si32
    %all = k.subgroup_reduce or %i : ui32
    k.subgroup_barrier
    k.store %out[%i], %other : ui32
    k.store %out[%c4], %votes : ui32
    k.store %out[%c5], %sum : ui32
    k.store %out[%c6], %most : ui32
    k.store %out[%c7], %all : ui32"""
