"""The passes that every pipeline and report begins with."""

from __future__ import annotations

from xdsl.passes import ModulePass

from vyre.passes.arrays.lower import LowerArraysPass
from vyre.passes.inline import InlinePass
from vyre.passes.lower.lower import LowerPass
from vyre.passes.upstream.convert import ConvertUpstreamPass


def lowering() -> list[ModulePass]:
    """From a program to a kernel with no calls and only flat accesses."""
    return [
        LowerPass(),
        InlinePass(),
        ConvertUpstreamPass(),
        LowerArraysPass(),
    ]
