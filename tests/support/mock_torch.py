"""PyTorch's tensors, as far as vyre uses them: a NumPy or a CuPy array, and autograd's state."""

from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np


def torch_module():
    """A new module to stand for `torch`."""
    torch = ModuleType("torch")

    class Tensor:
        layout = "strided"

        def __init__(self, array, requires_grad=False):
            self.array, self.requires_grad, self._version = array, requires_grad, 0
            self.is_cuda, self.dtype = not isinstance(array, np.ndarray), str(array.dtype)

        def detach(self):
            return Tensor(self.array)

        def requires_grad_(self):
            self.requires_grad = True
            return self

        def is_neg(self):
            return False

        def get_device(self):
            return self.array.data.device_id

        def numpy(self):
            if self.is_cuda:
                raise TypeError("the tensor is on a GPU")
            return self._exported()

        def data_ptr(self):
            return self.array.data.ptr

        def is_contiguous(self):
            return self.array.flags.c_contiguous

        def stride(self):
            return tuple(step // self.array.dtype.itemsize for step in self.array.strides)

        shape = property(lambda self: self.array.shape)
        nbytes = property(lambda self: self.array.nbytes)

        def tolist(self):
            return self.array.tolist()

        def _exported(self):
            if self.requires_grad:
                raise BufferError("a tensor that requires a gradient cannot be exported")
            return self.array

        def __dlpack__(self, **options):
            return self._exported().__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

        @property
        def __cuda_array_interface__(self):
            return self._exported().__cuda_array_interface__

    def increment_version(tensor):
        tensor._version += 1

    @contextmanager
    def no_grad():
        torch.records = False
        yield
        torch.records = True

    vars(torch).update(
        Tensor=Tensor,
        from_numpy=Tensor,
        strided=Tensor.layout,
        bfloat16="bfloat16",
        no_grad=no_grad,
        records=True,
        stream=0,
        is_grad_enabled=lambda: torch.records,
        nn=SimpleNamespace(Parameter=Tensor),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: torch.stream),
        **{name: name for name in ("uint32", "int32", "float32")},
        version=SimpleNamespace(hip=None),
        autograd=SimpleNamespace(graph=SimpleNamespace(increment_version=increment_version)),
        cuda=SimpleNamespace(current_stream=lambda gpu: SimpleNamespace(cuda_stream=0)),
    )
    return torch
