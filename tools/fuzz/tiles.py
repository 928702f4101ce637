"""Random tile programs on small integers, which every backend must compute exactly as NumPy does.

A program is Python text that runs twice: as a kernel, and on the host with `NUMPY` in place of
`vyre.tile`. Each tile carries a bound on its magnitudes, and is reduced modulo 5 before that could
pass what its type holds exactly. Arrays are ragged, and some are transposed, padded, reversed or
misaligned. With no GPU at hand, `sm80` and `sm90` run NVIDIA's instructions on the reference.
"""

from __future__ import annotations

import linecache
import random
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre.backends.registry import target_of
from vyre.common.errors import VyreError
from vyre.dialects.scalars import Array

SIMULATED = {"sm70": 70, "sm80": 80, "sm90": 90}
_EXACT = {"f16": 2048, "bf16": 256, "f32": 1 << 24, "i8": 127, "i32": 1 << 24, "i64": 1 << 24}
_DTYPES = {"f16": "f2", "bf16": "u2", "f32": "f4", "i8": "i1", "i32": "i4", "i64": "i8"}
_LARGEST = 1 << 12


def _box(array: Array, origin: Sequence[int], shape: Sequence[int]) -> tuple[Any, Any]:
    ranges = [start + np.arange(n) for start, n in zip(origin, shape, strict=True)]
    inside = [(at >= 0) & (at < n) for at, n in zip(ranges, array.shape, strict=True)]
    return np.ix_(*inside), np.ix_(*(at[kept] for at, kept in zip(ranges, inside, strict=True)))


def _load(array: Array, origin: Sequence[int], shape: Sequence[int], fill: int = 0) -> Array:
    found, (part, place) = np.full(shape, float(fill)), _box(array, origin, shape)
    found[part] = array[place]
    return found


def _store(array: Array, origin: Sequence[int], value: Array) -> None:
    part, place = _box(array, origin, value.shape)
    array[place] = value[part]


NUMPY = SimpleNamespace(
    load=_load,
    store=_store,
    full=lambda shape, value, type: np.full(shape, float(value)),
    arange=lambda n: np.arange(float(n)),
    dot=lambda a, b, total: total + a @ b,
    where=np.where,
    maximum=np.maximum,
    minimum=np.minimum,
)


class _Tile(NamedTuple):
    text: str
    type: str
    bound: int


