"""Edits of a pipeline among the steps of `vyre-optimize`."""

import pickle
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pytest
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import Rewriter

import vyre
from vyre.dialects import kernel
from vyre.frontends.text import parse_text
from vyre.passes.optimize.dce import DcePass
from vyre.passes.optimize.optimize import OptimizePass
from vyre.runtime.compile.pass_manager import run_passes

from support import BACKENDS

CUDA = vyre.Pipeline.default("cuda")


@vyre.kernel
def bump(data: vyre.Buffer[vyre.u32]):
    i = vyre.global_id()
    for k in range(3):
        if data[i] > 4 + k:
            data[i] += 3


@dataclass(frozen=True)
class Probe(ModulePass):
    name = "probe"
    seen: list = field(default_factory=list)
    tag: int = 0

    def apply(self, ctx, op):
        self.seen.append(self.tag)


class AddBecomesMultiply(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if op.name == "vyre.kernel.add" and isinstance(op.operands[0].owner, kernel.LoadOp):
            rewriter.replace(op, kernel.OPERATOR_OPS["mul"](*op.operands))


class LeavesDeadCode(ModulePass):
    """Also replaces the function, as a pattern may."""

    name = "litter"

    def apply(self, ctx, op):
        (function,) = kernel.functions_of(op)
        Rewriter.replace_op(function, copy := function.clone())
        load = next(child for child in copy.walk() if isinstance(child, kernel.LoadOp))
        kernel.Builder.before(load.next_op)[load.results[0]] ^ 12345


def trace(pipeline):
    """The names of the passes that run, and the module that they leave."""
    names, module = [], bump.program.clone()
    run_passes(pipeline, module, after=lambda step, *_: names.append(step.name))
    return names, str(module)


def test_the_steps_are_reported_and_their_dumps_parse_back():
    dumps = []
    run_passes(CUDA, bump.program.clone(), after=lambda s, m, _: dumps.append((s.name, str(m))))
    names = [name for name, _ in dumps]
    assert names.index("vyre-unroll") < names.index("vyre-vectorize") < names.index("vyre-optimize")
    assert all(str(parse_text(text)) == text for _, text in dumps)
    assert "vyre-unroll" in CUDA.places and "vyre-unroll" not in CUDA.names


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_edit_survives_fitting_to_a_device(backend):
    pipeline = CUDA.insert_before("vyre-unroll", AddBecomesMultiply())
    compiled = vyre.compile(bump, backend, pipeline=pipeline)
    assert compiled.run({"data": np.uint32([1, 5])})["data"].tolist() == [1, 135]
    assert vyre.compile(bump, backend, pipeline=pipeline) is not compiled


def test_a_pass_runs_once_at_any_place_and_if_idle_changes_nothing():
    for pipeline in vyre.Pipeline.default("reference", 1), CUDA:
        _, expected = trace(pipeline)
        for place in pipeline.places:
            names, text = trace(pipeline.insert_after(place, Probe()))
            assert (names.count("probe"), text) == (1, expected), place


def test_a_name_means_each_time_that_its_step_runs():
    names, _ = trace(CUDA.insert_before("vyre-dce", Probe()))
    before_dce = [name for name, following in pairwise(names) if following == "vyre-dce"]
    assert before_dce == ["probe"] * names.count("probe") and len(before_dce) > 1
    assert "vyre-simplify" not in trace(CUDA.replace("vyre-simplify"))[0]
    with pytest.raises(vyre.InputError, match=r"(?s)no pass named 'vyre-dce#99'.*vyre-dce#2,"):
        CUDA.replace("vyre-dce#99")


def test_an_inserted_pass_can_be_named_and_configured():
    probe = Probe()
    pipeline = CUDA.replace("vyre-unroll", probe)
    names, _ = trace(pipeline.insert_after("probe", DcePass()).configured(Probe, tag=7))
    assert names[names.index("probe") + 1] == "vyre-dce" and "vyre-unroll" not in names
    assert probe.seen == [7] and "probe" not in trace(pipeline.replace("probe"))[0]


@pytest.mark.parametrize("place", ["vyre-branches-to-selects", "vyre-skip-zeroing"])
def test_the_clean_up_follows_a_pass_that_changed_the_ir(place):
    litter, probe, module = LeavesDeadCode(), Probe(), bump.program.clone()
    pipeline = vyre.Pipeline.default("reference").insert_after(place, litter, probe)
    pipeline.apply(module)
    assert "12345" not in str(module)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda body: {}["oops"], "`spoils` raised KeyError"),
        (lambda body: body.detach_op(body.last_op), "`spoils` left invalid IR"),
    ],
)
def test_a_faulty_step_is_named(spoil, message):
    class Spoils(ModulePass):
        name = "spoils"

        def apply(self, ctx, op):
            spoil(kernel.functions_of(op)[0].body)

    with pytest.raises(vyre.CompileError, match=message):
        vyre.compile(bump, "reference", pipeline=CUDA.insert_after("vyre-licm", Spoils()))


def test_removing_a_step_is_cached_apart_and_survives_pickling():
    pipeline = vyre.Pipeline.default("reference").replace("vyre-unroll")
    rolled = vyre.compile(bump, "reference", pipeline=pipeline)
    assert rolled is vyre.compile(bump, "reference", pipeline=pickle.loads(pickle.dumps(pipeline)))
    assert "vyre.kernel.for" in rolled.text
    assert "vyre.kernel.for" not in vyre.compile(bump, "reference").text


@pytest.mark.parametrize("options", [{"coarsen": False}, {"vectors": False}, {"level": 1}])
def test_an_edit_survives_the_options_of_a_variant(options):
    pipeline = CUDA.insert_before("vyre-vectorize", Probe()).configured(OptimizePass, **options)
    assert trace(pipeline)[0].count("probe") == 1


def test_an_edit_is_in_the_variants_that_a_launch_compiles():
    @vyre.kernel
    def fill(out: vyre.Buffer[vyre.u32], width: int):
        out[vyre.global_id()] = vyre.global_id() * width // 3

    probe, out = Probe(), np.zeros(8192, np.uint32)
    compiled = vyre.compile(fill, "wgsl", pipeline=CUDA.insert_before("vyre-coarsen", probe))
    compiled.launch(out, 3, threads=len(out))
    assert len(probe.seen) > 1 and out.tolist() == list(range(len(out)))
