"""The functions of MLIR's runner libraries that a program may call, and `vector.print`."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.dialects.operators import OPERATORS
from vyre.runtime.host.memory import MemRef


def write(text: str) -> None:
    sys.stdout.write(text)


def _shown(number: Any) -> str:
    """A number as C++ prints it."""
    is_integer = isinstance(number, int | np.integer | np.bool_)
    return str(int(number)) if is_integer else f"{float(number):g}"


def _numbers(memref: MemRef, suffix: str) -> NDArray[Any]:
    elements = memref.numpy()
    if suffix == "BF16":
        floats = OPERATORS["from_bf16"].evaluate(elements.astype(np.uint32).ravel())
        return floats.reshape(elements.shape)
    return elements.view(np.uint64) if suffix == "Ind" else elements


def _rows(elements: NDArray[Any], depth: int = 1) -> str:
    if elements.ndim <= 1:
        return f"[{(', ' + ' ' * depth).join(map(_shown, np.ravel(elements)))}]"
    return "[" + (", \n" + " " * depth).join(_rows(row, depth + 1) for row in elements) + "]"


def _describe(memref: MemRef) -> str:
    return (
        f"base@ = 0x0 rank = {len(memref.extents)} offset = {memref.offset}"
        f" sizes = {list(memref.extents)} strides = {memref.steps}"
    )


def _print_memref(ranked: str, suffix: str, memref: MemRef) -> None:
    kind = "Memref" if ranked else "Unranked Memref"
    write(f"{kind} {_describe(memref)} data = \n{_rows(_numbers(memref, suffix))}\n")


def _print_shape(suffix: str, memref: MemRef) -> None:
    write(f"Unranked Memref {_describe(memref)}\n")


def _fill(suffix: str, memref: MemRef, value: Any) -> None:
    if suffix == "BF16":
        value = OPERATORS["to_bf16"].evaluate(np.array([value], np.float32))[0]
    memref.numpy(writes=True)[...] = value


def _count_mismatches(suffix: str, actual: MemRef, expected: MemRef) -> int:
    x, y = _numbers(actual, suffix), _numbers(expected, suffix)
    if x.shape != y.shape:
        return -1
    tolerance = {"F64": 1e-12}.get(suffix, 1e-6) if x.dtype.kind == "f" else 0
    agrees = abs(x - y) <= tolerance * np.maximum(abs(x), abs(y)) if tolerance else x == y
    return int(np.count_nonzero(~agrees))


def _seconds(wait: Callable[[], None], scale: Callable[[float], Any]) -> Any:
    wait()
    return scale(time.perf_counter())


_TYPES = "(I8|I16|I32|I64|Ind|F16|BF16|F32|F64)"
_FUNCTIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    rf"printMemref(\dd|){_TYPES}": ("(memref)", _print_memref),
    rf"printMemrefShape{_TYPES}": ("(memref)", _print_shape),
    rf"verifyMemRef{_TYPES}": ("(memref, memref) -> number", _count_mismatches),
    r"fillResource\dD(Float|Int|Int8|F16|BF16|F32)": ("(memref, number)", _fill),
    r"print(?:I64|F32|F64|F16|BF16)": ("(number)", lambda number: write(_shown(number))),
    r"printU64": ("(number)", lambda number: write(str(number % 2**64))),
    r"printOpen": ("()", lambda: write("( ")),
    r"printClose": ("()", lambda: write(" )")),
    r"printComma": ("()", lambda: write(", ")),
    r"printNewline": ("()", lambda: write("\n")),
    r"printFlops": ("(number)", lambda flops: print(f"{flops / 1e9:f} GFLOPS", file=sys.stderr)),
}
"""By the pattern of a name: the signature, and a function that first takes the pattern's groups."""


def find(name: str, wait: Callable[[], None]) -> tuple[str, Callable[..., Any]] | None:
    """The signature and the function of this name. A clock first waits for the device."""
    name = name.removeprefix("_mlir_ciface_")
    clocks: dict[str, Any] = {"rtclock": np.float64, "nanoTime": lambda seconds: int(seconds * 1e9)}
    if name in clocks:
        return "() -> number", partial(_seconds, wait, clocks[name])
    for pattern, (signature, function) in _FUNCTIONS.items():
        if match := re.fullmatch(pattern, name):
            return signature, partial(function, *match.groups())
    return None


def vector_text(elements: Any, shape: tuple[int, ...], is_index: bool) -> str:
    """A number, or the elements of a vector, as `vector.print` shows them."""
    if not shape:
        return _shown(elements % 2**64 if is_index else elements)
    size = len(elements) // shape[0]
    parts = [
        elements[k * size : (k + 1) * size] if shape[1:] else elements[k] for k in range(shape[0])
    ]
    return f"( {', '.join(vector_text(part, shape[1:], is_index) for part in parts)} )"