class Program(NamedTuple):
    source: str
    arrays: dict[str, tuple[str, Array, str]]
    """Each argument's type, its numbers, and how they lie in memory."""
    workgroup: int


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.indent, self.counters = list[str](), 1, ["g"]
        self.arrays: dict[str, tuple[str, Array, str]] = {}
        self.known: list[tuple[_Tile, tuple[int, int]]] = []

    def line(self, text: str) -> None:
        self.lines.append("    " * self.indent + text)

    def named(self, text: str, type: str, bound: int, shape: tuple[int, int]) -> _Tile:
        self.line(f"{(name := f't{len(self.lines)}')} = {text}")
        self.known.append((made := _Tile(name, type, bound), shape))
        return made

    def extent(self) -> int:
        return self.random.choice((1, 2, 8, 16, 16, 32, 32, 64, 64, 64, 128))

    def array(self, type: str, shape: tuple[int, ...], layout: str) -> str:
        name = f"a{len(self.arrays)}"
        self.arrays[name] = type, self.numbers.integers(-2, 3, shape).astype(float), layout
        return name

    def layout(self) -> str:
        return self.random.choice(
            ("rows",) * 4 + ("columns", "columns", "packed", "odd", "reversed")
        )

    def load(self, shape: tuple[int, int], type: str) -> _Tile:
        choice, is_transposed = self.random.choice, self.random.random() < 0.3
        box = shape[::-1] if is_transposed else shape
        extents = tuple(max(choice((n, 2 * n, 3 * n, 3 * n - 5, n + 3)), 1) for n in box)
        batch = choice(((), (), (1,), (2,)))
        name = self.array(type, (*batch, *extents), self.layout()) + ("[0]" if batch else "")
        origin = [
            choice(("0", "0", f"{n} * {choice(self.counters)}", f"{n} * {self.counters[-1]}"))
            for n in box
        ]
        origin[choice((0, 1))] += choice(("",) * 6 + (" - 16", " + 1", " - 3"))
        fill = choice((0, 0, 0, 0, 1))
        text = f"tile.load({name}, ({', '.join(origin)}), {box}, {fill}){'.T' * is_transposed}"
        return self.named(text, type, 2, shape)

    def cast(self, value: _Tile, type: str, shape: tuple[int, int], most: int = 1 << 24) -> _Tile:
        if value.bound > min(_EXACT[type], most):
            value = self.named(f"cast({value.text}, i32) % 5 - 2", "i32", 2, shape)
        if value.type == type:
            return value
        return self.named(f"cast({value.text}, {type})", type, value.bound, shape)

    def typed(self, shape: tuple[int, int], type: str, depth: int, most: int = 64) -> _Tile:
        if depth <= 0 or self.random.random() < 0.55:
            return self.load(shape, type)
        return self.cast(self.value(shape, depth), type, shape, most)

    def dot(self, shape: tuple[int, int], depth: int, total: _Tile | None = None) -> _Tile:
        kinds = ("i8",) if total and total.type == "i32" else ("f16", "f16", "bf16", "f32")
        type = self.random.choice(kinds if total else (*kinds, "i8"))
        k, sums = min(self.extent(), _LARGEST // max(shape)), "i32" if type == "i8" else "f32"
        a, b = (self.typed(x, type, depth - 1) for x in ((shape[0], k), (k, shape[1])))
        if total is None:
            return self.named(f"{a.text} @ {b.text}", sums, k * a.bound * b.bound, shape)
        bound = total.bound + k * a.bound * b.bound
        return self.named(f"tile.dot({a.text}, {b.text}, {total.text})", sums, bound, shape)

    def loop(self, shape: tuple[int, int], depth: int) -> _Tile:
        type, choice = self.random.choice(("f32", "f32", "f32", "i32")), self.random.choice
        total = self.named(f"tile.full({shape}, {choice((0, 0, 1))}, {type})", type, 1, shape)
        counter, outer = f"k{len(self.lines)}", len(self.known) - 1
        self.line(f"for {counter} in range({choice(('n', 'g', '0, 2 * n, 2', '3', 'g, n'))}):")
        self.indent, self.counters = self.indent + 1, [*self.counters, counter]
        del self.known[outer]
        if self.random.random() < 0.15:
            self.line(f"if {counter} == 2: {choice(('break', 'continue'))}")
        if self.random.random() < 0.7:
            step = self.dot(shape, depth, total)
        else:
            added = self.cast(self.value(shape, depth - 1), type, shape, 1 << 16)
            step = self.named(f"{total.text} + {added.text}", type, added.bound + 1, shape)
        self.line(f"{total.text} = {step.text}")
        self.indent -= 1
        self.counters, self.known = self.counters[:-1], self.known[:outer]
        return total._replace(bound=6 * step.bound)

    def branch(self, shape: tuple[int, int], depth: int) -> _Tile:
        value, outer = self.cast(self.value(shape, depth - 1), "f32", shape), len(self.known)
        self.line(f"{(name := f't{len(self.lines)}')} = {value.text}")
        self.line(f"if {self.random.choice(self.counters)} % 2:")
        self.indent += 1
        other = self.cast(self.value(shape, depth - 1), "f32", shape)
        self.line(f"{name} = {other.text}")
        self.indent, self.known = self.indent - 1, self.known[:outer]
        return _Tile(name, "f32", max(value.bound, other.bound))

    def reduced(self, shape: tuple[int, int], depth: int) -> _Tile:
        """A value, with the reduction of itself or of another broadcast onto it."""
        axis, by = self.random.choice((0, 1, None)), self.random.choice(("sum", "max", "min"))
        value = self.cast(
            self.value(shape, depth - 1), self.random.choice(("f32", "i32", "i64")), shape, 1024
        )
        total = f"{value.text}.{by}({axis})" + {0: "[None, :]", 1: "[:, None]", None: ""}[axis]
        bound = value.bound * (1 + (shape[0] * shape[1] if by == "sum" else 1))
        return self.named(f"{value.text} - {total}", value.type, bound, shape)

    def combined(self, shape: tuple[int, int], depth: int) -> _Tile:
        choice, type = self.random.choice, self.random.choice(("f32", "i32"))
        other = choice((shape, shape, (1, shape[1]), (shape[0], 1)))
        a, b = (self.cast(self.value(x, depth - 1), type, x, 2048) for x in (shape, other))
        mask = f"tile.arange({shape[0]})[:, None] + g >= tile.arange({shape[1]})"
        forms = ("{} + {}", "{} * {}", "tile.maximum({}, {})", "tile.minimum(abs({}), -{})")
        text = choice(
            (*forms, f"tile.where({mask}, {{}}, {{}})", "tile.where({0} < {1}, {1}, {0})")
        )
        return self.named(text.format(a.text, b.text), type, (a.bound + 1) * (b.bound + 1), shape)

    def value(self, shape: tuple[int, int], depth: int) -> _Tile:
        known = [tile for tile, its in self.known if its == shape]
        if known and self.random.random() < 0.3:
            return self.random.choice(known)
        if depth <= 0:
            return self.load(shape, self.random.choice(list(_EXACT)))
        if self.random.random() < 0.1:
            value = self.value(shape[::-1], depth - 1)
            return self.named(f"{value.text}.T", value.type, value.bound, shape)
        makers = self.dot, self.dot, self.loop, self.loop, self.branch, self.reduced, self.combined
        return self.random.choice(makers)(shape, depth)


def generate(seed: int) -> Program:
    """A kernel for two workgroups, which write apart from each other. Some take several tiles."""
    writer = _Writer(seed)
    rows = writer.extent()
    shape, choice = (rows, min(writer.extent(), 2 * _LARGEST // rows)), writer.random.choice
    if (tiles := choice((2, 2, 2, 5))) == 2:
        writer.line("g = workgroup_id()")
        value = writer.value(shape, choice((1, 1, 2, 2, 3)))
    else:
        writer.line("for g in range(workgroup_id(), n, 2):")
        writer.indent += 1
        value = choice((writer.loop, writer.loop, writer.value))(shape, choice((1, 1, 2)))
    value = writer.cast(value, type := choice(("f16", "f16", *_EXACT)), shape)
    extents = max(tiles * rows - choice((0, 3)), 1), max(shape[1] + choice((0, 0, 8, -1)), 1)
    out = writer.array(type, extents, writer.layout())
    writer.line(f"tile.store({out}, (g * {rows}, {choice((0, 0, 0, 8, -1))}), {value.text})")
    arrays = (
        f"{name}: vyre.Array{x.ndim}D[{kind}]" for name, (kind, x, _) in writer.arrays.items()
    )
    head = f"def fuzzed({', '.join(arrays)}, n: int):\n"
    workgroup = choice((256,) * 8 + (8, 64, 128, 512))
    return Program(head + "\n".join(writer.lines) + "\n", writer.arrays, max(workgroup, rows // 2))


def _in_memory(type: str, numbers: Array, layout: str) -> Array:
    """An array of these numbers. Unless it is `packed` or `odd`, its rows are aligned."""
    if type == "bf16":
        numbers = numbers.astype(np.float32).view(np.uint32) >> 16
    transposed = numbers.swapaxes(-1, -2) if layout == "columns" else numbers
    *others, length = transposed.shape
    padded = length if layout == "packed" else -(-length // 16) * 16 + 16
    room = np.zeros((*others, padded), _DTYPES[type])[..., layout == "odd" :][..., :length]
    view = {"columns": room.swapaxes(-1, -2), "reversed": room[..., ::-1, :]}.get(layout, room)
    view[...] = numbers
    return view


def _defined(program: Program, **names: Any) -> Any:
    file = f"<tiles {hash(program.source):x}>"
    linecache.cache[file] = len(program.source), None, program.source.splitlines(True), file
    names |= {type: getattr(vyre, type) for type in _EXACT} | {"vyre": vyre, "__name__": "fuzzed"}
    exec(compile(program.source, file, "exec", dont_inherit=True), names)
    return names["fuzzed"]


def _cast(value: Any, type: Any) -> Any:
    return value.astype(type)


def expected_of(program: Program) -> Array:
    arrays = [numbers.copy() for _, numbers, _ in program.arrays.values()]
    for g in range(2):
        _defined(program, tile=NUMPY, cast=lambda x, _: x, workgroup_id=lambda g=g: g)(*arrays, 5)
    return _in_memory([*program.arrays.values()][-1][0], arrays[-1] + 0.0, "rows")


def result_of(program: Program, backend: str) -> Array:
    """What a backend gives, in the variant for the arrays' layouts."""
    names = {"tile": vyre.tile, "cast": _cast, "workgroup_id": vyre.workgroup_id}
    kernel = vyre.kernel(_defined(program, **names), workgroup=program.workgroup)
    options: dict[str, Any] = {"backend": backend, "cache": False}
    if backend in SIMULATED:
        target = target_of("cuda", sm=SIMULATED[backend], emit=False)
        options |= {"backend": "reference", "pipeline": vyre.Pipeline.default(target)}
    compiled, arrays = kernel.compile(**options), [_in_memory(*x) for x in program.arrays.values()]
    compiled.layouts.fewest_threads = 0
    compiled.launch(*arrays, 5, grid=2)
    return arrays[-1]


def examine(program: Program, backends: Sequence[str]) -> tuple[str, int]:
    """The first thing that goes wrong, if any, and how many devices find the tiles too large."""
    expected, declined = expected_of(program), 0
    for backend in backends:
        try:
            found = result_of(program, backend)
        except VyreError as error:
            if error.code != "E-LIMIT":
                return f"{backend}: {error}", declined
            declined += 1
            continue
        except Exception as error:
            return f"{backend}: {type(error).__name__}: {error}", declined
        if found.dtype == np.uint16:  # bf16, whose zero may have either sign
            found = np.where(found == 0x8000, 0, found)
        if wrong := np.count_nonzero(found != expected):
            return f"{backend}: {wrong:,} of {found.size:,} elements differ from NumPy's", declined
    return "", declined
