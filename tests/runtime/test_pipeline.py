"""Pipelines that users edit."""

from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

import vyre
from vyre.dialects import kernel
from vyre.runtime.pipeline import finish

from support import BACKENDS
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
