"""Printing a legal function as SPIR-V 1.5 assembly, for Vulkan 1.2.

A region's results are phis in its merge block. A loop has two more joins with phis: its
header, and the continue block that all of its `continue`s branch to.

Memory follows the GLSL450 model. Barriers and fences only order accesses to buffers that are
`Coherent`, and that costs a cache, so a buffer is `Coherent` only in a kernel that has such an op.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from vyre.backends.emitter import Emitter
from vyre.backends.shader.abi import Abi, abi_of
from vyre.backends.spirv.declarations import Declarations
from vyre.backends.spirv.spellings import FLAGGED_SPELLINGS, SPELLINGS, constant_id
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Scope
from vyre.dialects.scalars import BOOL, U32, Scalar
from vyre.passes.base import ops_of

_IDS = {IdKind.LOCAL: "%LocalInvocationId", IdKind.WORKGROUP: "%WorkgroupId"}
_SCOPES = {Scope.GRID: "%u32_1", Scope.WORKGROUP: "%u32_2", Scope.SUBGROUP: "%u32_3"}
_BOTH_MEMORIES = 0x40 | 0x100
_RELAXED = constant_id(0, U32)
_ACQUIRE_RELEASE = constant_id(0x8 | _BOTH_MEMORIES, U32)
_SEMANTICS = {
    Order.RELAXED: _RELAXED,
    Order.ACQUIRE: constant_id(0x2 | _BOTH_MEMORIES, U32),
    Order.RELEASE: constant_id(0x4 | _BOTH_MEMORIES, U32),
}
# `{}` is S or U, by the type.
_COMBINATIONS = {"add": "IAdd", "min": "{}Min", "max": "{}Max"}
_UPDATES = _COMBINATIONS | {name.lower(): name for name in ("And", "Or", "Xor", "Exchange")}
_REDUCTIONS = _COMBINATIONS | {name.lower(): f"Bitwise{name}" for name in ("And", "Or", "Xor")}


@dataclass
class _Join:
    """A block, and the values that each branch to it brings."""

    label: str
    arrivals: list[tuple[str, list[str]]] = field(default_factory=list)


def _type(value: SSAValue) -> str:
    return f"%{Scalar.of(value)}"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))


def _signed(opcode: str, value: SSAValue) -> str:
    return opcode.format("S" if Scalar.of(value).is_signed else "U")


def _coherent_buffers(function: kernel.FuncOp) -> set[SSAValue]:
    accesses = ops_of(function, kernel.OrderedOp)
    orders = {op.order.data for op in accesses}
    if not ops_of(function, kernel.SyncOp) and orders.isdisjoint((Order.ACQUIRE, Order.RELEASE)):
        return set()
    return {op.buffer for op in accesses if not op.is_atomic}


class SpirvEmitter(Emitter):
    TARGET, LANGUAGE = "spirv", "SPIR-V"
    SPELLINGS = SPELLINGS
    FLAGGED_SPELLINGS = FLAGGED_SPELLINGS
    LINE_MARKER = "OpLine %file{file} {line} {column}"

    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.declarations = Declarations()
        self.count = 0
        self.current = ""

    def text(
        self, capabilities: Sequence[str], extensions: Sequence[str], modes: Sequence[str]
    ) -> str:
        interface = self.function.interface
        self.lines.append("%main = OpFunction %void None %signature")
        self.start(self.fresh("l"))
        self.parameters(abi := abi_of(interface))
        self.buffers(abi)
        self.block(self.function.body)
        body = "\n".join([*self.lines, "OpFunctionEnd\n"])
        self.declarations.cover(body)
        return "\n".join(
            [
                f"; {interface.to_json()}",
                "; Version: 1.5",
                *(f"OpCapability {name}" for name in ("Shader", *capabilities)),
                *(f'OpExtension "{name}"' for name in extensions),
                '%glsl = OpExtInstImport "GLSL.std.450"',
                "OpMemoryModel Logical GLSL450",
                " ".join(['OpEntryPoint GLCompute %main "main"', *self.declarations.variables]),
                "OpExecutionMode %main LocalSize {} {} {}".format(*interface.workgroup),
                *(f"OpExecutionMode %main {mode}" for mode in modes),
                *(f"%file{n} = OpString {_quoted(name)}" for name, n in self.files.items()),
                *self.declarations.decorations,
                *self.declarations.lines,
                body,
            ]
        )

    def structure(self, name: str, members: Sequence[tuple[str, int]]) -> None:
        """Declare a block whose members have these types and offsets."""
        types = " ".join(f"%{type}" for type, _ in members)
        offsets = (f"OpMemberDecorate %self {i} Offset {at}" for i, (_, at) in enumerate(members))
        decorations = ["OpDecorate %self Block", *offsets]
        self.declarations.add(f"%{name}", f"OpTypeStruct {types}", decorations)

    def resource(self, id: str, space: str, type: str, binding: int, *marks: str) -> None:
        decorations = ("DescriptorSet 0", f"Binding {binding}", *marks)
        variable = f"OpVariable %ptr_{space}_{type} {space}"
        self.declarations.add(id, variable, (f"OpDecorate %self {d}" for d in decorations))

    def parameters(self, abi: Abi) -> None:
        if not (parameters := abi.parameters):
            return
        self.structure("Parameters", [(p.scalar.name, p.offset) for p in parameters])
        self.resource("%parameters", "Uniform", "Parameters", 0)
        for member, (place, scalar, _) in enumerate(parameters):
            if (value := self.function.body.args[place]).first_use is not None:
                index = constant_id(member, U32)
                pointer = self.compute(f"OpAccessChain %ptr_Uniform_{scalar} %parameters {index}")
                self.let(value, f"OpLoad %{scalar} {pointer}")
                if Scalar.of(value) is BOOL:
                    self.let(value, f"OpINotEqual %bool {self[value]} %u32_0")

    def buffers(self, abi: Abi) -> None:
        coherent = _coherent_buffers(self.function)
        for place, number, writable in abi.bindings:
            buffer = self.function.body.args[place]
            self.names[buffer] = id = f"%buffer{number}"
            marks = ["Coherent"] * (buffer in coherent) if writable else ["NonWritable"]
            # Each buffer has its own type: NVIDIA's compiler applies decorations to a whole type.
            self.structure(f"Buffer{number}", [(f"array_{kernel.layout_of(buffer).element}", 0)])
            self.resource(id, "StorageBuffer", f"Buffer{number}", number, *marks)

    # Values.

    def fresh(self, prefix: str = "v") -> str:
        self.count += 1
        return f"%{prefix}{self.count}"

    def compute(self, instruction: str) -> str:
        id = self.fresh()
        self.line(f"{id} = {instruction}")
        return id

    def let(self, value: SSAValue, instruction: str) -> None:
        self.names[value] = self.compute(instruction)

    def emit_constant(self, op: kernel.ConstantOp) -> None:
        self.names[op.result] = constant_id(op.bits.data, Scalar.of(op.result))

    def emit_operator(self, op: kernel.OperatorOp) -> None:
        id = self.names[op.result] = self.fresh()
        text = self.spelling(op).format(*(self[x] for x in op.operands), r=id, T=_type(op.result))
        for instruction in text.split("\n"):
            self.line(instruction if instruction.startswith("%") else f"{id} = {instruction}")
        if op.no_contract is not None:
            self.declarations.decorations.append(f"OpDecorate {id} NoContraction")

    def emit_id(self, op: kernel.IdOp) -> None:
        if op.kind.data not in _IDS:
            raise self.unprintable(op)
        vector = self.compute(f"OpLoad %vec3 {_IDS[op.kind.data]}")
        self.let(op.result, f"OpCompositeExtract %u32 {vector} {op.axis.data}")

    # Memory.

    def emit_alloc(self, op: kernel.AllocOp) -> None:
        element, space, count = op.layout
        id = self.names[op.result] = self.fresh(
            "local" if space is kernel.Space.PRIVATE else "tile"
        )
        type = f"%ptr_{space.title()}_array_{element.scalar}_{count}"
        self.declarations.add(id, f"OpVariable {type} {space.title()}")

    def pointer(self, op: kernel.AccessOp) -> str:
        element, space, _ = op.layout
        if op.mask is not None or element.bits < 32:
            raise self.unprintable(op)
        buffer, index = self[op.buffer], self[op.index]
        if not space.is_global:
            return self.compute(f"OpAccessChain %ptr_{space.title()}_{element} {buffer} {index}")
        return self.compute(f"OpAccessChain %ptr_StorageBuffer_{element} {buffer} %u32_0 {index}")

    def atomic_operands(self, op: kernel.AccessOp, order: Order = Order.RELAXED) -> str:
        scope = Scope.WORKGROUP if op.layout.space is kernel.Space.WORKGROUP else Scope.GRID
        return f"{self.pointer(op)} {_SCOPES[scope]} {_SEMANTICS[order]}"

    def emit_load(self, op: kernel.LoadOp) -> None:
        type = _type(op.result)
        if op.is_atomic and op.layout.space is not kernel.Space.READ:
            self.let(op.result, f"OpAtomicLoad {type} {self.atomic_operands(op, op.order.data)}")
        else:
            self.let(op.result, f"OpLoad {type} {self.pointer(op)}")

    def emit_store(self, op: kernel.StoreOp) -> None:
        if op.is_atomic:
            self.line(f"OpAtomicStore {self.atomic_operands(op, op.order.data)} {self[op.value]}")
        else:
            self.line(f"OpStore {self.pointer(op)} {self[op.value]}")

    def emit_atomic(self, op: kernel.AtomicOp) -> None:
        if op.update.data not in _UPDATES:
            raise self.unprintable(op)
        opcode, type = _signed(_UPDATES[op.update.data], op.value), _type(op.result)
        self.let(op.result, f"OpAtomic{opcode} {type} {self.atomic_operands(op)} {self[op.value]}")

    def emit_compare_exchange(self, op: kernel.CompareExchangeOp) -> None:
        operands = f"{self.atomic_operands(op)} {_RELAXED} {self[op.value]} {self[op.expected]}"
        self.let(op.result, f"OpAtomicCompareExchange {_type(op.result)} {operands}")

    # Cooperation.

    def barrier(self, scope: Scope) -> None:
        self.line(f"OpControlBarrier {_SCOPES[scope]} {_SCOPES[scope]} {_ACQUIRE_RELEASE}")

    def emit_barrier(self, op: kernel.BarrierOp) -> None:
        self.barrier(Scope.WORKGROUP)

    def emit_fence(self, op: kernel.FenceOp) -> None:
        # The subgroup scope needs a capability, and the device's subgroups may be narrower.
        scope = Scope.WORKGROUP if op.scope.data is Scope.SUBGROUP else op.scope.data
        self.line(f"OpMemoryBarrier {_SCOPES[scope]} {_ACQUIRE_RELEASE}")

    def emit_uniform_load(self, op: kernel.UniformLoadOp) -> None:
        self.barrier(Scope.WORKGROUP)
        pointer = self.compute(f"OpAccessChain %ptr_Workgroup_u32 {self[op.buffer]} %u32_0")
        self.let(op.result, f"OpLoad %u32 {pointer}")
        self.barrier(Scope.WORKGROUP)

    def subgroup(self, op: kernel.SubgroupOp) -> None:
        if op.all_threads is None:
            raise self.unprintable(op)
        scope, operands = _SCOPES[Scope.SUBGROUP], " ".join(self[x] for x in op.operands)
        if isinstance(op, kernel.BallotOp):
            votes = self.compute(f"OpGroupNonUniformBallot %vec4 {scope} {operands}")
            self.let(op.result, f"OpCompositeExtract %u32 {votes} 0")
        elif isinstance(op, kernel.ShuffleOp):
            self.let(op.result, f"OpGroupNonUniformShuffle {_type(op.value)} {scope} {operands}")
        elif isinstance(op, kernel.ReduceOp):
            opcode = "OpGroupNonUniform" + _signed(_REDUCTIONS[op.reduction.data], op.value)
            self.let(op.result, f"{opcode} {_type(op.value)} {scope} Reduce {operands}")
        else:
            self.barrier(Scope.SUBGROUP)

    emit_subgroup_ballot = emit_subgroup_shuffle = emit_subgroup_reduce = subgroup
    emit_subgroup_barrier = subgroup

    # Control flow.

    def start(self, label: str) -> None:
        self.lines.append(f"{label} = OpLabel")
        self.current, self.marked = label, None  # an `OpLine` ends with its block

    def branch_to(self, join: _Join, values: Sequence[SSAValue]) -> None:
        join.arrivals.append((self.current, [self[value] for value in values]))
        self.line(f"OpBranch {join.label}")

    def start_join(self, join: _Join, types: Sequence[str], ids: Sequence[str]) -> None:
        """Start a join's block, and define the ids as what its branches bring."""
        self.start(join.label)
        for place, (type, id) in enumerate(zip(types, ids, strict=True)):
            sources = " ".join(f"{values[place]} {label}" for label, values in join.arrivals)
            self.line(f"{id} = OpPhi {type} {sources}" if sources else f"{id} = OpUndef {type}")

    def start_join_as(self, join: _Join, values: Sequence[SSAValue]) -> None:
        ids = [self.fresh() for _ in values]
        self.names.update(zip(values, ids, strict=True))
        self.start_join(join, [_type(value) for value in values], ids)

    def emit_if(self, op: kernel.IfOp) -> None:
        arms, merge = (self.fresh("l"), self.fresh("l")), _Join(self.fresh("l"))
        self.line(f"OpSelectionMerge {merge.label} None")
        self.line(f"OpBranchConditional {self[op.condition]} {' '.join(arms)}")
        for label, arm in zip(arms, (op.then, op.otherwise), strict=True):
            self.start(label)
            self.region(arm, {kernel.YieldOp: merge})
        self.start_join_as(merge, op.results)

    def emit_loop(self, op: kernel.LoopLikeOp) -> None:
        header, again, merge = (_Join(self.fresh("l")) for _ in range(3))
        counted, body = isinstance(op, kernel.ForOp), self.fresh("l")
        following = [self.fresh() for _ in op.body.args]
        self.branch_to(header, op.starts)
        header.arrivals.append((again.label, following))
        self.start_join_as(header, op.body.args)
        entry = f"OpBranch {body}"
        if isinstance(op, kernel.ForOp):
            more = self.compute(f"OpULessThan %bool {self[op.counter]} {self[op.upper]}")
            entry = f"OpBranchConditional {more} {body} {merge.label}"
            merge.arrivals.append((header.label, [self[value] for value in op.carried]))
        self.line(f"OpLoopMerge {merge.label} {again.label} None")
        self.line(entry)
        self.start(body)
        self.region(op.body, {kernel.ContinueOp: again, kernel.BreakOp: merge})
        self.start_join(again, [_type(value) for value in op.results], following[counted:])
        if isinstance(op, kernel.ForOp):
            self.line(f"{following[0]} = OpIAdd %u32 {self[op.counter]} %u32_1")
        self.line(f"OpBranch {header.label}")
        self.start_join_as(merge, op.results)

    emit_for = emit_loop

    def jump(self, op: kernel.JumpOp) -> None:
        self.branch_to(self.exits[type(op)], op.operands)

    emit_yield = emit_break = emit_continue = jump

    def emit_return(self, op: kernel.ReturnOp) -> None:
        self.line("OpReturn")
