"""The costs that a profile counts: by hand for small kernels, and after whole pipelines."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.backends.reference.transactions import count_bank_conflicts, count_sectors

Words = vyre.Buffer[vyre.u32]
STORED = Path(__file__).parents[1] / "compatibility/0.1.0/mandelbrot.profile"


def profile_of(kernel, *arguments, **options):
    profile = vyre.Profile()
    kernel.launch(*arguments, profile=profile, **options)
    return profile


def words(count):
    return np.arange(count, dtype=np.uint32)


def loaded(tmp_path, body, workgroup=64):
    (tmp_path / "k.mlir").write_text(
        f'vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup({workgroup}) {{'
        f"\n%i = vyre.kernel.id global 0\n{body}\n}}"
    )
    profile = vyre.Profile()
    vyre.compile(vyre.load(tmp_path / "k.mlir"), profile=profile).launch(words(64), grid=1)
    return profile


def by_line(profile, count):
    return {line: getattr(costs, count) for (_, line), costs in profile.lines.items()}


def test_an_op_counts_once_for_each_subgroup_that_has_a_thread_at_it(tmp_path):
    profile = loaded(
        tmp_path,
        """%n = vyre.kernel.constant 40 : ui32
        %c = vyre.kernel.lt %i, %n : ui32
        vyre.kernel.if %c {
          vyre.kernel.store %a[%i], %n : ui32
        } else {
          vyre.kernel.store %a[%n], %i : ui32
        }""",
    )
    assert by_line(profile, "instructions") == {2: 2, 4: 2, 5: 2, 6: 2, 8: 1}
    assert by_line(profile, "active_threads") == {2: 64, 4: 64, 5: 64, 6: 40, 8: 24}
    assert by_line(profile, "sectors") == {2: 0, 4: 0, 5: 0, 6: 5, 8: 1}
    assert (profile.instructions, profile.efficiency, profile.sectors) == (9, 256 / 288, 6)


def test_a_subgroup_iterates_until_its_last_thread_is_done(tmp_path):
    profile = loaded(
        tmp_path,
        """%zero = vyre.kernel.constant 0 : ui32
        vyre.kernel.for %k = %zero to %i {
          vyre.kernel.store %a[%i], %k : ui32
          vyre.kernel.continue
        }""",
    )
    assert by_line(profile, "instructions") == {2: 2, 4: 2 * 2 + 3 * (31 + 63), 5: 31 + 63}
    assert by_line(profile, "active_threads")[5] == sum(range(64))


def test_a_small_workgroup_leaves_part_of_its_subgroup_idle(tmp_path):
    assert loaded(tmp_path, "", workgroup=48).efficiency == 0.75


def test_masked_and_stray_threads_touch_no_sector(tmp_path):
    profile = loaded(
        tmp_path,
        """%n = vyre.kernel.constant 8 : ui32
        %c = vyre.kernel.lt %i, %n : ui32
        %x = vyre.kernel.load %a[%i] if %c : ui32
        %j = vyre.kernel.mul %i, %n : ui32
        %y = vyre.kernel.atomic add %a[%j], %x : ui32""",
    )
    assert by_line(profile, "sectors") == {2: 0, 4: 0, 5: 1, 6: 0, 7: 8}


@pytest.mark.parametrize(
    ("dtype", "stride", "sectors"),
    [("u4", 0, 1), ("u4", 1, 4), ("u4", 2, 8), ("u4", 9, 32), ("u1", 1, 1), ("u8", 1, 8)],
)
def test_sectors_follow_the_stride_and_the_element(dtype, stride, sectors):
    element = {"u1": vyre.u8, "u4": vyre.u32, "u8": vyre.u64}[dtype]

    @vyre.kernel(workgroup=64)
    def fill(out: vyre.Buffer[element]):
        out[vyre.global_id() * stride] = 1

    assert profile_of(fill, np.zeros(2048, dtype), grid=2).sectors == 4 * sectors


@pytest.mark.parametrize(("stride", "conflicts"), [(0, 0), (1, 0), (2, 1), (32, 31), (33, 0)])
def test_bank_conflicts_follow_the_stride(stride, conflicts):
    @vyre.kernel(workgroup=32)
    def gather(out: Words):
        tile = vyre.workgroup_array(vyre.u32, 2048)
        out[vyre.global_id()] = tile[vyre.local_id() * stride]

    profile = profile_of(gather, words(96), grid=3)
    assert (profile.bank_conflicts, profile.sectors) == (3 * conflicts, 12)


@pytest.mark.parametrize("size", [1, 4, 8, 16])
def test_transactions_agree_with_counting_one_thread_at_a_time(size):
    random = np.random.default_rng(size)
    threads = np.flatnonzero(random.random(256) < 0.7)
    addresses = random.integers(0, 200, len(threads)) * size
    sectors, banks = set(), defaultdict(lambda: defaultdict(set))
    for thread, first in zip(threads.tolist(), addresses.tolist(), strict=True):
        for byte in range(first, first + size):
            sectors.add((thread // 32, byte // 32))
            banks[thread // min(32, 128 // size)][byte // 4 % 32].add(byte // 4)
    conflicts = sum(max(map(len, request.values())) - 1 for request in banks.values())
    assert count_sectors(threads, addresses) == len(sectors)
    assert count_bank_conflicts(threads, addresses, size) == conflicts


@vyre.kernel
def triple(source: Words, target: Words):
    target[vyre.global_id()] = 3 * source[vyre.global_id()]


@pytest.mark.parametrize("backend", ["reference", "cuda", "wgsl", "spirv"])
def test_any_pipeline_is_profiled_and_its_guard_is_no_site(backend):
    target, pipeline = words(128), vyre.Pipeline.default(backend)
    profile = profile_of(triple, words(128), target, threads=100, pipeline=pipeline)
    assert target.tolist() == [*range(0, 300, 3), *range(100, 128)]
    assert profile.sectors == 26
    assert not any(site.not_taken for site in profile.sites)  # Shaders branch on bounds.


def test_a_conversion_of_ones_own_is_profiled_up_to_its_emitter():
    stock = profile_of(triple, words(64), words(64), pipeline=vyre.Pipeline([]))
    own = vyre.Pipeline([ConvertToPtxPass(sm=90)])
    legalised = profile_of(triple, words(64), words(64), pipeline=own)
    assert legalised.instructions > stock.instructions and legalised.sectors == stock.sectors


def test_the_coarsened_and_vectorised_variant_is_counted_where_cuda_would_run_it():
    source, target = words(1 << 21), words(1 << 21)
    cuda = vyre.Pipeline.default("cuda")
    plain = profile_of(triple, source, target, pipeline=cuda.replace("vyre-coarsen"))
    coarse = profile_of(triple, source, target, pipeline=cuda)
    assert coarse.sectors == plain.sectors == len(source) // 4
    assert coarse.instructions < 0.75 * plain.instructions


def test_a_with_block_counts_every_kernel_of_a_primitive():
    pipeline, nodes = vyre.Pipeline.default("cuda"), words(99)
    graph = vyre.primitives.Graph.from_edges(
        nodes, (nodes + 1) % 99, 99, backend="reference", pipeline=pipeline
    )
    graph.bfs(0)
    with vyre.Profile() as both:
        with vyre.Profile() as one:
            assert graph.bfs(0).tolist() == nodes.tolist()
        graph.bfs(0)
    graph.bfs(0)
    assert len(one.kernels) > 1 and one.sectors > 99 and both.total == one.total + one.total
    assert sum(costs.instructions for costs in one.lines.values()) == one.instructions


def test_a_launch_counts_once_in_a_profile_that_it_is_given_twice():
    with vyre.Profile() as profile:
        triple.launch(words(32), words(32), profile=profile)
    assert profile == profile_of(triple, words(32), words(32))


def test_a_with_block_in_which_nothing_ran_on_the_reference_warns():
    with pytest.warns(vyre.VyreWarning, match="W-PROFILE"), vyre.Profile():
        pass


def test_a_profile_of_several_kernels_is_saved_and_gives_the_sites_of_each(tmp_path):
    @vyre.kernel
    def clear_odd(data: Words):
        if vyre.global_id() & 1:
            data[vyre.global_id()] = 0

    profile = profile_of(triple, words(32), words(32))
    clear_odd.launch(words(32), profile=profile)
    profile.save(tmp_path / "p.json")
    assert vyre.Profile.load(tmp_path / "p.json") == profile
    module = clear_odd.program.clone()
    guide = vyre.ApplyProfilePass(str(tmp_path / "p.json"))
    vyre.Pipeline.default("reference", 0).insert_after("vyre-lower", guide).apply(module)
    assert "vyre.divergence = 100" in str(module)


def test_a_comparison_has_the_lines_that_differ_and_the_totals():
    before, after = (profile_of(triple, words(n), words(n)) for n in (64, 128))
    *_, line, total = before.compare(after).splitlines()
    assert line.startswith("test_costs.py:") and "16 -> 32 (+100.0%)" in total
    assert len(before.compare(before).splitlines()) == 2
    with pytest.raises(vyre.InputError, match="the second profile holds no costs"):
        before.compare(vyre.Profile.load(STORED))


@pytest.mark.parametrize("damage", [{"sectors": -1}, {"line": "1"}, {"file": 1}, {"other": 1}])
def test_damaged_costs_are_refused(tmp_path, damage):
    profile_of(triple, words(32), words(32)).save(path := tmp_path / "p.json")
    plain = json.loads(path.read_text())
    plain["costs"][0] |= damage
    path.write_text(json.dumps(plain))
    with pytest.raises(vyre.InputError, match="not a profile"):
        vyre.Profile.load(path)
