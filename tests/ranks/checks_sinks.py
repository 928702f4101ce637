"""Masks of sinks, in a graph whose edges are shared among ranks."""

from vyre.primitives import Graph

from support.ranks import refusal


def check_a_mask_marks_sinks_and_one_of_integers_is_refused(comm, backend):
    last = comm.size
    graph = Graph.from_edges([comm.rank], [comm.rank + 1], last + 1, backend=backend, comm=comm)
    found = graph.multi_source_bfs([False] * last + [True], [0], 9)
    assert found.tolist() == [[0, last, last, 0]]
    error = refusal(comm, lambda: graph.multi_source_bfs([0] * last + [1], [0], 9))
    assert "holds only 0 and 1" in str(error)
