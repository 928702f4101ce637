"""The fast launch of a strided kernel, which repeats an earlier launch on other memory.

The general launch works out a variant, a grid and the geometry of each array. All that depends only
on the arrays' types, shapes, strides and alignments, so it is kept under those. A later call checks
just its numbers and that its arrays are apart, and declines at the first doubt.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from vyre.backends.device import Device
from vyre.dialects.interface import Interface, Role
from vyre.dialects.syntax import Size
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.dispatch import Launch
from vyre.runtime.launch.fast_launch import is_one_dispatch, number_checks, pairs_apart
from vyre.runtime.launch.foreign import note_write
from vyre.runtime.launch.locators import view_locators
from vyre.runtime.launch.tensors import TENSOR_TYPES, stream_test

_MOST_KEPT = 1024
_ALIGNMENT = 16


class _Recording(NamedTuple):
    dispatch: Any
    words: list[Any]
    """What the dispatch took, without the caller's arguments."""
    workgroups: Size
    grid: Size
    numbers: list[tuple[int, tuple[type, ...], float, float]]
    apart: list[tuple[int, int, int, int]]
    """Two arrays by position, each with the bytes of its span."""


class Replays:
    """The launches that one kernel has made."""

    def __init__(self, device: Device[Any], interface: Interface) -> None:
        callers = list(enumerate(interface.callers_arguments))
        self._count = len(callers)
        self._arrays = [
            (k, view_locators(device, argument.role is not Role.INPUT))
            for k, argument in callers
            if argument.role is not Role.SCALAR
        ]
        self._written = [k for k, a in callers if a.role not in (Role.SCALAR, Role.INPUT)]
        self._is_torchs_stream = stream_test(device)
        self._recordings: dict[Hashable, _Recording] = {}

    def _locate(
        self, arguments: Sequence[Any], extents: tuple[Any, ...]
    ) -> tuple[Hashable, list[Any], list[Any]] | None:
        """The key of a call, and its arguments with handles and with addresses for the arrays."""
        if len(arguments) != self._count:
            return None
        key, words, starts = [*extents], [*arguments], [*arguments]
        for k, locators in self._arrays:
            array = arguments[k]
            if (location := locators[type(array)](array)) is None:
                return None
            words[k], starts[k], geometry = location
            key += geometry, starts[k] % _ALIGNMENT
        return tuple(key), words, starts

    def launch(self, arguments: Sequence[Any], *extents: Any) -> bool:
        """Launch, if an earlier call was like this. `extents` are its grid, threads and shape."""
        if (located := self._locate(arguments, extents)) is None:
            return False
        key, words, starts = located
        try:
            dispatch, rest, workgroups, grid, numbers, apart = self._recordings[key]
        except (KeyError, TypeError):
            return False
        for j, first, k, second in apart:
            if starts[j] < starts[k] + second and starts[k] < starts[j] + first:
                return False
        for k, kinds, lowest, highest in numbers:
            if type(value := words[k]) not in kinds or not lowest <= value <= highest:
                return False
        has_tensors = TENSOR_TYPES and not TENSOR_TYPES.isdisjoint(map(type, arguments))
        if has_tensors and not self._is_torchs_stream():
            return False
        dispatch(words + rest, workgroups, grid)
        for k in self._written if has_tensors else ():
            if type(arguments[k]) in TENSOR_TYPES:
                note_write(arguments[k])
        return True

    def record(self, arguments: Sequence[Any], extents: tuple[Any, ...], launch: Launch) -> None:
        """Keep a launch that was one dispatch, on the caller's own memory."""
        plan, values, size, workgroups = launch.plan, launch.values, launch.grid, launch.workgroups
        located = self._locate(arguments, extents)
        limits = zip(workgroups, plan.device.limits.workgroups, strict=True)
        if not (located and is_one_dispatch(plan) and all(0 < n <= most for n, most in limits)):
            return
        key, _, starts = located
        spans = {k: values[plan.given[k].name] for k, _ in self._arrays}
        # A buffer that starts elsewhere is a copy, or a reversed view.
        nbytes = {
            k: span.nbytes
            for k, span in spans.items()
            if isinstance(span, DeviceArray) and span.location[1] == starts[k]
        }
        has_scratch = any(argument.role is Role.SCRATCH for _, argument in plan.own)
        if has_scratch or len(nbytes) < len(spans) or not _is_hashable(key):
            return
        words = plan.arguments(values, *size, (0, 0, 0), 0)[self._count :]
        apart = [(j, nbytes[j], k, nbytes[k]) for j, k in pairs_apart(plan)]
        numbers = number_checks(plan)
        if len(self._recordings) >= _MOST_KEPT:
            self._recordings.clear()
        dispatch = plan.executable.dispatch
        self._recordings[key] = _Recording(dispatch, words, workgroups, size[0], numbers, apart)


def _is_hashable(key: object) -> bool:
    try:
        hash(key)
    except TypeError:
        return False
    return True
