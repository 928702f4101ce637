"""The types of number that the blocks take, as NumPy and as kernels name them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.types import DATA_TYPES, find_data_type


@dataclass(frozen=True, eq=False)
class Element:
    """The type of an array's items. There is one instance of each."""

    dtype: np.dtype[Any]
    type: Any
    """The same in a kernel, such as `vyre.u8`."""
    is_float: bool
    fits_a_word: bool
    """Whether it is an integer of at most 32 bits."""

    @property
    def computed(self) -> Element:
        """The type that its values compute in, which has 32 or 64 bits."""
        return element_of(self.type.scalar.dtype)

    @property
    def unsigned(self) -> Element:
        """The unsigned integer of its width, as which its bits move unchanged."""
        return element_of(np.dtype(f"u{self.dtype.itemsize}"))

    @property
    def buffer(self) -> Any:
        """The annotation of a kernel's argument."""
        return Buffer.__class_getitem__(self.type)  # type: ignore[attr-defined]


def is_element(dtype: np.dtype[Any]) -> bool:
    """Whether it is an integer or a float that kernels have, in either byte order."""
    return dtype.name == "bfloat16" or (dtype.kind in "iuf" and find_data_type(dtype) is not None)


@cache
def element_of(dtype: np.dtype[Any]) -> Element:
    data_type = find_data_type(dtype) or DATA_TYPES["bf16"]
    scalar = data_type.scalar
    return Element(dtype, data_type, scalar.is_float, scalar.is_integer and scalar.bits == 32)


U32 = element_of(np.dtype(np.uint32))
