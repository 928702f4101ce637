"""Components and union-find against SciPy, on graphs that are hard for one schedule or another."""

import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

import vyre
from vyre.primitives import components, connected_components, find, forest, union, union_find
from vyre.primitives.calls import Call

from support import BACKENDS

every_backend = pytest.mark.parametrize("backend", BACKENDS)


def least_nodes(a, b, nodes):
    matrix = coo_array((np.ones(len(a), bool), (a, b)), shape=(nodes, nodes))
    labels = csgraph.connected_components(matrix, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def roots_of(parent):
    parent = np.asarray(parent)
    assert (parent <= np.arange(len(parent))).all()
    while (parent[parent] != parent).any():
        parent = parent[parent]
    return parent


def random_edges(nodes, edges, seed=0):
    return np.random.default_rng(seed).integers(nodes, size=(2, edges), dtype=np.uint32)


def paths_and_stars(nodes):
    ids = np.arange(nodes)
    for order in (ids, ids[::-1], np.random.default_rng(0).permutation(nodes)):
        yield order[1:], order[:-1]
        yield order[1:], np.full(nodes - 1, order[0])


def rings(nodes):
    ids = np.arange(nodes)
    yield ids, np.roll(ids, -1)
    yield np.tile(ids, 3), np.tile(np.roll(ids, -1), 3)
    yield np.r_[ids[2:], nodes - 2], np.r_[ids[:-2], nodes - 1]


def dense_graphs(nodes):
    """With a giant, with one that lacks the least node, with two, with none, and with near ends."""
    a, b = random_edges(nodes, 4 * nodes)
    yield a, b
    yield np.r_[a | 1, 0], np.r_[b | 1, 5]
    yield a, b & ~np.uint32(1) | a & 1
    yield a, b & ~np.uint32(63) | a & 63
    yield np.sort(a), np.sort(a) ^ b & 15


@pytest.fixture
def sampling(monkeypatch):
    """Small graphs, on any device, go the way that large ones go on a GPU."""
    monkeypatch.setattr(components, "_pays_to_sample", lambda *_: True)


@every_backend
def test_labels_are_least_members_and_isolated_nodes_stay(backend):
    labels = connected_components([1, 2], [0, 1], 5, backend=backend)
    assert labels.dtype == np.uint32
    assert labels.tolist() == [0, 0, 0, 3, 4]


@every_backend
def test_self_loops_and_repeated_edges_change_nothing(backend):
    labels = connected_components([2, 3, 1, 3, 0], [2, 1, 3, 1, 0], 4, backend=backend)
    assert labels.tolist() == [0, 1, 2, 1]


@every_backend
def test_empty_inputs(backend):
    assert connected_components([], [], 0, backend=backend).tolist() == []
    assert connected_components([], [], 3, backend=backend).tolist() == [0, 1, 2]
    assert union_find([], [], [], backend=backend).tolist() == []
    assert union_find([0, 0, 1], [], [], backend=backend).tolist() == [0, 0, 1]


@every_backend
@pytest.mark.parametrize("edges", [1, 255, 257, 1025, 2500, 20_000])
def test_random_graphs_equal_scipys(backend, edges):
    a, b = random_edges(5001, edges, seed=edges)
    expected = least_nodes(a, b, 5001)
    assert np.array_equal(connected_components(a, b, 5001, backend=backend), expected)
    assert np.array_equal(roots_of(union_find(range(5001), a, b, backend=backend)), expected)


@every_backend
def test_paths_and_stars_of_100000_nodes_are_exact_in_any_order(backend):
    for a, b in paths_and_stars(100_000):
        assert not connected_components(a, b, 100_000, backend=backend).any()
        assert not roots_of(union_find(np.arange(100_000), a, b, backend=backend)).any()


def test_paths_and_stars_take_few_steps_in_lockstep(monkeypatch):
    monkeypatch.setattr(Call, "compiled", lambda _, k: k.compile("reference", max_steps=5000))
    for a, b in paths_and_stars(50_000):
        assert not connected_components(a, b, 50_000, backend="reference").any()
        assert not roots_of(union_find(np.arange(50_000), a, b, backend="reference")).any()


@pytest.mark.parametrize("samples", [False, True])
def test_no_lane_walks_a_whole_ring_alone(monkeypatch, samples):
    monkeypatch.setattr(components, "_pays_to_sample", lambda *_: samples)
    monkeypatch.setattr(Call, "compiled", lambda _, k: k.compile("reference", max_steps=10_000))
    for a, b in rings(100_000):
        assert not connected_components(a, b, 100_000, backend="reference").any()


@every_backend
def test_rings_of_100000_nodes_are_exact(backend):
    for a, b in rings(100_000):
        assert not connected_components(a, b, 100_000, backend=backend).any()


@pytest.mark.parametrize("backend", ["wgsl", "spirv"])
def test_a_walk_past_the_devices_loop_budget_is_finished(backend):
    nodes = 400_001
    deep = np.maximum(np.arange(nodes) - 1, 0)
    deep[-1] = nodes - 1
    assert not roots_of(union_find(deep, [nodes - 1], [nodes - 2], backend=backend)).any()


@every_backend
def test_skipping_the_giant_changes_no_label(backend, sampling):
    for a, b in dense_graphs(4096):
        labels = connected_components(a, b, 4101, backend=backend)
        assert np.array_equal(labels, least_nodes(a, b, 4101))


@every_backend
def test_lanes_that_take_several_edges_miss_none(backend, sampling):
    nodes = 2 * components._BUSY_THREADS + 77
    a = np.flatnonzero(np.arange(nodes - 1) % 50)
    assert len(a) > components._BUSY_THREADS
    labels = connected_components(a, a + 1, nodes, backend=backend)
    assert np.array_equal(labels, least_nodes(a, a + 1, nodes))


def test_the_plan_follows_the_data(sampling, monkeypatch):
    plans, launch = [], Call.launch

    def spy(call, kernel, *arguments, **grid):
        launch(call, kernel, *arguments, **grid)
        if kernel is components.elect:
            plans.append(arguments[-1].numpy())

    monkeypatch.setattr(Call, "launch", spy)
    giant, _, _, islands, near = dense_graphs(1 << 16)
    for a, b in (giant, islands, near):
        connected_components(a, b, 1 << 16, backend="reference")
    assert [plan[components.GIANT] != components.NONE for plan in plans] == [True, False, False]
    assert [plan[components._EACH] > 1 for plan in plans] == [False, False, True]


def test_nothing_races(sanitized, sampling):
    for a, b in dense_graphs(1024):
        expected = least_nodes(a, b, 1024)
        assert np.array_equal(connected_components(a, b, 1024, backend="reference"), expected)
    assert np.array_equal(roots_of(union_find(range(1024), a, b, backend="reference")), expected)


@every_backend
def test_a_bad_end_is_found_on_the_device_wherever_it_stands(backend, sampling):
    for position in (0, 3000, 3999):
        a, b = random_edges(1000, 4000)
        b[position], b[-1] = 1000, 1000
        ends = [vyre.DeviceArray.of(array, backend) for array in (a, b)]
        with pytest.raises(vyre.InputError, match=rf"`edge_b\[{position}\]` is 1000,"):
            connected_components(*ends, 1000)
        with pytest.raises(vyre.InputError, match=rf"`edge_b\[{position}\]` is 1000,"):
            union_find(np.arange(1000), *ends)


@every_backend
def test_the_lower_root_wins_and_the_callers_forest_stays(backend):
    parent = np.arange(4, dtype=np.uint32)
    assert union_find(parent, [0, 2], [1, 3], backend=backend).tolist() == [0, 0, 2, 2]
    on_device = vyre.DeviceArray.of(parent, backend)
    assert union_find(on_device, [0, 2], [1, 3]).numpy().tolist() == [0, 0, 2, 2]
    assert parent.tolist() == on_device.numpy().tolist() == [0, 1, 2, 3]


@every_backend
def test_find_walks_to_the_root_and_not_one_hop(backend):
    two_deep_trees = [0, 0, 1, 2, 3, 5, 5, 6, 7, 8]
    merged = union_find(two_deep_trees, [4], [9], backend=backend)
    assert merged[5] != 5
    assert not roots_of(merged).any()


@every_backend
def test_a_lost_race_is_retried_with_fresh_roots(backend):
    merged = union_find(np.arange(300), np.full(299, 299), np.arange(299), backend=backend)
    assert not roots_of(merged).any()


@vyre.kernel(workgroup=64)
def grow_tree(
    parent: vyre.Buffer[vyre.u32], ends: vyre.Buffer[vyre.u32], taken: vyre.Buffer[vyre.u32]
):
    edge = 2 * vyre.global_id()
    taken[edge] = union(parent, ends[2 * edge], ends[2 * edge + 1])
    taken[edge + 1] = union(parent, ends[2 * edge + 2], ends[2 * edge + 3])


@vyre.kernel(workgroup=64)
def find_all(parent: vyre.Buffer[vyre.u32], roots: vyre.Buffer[vyre.u32]):
    roots[vyre.global_id()] = find(parent, vyre.global_id())


@every_backend
def test_a_users_kernel_unites_twice_in_one_scope_and_learns_which_edges_joined(backend):
    ends = random_edges(600, 1024).T.copy()
    parent, taken = np.arange(600, dtype=np.uint32), np.zeros(1024, np.uint32)
    grow_tree.launch(parent, ends, taken, threads=512, backend=backend)
    expected = least_nodes(*ends.T, 600)
    assert np.array_equal(least_nodes(*ends[taken == 1].T, 600), expected)
    assert taken.sum() == 600 - len(set(expected))


@every_backend
def test_find_shortens_a_path_to_real_ancestors(backend):
    parent = np.r_[0, np.arange(99), 100, np.arange(100, 199)].astype(np.uint32)
    roots = np.zeros(200, np.uint32)
    find_all.launch(parent, roots, threads=200, backend=backend)
    assert roots.tolist() == roots_of(parent).tolist() == [0] * 100 + [100] * 100
    assert parent[199] < 198


@every_backend
@pytest.mark.parametrize("on_device", [False, True])
def test_batch_after_batch_in_place(backend, on_device):
    a, b = random_edges(3000, 2400)
    parent = np.arange(3000, dtype=np.uint32)
    parent = vyre.DeviceArray.of(parent, backend) if on_device else parent
    for end in (800, 1600, 2400):
        batch = a[end - 800 : end], b[end - 800 : end]
        assert union_find(parent, *batch, in_place=True, backend=backend) is parent
        assert np.array_equal(roots_of(parent), least_nodes(a[:end], b[:end], 3000))


@every_backend
def test_a_refused_batch_leaves_the_forest_as_it_was(backend):
    parent, a, b = (
        vyre.DeviceArray.of(np.uint32(values), backend) for values in ([0, 1, 2], [0, 1], [1, 3])
    )
    with pytest.raises(vyre.InputError, match=r"`edge_b\[1\]` is 3,"):
        union_find(parent, a, b, in_place=True)
    assert parent.numpy().tolist() == [0, 1, 2]


@pytest.mark.parametrize("parent", [[0, 1], np.arange(2), np.frombuffer(bytes(8), np.uint32)])
def test_in_place_needs_a_writable_array_of_uint32(parent):
    with pytest.raises(vyre.InputError, match="`parent` cannot be changed in place"):
        union_find(parent, [0], [1], in_place=True, backend="reference")


@every_backend
@pytest.mark.parametrize("in_place", [False, True])
def test_a_forest_with_higher_parents_still_gives_least_roots(backend, in_place):
    parent = vyre.DeviceArray.of(np.uint32([3, 0, 2, 3, 5, 6, 6]), backend)
    merged = union_find(parent, [2], [6], in_place=in_place)
    assert roots_of(merged).tolist() == [0, 0, 2, 0, 2, 2, 2]


@every_backend
@pytest.mark.parametrize(
    ("parent", "message"),
    [
        ([1, 0], r"`parent\[0\]` is 1, from which the parents lead back to 0"),
        ([0, 2, 3, 4, 2], r"`parent\[2\]` is 3, from which the parents lead back to 2"),
        ([0, 1, 7], r"`parent\[2\]` is 7, which is not an integer from 0 to 2"),
    ],
)
def test_a_parent_that_is_no_forest_is_refused_though_no_edge_touches_it(backend, parent, message):
    for given in (parent, vyre.DeviceArray.of(np.uint32(parent), backend)):
        with pytest.raises(vyre.InputError, match=message):
            union_find(given, [], [], backend=backend)


@every_backend
@pytest.mark.parametrize(
    ("parent", "b", "tag", "address"),
    [
        ([0, 1, 2], [1, 3], "union-find-edge-oob", 1),
        ([0, 9, 1], [0, 2], "union-find-parent-oob", 9),
        ([0, 2, 1], [0, 2], "union-find-parent-order", 1),
    ],
)
def test_the_kernel_alone_traps_on_bad_arrays(backend, parent, b, tag, address):
    kernel = forest.union_find.compile(backend)
    with pytest.raises(vyre.TrapError) as trap:
        kernel.launch(np.uint32(parent), np.uint32([0, 0]), np.uint32(b), threads=2)
    assert (trap.value.tag, trap.value.address) == (tag, address)


def test_the_kernel_has_the_originals_op_id():
    assert '"vyre-primitives::graph::union_find"' in str(forest.union_find.program)


@pytest.mark.gpu
@pytest.mark.parametrize("edges", [1 << 20, 1 << 23])
def test_large_cupy_graphs_equal_scipys(edges):
    import cupy

    a, b = random_edges(1 << 20, edges)
    labels = connected_components(cupy.asarray(a), cupy.asarray(b), 1 << 20)
    assert np.array_equal(labels.get(), least_nodes(a, b, 1 << 20))


@pytest.mark.gpu
def test_cupy_arrays_that_are_empty_strided_or_wrong_throughout():
    cupy = pytest.importorskip("cupy")
    none, ids = cupy.empty(0, "u4"), cupy.arange(1 << 22, dtype="u4")
    assert connected_components(none, none, 0).shape == (0,)
    assert connected_components(ids[0:4:2], ids[1:4:2], 5).tolist() == [0, 0, 2, 2, 4]
    with pytest.raises(vyre.InputError, match=r"edge_a\[5\]"):
        connected_components(ids, ids, 5)
