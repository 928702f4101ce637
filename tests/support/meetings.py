"""Seeded, race-free kernels with barriers, subgroup ops and grid syncs under all kinds of control.

A kernel has one variable for each level of agreement. Control at some level assigns only the
variables that are no more uniform than it, so the generator knows where a barrier is allowed.
"""

from random import Random

import numpy as np

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Reduction, Scope
from vyre.dialects.scalars import F32, U32, U64

from .kernels import buffer, build

LANE, CONSTANTS, SUBGROUP, WORKGROUP, GRID = range(5)
"""The levels. The variable of `CONSTANTS` only ever gets constants, but under any control."""

GROUPS = 3


class _Generator:
    def __init__(self, seed, b, table, out, mail, lanes, grid_syncs):
        self.random, self.b, self.table, self.out, self.mail = Random(seed), b, table, out, mail
        self.lanes, self.grid_syncs, self.budget = lanes, grid_syncs, 22
        self.tile = b.insert(kernel.AllocOp("tile", kernel.ELEMENTS["u32"], lanes)).result
        self.linear, self.gid = b.id(IdKind.LINEAR), b.id(IdKind.GLOBAL)
        group, seed = b.id(IdKind.WORKGROUP), b.load(table, 0)
        start = [b.load(table, self.gid), b.constant(0), (self.linear >> 5) + group, group, seed]
        self.record(self.block(start, GRID, None, 0, exits=False)[LANE])

    def record(self, value):
        self.b.store(self.out, self.gid, self.b.load(self.out, self.gid) * 31 + value)

    def number(self, state, level, limit):
        """A number below `limit`, on which lanes agree as far as the level says."""
        value = state[self.random.choice([level, level, self.random.randint(level, GRID)])]
        if self.random.random() < 0.3:
            value = self.b.load(self.table, value & 63)
        return ((value + self.random.randrange(99)) * 0x9E3779B1 >> 12) % limit

    def block(self, state, control, loop, depth, exits=True):
        """The variables after some statements, or `None` if the block ended in a jump."""
        state = list(state)
        for _ in range(self.random.randint(1, 3) if depth else 6):
            kinds = [self.assign, self.store, self.subgroup]
            kinds += [self.branch, self.branch, self.loop] * (depth < 4 and self.budget > 0)
            kinds += [self.barrier] * (control >= WORKGROUP)
            kinds += [self.grid_sync] * 2 * (control == GRID and self.grid_syncs)
            self.budget -= 1
            self.random.choice(kinds)(state, control, loop, depth)
        if exits and self.random.random() < 0.4:
            if loop is not None and control >= loop[0] and self.random.random() < 0.7:
                level, extra = loop
                jump = self.random.choice([kernel.BreakOp, kernel.ContinueOp])
                self.b.insert(jump(*(x.ssa for x in [*extra, *state[: _assignable(level)]])))
                return None
            if self.random.random() < 0.5:
                self.record(state[LANE])
                self.b.insert(kernel.ReturnOp())
                return None
        return state

    def assign(self, state, control, *_):
        level = self.random.randrange(_assignable(control))
        fresh = self.random.randrange(99)
        is_constant = level == CONSTANTS
        state[level] = (
            self.b.constant(fresh) if is_constant else state[level] + self.number(state, level, 99)
        )

    def store(self, state, *_):
        self.record(state[LANE] + state[self.random.randint(CONSTANTS, GRID)])

    def subgroup(self, state, control, *_):
        b, value, kind = self.b, state[LANE], self.random.randrange(5)
        if kind == 0:
            result = b.value(kernel.BallotOp((self.number(state, LANE, 2) == 0).ssa))
        elif kind == 1:
            state[LANE] += b.value(kernel.ShuffleOp(value.ssa, self.number(state, LANE, 40).ssa))
            return
        else:
            scalar = (U32, U64, F32)[kind - 2]
            reductions = [Reduction.ADD, Reduction.MAX] if scalar is F32 else list(Reduction)
            offered = (value >> 7).to(scalar)
            result = b.value(kernel.ReduceOp(self.random.choice(reductions), offered.ssa)).to(U32)
        state[LANE] = state[LANE] * 3 + result
        if control >= SUBGROUP:
            state[SUBGROUP] += result

    def exchange(self, state, memory, index, count, sync):
        b = self.b
        b.store(memory, index, state[LANE])
        b.insert(sync())
        state[LANE] += b.load(memory, (index + self.random.randrange(1, 999)) % count)
        shared = b.load(memory, 1)
        b.insert(sync())
        return shared

    def barrier(self, state, *_):
        shared = self.exchange(state, self.tile, self.linear, self.lanes, kernel.BarrierOp)
        state[WORKGROUP] += self.b.value(kernel.AssumeUniformOp(Scope.WORKGROUP, shared.ssa))

    def grid_sync(self, state, *_):
        count = self.lanes * GROUPS
        state[GRID] += self.exchange(state, self.mail, self.gid, count, kernel.GridSyncOp)

    def branch(self, state, control, loop, depth):
        level = self.random.randint(LANE, GRID)
        inner = min(level, control)
        count, ended = _assignable(inner), []

        def arm():
            end = self.block(state, inner, loop, depth + 1, exits=not ended)
            if end is None:
                ended.append(True)
            elif self.random.random() < 0.5:
                end[CONSTANTS] = self.b.constant(self.random.randrange(99))
            return end and end[:count]

        condition = self.number(state, level, 4) < self.random.randint(1, 3)
        arms = [arm, self.random.choice([arm, lambda: state[:count]])]
        state[:count] = self.b.if_(condition, *self.random.sample(arms, 2))

    def loop(self, state, control, _, depth):
        b, level = self.b, min(control, self.random.randint(LANE, GRID + 1))
        count, trips = _assignable(level), self.number(state, level, 4)

        def body(extra, carried):
            loop = level, extra
            end = self.block([*carried, *state[count:]], level, loop, depth + 1, exits=False)
            return [*extra, *end[:count]]

        def open_body(counter, *carried):
            b.break_if(counter >= trips, counter, *carried)
            return body([counter + 1], carried)

        if self.random.random() < 0.5:
            state[:count] = b.for_(0, trips, lambda _, *carried: body([], carried), state[:count])
        else:
            counter, *state[:count] = b.loop(open_body, [0, *state[:count]])
            state[CONSTANTS] = counter


def _assignable(control):
    return max(control, CONSTANTS) + 1


def generate(seed, *, grid_syncs=False):
    """A module, for `run`."""
    lanes = Random(seed).choice([12, 48, 64, 96])
    words = buffer("u32")
    return build(
        lambda b, *buffers: _Generator(seed, b, *buffers, lanes, grid_syncs),
        lanes,
        table=buffer("u32", "read"),
        out=words,
        mail=words,
    )


def launch(compiled):
    """What each lane recorded."""
    count = 96 * GROUPS
    table = np.random.default_rng(0).integers(0, 1 << 32, count, np.uint32)
    inputs = {"table": table, "out": np.zeros(count, np.uint32), "mail": np.zeros(count, np.uint32)}
    return compiled.run(inputs, grid=(GROUPS, 1, 1))["out"]


def run(module, backend="reference", **options):
    return launch(vyre.compile(module, backend, **options))


def run_after(module, *passes):
    """The result on the reference, after these passes alone."""
    return run(module, pipeline=vyre.Pipeline(passes), cache=False)
