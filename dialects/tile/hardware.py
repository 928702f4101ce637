"""NVIDIA's instructions for tiles, as the ops `vyre.ptx.*`. Each is run by single threads.

Their meanings are those of the PTX manual, and the reference runs them. An address in workgroup
memory is a buffer and an offset in bytes, and one in an array is a buffer and an index.
"""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect, Pure

from vyre.dialects import kernel
from vyre.dialects.attributes import NaturalAttr, TextAttr
from vyre.dialects.tile.base import CallLikeOp

WARPGROUP_SIZE = 128
_WORDS = "( u32| u32 u32|( u32){4})"


class HardwareOp(CallLikeOp, ABC):
    """An instruction that PTX has from the compute capability `SM` on."""

    SM: ClassVar[int] = 80


class OrderedOp(HardwareOp, ABC):
    """An instruction that stays where it is among all accesses to memory."""

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


class _TypedOp(HardwareOp, ABC):
    element = prop_def(TextAttr)

    def check(self) -> None:
        names = ("f16", "bf16", "i8") if type(self) is MmaOp else ("f16", "bf16")
        self.require(self.element.data in names, f"its element is one of {', '.join(names)}")


@irdl_op_definition
class PackOp(_TypedOp):
    """Two f32 rounded to 16 bits, low half first: `vyre.ptx.pack(%x, %y) element = "f16" : ui32`.

    A NaN becomes the canonical one, unless `any_nan` says that any will do.
    """

    name = "vyre.ptx.pack"
    SIGNATURE: ClassVar[str] = "f32 f32 -> u32"
    any_nan = opt_prop_def(UnitAttr)
    traits = traits_def(Pure())


@irdl_op_definition
class ExtremumOp(HardwareOp):
    """`min.NaN` or `max.NaN`, which spread a NaN: `vyre.ptx.extremum(%x, %y) by = "max" : f32`."""

    name = "vyre.ptx.extremum"
    SIGNATURE: ClassVar[str] = "f32 f32 -> f32"
    by = prop_def(TextAttr)
    traits = traits_def(Pure())

    def check(self) -> None:
        self.require(self.by.data in ("min", "max"), "it is by min or max")


@irdl_op_definition
class LoadWordsOp(OrderedOp):
    """Aligned words of an array, or zeros: `vyre.ptx.load_words(%a, %index, %if) : 4 of ui32`."""

    name = "vyre.ptx.load_words"
    SIGNATURE: ClassVar[str] = f"buffer u32 bool ->{_WORDS}"
    SM: ClassVar[int] = 70


@irdl_op_definition
class StoreWordsOp(OrderedOp):
    """Write aligned words to an array: `vyre.ptx.store_words(%a, %index, %if, %x, %y)`."""

    name = "vyre.ptx.store_words"
    SIGNATURE: ClassVar[str] = f"buffer u32 bool{_WORDS} ->"
    SM: ClassVar[int] = 70


@irdl_op_definition
class CpAsyncOp(OrderedOp):
    """Start to fill 16 bytes of workgroup memory with `%bytes` from an array, then zeros.

    `vyre.ptx.cp_async(%shared, %offset, %a, %index, %bytes)`
    """

    name = "vyre.ptx.cp_async"
    SIGNATURE: ClassVar[str] = "buffer u32 buffer u32 u32 ->"


class _QueueOp(OrderedOp, ABC):
    queue = prop_def(TextAttr)

    def check(self) -> None:
        queues = "cp_async", "wgmma", "bulk"
        self.require(self.queue.data in queues, f"its queue is one of {', '.join(queues)}")


@irdl_op_definition
class CommitOp(_QueueOp):
    """Group the asynchronous ops so far: `vyre.ptx.commit() queue = "cp_async"`."""

    name = "vyre.ptx.commit"
    SIGNATURE: ClassVar[str] = "->"


@irdl_op_definition
class WaitOp(_QueueOp):
    """Wait for all but the `later` newest groups, and hand on the accumulators that they make.

    `vyre.ptx.wait(%d0, %d1) queue = "wgmma" later = 0 : 2 of f32`. With `read`, tensor stores need
    only have read their tiles.
    """

    name = "vyre.ptx.wait"
    SIGNATURE: ClassVar[str] = "(f32 )*->( f32)*"
    later = prop_def(NaturalAttr)
    read = opt_prop_def(UnitAttr)

    def check(self) -> None:
        super().check()
        self.require(len(self.operands) == len(self.results), "it gives what it takes")


@irdl_op_definition
class LdmatrixOp(OrderedOp):
    """Four matrices of 8 x 8 halves, whose rows a subgroup's threads point to.

    `vyre.ptx.ldmatrix(%shared, %offset) trans : 4 of ui32`
    """

    name = "vyre.ptx.ldmatrix"
    SIGNATURE: ClassVar[str] = "buffer u32 ->( u32){4}"
    trans = opt_prop_def(UnitAttr)
    traits = traits_def(kernel.Convergent())


