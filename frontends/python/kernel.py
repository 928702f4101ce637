"""Whole functions: a kernel with its signature, and helpers, specialised for their arguments."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Hashable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar, get_args

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from vyre.common.errors import CompileError, Note
from vyre.dialects import program
from vyre.dialects.program import Access
from vyre.dialects.program.limits import MAX_STATEMENTS
from vyre.dialects.scalars import FLOATS, Scalar
from vyre.frontends.builder import memory
from vyre.frontends.builder.arrays import Array, allocate
from vyre.frontends.builder.emitter import (
    Emitter,
    current,
    emit,
    emit_once,
    inside,
    refusal,
    too_long,
    unsupported,
)
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.types import DATA_TYPES, Cast
from vyre.frontends.builder.values import Value, is_number
from vyre.frontends.python import bindings
from vyre.frontends.python.arrays import DeclaredArrays, tables_in
from vyre.frontends.python.bindings import MismatchError, is_varying, leaves, map_leaves
from vyre.frontends.python.captures import Captures
from vyre.frontends.python.closures import closed
from vyre.frontends.python.loops import Loops
from vyre.frontends.python.operations import in_python
from vyre.frontends.python.signature import Bindings, Signature
from vyre.frontends.python.source import Source
from vyre.frontends.python.statements import annotated

_DEEPEST_CALL = 32


def translate(
    signature: Signature, bound: Bindings, workgroup: int | Sequence[int], op_id: str | None
) -> tuple[ModuleOp, Captures]:
    """The `vyre.program` module of a kernel, and what it depends on."""
    source = signature.source
    try:
        # Untyped floats are f64 if the kernel uses f64 anywhere, which only translating shows.
        for default_float in FLOATS:
            translation = _Translation(source, workgroup, default_float)
            if (module := translation.module(op_id or source.name, signature, bound)) is not None:
                break
        assert module is not None
        return module, translation.captures
    except RecursionError:
        raise CompileError(
            f"`{source.name}` nests too deeply to translate",
            code="E-LIMIT",
            fix="flatten its branches, expressions or calls.",
            place=source.place(source.tree),
        ) from None


class _Specialization(NamedTuple):
    """A helper for arguments of one signature. `op` is None if a call would do nothing."""

    op: program.FunctionOp | None
    results: Any
    arrays: list[Buffer[Any]]
    """The arrays and tables that it or its callees declare, which callers pass to it."""
    arguments: Any
    """Kept alive, since the key of the specialisation holds their `id`s."""


class _Translation:
    """What a kernel and its helpers share."""

    def __init__(
        self, source: Source, workgroup: int | Sequence[int], default_float: Scalar
    ) -> None:
        self.captures, self.arrays = Captures(), DeclaredArrays()
        self.helpers: dict[Hashable, _Specialization | None] = {}
        self.signature_of = cache(partial(inspect.signature, follow_wrapped=False))
        self.stack = [_Function(source, self)]
        self.emitter = Emitter(
            memory.workgroup_size_of(workgroup),
            lambda: self.stack[-1].source.place(self.stack[-1].node),
        )
        self.emitter.default_float, self.emitter.observe = default_float, self.captures.observe

    def module(self, op_id: str, signature: Signature, bound: Bindings) -> ModuleOp | None:
        """The program; or nothing, if the kernel turns out to need a wider default float."""
        kernel, emitter = self.stack[0], self.emitter
        assumed = emitter.default_float
        with emitter.active():
            if _statements_in(kernel.source.tree) > MAX_STATEMENTS + 1:
                raise too_long()
            kernel.declare_arguments(signature, bound)
            if emitter.default_float is assumed:
                kernel.block(kernel.source.tree.body)
            if emitter.default_float is not assumed:
                return None
            self.arrays.drop_unused()
            return memory.finish(op_id, self._called())

    def _called(self) -> list[program.FunctionOp]:
        """The helpers in use, callees first. A loop's abandoned attempts leave others."""
        made = [helper.op for helper in self.helpers.values() if helper and helper.op]
        functions = {op.label.data: op for op in made}
        called: dict[str, program.FunctionOp] = {}

        def visit(block: Block) -> None:
            for op in block.walk():
                if isinstance(op, program.CallOp) and (name := op.callee.data) not in called:
                    visit(functions[name].body)
                    called[name] = functions[name]

        if functions:
            visit(self.emitter.block)
        return list(called.values())

    def specialize(self, helper: Source, arguments: dict[str, Any]) -> _Specialization:
        key = helper, bindings.signature(list(arguments.values()))
        if known := self.helpers.get(key):
            return known
        if key in self.helpers or len(self.stack) > _DEEPEST_CALL:
            raise unsupported(
                f"recursion, or calls more than {_DEEPEST_CALL} deep,", "write it as a loop."
            )
        self.helpers[key] = None
        self.emitter.notes.append(Note(f"`{helper.name}` is called here", self.emitter.place()))
        self.stack.append(_Function(helper, self))
        made = self.helpers[key] = self.stack[-1].define(arguments)
        self.stack.pop()
        self.emitter.notes.pop()
        return made


