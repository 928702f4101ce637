"""Comparing the uniformity analysis with what lanes really do on the reference."""

import contextlib

import vyre
from vyre.dialects.attributes import Scope
from vyre.dialects.kernel import functions_of
from vyre.passes.analysis.profile import Profile
from vyre.passes.lower.lower import LowerPass


def observe(module, launch):
    """For each site and scope: its verdict, and whether lanes parted there in `launch(kernel)`."""
    module, profile = module.clone(), Profile()
    vyre.Pipeline([LowerPass()]).apply(module)
    with contextlib.suppress(vyre.TrapError):
        launch(vyre.compile(module, "reference", pipeline=vyre.Pipeline([]), profile=profile))
    (function,) = functions_of(module)
    uniformity = vyre.Uniformity(function)
    return [
        (uniformity.branch(op, scope).verdict, site.diverged(scope))
        for op, site in profile.of(function).items()
        for scope in Scope
    ]


def is_sound(observed):
    return (vyre.Verdict.UNIFORM, True) not in observed
