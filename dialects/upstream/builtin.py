"""Dense constants as NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute


def patterns_of(constant: Attribute) -> NDArray[Any]:
    """The bit patterns of a dense constant, in C order. A splat gives one."""
    assert isinstance(constant, DenseIntOrFPElementsAttr)
    element = constant.get_element_type()
    patterns = np.frombuffer(constant.data.data, f"<u{element.compile_time_size}")
    if getattr(element, "bitwidth", None) == 1:  # xDSL's `true` is −1
        patterns = patterns & 1
    return patterns[:1] if (patterns == patterns[:1]).all() else patterns
