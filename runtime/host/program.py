"""A prepared module, loaded: its functions, kernels and globals, and the ops that use them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IndexType,
    MemRefType,
    ModuleOp,
    VectorType,
)
from xdsl.ir import Operation

from vyre.backends.device import Device
from vyre.common.errors import LaunchError
from vyre.dialects.base import InvalidIRError
from vyre.dialects.upstream.base import INDEX, element_of, segments
from vyre.dialects.upstream.builtin import patterns_of
from vyre.dialects.upstream.vector import PUNCTUATION
from vyre.passes.upstream import symbols
from vyre.passes.upstream.builder import MAY_COINCIDE
from vyre.passes.upstream.errors import blaming, for_each, unsupported
from vyre.passes.upstream.outline import ARGUMENTS
from vyre.passes.upstream.program import static_specialization
from vyre.passes.upstream.support import HOST_OPS
from vyre.passes.upstream.to_kernel.descriptors import UNINITIALIZED, StaticLayout
from vyre.passes.upstream.to_kernel.func import Specialization
from vyre.passes.upstream.to_kernel.types import dtype_for
from vyre.runtime.host import library
from vyre.runtime.host.emitter import to_python
from vyre.runtime.host.launcher import Launcher
from vyre.runtime.host.memory import Allocation, Buffer, MemRef, contiguous_strides
from vyre.runtime.launch.kernel import Kernel

Service = Callable[..., Any]
_ZERO = np.zeros(1, np.uint8)


def _shape_with(type: Any) -> Callable[[Any], tuple[int, ...]]:
    """What gives a type's shape, from its dynamic extents."""
    static = type.get_shape()

    def shape(sizes: Any) -> tuple[int, ...]:
        rest = iter(sizes)
        return tuple(next(rest) if n == DYNAMIC_INDEX else n for n in static)

    return shape if DYNAMIC_INDEX in static else lambda _: static


