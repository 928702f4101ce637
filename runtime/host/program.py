"""A loaded upstream module: its functions, kernels and globals, and the ops that the runtime runs.

The emitter prints scalar code as Python. For each other op it calls a handler, which `Program`
makes with the method that has the op's name: `_alloc` for `memref.alloc` and `gpu.alloc`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
from xdsl.ir import Operation, SSAValue

from vyre.backends.device import Device
from vyre.common.errors import LaunchError
from vyre.dialects.base import InvalidIRError
from vyre.dialects.upstream.base import INDEX, element_of, segments
from vyre.dialects.upstream.builtin import patterns_of
from vyre.dialects.upstream.vector import PUNCTUATION
from vyre.passes.upstream import symbols
from vyre.passes.upstream.aliasing import is_memref
from vyre.passes.upstream.builder import MAY_COINCIDE
from vyre.passes.upstream.errors import blaming, for_each, unsupported
from vyre.passes.upstream.outline import ARGUMENTS
from vyre.passes.upstream.program import static_specialization
from vyre.passes.upstream.support import HOST_OPS
from vyre.passes.upstream.to_kernel.descriptors import UNINITIALIZED, StaticLayout
from vyre.passes.upstream.to_kernel.func import Specialization
from vyre.passes.upstream.to_kernel.types import dtype_for, scalar_for
from vyre.runtime.host import library
from vyre.runtime.host.emitter import to_python
from vyre.runtime.host.launcher import Launcher
from vyre.runtime.host.memory import Allocation, Buffer, MemRef, contiguous_strides
from vyre.runtime.launch.kernel import Kernel

Handler = Callable[..., Any]
_ZERO = np.zeros(1, np.uint8)


def _shape_with(type: Any) -> Callable[[Any], tuple[int, ...]]:
    """The function from a type's dynamic extents to its whole shape."""
    static = type.get_shape()

    def shape(sizes: Any) -> tuple[int, ...]:
        rest = iter(sizes)
        return tuple(next(rest) if n == DYNAMIC_INDEX else n for n in static)

    return shape if DYNAMIC_INDEX in static else lambda _: static


def _kinds(values: Sequence[SSAValue]) -> str:
    """Operands or results as the signatures of `library` spell them."""
    kinds = ("number" if scalar_for(x.type) else "memref" if is_memref(x) else "?" for x in values)
    return ", ".join(kinds)


