"""What a call can name: a function of its module, or a program in the registry."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from vyre.common.errors import CompileError
from vyre.dialects.program import CallOp, FunctionOp, KernelOp, kernel_of
from vyre.dialects.program.limits import MAX_INLINED_OPS, MAX_NESTING, MAX_STATEMENTS
from vyre.passes.base import walk
from vyre.passes.lower.error_codes import Fault, Findings
from vyre.passes.lower.prepass import Survey, survey

_REGISTRY: dict[str, ModuleOp] = {}


def register_function(op_id: str, program: ModuleOp) -> None:
    """Let any program call a copy of `program` under this id, in place of an earlier one.

    Its read-only buffers, by ascending binding, are the parameters, and its `output` buffer is
    the result. A parameter that is given a value loads as that value at any index.
    """
    if not isinstance(program, ModuleOp):
        raise CompileError(
            f"{op_id!r} is given a {type(program).__name__}, which is not a program",
            code="E-CALL",
            fix="pass a module from `vyre.load`, or a Python kernel's `.program`.",
        )
    kernel_of(program)
    _REGISTRY[op_id] = program.clone()


def registered_functions(module: ModuleOp) -> list[ModuleOp]:
    """The registered programs that a module's calls reach, in a stable order."""
    reached: dict[str, ModuleOp] = {}
    modules = [module] if _REGISTRY else []
    while modules:
        caller = modules.pop()
        own = {op.label.data for op in caller.ops if isinstance(op, FunctionOp)}
        for op in walk(caller.body.block):
            name = op.callee.data if type(op) is CallOp else None
            if name in _REGISTRY and name not in own and name not in reached:
                reached[name] = _REGISTRY[name]
                modules.append(_REGISTRY[name])
    return list(reached.values())


@dataclass(eq=False)
class Callee:
    """A body that can be lowered: the kernel's, a function's or a registered program's."""

    name: str
    op: FunctionOp | KernelOp
    survey: Survey
    functions: Mapping[str, FunctionOp]
    """The functions of its module."""
    targets: dict[CallOp, Callee] = field(default_factory=dict)
    """The callee of each call that can be inlined."""
    statements: int = 0
    """The size with all calls inlined; 0 while that is being counted."""
    inlined_ops: int = 0


class CallGraph:
    """The bodies that a kernel reaches, each surveyed once, so that a blow-up costs nothing."""

    def __init__(self, module: ModuleOp, kernel: KernelOp, findings: Findings) -> None:
        self.findings = findings
        self.callees: dict[Operation, Callee] = {}
        self.root = self._visit("", kernel, self._functions(module), 0)
        self.within_limits = not any(c.survey.too_deep for c in self.callees.values())
        if self.root.statements > MAX_STATEMENTS + 1 or self.root.inlined_ops > MAX_INLINED_OPS:
            inlined = ", once its calls are inlined" if self.root.targets else ""
            message = f"the program has more than {MAX_STATEMENTS:,} statements{inlined}"
            self.findings.add(self.root.op, Fault("V019", message))
            self.within_limits = False

    def _functions(self, module: ModuleOp) -> dict[str, FunctionOp]:
        functions: dict[str, FunctionOp] = {}
        for op in module.ops:
            if isinstance(op, FunctionOp) and functions.setdefault(op.label.data, op) is not op:
                message = f"two functions have the name {op.label.data!r}"
                self.findings.add(op, Fault("E-DUPLICATE", message))
        return functions

    def _visit(
        self, name: str, op: FunctionOp | KernelOp, functions: Mapping[str, FunctionOp], depth: int
    ) -> Callee:
        callee = self.callees[op] = Callee(name, op, survey(op.body, self.findings), functions)
        statements = 1 + callee.survey.statements
        for call in callee.survey.calls:
            try:
                target = callee.targets[call] = self._resolve(call.callee.data, functions, depth)
            except Fault as fault:
                self.findings.add(call, fault)
            else:
                statements += target.statements - 1
                callee.inlined_ops += target.survey.ops + target.inlined_ops
        callee.statements = statements
        return callee

    def _resolve(self, name: str, functions: Mapping[str, FunctionOp], depth: int) -> Callee:
        op: FunctionOp | KernelOp
        if name in functions:
            op = functions[name]
        elif name in _REGISTRY:
            op, functions = kernel_of(_REGISTRY[name]), self._functions(_REGISTRY[name])
        else:
            raise Fault("V016", f"there is no function {name!r}")
        if (known := self.callees.get(op)) is not None:
            if not known.statements:
                raise Fault("E-RECURSION", f"{name!r} calls itself, so it cannot be inlined")
            return known
        if depth >= MAX_NESTING:
            raise Fault("V018", f"calls nest more than {MAX_NESTING} deep")
        return self._visit(name, op, functions, depth + 1)
