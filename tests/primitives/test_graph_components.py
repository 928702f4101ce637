"""`Graph.components`, `DisjointSet` and `for_each_edge`."""

import pickle

import numpy as np
import pytest

import vyre
from vyre import Buffer, u32
from vyre.primitives import DisjointSet, Graph, for_each_edge
from vyre.primitives.calls import Call

from support import BACKENDS
from support.graphs import GRAPHS, matrix_of, random_edges, scipy_components

every_backend = pytest.mark.parametrize("backend", BACKENDS)
RING = np.arange(3000)
SHAPES = GRAPHS | {
    "ring": (RING, np.roll(RING, -1), len(RING)),
    "two stars": (2999 - RING[:-2] % 2, RING[:-2], len(RING)),
    "islands": random_edges(8, 5000, 2000),
    "no edges": ([], [], 5),
}


def check_components(a, b, nodes, symmetric, backend):
    found = Graph.from_edges(a, b, nodes, symmetric, backend).components()
    assert found.tolist() == scipy_components(matrix_of(a, b, nodes)).tolist()


@every_backend
@pytest.mark.parametrize("symmetric", [False, True])
def test_components_equal_scipys(symmetric, backend):
    for edges in SHAPES.values():
        check_components(*edges, symmetric, backend)
    assert Graph([0], [], backend=backend).components().tolist() == []


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "wgsl", "spirv"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_components_of_graphs_that_fill_a_gpu(symmetric, backend):
    ring = np.arange(2_000_000)
    check_components(ring, np.roll(ring, -1), len(ring), symmetric, backend)
    for edges in (400_000, 3_000_000):
        check_components(*random_edges(9, 1_000_000, edges), symmetric, backend)


def test_components_and_sets_are_free_of_races(sanitized):
    check_components(*SHAPES["hub"], True, "reference")
    check_components(*SHAPES["hub"], False, "reference")
    sets = DisjointSet(33, backend="reference")
    sets.merge(*SHAPES["tiny"][:2])
    assert sets.find(range(33)).tolist() == scipy_components(matrix_of(*SHAPES["tiny"])).tolist()


@every_backend
@pytest.mark.parametrize("name", ["islands", "ring"])
def test_sets_grow_batch_by_batch(name, backend):
    a, b, nodes = SHAPES[name]
    sets = DisjointSet(nodes, backend=backend)
    for start, end in ((0, 0), (0, 700), (700, 701), (701, len(a))):
        sets.merge(a[start:end], b[start:end])
        least = scipy_components(matrix_of(a[:end], b[:end], nodes))
        assert sets.find(np.arange(nodes)).tolist() == least.tolist()
    assert sets.find(a[0]) == pickle.loads(pickle.dumps(sets)).find(b[0]) == least[a[0]]


@every_backend
def test_a_refused_batch_changes_nothing(backend):
    sets, ends = DisjointSet(4, backend=backend), vyre.DeviceArray.of(np.uint32([1, 4]), backend)
    with pytest.raises(vyre.InputError, match=r"`edge_b\[1\]` is 4"):
        sets.merge([0, 2], ends)
    with pytest.raises(vyre.InputError, match=r"`nodes\[1\]` is 4"):
        sets.find(ends)
    assert sets.find(range(4)).tolist() == [0, 1, 2, 3]


def test_a_batch_launches_and_allocates_only_for_its_edges(monkeypatch):
    sets, sizes = DisjointSet(1 << 20, backend="cpu"), []
    launch, empty = Call.launch, Call.empty
    monkeypatch.setattr(
        Call, "launch", lambda *a, threads: sizes.append(threads) or launch(*a, threads=threads)
    )
    monkeypatch.setattr(Call, "empty", lambda call, n: sizes.append(n) or empty(call, n))
    sets.merge([5, 900_000], [900_000, 3])
    assert sets.find([5]).tolist() == [3] and max(sizes) == 2


def noting(workgroup):
    @vyre.kernel(workgroup=workgroup)
    def note_tails(offsets: Buffer[u32], tails: Buffer[u32]):
        for_each_edge(
            offsets,
            lambda node, edge: vyre.atomic_add(tails, edge, node + 1),
            where=lambda node: node % 3 != 1,
        )

    return note_tails


@every_backend
@pytest.mark.parametrize(("workgroup", "grid"), [(256, 1), (64, 70), (1, 3)])
def test_each_chosen_edge_is_visited_once(workgroup, grid, backend):
    degrees = np.r_[256, 0, 0, 1000, 700, np.arange(300) % 7, 0, 313, 0]
    owners = np.repeat(np.arange(len(degrees)), degrees)
    offsets, tails = np.r_[0, degrees.cumsum()].astype(np.uint32), np.zeros(len(owners), np.uint32)
    noting(workgroup).launch(offsets, tails, grid=grid, backend=backend)
    assert tails.tolist() == ((owners + 1) * (owners % 3 != 1)).tolist()


@pytest.mark.parametrize("workgroup", [48, 6, (32, 2)])
def test_a_workgroup_of_broken_subgroups_is_refused(workgroup):
    with pytest.raises(vyre.CompileError, match="`for_each_edge` needs"):
        noting(workgroup).compile("reference")
