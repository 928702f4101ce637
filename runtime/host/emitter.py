"""A host function as Python.

The same patterns that convert a kernel convert the function's scalar code to `vyre.kernel`, so each
op of MLIR has one meaning. Python is then one more target: it spells the simplest operators, and
leaves the others to the operator table. Integers are Python's, and floats NumPy's.

    %s = arith.addi %a, %b : i32      →      v2 = (v0 + v1 + 2147483648 & 4294967295) - 2147483648

No name or string of the program becomes Python text: each is an object in the function's globals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from traceback import walk_tb
from typing import Any, NoReturn

import numpy as np
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Block, Operation, SSAValue

from vyre.common.errors import CompileError, SourceLocation, TrapError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.kernel.arrays import OUTSIDE
from vyre.dialects.kernel.cooperation import printed_line
from vyre.dialects.operators import Operator
from vyre.dialects.scalars import BOOL, U32, Scalar
from vyre.passes.base import walk
from vyre.passes.edits import erase
from vyre.passes.upstream.aliasing import is_memref
from vyre.passes.upstream.errors import for_each
from vyre.passes.upstream.to_kernel.driver import HOST_PATTERNS, convert_body
from vyre.runtime.host.memory import MemRef

_FILE = "<host function>"
_ARITHMETIC = {"add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "neg": "-{0}"}
_ANY_TYPE = {
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "select": "{1} if {0} else {2}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
}


def _spelling(op: kernel.OperatorOp) -> str | None:
    """A format string for the operator as a Python expression, if it has a simple one."""
    name, scalar, result = op.operator.name, op.scalar, Scalar.of(op.result)
    if name in _ANY_TYPE:
        return _ANY_TYPE[name]
    if scalar.is_float:
        return (_ARITHMETIC | {"div": "{0} / {1}"}).get(name)
    if scalar is BOOL or not result.is_integer:
        return "not {0}" if name == "not" else None
    if not scalar.is_signed and name in ("div", "rem"):
        quotient = f"{{0}} // {{1}} if {{1}} else {scalar.highest}"
        return quotient if name == "div" else "{0} % {1} if {1} else 0"
    if exact := "{0}" if name.startswith("to_") else _ARITHMETIC.get(name):
        half, mask = -result.lowest, (1 << result.bits) - 1
        return f"({exact} + {half} & {mask}) - {half}" if half else f"{exact} & {mask}"
    return {"min": "min({0}, {1})", "max": "max({0}, {1})"}.get(name)


def _evaluate(operator: Operator, dtypes: Sequence[Any], *operands: Any) -> Any:
    (result,) = operator.evaluate(*map(np.array, ([x] for x in operands), dtypes))
    return result if result.dtype.kind == "f" else result.item()


def _print(template: str, dtypes: Sequence[Any], *values: Any) -> None:
    print(printed_line(template, (dtype.type(x) for dtype, x in zip(dtypes, values, strict=True))))


def _trap(tag: str, place: SourceLocation | None, address: int) -> NoReturn:
    raise TrapError(tag, address, place)


def _dtypes(op: Operation) -> list[np.dtype[Any]]:
    return [Scalar.of(operand).dtype for operand in op.operands]


def _number(value: int | float, scalar: Scalar) -> Any:
    return scalar.dtype.type(value) if scalar.is_float else value


class _Emitter:
    def __init__(self, handlers: Mapping[Operation, Callable[..., Any]]) -> None:
        self.handlers = handlers
        self.lines: list[str] = []
        self.places: list[Operation] = []
        """The op that each line comes from."""
        self.names: dict[SSAValue, str] = {}
        self.globals: dict[str, Any] = {}
        self.depth = 0

    def __getitem__(self, value: SSAValue) -> str:
        return self.names.setdefault(value, f"v{len(self.names)}")

    def listed(self, values: Iterable[SSAValue]) -> str:
        return "".join(f"{self[value]}, " for value in values)

    def descriptor(self, parts: Sequence[SSAValue]) -> str:
        """A memref's parts as the fields of `MemRef`: `buffer, offset, (extents), (strides)`."""
        rank = len(parts) // 2 - 1
        extents, strides = self.listed(parts[2 : 2 + rank]), self.listed(parts[2 + rank :])
        return f"{self.listed(parts[:2])}({extents}), ({strides})"

    def keep(self, item: object) -> str:
        self.globals[name := f"g{len(self.globals)}"] = item
        return name

    def line(self, op: Operation, text: str) -> None:
        self.lines.append(" " * self.depth + text)
        self.places.append(op)

    def define(self, op: Operation, text: str) -> None:
        results = self[op.results[0]] if len(op.results) == 1 else self.listed(op.results)
        self.line(op, f"{results} = {text}" if results else text)

    def assign(
        self, op: Operation, targets: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        if targets:
            self.line(op, f"{self.listed(targets)} = {self.listed(values)}")

    def call(self, op: Operation, function: Callable[..., Any]) -> None:
        self.define(op, f"{self.keep(function)}({self.listed(op.operands)})")

    def suite(self, op: Operation, head: str, block: Block) -> None:
        self.line(op, f"{head}:")
        self.depth += 1
        self.line(op, "pass")
        dying = _last_uses(block)
        for inner in block.ops:
            self.op(inner)
            if inner in dying:
                self.line(inner, f"del {self.listed(dying[inner])}")
        self.depth -= 1

    def op(self, op: Operation) -> None:
        match op:
            case kernel.ConstantOp():
                self.names[op.result] = self.keep(_number(op.value, Scalar.of(op.result)))
            case kernel.OperatorOp() if spelling := _spelling(op):
                self.define(op, spelling.format(*(self[x] for x in op.operands)))
            case kernel.OperatorOp():
                self.call(op, partial(_evaluate, op.operator, _dtypes(op)))
            case kernel.IfOp():
                self.suite(op, f"if {self[op.condition]}", op.then)
                self.suite(op, "else", op.otherwise)
            case kernel.LoopLikeOp():
                self.assign(op, op.carried, op.initial)
                head = "while True"
                if isinstance(op, kernel.ForOp):
                    head = f"for {self[op.counter]} in range({self[op.lower]}, {self[op.upper]})"
                self.suite(op, head, op.body)
                self.assign(op, op.results, op.carried)
            case kernel.YieldOp():
                self.assign(op, op.parent_op().results, op.operands)  # type: ignore[union-attr]
            case kernel.BreakOp() | kernel.ContinueOp():
                self.assign(op, kernel.enclosing_loop(op).carried, op.operands)  # type: ignore[union-attr]
                self.line(op, op.name.rpartition(".")[2])
            case kernel.LinearizeOp():
                indices = [self[x] for x in op.indices]
                tests = (f"{x} < {self[n]}" for x, n in zip(indices, op.extents, strict=True))
                terms = (f" + {x} * {self[n]}" for x, n in zip(indices, op.strides, strict=True))
                flat = f"{self[op.offset]}{''.join(terms)} & {U32.highest}"
                self.define(op, f"{flat} if {' and '.join(tests) or True} else {OUTSIDE}")
            case kernel.LoadOp():
                zero = self.keep(_number(0, Scalar.of(op.result)))
                self.define(op, f"{self[op.buffer]}.load({self[op.index]}, {zero})")
            case kernel.StoreOp():
                self.line(op, f"{self[op.buffer]}.store({self[op.index]}, {self[op.value]})")
            case kernel.TrapOp():
                self.call(op, partial(_trap, op.tag.data, place_of(op)))
            case kernel.PrintOp():
                self.call(op, partial(_print, op.template.data, _dtypes(op)))
            case _ if op.name == "builtin.unrealized_conversion_cast":
                self.cast(op)
            case _ if op.name == "func.return":
                self.line(op, f"return {', '.join(self[x] for x in op.operands)}")
            case _:
                self.call(op, self.handlers[op])

    def cast(self, op: Operation) -> None:
        """Between a memref or a vector and its parts. A number is the same in any of its types."""
        sources = [self[x] for x in op.operands]
        if not sources:
            self.define(op, "None")
        elif len(op.results) > 1 and is_memref(op.operands[0]):
            self.line(op, f"{self.descriptor(op.results)} = {sources[0]}")
        elif len(sources) > 1 and isinstance(op.results[0].type, MemRefType):
            self.define(op, f"{self.keep(MemRef)}({self.descriptor(op.operands)})")
        elif isinstance(op.results[0].type, VectorType):
            self.define(op, self.listed(op.operands))
        elif isinstance(op.operands[0].type, VectorType):
            self.line(op, f"{self.listed(op.results)} = {sources[0]}")
        else:
            self.define(op, sources[0])


def _last_uses(block: Block) -> dict[Operation, list[SSAValue]]:
    """The memrefs and buffers that a block defines, by the op after which they are dead."""
    position = {op: k for k, op in enumerate(block.ops)}
    dying: dict[Operation, list[SSAValue]] = {}
    for op in block.ops:
        for value in op.results:
            if is_memref(value) or isinstance(value.type, kernel.BufferType):
                users: list[Any] = [
                    block.find_ancestor_op_in_block(x.operation) for x in value.uses
                ]
                dying.setdefault(max([op, *users], key=position.__getitem__), []).append(value)
    return dying


def to_python(
    function: Operation, handler: Callable[[Operation], Callable[..., Any]]
) -> Callable[..., Any]:
    """Convert a `func.func`, in place, and compile it. `handler` is asked for other ops."""
    convert_body(function, HOST_PATTERNS)
    body, handlers = function.regions[0].block, dict[Operation, Callable[..., Any]]()
    left = (op for op in walk(body) if not op.name.startswith(("vyre.", "builtin.", "func.return")))
    for_each(left, lambda op: handlers.setdefault(op, handler(op)))
    emitter = _Emitter(handlers)
    for op in reversed(walk(body)):
        if isinstance(op, kernel.OperatorOp | kernel.ConstantOp) and not op.results[0].first_use:
            erase(op)
    emitter.suite(function, f"def function({emitter.listed(body.args)})", body)
    try:
        exec(compile("\n".join(emitter.lines), _FILE, "exec"), emitter.globals)
    except SyntaxError as error:
        place = place_of(emitter.places[(error.lineno or 1) - 1])
        cause, fix = "host code nests too deeply", "keep it within 20 loops and 90 levels."
        raise CompileError(cause, code="E-LIMIT", fix=fix, place=place) from None
    emitter.globals["places"] = emitter.places
    return emitter.globals["function"]  # type: ignore[no-any-return]


def place_in_host_code(error: BaseException) -> SourceLocation | None:
    """Where the op is that a host function was running, when it raised."""
    frames = [pair for pair in walk_tb(error.__traceback__) if pair[0].f_code.co_filename == _FILE]
    return place_of(frames[-1][0].f_globals["places"][frames[-1][1] - 1]) if frames else None
