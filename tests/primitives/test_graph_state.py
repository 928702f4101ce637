"""Masks of sinks; and a graph that is copied, interrupted or shared among threads."""

import copy
import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest

import vyre
from vyre.primitives import Graph, connected_components, scan
from vyre.primitives.calls import Call

from support import CUDA
from support.ranks import run_checks

MASK = np.array([False, False, True, False])
ROWS = [[0, 2, 2, 0]]


def path(backend="reference"):
    """Each edge comes three times, so that the first search builds a transpose."""
    return Graph.from_edges([0, 1, 2] * 3, [1, 2, 3] * 3, 4, backend=backend)


def findings(graph, labels=MASK):
    return np.asarray(graph.multi_source_bfs(labels, [0], 10)).tolist()


@pytest.mark.parametrize("backend", ["reference", "spirv", CUDA])
def test_a_mask_of_bools_marks_the_sinks(backend):
    graph = path(backend)
    for mask in (MASK, MASK.tolist(), np.repeat(MASK, 2)[::2], vyre.DeviceArray.of(MASK, backend)):
        assert findings(graph, mask) == ROWS
    with pytest.raises(vyre.InputError, match="`labels` has 3 items"):
        findings(graph, MASK[:3])


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, np.uint8, lambda x: vyre.DeviceArray.of(x, "reference")]
)
def test_a_mask_of_integers_is_refused_and_the_remedy_works(convert):
    labels = convert(MASK.astype(np.uint32))
    with pytest.raises(vyre.InputError, match="holds only 0 and 1") as caught:
        findings(path(), labels)
    remedy = caught.value.diagnostics[0].fix.split("`")[1]
    assert findings(path(), eval(remedy, {"np": np, "labels": labels})) == ROWS


@pytest.mark.gpu
def test_a_mask_may_be_a_cupy_array():
    import cupy

    labels = cupy.asarray(MASK, "i4")
    with pytest.raises(vyre.InputError, match=r"`cupy.asarray\(labels\) == 1`"):
        path("cuda").multi_source_bfs(labels, [0], 10)
    assert path("cuda").multi_source_bfs(labels == 1, [0], 10).tolist() == ROWS


def test_ranks_take_a_mask_together(tmp_path):
    run_checks(2, tmp_path, "checks_sinks:reference")


def test_labels_that_are_no_mask_are_taken_as_labels():
    assert findings(path(), [0, 0, 0, 0]) == findings(path(), [0, 1, 2, 1]) == []
    assert findings(path(), [1, 1, 2 << 16, 0]) == ROWS


def test_a_mask_of_sources_is_not_advised_to_become_ids_of_0_and_1():
    with pytest.raises(vyre.InputError, match=r"(?s)`sources` holds bool.*flatnonzero"):
        path().multi_source_bfs(MASK, MASK, 10)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_graph_can_be_searched(clone):
    graph = path()
    findings(graph)
    assert findings(clone(graph)) == ROWS


@pytest.mark.parametrize("backend", ["reference", CUDA])
def test_an_interrupt_after_any_launch_leaves_right_answers(monkeypatch, backend):
    def answers(graph):
        labels = connected_components([1, 3], [0, 2], 4, backend=backend)
        sums = scan([3, 1, 4], backend=backend)
        return findings(graph), graph.bfs(1).tolist()[1:], labels.tolist(), sums.tolist()

    def interrupted(*arguments, **size):
        launch(*arguments, **size)
        if next(launches) == 0:
            raise KeyboardInterrupt

    launch, wanted = Call.launch, (ROWS, [0, 1, 2], [0, 0, 2, 2], [0, 3, 4])
    for last in itertools.count():
        graph, launches = path(backend), itertools.count(last, -1)
        with monkeypatch.context() as patch:
            patch.setattr(Call, "launch", interrupted)
            try:
                answers(graph)
                break
            except KeyboardInterrupt:
                pass
        assert answers(graph) == wanted
    assert last > 8


THREADS = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import vyre

backend, gate = vyre.get_device(sys.argv[1]).backend, threading.Barrier(4)
sys.setswitchinterval(1e-4)
pipeline = vyre.Pipeline.default(backend)

def work(k):
    gate.wait()
    from vyre.primitives import connected_components, reduce
    total = reduce([k, 2**32 - 1], backend=backend, pipeline=pipeline)
    return total - k, connected_components([k], [4], 5, backend=backend)[4] - k

with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(work, range(4))) == [(2**32 - 1, 0)] * 4
"""


@pytest.mark.parametrize("backend", ["reference", CUDA])
def test_threads_may_be_the_first_to_use_the_primitives(backend):
    done = subprocess.run([sys.executable, "-c", THREADS, backend], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.gpu
def test_threads_search_one_graph_each_on_its_own_stream():
    from concurrent.futures import ThreadPoolExecutor

    import cupy

    ends = np.random.default_rng(0).integers(1 << 18, size=(2, 1 << 22))
    wanted = [Graph.from_edges(*ends, 1 << 18, backend="cuda").bfs(k) for k in range(4)]
    graph = Graph.from_edges(*ends, 1 << 18, backend="cuda")

    def search(source):
        with cupy.cuda.Stream(non_blocking=True):
            return graph.bfs(source)

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(search, range(4))), wanted)
