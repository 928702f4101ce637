"""The uniformity analysis, the barrier check and the report."""

import json
import re
import warnings
from functools import partial

import numpy as np
import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope
from vyre.dialects.scalars import BY_DTYPE
from vyre.passes.analysis.uniformity import graph
from vyre.passes.base import ops_of
from vyre.tools.fuzz.generate import generate

from support import meetings
from support.kernels import buffer, build
from support.soundness import is_sound, observe

Words = vyre.Buffer[vyre.u32]
UNIFORM, UNKNOWN, DIVERGENT = vyre.Verdict


def check(function):
    """Compile, with a warning as an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        vyre.compile(function.program, "reference", 0, cache=False)


def refusal(function):
    with pytest.raises(vyre.CompileError) as caught:
        check(function)
    assert caught.value.code == "V010"
    return caught.value.diagnostics[0]


def verdicts(function):
    return [site.uniformity for site in vyre.analyze_uniformity(function.program).branches]


def test_a_barrier_in_a_loop_over_the_lane_is_refused_with_its_chain():
    @vyre.kernel(workgroup=16)
    def k(out: Words):
        lane = vyre.local_id()
        for _ in range(lane):
            vyre.barrier()
        out[lane] = 1

    found = refusal(k)
    line = found.place.line
    assert [note.place.line for note in found.notes] == [line - 2, line - 1]
    assert "local id" in found.notes[0].message


def test_a_constant_assigned_under_a_divergent_branch_is_divergent():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        x = 0
        if vyre.local_id() < 2:
            x = 1
        if x == 1:
            vyre.barrier()

    assert len(refusal(k).notes) == 4


def test_a_divergent_break_reaches_the_barrier_before_it():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        for i in range(64):
            vyre.barrier()
            if i == vyre.local_id():
                break

    refusal(k)


def test_a_counter_is_uniform_in_its_loop_and_divergent_after_it():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        i = vyre.u32(0)
        for _ in range(64):
            if i == 3:
                out[0] = 1
            if i == vyre.local_id():
                break
            i += 1
        if i == 3:
            out[1] = 1

    assert verdicts(k) == [DIVERGENT, UNIFORM, DIVERGENT, DIVERGENT]


def test_divergence_that_shows_on_the_third_trip_is_found():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        a, b = vyre.u32(0), vyre.u32(0)
        for _ in range(3):
            if a:
                vyre.barrier()
            a = b
            b = vyre.local_id()

    refusal(k)


def test_a_divergent_continue_ends_at_the_next_trip():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        for i in range(4):
            vyre.barrier()
            if i == vyre.local_id():
                continue
            out[vyre.global_id()] += 1

    check(k)


def test_an_atomics_result_is_divergent():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        if vyre.atomic_add(out, 0, 1) == 0:
            vyre.barrier()

    refusal(k)


def test_one_address_proves_nothing_while_a_write_can_race():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        shared = vyre.workgroup_array(vyre.u32, 1)
        for _ in range(9):
            vyre.barrier()
            if shared[0]:
                break
            shared[0] = vyre.local_id()

    assert verdicts(k) == [UNKNOWN, UNKNOWN]
    with pytest.raises(vyre.VyreWarning, match="W-BARRIER-UNKNOWN"):
        check(k)


def test_settled_memory_at_a_uniform_index_is_uniform():
    @vyre.kernel(workgroup=64)
    def k(sizes: Words, out: Words):
        shared = vyre.workgroup_array(vyre.u32, 1)
        for _ in range(sizes[vyre.workgroup_id()]):
            if vyre.local_id() == 0:
                shared[0] += 1
            vyre.barrier()
            done = shared[0] > 3
            vyre.barrier()
            if done:
                break

    check(k)


def test_a_subgroups_vote_is_not_the_workgroups():
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        if vyre.subgroup_any(vyre.local_id() == 3):
            vyre.barrier()

    refusal(k)
    assert vyre.analyze_uniformity(k.program).branches[0].scope is Scope.SUBGROUP


def test_the_workgroup_id_may_decide_a_barrier_but_not_a_grid_sync():
    def under_workgroup_id(sync):
        @vyre.kernel(workgroup=64)
        def k(out: Words):
            if vyre.workgroup_id() == 0:
                sync()

        return k

    check(under_workgroup_id(vyre.barrier))
    assert "assume_uniform" in refusal(under_workgroup_id(vyre.grid_sync)).fix


def test_a_value_made_after_the_analysis_is_unknown():
    module = build(lambda b: b.constant(1))
    (function,) = kernel.functions_of(module)
    report = vyre.analyze_uniformity(module)
    old = function.body.first_op
    new = kernel.Builder.before(old).constant(1).ssa
    assert (report.of(old.result), report.of(new)) == (UNIFORM, UNKNOWN)
    assert vyre.analyze_uniformity(module).of(new) is UNIFORM


@pytest.mark.parametrize("shape", [(64, 1, 1), (48, 1, 1), (48, 2, 1), (32, 2, 2), (8, 4, 3)])
def test_tests_on_ids_are_uniform_in_a_subgroup_only_where_they_hold(shape):
    def body(b, out):
        ids = [b.id(kind, axis) for kind in (IdKind.LOCAL, IdKind.GLOBAL) for axis in range(3)]
        linear = b.id(IdKind.LINEAR)
        for wide in (linear.apply("to_i64"), linear.apply("to_i32") + -64):
            for test in (wide / 32 == 0, wide % 32 - wide == 32, wide >> 5 == -1, wide < -32):
                b.if_(test, lambda: None)
        for x in (*ids, linear, linear + 32, linear + 16, linear & 31, 32 % linear):
            edges = [b.constant(edge) for edge in (31, 32, 63, 64)]
            tests = [x == 1, x >> 4 == 1, x >> 5 == 1, x / 32 == 1, x / 48 == 1, x & 96 == 32]
            tests += [x - (linear & 31) == 32, x - x % 32 == 32, x - linear == 0]
            for name in ("lt", "le", "gt", "ge"):
                tests += [t for e in edges for t in (x.apply(name, e), e.apply(name, x))]
            for test in tests:
                b.if_(test, lambda: None)

    module = build(body, out=buffer("u32"))
    kernel.functions_of(module)[0].update(workgroup=shape)
    observed = observe(module, lambda k: k.run({"out": np.zeros(1, np.uint32)}, grid=(3, 2, 1)))
    assert is_sound(observed)
    assert (UNIFORM, False) in observed


def test_the_usual_ways_to_name_a_subgroup_are_uniform_in_it():
    @vyre.kernel(workgroup=128)
    def k(out: Words, n: vyre.u32):
        i = vyre.global_id()
        if i // vyre.subgroup_size() < n:
            out[0] = 1
        if i - vyre.subgroup_lane() < n:
            out[1] = 1
        if (vyre.workgroup_id() * 128 + vyre.local_id()) >> 5 == n:
            out[2] = 1
        if vyre.local_index() < 32:
            out[3] = 1

    assert [site.scope for site in vyre.analyze_uniformity(k).branches] == [Scope.SUBGROUP] * 4


def observe_meetings(seeds):
    modules = (meetings.generate(seed, grid_syncs=seed % 2) for seed in seeds)
    return (observe(module, meetings.launch) for module in modules)


def test_no_uniform_branch_diverges_in_random_control_flow():
    observed = [pair for found in observe_meetings(range(30)) for pair in found]
    assert is_sound(observed)
    assert {(UNIFORM, False), (DIVERGENT, True)} <= set(observed)


@pytest.mark.filterwarnings("ignore::vyre.VyreWarning")
def test_no_uniform_branch_diverges_in_the_fuzzers_programs():
    def launch(case, compiled):
        inputs = dict(case.inputs)
        for argument in compiled.interface.arguments:
            if argument.name in case.parameters:
                scalar = BY_DTYPE[np.dtype(argument.dtype)]
                inputs[argument.name] = scalar.array(case.parameters[argument.name])[0]
        compiled.run(inputs, grid=case.grid)

    for seed in range(20):
        case = generate(seed)
        assert is_sound(observe(case.program, partial(launch, case))), seed


def test_forgetting_joins_is_caught_by_running(monkeypatch):
    monkeypatch.setattr(graph, "_is_same", lambda values: True)
    assert not all(map(is_sound, observe_meetings(range(30))))


def test_forgetting_that_workgroups_have_their_own_memory_is_caught_by_running(monkeypatch):
    @vyre.kernel(workgroup=1)
    def k(out: Words):
        shared = vyre.workgroup_array(vyre.u32, 1)
        shared[0] = vyre.workgroup_id()
        vyre.barrier()
        if shared[0] == 1:
            out[0] = 1

    def run():
        return observe(k.program, lambda c: c.run({"out": np.zeros(1, np.uint32)}, grid=(2, 1, 1)))

    assert is_sound(run())
    monkeypatch.setattr(graph.Graph, "_own_memory", lambda *_: None)
    assert not is_sound(run())


@vyre.kernel(workgroup=64)
def mixed(table: Words, out: Words, n: vyre.u32):
    if n > 1:
        if vyre.global_id() < n:
            out[1] = 1
        if out[0] == 0:
            out[2] = 1
    for i in range(table[0]):
        out[i] = 1


def test_the_report_lists_sites_in_pre_order_with_one_code_each():
    report = vyre.analyze_uniformity(mixed.program)
    codes = ["I-BRANCH-UNIFORM", "W-BRANCH-DIVERGENT", "N-BRANCH-UNKNOWN", "I-BRANCH-UNIFORM"]
    assert re.findall(r"\w-BRANCH-\w+", str(report)) == codes
    assert [hint.code for hint in report.hints()] == codes
    assert (report.uniform_count(), report.divergent_count(), report.unknown_count()) == (2, 1, 1)
    assert report.kernel_id == "mixed"
    indices = [site.op_index for site in report.branches]
    assert indices == sorted(set(indices))
    for hint in report.hints():
        assert hint.message.startswith(f"Fix: op {hint.site.op_index}, condition ")
        assert ("runtime profile" in hint.message) == (hint.hint == "NeedsProfile")


def test_the_report_is_plain_json():
    plain = json.loads(vyre.analyze_uniformity(mixed.program).to_json())
    first, second, *_ = plain["branches"]
    assert (plain["unknown_count"], first["scope"], second["scope"]) == (1, "grid", None)
    assert second["line"] == first["line"] + 1 == second["causes"][0]["place"]["line"]


def test_a_report_needs_a_kernel():
    with pytest.raises(vyre.InputError, match="no kernel"):
        vyre.analyze_uniformity("kernel.mlir")


def test_a_long_chain_needs_no_recursion_and_keeps_its_source():
    def body(b, table):
        x = b.id(IdKind.LOCAL)
        for _ in range(3000):
            x = b.load(table, x)
        b.if_(x == 0, lambda: None)

    (function,) = kernel.functions_of(build(body, table=buffer("u32", "read")))
    causes = vyre.Uniformity(function).branch(ops_of(function, kernel.IfOp)[0]).causes
    assert len(causes) < 20 and "local id" in causes[0].message
