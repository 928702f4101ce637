"""Pipelines that users edit."""

from dataclasses import dataclass, replace
from inspect import getsourcelines
from statistics import mean
from types import SimpleNamespace

import numpy as np
import pytest
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern
from xdsl.utils.exceptions import VerifyException

import vyre
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.backends.registry import target_of
from vyre.dialects import kernel
from vyre.passes.optimize.optimize import OptimizePass

from support import BACKENDS, DEVICE_BACKENDS, finish
from support.kernels import buffer, build


def program():
    return build(lambda b, out: b.store(out, 0, b.load(out, 0) + 3), 1, out=buffer("u32"))


def result(compiled):
    return int(compiled.run({"out": np.array([5], np.uint32)})["out"][0])


class AddBecomesMultiply(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if op.name == "vyre.kernel.add":
            rewriter.replace(op, kernel.OPERATOR_OPS["mul"](*op.operands))


@dataclass(frozen=True)
class Raises(ModulePass):
    name = "raises"

    def apply(self, ctx, op):
        raise KeyError("oops")


@dataclass(frozen=True)
class MovesDefinitionDown(ModulePass):
    name = "moves-down"

    def apply(self, ctx, op):
        body = kernel.functions_of(op)[0].body
        body.insert_op_before(body.detach_op(body.first_op), body.last_op)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pattern_joins_a_pipeline_made_for_any_backend(backend):
    module = program()
    before = str(module)
    pipeline = vyre.Pipeline.default("cuda").insert_after("vyre-lower", AddBecomesMultiply())
    assert result(vyre.compile(module, backend, pipeline=pipeline)) == 15
    assert str(module) == before


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_bare_pipeline_gets_its_conversion(backend):
    assert result(vyre.compile(program(), backend, pipeline=vyre.Pipeline())) == 8


def test_edits_give_a_new_pipeline():
    default = vyre.Pipeline.default("wgsl")
    edited = default.replace("vyre-optimize").insert_before("vyre-lower", Raises())
    assert edited.names[:2] == ["raises", "vyre-lower"]
    assert set(default.names) - set(edited.names) == {"vyre-optimize"}
    with pytest.raises(vyre.InputError, match=r"(?s)no pass named 'lower'.*vyre-lower"):
        default.insert_after("lower", Raises())
    with pytest.raises(vyre.InputError, match="give an instance"):
        default.insert_after("vyre-lower", Raises)


def test_a_pass_that_raises_is_named_with_its_line():
    with pytest.raises(
        vyre.CompileError, match=r"test_pipeline.py:\d+: .*`raises` raised KeyError"
    ):
        vyre.compile(program(), "reference", pipeline=vyre.Pipeline([Raises()]))


class Fails(RewritePattern):
    def __init__(self, fail, name="vyre.kernel.add"):
        self.fail, self.name = fail, name

    def match_and_rewrite(self, op, rewriter):
        if op.name == self.name:
            self.fail(op)


class Walks(ModulePass):
    name = "walks"

    def apply(self, ctx, op):
        PatternRewriteWalker(GreedyRewritePatternApplier([Fails(in_xdsl)])).rewrite_module(op)


def in_xdsl(op):
    op.operands[7]


def in_a_library(op):
    mean([])


def as_a_verifier(op):
    raise VerifyException("no")


def as_a_diagnostic(op):
    raise vyre.CompileError("no", code="E-MINE", fix="do not.")


def failure_of(step):
    with pytest.raises(vyre.CompileError) as caught:
        vyre.compile(
            program(),
            "reference",
            pipeline=vyre.Pipeline.default("reference", 0).insert_after("vyre-lower", step),
        )
    return caught.value


def line_of(function):
    return f"{__file__}:{getsourcelines(function)[1] + 1}: "


@pytest.mark.parametrize("name", ["vyre.kernel.add", "vyre.kernel.func"])
@pytest.mark.parametrize("fail", [in_xdsl, in_a_library, as_a_verifier, as_a_diagnostic])
def test_a_pattern_that_raises_is_named_with_its_line(fail, name):
    error = failure_of(Fails(fail, name))
    assert "the pass `Fails`" in str(error) and line_of(fail) in str(error)
    assert error.code == ("E-MINE" if fail is as_a_diagnostic else "E-PASS")


def test_a_pattern_inside_a_pass_is_named_with_the_op_that_it_failed_on():
    error = failure_of(Walks())
    assert str(error).startswith(line_of(in_xdsl))
    assert "the pattern `Fails` of the pass `walks` raised IndexError" in str(error)
    assert "this `vyre.kernel.add`" in str(error) and isinstance(error.__cause__, IndexError)


def with_own_conversion(backend, seen):
    pipeline = vyre.Pipeline.default(backend)
    stock = type(pipeline.passes[-1])

    class Mine(stock):
        name = "mine"

        def __init__(self, seen):
            super().__init__()
            vars(self)["seen"] = seen

        def apply(self, ctx, op):
            self.seen.append(self)
            super().apply(ctx, op)

    return pipeline.replace(stock.name, Mine(seen))


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
def test_a_subclass_of_a_conversion_runs_with_the_options_of_the_device(backend):
    seen = []
    pipeline = with_own_conversion(backend, seen)
    assert result(vyre.compile(program(), backend, pipeline=pipeline)) == 8
    assert vars(seen[0]) == vars(vyre.get_device(backend).conversion) | {"seen": seen}


@pytest.mark.parametrize("backend", ["reference", "spirv"])
def test_an_edited_conversion_for_another_target_is_refused(backend):
    configured = vyre.Pipeline.default("cuda").configured(ConvertToPtxPass, sm=90)
    for pipeline in with_own_conversion("wgsl", []), configured:
        with pytest.raises(vyre.InputError, match="of your own, which converts to"):
            vyre.compile(program(), backend, pipeline=pipeline)


GPU = SimpleNamespace(backend="cuda", target=target_of("cuda", sm=90))


def fitted(pipeline, kind):
    return next(step for step in pipeline.for_device(GPU) if isinstance(step, kind))


def test_a_target_is_made_from_options_without_a_device():
    module = program()
    vyre.Pipeline.default(target_of("cuda", sm=75)).apply(module)
    assert ".target sm_75" in str(module)
    assert [target_of("wgsl", subgroups=has).subgroup_width for has in (False, True)] == [0, 32]


def test_a_chosen_option_of_a_conversion_is_kept():
    default, name = vyre.Pipeline.default("cuda"), ConvertToPtxPass.name
    assert fitted(default, ConvertToPtxPass).sm == 90
    assert fitted(default.replace(name, ConvertToPtxPass()), ConvertToPtxPass).sm == 90
    assert fitted(default.replace(name, ConvertToPtxPass(sm=75)), ConvertToPtxPass).sm == 75
    as_default = default.configured(ConvertToPtxPass, sm=80).replace("vyre-optimize")
    assert fitted(as_default, ConvertToPtxPass).sm == 80
    with pytest.raises(vyre.InputError, match="has no option `arch`"):
        default.configured(ConvertToPtxPass, arch=80)


@pytest.mark.parametrize("backend", ["cuda", "wgsl"])
def test_a_chosen_option_of_the_optimiser_is_kept(backend):
    default, name = vyre.Pipeline.default(backend), OptimizePass.name
    full = OptimizePass(gpu=True, subgroups=True, vectors=True)
    scalar = replace(full, vectors=False)
    assert fitted(default, OptimizePass) == full
    assert fitted(default.replace(name, OptimizePass(1)), OptimizePass) == replace(full, level=1)
    assert fitted(default.replace(name, scalar), OptimizePass) == scalar
    assert fitted(default.configured(OptimizePass, vectors=False), OptimizePass) == scalar


def test_a_pass_that_leaves_invalid_ir_is_named():
    with pytest.raises(
        vyre.CompileError, match=r"`moves-down` left invalid IR.*not defined before"
    ):
        vyre.compile(program(), "reference", pipeline=vyre.Pipeline([MovesDefinitionDown()]))


def test_a_stored_binary_runs_on_its_own_backend_only(tmp_path):
    module = program()
    finish(module, "wgsl")
    (tmp_path / "binary.mlir").write_text(str(module))
    stored = vyre.load(tmp_path / "binary.mlir")
    assert result(vyre.compile(stored, "wgsl")) == 8
    with pytest.raises(vyre.CompileError, match="already converted to wgsl"):
        vyre.compile(stored, "spirv")


@pytest.mark.parametrize(
    "options", [{"opt_level": 3}, {"backend": "wgsl", "sanitize": True}, {"program": "a.vir"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(vyre.InputError, match="Fix:"):
        vyre.compile(**{"program": program(), "backend": "reference"} | options)
