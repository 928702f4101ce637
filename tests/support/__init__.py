"""What many tests share."""

from pathlib import Path

import pytest
from xdsl.parser import Parser

import vyre
from vyre.dialects.registry import make_context
from vyre.dialects.symbols import entry_of

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
DEVICE_BACKENDS = ["cpu", "wgsl", "spirv", CUDA]
BACKENDS = ["reference", *DEVICE_BACKENDS]


def parse(text):
    """A verified module, from text IR of either dialect."""
    module = Parser(make_context(), text).parse_module()
    module.verify()
    return module


def finish(module, backend, opt_level=2, fast_math=False):
    """A module's binary, made in place and without a device."""
    vyre.Pipeline.default(backend, opt_level, fast_math=fast_math).apply(module)
    return entry_of(module)