class Program:
    """All that can be refused is refused here, before anything runs."""

    def __init__(
        self, module: ModuleOp, device: Device[Any], compile: Callable[[ModuleOp], Kernel]
    ) -> None:
        self.device = device
        self.launchers: dict[Operation | None, Launcher] = {
            op: Launcher(op, name, compile) for op, name in symbols.kernel_names(module).items()
        }
        self.functions: dict[Operation | None, Service] = {}
        self._globals: dict[Operation | None, MemRef] = {}
        for_each([op for op in module.walk() if op.name == "gpu.launch_func"], self._compile)
        for_each(filter(symbols.is_host_function, list(symbols.symbols_in(module))), self._load)

    def _compile(self, launch: Operation) -> None:
        """A kernel that waits for its launch is only converted, for the errors that that finds."""
        if (launcher := self.launchers.get(symbols.target_of(launch))) is None:
            raise InvalidIRError(launch, "it names no kernel")
        if (known := static_specialization(launch)) and not launcher.has_tiles:
            launcher.variant(known)
        else:
            launcher.converted(Specialization((1, 1, 1)))

    def _load(self, function: Operation) -> None:
        with blaming(function):
            self.functions[function] = to_python(function, self._service)

    def _service(self, op: Operation) -> Service:
        """What carries out an op: a function from its operands to its results."""
        if op.name not in HOST_OPS:
            raise unsupported(op, "cannot run on the host", "move it into a `gpu.launch`.")
        make = getattr(self, f"_{op.name.partition('.')[2]}", None)
        return make(op) if make else lambda *_: None

    def _call(self, op: Any) -> Service:
        callee: Any = symbols.target_of(op)
        if callee.regions[0].blocks:
            return lambda *arguments: self.functions[callee](*arguments)
        if function := library.find(symbols.name_of(callee), self.device.wait):
            return function
        fix = "give it a body, or call one of the runner's functions that the manual lists."
        raise unsupported(op, f"of @{symbols.name_of(callee)}, which is only declared", fix)

    def _launch_func(self, op: Operation) -> Service:
        launcher, groups = self.launchers[symbols.target_of(op)], segments(op)
        if any(groups[7 : ARGUMENTS - 1]):
            raise unsupported(op, "with clusters", "launch it with blocks and threads alone.")
        if tuple(x.type for x in groups[ARGUMENTS]) != launcher.types:
            raise InvalidIRError(op, "its kernel takes other arguments")
        at, has_shared, count = len(groups[0]), len(groups[ARGUMENTS - 1]), len(launcher.types)
        first = at + 6 + has_shared

        def launch(*xs: Any) -> None:
            launcher.launch(
                xs[at : at + 3],
                xs[at + 3 : at + 6],
                has_shared and xs[at + 6],
                xs[first : first + count],
            )

        return launch

    def _alloc(self, op: Any) -> Service:
        type = op.results[0].type
        if StaticLayout.of(type).strides is not None:
            raise unsupported(
                op, "with a layout", "allocate a plain memref, and take a view of it."
            )
        tokens, shape = sum(x.type != INDEX for x in op.operands), _shape_with(type)
        fill = None if UNINITIALIZED in op.attributes else _ZERO
        new = partial(MemRef.new, self.device, dtype_for(type.element_type), fill)
        if len(op.results) > 1:
            return lambda *xs: (new(shape(xs[tokens:])), None)
        return lambda *xs: new(shape(xs[tokens:]))

    _alloca = _alloc

    def _realloc(self, op: Any) -> Service:
        shape = _shape_with(op.result.type)

        def reallocate(old: MemRef, *sizes: int) -> MemRef:
            new = MemRef.new(self.device, old.buffer.dtype, _ZERO, shape(sizes))
            kept = min(old.extents + new.extents)
            new.numpy(writes=True)[:kept] = old.numpy()[:kept]
            return new

        return reallocate

    def _view(self, op: Any) -> Service:
        dtype, shape = dtype_for(op.result.type.element_type), _shape_with(op.result.type)

        def view(source: MemRef, shift: int, *sizes: int) -> MemRef:
            offset, rest = divmod(source.offset + shift, dtype.itemsize)
            if rest:
                fix = f"shift it by a multiple of {dtype.itemsize} bytes."
                raise LaunchError("a `memref.view` is misaligned", code="E-ARGUMENT", fix=fix)
            extents = shape(sizes)
            return MemRef(
                Buffer(source.buffer.allocation, dtype),
                offset % 2**32,
                extents,
                contiguous_strides(extents),
            )

        return view

    def _get_global(self, op: Any) -> Service:
        symbol: Any = symbols.target_of(op)
        if (type := op.results[0].type) != symbol.properties.get("type"):
            raise InvalidIRError(op, "it names no global of this type")
        if symbol not in self._globals:
            value = symbol.properties.get("initial_value")
            fill = patterns_of(value) if isinstance(value, DenseIntOrFPElementsAttr) else _ZERO
            memref = MemRef.new(self.device, dtype_for(type.element_type), fill, type.get_shape())
            if len(fill) != 1:
                memref = memref._replace(
                    buffer=Buffer(Allocation.of_host(self.device, fill.copy()), memref.buffer.dtype)
                )
            self._globals[symbol] = memref
        return partial(self._globals.__getitem__, symbol)

    def is_global(self, memref: MemRef) -> bool:
        return any(x.buffer.allocation is memref.buffer.allocation for x in self._globals.values())

    def _cast(self, op: Any) -> Service:
        """To or from an unranked memref, which is a descriptor like any other."""
        type = op.results[0].type

        def cast(memref: MemRef) -> MemRef:
            if isinstance(type, MemRefType) and len(memref.extents) != type.get_num_dims():
                cause = f"a memref of rank {len(memref.extents)} is cast to {type}"
                raise LaunchError(cause, code="E-ARGUMENT", fix="cast it to its own rank.")
            return memref

        return cast

    def _dim(self, op: Operation) -> Service:
        return lambda memref, axis: dict(enumerate(memref.extents)).get(axis, 0)

    def _rank(self, op: Operation) -> Service:
        return lambda memref: len(memref.extents)

    def _extract_aligned_pointer_as_index(self, op: Operation) -> Service:
        """It only tells allocations apart, which is what MLIR's deallocation needs of it."""
        return lambda memref: id(memref.buffer.allocation)

    def _distinct_objects(self, op: Operation) -> Service:
        may_coincide = MAY_COINCIDE in op.attributes

        def check(*memrefs: MemRef) -> Any:
            for x, y in combinations(memrefs, 2):
                if x.overlaps(y) and not (
                    may_coincide and x[1:] == y[1:] and x.buffer.dtype == y.buffer.dtype
                ):
                    raise LaunchError(
                        "two memrefs overlap, and the op writes to one while it uses the other",
                        code="E-OVERLAP",
                        fix="give it a copy of one of them.",
                    )
            return memrefs if len(memrefs) > 1 else memrefs[0]

        return check

    def _print(self, op: Any) -> Service:
        end = PUNCTUATION[getattr(op.properties.get("punctuation"), "data", "newline")]
        if not op.operands:
            literal = op.properties.get("stringLiteral")
            return partial(library.write, end if literal is None else literal.data)
        (type,) = op.operand_types
        shape = type.get_shape() or (1,) if isinstance(type, VectorType) else ()
        is_index = isinstance(element_of(type), IndexType)
        return lambda value: library.write(library.vector_text(value, shape, is_index) + end)

    def _print_format(self, op: Any) -> Service:
        """xDSL's `printf`, which has `{}` for each value."""
        first, *texts = op.format_str.data.split("{}")
        return lambda *xs: library.write(
            first + "".join(f"{x}{text}" for x, text in zip(xs, texts, strict=False))
        )