@irdl_op_definition
class MmaOp(_TypedOp):
    """A subgroup's product of 16 x 8 by 32 bytes: four words of A, two of B, and four sums.

    `vyre.ptx.mma(%a0, %a1, %a2, %a3, %b0, %b1, %c0, %c1, %c2, %c3) element = "f16" : 4 of f32`
    """

    name = "vyre.ptx.mma"
    SIGNATURE: ClassVar[str] = "(u32 ){6}((f32 ){4}->( f32){4}|(i32 ){4}->( i32){4})"
    traits = traits_def(kernel.Convergent(), NoMemoryEffect())


class HopperOp(OrderedOp, ABC):
    """An instruction of sm_90a."""

    SM: ClassVar[int] = 90


@irdl_op_definition
class AddressOp(HardwareOp):
    """Where a buffer is in workgroup memory: `vyre.ptx.address(%shared) : ui32`."""

    name = "vyre.ptx.address"
    SIGNATURE: ClassVar[str] = "buffer -> u32"
    traits = traits_def(Pure())


@irdl_op_definition
class ElectOp(HardwareOp):
    """True in one thread of each subgroup, and always the same: `vyre.ptx.elect() : i1`."""

    name = "vyre.ptx.elect"
    SIGNATURE: ClassVar[str] = "-> bool"
    SM: ClassVar[int] = 90
    traits = traits_def(kernel.Convergent(), NoMemoryEffect(), kernel.Divergent())


@irdl_op_definition
class ProxyFenceOp(HopperOp):
    """Order a thread's writes before tensor copies and `wgmma`: `vyre.ptx.proxy_fence()`."""

    name = "vyre.ptx.proxy_fence"
    SIGNATURE: ClassVar[str] = "->"


@irdl_op_definition
class MbarrierOp(HopperOp):
    """An action on a barrier in memory: `vyre.ptx.mbarrier(%shared, %offset, %n) do = "wait"`.

    | `do` | The number is |
    |---|---|
    | `init` | How many arrivals end a phase |
    | `expect` | How many bytes of tensor copies the phase also awaits. The thread arrives |
    | `wait` | The parity of the phase whose end the thread waits for |
    | `inval` | Ignored. The memory may be put to another use |
    """

    name = "vyre.ptx.mbarrier"
    SIGNATURE: ClassVar[str] = "buffer u32 u32 ->"
    do = prop_def(TextAttr)

    def check(self) -> None:
        actions = "init", "expect", "wait", "inval"
        self.require(self.do.data in actions, f"it does one of {', '.join(actions)}")


@irdl_op_definition
class TensorLoadOp(HopperOp):
    """Start to copy a box of an array, and count its bytes at a barrier when they arrive.

    `vyre.ptx.tensor_load(%shared, %offset, %map, %a, %x, %y, %barrier)`: `%map` describes `%a`.
    """

    name = "vyre.ptx.tensor_load"
    SIGNATURE: ClassVar[str] = "buffer u32 buffer buffer( i32){1,5} u32 ->"


@irdl_op_definition
class TensorStoreOp(HopperOp):
    """Start to copy a box to an array: `vyre.ptx.tensor_store(%shared, %offset, %map, %a, %x)`."""

    name = "vyre.ptx.tensor_store"
    SIGNATURE: ClassVar[str] = "buffer u32 buffer buffer( i32){1,5} ->"


@irdl_op_definition
class WgmmaFenceOp(HopperOp):
    """Hand accumulators to the tensor cores: `vyre.ptx.wgmma_fence(%d0, %d1) : 2 of f32`."""

    name = "vyre.ptx.wgmma_fence"
    SIGNATURE: ClassVar[str] = "(f32 )*->( f32)*"
    traits = traits_def(kernel.Convergent())

    def check(self) -> None:
        self.require(len(self.operands) == len(self.results), "it gives what it takes")


@irdl_op_definition
class WgmmaOp(HopperOp, _TypedOp):
    """Start a product of 64 x n x 16, by four subgroups. Each thread has n / 2 of its sums.

    `vyre.ptx.wgmma(%shared, %b, %a, %d0, …) element = "f16" trans_b : 128 of f32`. `%b` is a matrix
    descriptor, and `%a` another or four words. With no sums to add to, it starts from zero.
    """

    name = "vyre.ptx.wgmma"
    SIGNATURE: ClassVar[str] = "buffer u64 (u64|u32 u32 u32 u32)( f32)* ->(( f32){4}){1,32}"
    trans_a = opt_prop_def(UnitAttr)
    trans_b = opt_prop_def(UnitAttr)
    traits = traits_def(kernel.Convergent())

    @property
    def first_sum(self) -> int:
        """The position of the operand that follows A."""
        return 3 if self.operands[2].type == self.operands[1].type else 6

    def check(self) -> None:
        super().check()
        sums = len(self.operands) - self.first_sum
        self.require(sums in (0, len(self.results)), "it takes as many sums as it gives, or none")
