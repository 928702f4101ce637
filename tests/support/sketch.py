"""`vyre.program` in Python's syntax, op for op, with none of the Python front end's inference.

    sketch("out[gid] = cast(a[gid], u32) + 1", a="read_only : u8", out="write_only count 8 : u32")

A number is a u32 or an f32, and `i32(-1)` is a literal of another type. The first assignment to a
name is its `let`. `return` is `leave`, and `stop()` ends the lane. A call that is none of the
forms below is an operator, if the dialect has one of that name, or else a `call`.
"""

import ast
from textwrap import dedent

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from vyre.dialects import program as p
from vyre.dialects.attributes import Collective, IdKind, Order, Reduction, Scope
from vyre.dialects.operators import OPERATORS
from vyre.dialects.program.expressions import WIRE_OPERATORS
from vyre.dialects.scalars import BOOL, BY_NAME, F32, U32

from support import parse

_OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "div", "Mod": "rem",
    "BitAnd": "and", "BitOr": "or", "BitXor": "xor", "LShift": "shl", "RShift": "shr",
    "Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge",
}  # fmt: skip
_NAMES = {
    "gid": lambda: p.IdOp(IdKind.GLOBAL),
    "lid": lambda: p.IdOp(IdKind.LOCAL),
    "group": lambda: p.IdOp(IdKind.WORKGROUP),
    "linear": lambda: p.IdOp(IdKind.LINEAR),
    "subgroup_lane": p.SubgroupIdOp,
    "subgroup_size": p.SubgroupSizeOp,
}
# How each argument is read: `v` as a value, `n` as a name or a string.
_FORMS = {
    "cast": ("vn", lambda x, to: p.CastOp(x, p.WireType(to))),
    "bitcast": ("vn", lambda x, to: p.BitcastOp(x, p.WireType(to))),
    "len": ("n", p.LengthOp),
    "ref": ("n", p.BufferRefOp),
    "atomic": ("nnvvv", p.AtomicOp),
    "load": ("nvn", lambda a, i, order: p.LoadOp(a, i, Order(order))),
    "store": ("nvvn", lambda a, i, x, order: p.StoreOp(a, i, x, Order(order))),
    "ballot": ("v", p.BallotOp),
    "shuffle": ("vv", p.ShuffleOp),
    "reduce": ("nv", lambda how, x: p.ReduceOp(Reduction(how), x)),
    "barrier": ("", p.BarrierOp),
    "fence": ("n", lambda scope: p.FenceOp(Scope(scope))),
    "async_load": ("nnvvn", p.AsyncLoadOp),
    "async_store": ("nnvvn", p.AsyncStoreOp),
    "wait": ("n", p.AsyncWaitOp),
    "collective": ("nnn", lambda kind, *buffers: p.CollectiveOp(Collective(kind), *buffers)),
    "dispatch": ("nn", p.IndirectDispatchOp),
    "trap": ("nv", p.TrapOp),
    "stop": ("", p.ReturnOp),
}


class _Block:
    def __init__(self, statements=(), visible=()):
        self.block, self.visible = Block(), set(visible)
        for statement in statements:
            self.statement(statement)

    def add(self, op):
        self.block.add_op(op)
        return op.results[0] if op.results else None

    def nested(self, statements, *names):
        return _Block(statements, [*self.visible, *names]).block

    def statement(self, node):
        match node:
            case ast.Assign([ast.Subscript(ast.Name(buffer), index)], value):
                self.add(p.StoreOp(buffer, self.value(index), self.value(value)))
            case ast.Assign([ast.Name(name)], value):
                self.bind(name, self.value(value))
            case ast.Assign([ast.Tuple(names)], ast.Call(ast.Name(callee), arguments)):
                self.add(call := p.CallOp(callee, [*map(self.value, arguments)], len(names)))
                for name, result in zip(names, call.results, strict=True):
                    self.bind(name.id, result)
            case ast.If(test, then, otherwise):
                self.add(p.IfOp(self.value(test), self.nested(then), self.nested(otherwise)))
            case ast.For(ast.Name(name), ast.Call(_, [count]), body):
                bounds = self.value(ast.Constant(0)), self.value(count)
                self.add(p.ForOp(name, *bounds, self.nested(body, name)))
            case ast.While(condition, body):
                test = _Block()
                test.add(p.ConditionOp(test.value(condition)))
                self.add(p.WhileOp(test.block, self.nested(body)))
            case ast.Return(value):
                values = value.elts if isinstance(value, ast.Tuple) else filter(None, [value])
                self.add(p.LeaveOp(*map(self.value, values)))
            case ast.Break() | ast.Continue():
                self.add(p.BreakOp() if isinstance(node, ast.Break) else p.ContinueOp())
            case _:
                self.value(node.value, results=0)

    def bind(self, name, value):
        self.add((p.AssignOp if name in self.visible else p.LetOp)(name, value))
        self.visible.add(name)

    def value(self, node, results=1):
        match node:
            case ast.Constant(number):
                scalar = {bool: BOOL, int: U32, float: F32}[type(number)]
                op = p.LiteralOp(scalar.encode(number), scalar)
            case ast.Name(name):
                op = _NAMES[name]() if name in _NAMES else p.VarOp(name)
            case ast.Subscript(ast.Name(buffer), index):
                op = p.LoadOp(buffer, self.value(index))
            case ast.BinOp(x, operator, y) | ast.Compare(x, [operator], [y]):
                op = p.ApplyOp(_OPERATORS[type(operator).__name__], self.value(x), self.value(y))
            case ast.Call(ast.Name(name), [number]) if name in BY_NAME:
                op = p.LiteralOp(BY_NAME[name].encode(ast.literal_eval(number)), BY_NAME[name])
            case ast.Call(ast.Name(name), arguments) if name in _FORMS:
                kinds, build = _FORMS[name]
                op = build(*map(self.argument, kinds, arguments))
            case ast.Call(ast.Name(name), arguments):
                values = [self.value(argument) for argument in arguments]
                is_operator = name in OPERATORS or name in WIRE_OPERATORS
                op = p.ApplyOp(name, *values) if is_operator else p.CallOp(name, values, results)
        return self.add(op)

    def argument(self, kind, node):
        if kind == "v":
            return self.value(node)
        return node.id if isinstance(node, ast.Name) else node.value


def sketch(source, workgroup=1, **buffers):
    """A verified module. Each keyword declares a buffer, in the syntax of the text IR."""
    declarations = "\n".join(
        f'vyre.program.buffer "{name}" ' + text.replace(" ", f" binding {binding} ", 1)
        for binding, (name, text) in enumerate(buffers.items())
    )
    text = f"vyre.program.kernel workgroup({workgroup}) {{\n{declarations}\n}}"
    kernel, body, functions = p.kernel_of(parse(text)), _Block(), []
    kernel.detach()
    body.block = kernel.body
    for node in ast.parse(dedent(source)).body:
        if isinstance(node, ast.FunctionDef):
            names = [argument.arg for argument in node.args.args]
            functions.append(p.FunctionOp(node.name, names, _Block(node.body, names).block))
        else:
            body.statement(node)
    module = ModuleOp([*functions, kernel])
    module.verify()
    return module
