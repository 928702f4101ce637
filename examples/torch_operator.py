"""A PyTorch operator with a kernel for each direction. Usage: python torch_operator.py [DEVICE]

As a custom operator it works under autograd, `torch.compile` and CUDA graphs.
"""

import math
import sys
from typing import Any, TypeVar

import torch
from torch import Tensor

import vyre
from vyre import Array2D

T = TypeVar("T")


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@vyre.kernel
def forward(gate: Array2D[T], x: Array2D[T], out: Array2D[T]) -> None:
    at = vyre.index(2)
    out[at] = gate[at] * sigmoid(gate[at]) * x[at]


@vyre.kernel
def backward(
    grad: Array2D[T], gate: Array2D[T], x: Array2D[T], d_gate: Array2D[T], d_x: Array2D[T]
) -> None:
    at = vyre.index(2)
    opened = sigmoid(gate[at])
    d_gate[at] = grad[at] * x[at] * opened * (1 + gate[at] * (1 - opened))
    d_x[at] = grad[at] * gate[at] * opened


@torch.library.custom_op("example::swiglu", mutates_args=())
def swiglu(gate: Tensor, x: Tensor) -> Tensor:
    """`silu(gate) * x`, for two matrices of any strides and one float type."""
    out = x.new_empty(x.shape)
    forward.launch(gate, x, out, shape=out.shape)
    return out


@torch.library.custom_op("example::swiglu_backward", mutates_args=())
def swiglu_backward(grad: Tensor, gate: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    d_gate, d_x = x.new_empty(x.shape), x.new_empty(x.shape)
    backward.launch(grad, gate, x, d_gate, d_x, shape=x.shape)
    return d_gate, d_x


def save(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


swiglu.register_fake(lambda gate, x: x.new_empty(x.shape))
swiglu_backward.register_fake(lambda grad, gate, x: (x.new_empty(x.shape), x.new_empty(x.shape)))
swiglu.register_autograd(
    lambda ctx, grad: swiglu_backward(grad, *ctx.saved_tensors), setup_context=save
)

if __name__ == "__main__":
    both = torch.ones(2, 4, device=sys.argv[1] if sys.argv[1:] else "cpu", requires_grad=True)
    swiglu(*both.chunk(2, dim=1)).sum().backward()
    print(both.grad)
