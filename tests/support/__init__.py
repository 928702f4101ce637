"""What many tests share."""

from pathlib import Path

import pytest
from xdsl.parser import Parser

from vyre.dialects.registry import make_context

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
DEVICE_BACKENDS = ["wgsl", "spirv", CUDA]
BACKENDS = ["reference", *DEVICE_BACKENDS]


def parse(text):
    """A verified module, from text IR of either dialect."""
    module = Parser(make_context(), text).parse_module()
    module.verify()
    return module