def _statements_in(node: ast.stmt) -> int:
    inner = (*getattr(node, "body", ()), *getattr(node, "orelse", ()))
    return 1 + sum(map(_statements_in, inner))


def _passed(arguments: dict[str, Any], arrays: list[Buffer[Any]]) -> list[Any]:
    """What a call hands over at run time: the thread's values, and each buffer once."""
    things = list(leaves([*arguments.values(), arrays]))
    buffers = dict.fromkeys(thing for thing in things if isinstance(thing, Buffer))
    return [*buffers, *filter(is_varying, things)]


class _Function(Loops):
    """The kernel, or one specialisation of a helper."""

    def __init__(self, source: Source, translation: _Translation) -> None:
        super().__init__(source, translation.captures)
        self._translation = translation
        self._returns: list[tuple[Block, Any, ast.AST]] = []
        self._arrays: list[Buffer[Any]] = []
        self._alive: list[Buffer[Any]] = []
        """The buffers that this function can name: its arguments, its own arrays, and results."""

    def allocate(self, access: Access, element: object, shape: object) -> Any:
        if access is Access.WORKGROUP and current().level:
            raise unsupported(
                "declaring a workgroup array inside a branch or a loop",
                "declare it at the top level of the kernel or the helper.",
            )

        def declare(unit: Cast, count: int) -> Buffer[Any]:
            site = self.node, access, unit, count
            array = self._translation.arrays.declare(site, self.target, self._alive)
            self._arrays += [array] * (array not in self._arrays)
            self._alive.append(array)
            return array

        return allocate(declare, access, element, shape)

    def declare_arguments(self, signature: Signature, bound: Bindings) -> None:
        self.types = {name: thing for name, thing in bound.items() if isinstance(thing, Cast)}
        for self.node, parameter in zip(signature.nodes, signature.parameters, strict=True):
            self.names[parameter.name] = parameter.declare(bound)
        self.node = self.source.tree

    def run_Return(self, node: ast.Return) -> bool:
        thing = None if node.value is None else closed(self.evaluate(node.value))
        if self is not self._translation.stack[0]:
            self._returns.append((current().block, self._annotated("return", thing), node))
        elif thing is None:
            emit(program.ReturnOp())
        else:
            raise unsupported("returning a value to the host", "store it in a buffer.")
        return False

    def _annotation(self, name: str, *, is_needed: bool = False) -> Any:
        try:
            return self.source.annotation(name)
        except Exception as error:  # A helper's annotations may be for the type checker alone.
            if is_needed and isinstance(error, CompileError):
                raise
            return None

    def _annotated(self, name: str, thing: Any) -> Any:
        annotation = self._annotation(name, is_needed=True) if is_number(thing) else None
        return annotated(thing, annotation, "the result" if name == "return" else f"`{name}`")

    def call_helper(self, helper: Source, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        signature = self._translation.signature_of(helper.function)
        bound = in_python(signature.bind, *arguments, **keywords)
        if helper.tree.args.kwarg:
            surplus = bound.arguments.get(helper.tree.args.kwarg.arg, {})
            if _passed({name: closed(x) for name, x in surplus.items()}, []):
                raise unsupported("a run-time argument for `**`", "give it a parameter of its own.")
        bound.apply_defaults()
        named = {n: bindings.with_lists_as(tuple, closed(x)) for n, x in bound.arguments.items()}
        op, results, arrays, _ = self._translation.specialize(helper, named)
        returned = [thing for thing in leaves(results) if isinstance(thing, Buffer)]
        own = self._translation.arrays.for_call(arrays, returned, self._alive)
        self._arrays += [array for array in own.values() if array not in self._arrays]
        self._alive += [own.get(buffer, buffer) for buffer in returned]
        results = map_leaves(lambda r: own.get(r, r) if isinstance(r, Buffer) else r, results)
        if op is None:
            return bindings.with_lists_as(list, results)
        operands = [
            emit_once(program.BufferRefOp, thing.name)
            if isinstance(thing, Buffer)
            else thing.read()
            for thing in _passed(named, list(own.values()))
        ]
        count = sum(map(is_varying, leaves(results)))
        outputs = iter(emit(program.CallOp(op.label.data, operands, count)).results)
        results = map_leaves(lambda r: r.held_in(next(outputs)) if is_varying(r) else r, results)
        return bindings.with_lists_as(list, results)

    def define(self, arguments: dict[str, Any]) -> _Specialization:
        """Translate the helper. Buffers keep their names in it, and constants stay constant."""
        emitter = current()

        def received(name: str, tree: Any) -> Any:
            return map_leaves(
                lambda a: a.held_in(emitter.fresh(name)) if is_varying(a) else a, tree
            )

        own = {name: received(name, tree) for name, tree in arguments.items()}
        self.types = self._translation.stack[0].types | self._type_arguments(own)
        self._alive += [thing for thing in leaves(list(own.values())) if isinstance(thing, Buffer)]
        with inside(Block(), levels=-emitter.level) as body:
            self.names.update({name: self._annotated(name, tree) for name, tree in own.items()})
            if self.block(self.source.tree.body):
                self._returns.append((body, None, self.node))
            does_nothing = body.is_empty
            results = self._emit_returns(body)
        self._arrays += [table for table in tables_in(body, results) if table not in self._arrays]
        if does_nothing and not any(map(is_varying, leaves(results))):
            return _Specialization(None, results, self._arrays, arguments)
        parameters = [
            p.name if isinstance(p, Buffer) else p.source for p in _passed(own, self._arrays)
        ]
        op = program.FunctionOp(emitter.fresh(self.source.name), parameters, body)
        return _Specialization(op.at(emitter.location()), results, self._arrays, arguments)

    def _type_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the type variables in the helper's annotations stand for in this call."""
        types = {}
        for name, thing in reversed(arguments.items()):
            annotation = self._annotation(name)
            variable = (*get_args(annotation), annotation)[0]
            if isinstance(variable, TypeVar) and isinstance(thing, Buffer | Array):
                types[variable.__name__] = thing.dtype
            elif isinstance(variable, TypeVar) and isinstance(thing, Value) and thing.is_typed:
                types.setdefault(variable.__name__, DATA_TYPES[thing.scalar.name])
        return types

    def _emit_returns(self, body: Block) -> Any:
        """Give all returns one type, emit them, and describe the result."""
        # A return in an abandoned attempt at a loop is attached to nothing that was kept.
        returns = [end for end in self._returns if end[0] is body or body.is_ancestor(end[0])]
        try:
            results = bindings.joined("result", [tree for _, tree, _ in returns] or [None])
        except MismatchError as error:
            raise refusal(
                f"the result of `{self.source.name}` cannot be held: {error}",
                "return the same number of values on every path, the last line's too.",
            ) from None
        for block, tree, node in returns:
            self.node = node
            with inside(block):
                emit(program.LeaveOp(*(v.read() for _, v in bindings.contents(results, tree))))
        self.node = self.source.tree
        return results