class Program:
    """Loading compiles every function, so that what can be refused is, before anything runs."""

    def __init__(
        self, module: ModuleOp, device: Device[Any], compile: Callable[[ModuleOp], Kernel]
    ) -> None:
        self.device = device
        self.launchers: dict[Operation | None, Launcher] = {
            op: Launcher(op, name, compile) for op, name in symbols.kernel_names(module).items()
        }
        self.functions: dict[Operation | None, Handler] = {}
        self._globals: dict[Operation | None, MemRef] = {}
        for_each([op for op in module.walk() if op.name == "gpu.launch_func"], self._compile)
        for_each(filter(symbols.is_host_function, list(symbols.symbols_in(module))), self._load)

    def _compile(self, launch: Operation) -> None:
        """Compile a launch's kernel. If that needs run-time values, only convert it, for errors."""
        if (launcher := self.launchers.get(symbols.target_of(launch))) is None:
            raise InvalidIRError(launch, "it names no kernel")
        if (known := static_specialization(launch)) and not launcher.has_tiles:
            launcher.variant(known)
        else:
            launcher.converted(Specialization((1, 1, 1)))

    def _load(self, function: Operation) -> None:
        with blaming(function):
            self.functions[function] = to_python(function, self._handler)

    def _handler(self, op: Operation) -> Handler:
        """The function from an op's operands to its results. An op with no method does nothing."""
        if op.name not in HOST_OPS:
            raise unsupported(op, "cannot run on the host", "move it into a `gpu.launch`.")
        make = getattr(self, f"_{op.name.partition('.')[2]}", None)
        return make(op) if make else lambda *_: None

    def _call(self, op: Any) -> Handler:
        callee: Any = symbols.target_of(op)
        if callee.regions[0].blocks:
            return lambda *arguments: self.functions[callee](*arguments)
        if (found := library.find(name := symbols.name_of(callee), self.device.wait)) is None:
            fix = "give it a body, or call one of the runner's functions that the manual lists."
            raise unsupported(op, f"of @{name}, which is only declared", fix)
        signature, function = found
        called = f"({_kinds(op.operands)}) -> {_kinds(op.results)}".removesuffix(" -> ")
        if called not in (signature, signature.partition(" -> ")[0]):
            cause = f"of @{name} has the wrong signature, {called}"
            raise unsupported(op, cause, f"declare it as {signature}.")
        return function

    def _launch_func(self, op: Operation) -> Handler:
        launcher, groups = self.launchers[symbols.target_of(op)], segments(op)
        if any(groups[7 : ARGUMENTS - 1]):
            raise unsupported(op, "with clusters", "launch it with blocks and threads alone.")
        if tuple(x.type for x in groups[ARGUMENTS]) != launcher.types:
            raise InvalidIRError(op, "its kernel takes other arguments")
        at, has_shared, count = len(groups[0]), len(groups[ARGUMENTS - 1]), len(launcher.types)
        first = at + 6 + has_shared

        def launch(*xs: Any) -> None:
            grid, workgroup = xs[at : at + 3], xs[at + 3 : at + 6]
            launcher.launch(grid, workgroup, has_shared and xs[at + 6], xs[first : first + count])

        return launch

    def _alloc(self, op: Any) -> Handler:
        type = op.results[0].type
        if StaticLayout.of(type).strides is not None:
            fix = "allocate a plain memref, and take a view of it."
            raise unsupported(op, "with a layout", fix)
        tokens, shape = sum(x.type != INDEX for x in op.operands), _shape_with(type)
        fill = None if UNINITIALIZED in op.attributes else _ZERO
        new = partial(MemRef.new, self.device, dtype_for(type.element_type), fill)
        if len(op.results) > 1:
            return lambda *xs: (new(shape(xs[tokens:])), None)
        return lambda *xs: new(shape(xs[tokens:]))

    _alloca = _alloc

    def _realloc(self, op: Any) -> Handler:
        shape = _shape_with(op.result.type)

        def reallocate(old: MemRef, *sizes: int) -> MemRef:
            new = MemRef.new(self.device, old.buffer.dtype, _ZERO, shape(sizes))
            kept = min(old.extents + new.extents)
            new.numpy(writes=True)[:kept] = old.numpy()[:kept]
            return new

        return reallocate

    def _view(self, op: Any) -> Handler:
        dtype, shape = dtype_for(op.result.type.element_type), _shape_with(op.result.type)

        def view(source: MemRef, shift: int, *sizes: int) -> MemRef:
            offset, rest = divmod(source.offset + shift, dtype.itemsize)
            if rest:
                fix = f"shift it by a multiple of {dtype.itemsize} bytes."
                raise LaunchError("a `memref.view` is misaligned", code="E-ARGUMENT", fix=fix)
            buffer, extents = Buffer(source.buffer.allocation, dtype), shape(sizes)
            return MemRef(buffer, offset % 2**32, extents, contiguous_strides(extents))

        return view

    def _get_global(self, op: Any) -> Handler:
        symbol: Any = symbols.target_of(op)
        if (type := op.results[0].type) != symbol.properties.get("type"):
            raise InvalidIRError(op, "it names no global of this type")
        if symbol not in self._globals:
            value = symbol.properties.get("initial_value")
            fill = patterns_of(value) if isinstance(value, DenseIntOrFPElementsAttr) else _ZERO
            memref = MemRef.new(self.device, dtype_for(type.element_type), fill, type.get_shape())
            if len(fill) != 1:
                allocation = Allocation.of_host(self.device, fill.copy())
                memref = memref._replace(buffer=Buffer(allocation, memref.buffer.dtype))
            self._globals[symbol] = memref
        return partial(self._globals.__getitem__, symbol)

    def is_global(self, memref: MemRef) -> bool:
        return any(x.buffer.allocation is memref.buffer.allocation for x in self._globals.values())

    def _cast(self, op: Any) -> Handler:
        """To or from an unranked memref, which is a descriptor like any other."""
        type = op.results[0].type

        def cast(memref: MemRef) -> MemRef:
            if isinstance(type, MemRefType) and len(memref.extents) != type.get_num_dims():
                cause = f"a memref of rank {len(memref.extents)} is cast to {type}"
                raise LaunchError(cause, code="E-ARGUMENT", fix="cast it to its own rank.")
            return memref

        return cast

    def _dim(self, op: Operation) -> Handler:
        return lambda memref, axis: dict(enumerate(memref.extents)).get(axis, 0)

    def _rank(self, op: Operation) -> Handler:
        return lambda memref: len(memref.extents)

    def _extract_aligned_pointer_as_index(self, op: Operation) -> Handler:
        """No address, but a number for each allocation, which MLIR's deallocation compares."""
        return lambda memref: id(memref.buffer.allocation)

    def _distinct_objects(self, op: Operation) -> Handler:
        may_coincide = MAY_COINCIDE in op.attributes

        def check(*memrefs: MemRef) -> Any:
            for x, y in combinations(memrefs, 2):
                coincide = may_coincide and x[1:] == y[1:] and x.buffer.dtype == y.buffer.dtype
                if not coincide and x.overlaps(y):
                    raise LaunchError(
                        "two memrefs overlap, and the op writes to one while it uses the other",
                        code="E-OVERLAP",
                        fix="give it a copy of one of them.",
                    )
            return memrefs if len(memrefs) > 1 else memrefs[0]

        return check

    def _print(self, op: Any) -> Handler:
        end = PUNCTUATION[getattr(op.properties.get("punctuation"), "data", "newline")]
        if not op.operands:
            literal = op.properties.get("stringLiteral")
            return partial(library.write, end if literal is None else literal.data)
        (type,) = op.operand_types
        shape = type.get_shape() or (1,) if isinstance(type, VectorType) else ()
        is_index = isinstance(element_of(type), IndexType)
        return lambda value: library.write(library.vector_text(value, shape, is_index) + end)

    def _print_format(self, op: Any) -> Handler:
        """xDSL's `printf`, which has `{}` for each value."""
        first, *texts = op.format_str.data.split("{}")
        return lambda *xs: library.write(
            first + "".join(f"{x}{text}" for x, text in zip(xs, texts, strict=False))
        )
