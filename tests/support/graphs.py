"""Seeded graphs, and SciPy's answers about them."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from vyre.primitives import UNREACHED


def matrix_of(a, b, nodes):
    return scipy.sparse.coo_array((np.ones(len(a)), (a, b)), shape=(nodes, nodes)).tocsr()


def scipy_depths(matrix, sources, directed=True, nearest=False):
    depths = dijkstra(matrix, directed, sources, unweighted=True, min_only=nearest)
    return np.where(np.isinf(depths), UNREACHED, depths).astype(np.uint32)


def least_parents(matrix, depths):
    tails, heads = matrix.nonzero()
    parents = np.full(len(depths), UNREACHED, np.uint32)
    is_tight = depths[tails].astype(int) + 1 == depths[heads]
    is_tight &= depths[heads] != UNREACHED
    np.minimum.at(parents, heads[is_tight], tails[is_tight].astype(np.uint32))
    return parents


def scipy_components(matrix):
    _, labels = connected_components(matrix, directed=False)
    return np.unique(labels, return_index=True)[1][labels]


def check_paths(matrix, rows, offsets, nodes):
    """Each path has its row's ends and depth, and follows edges."""
    assert np.diff(offsets).tolist() == (rows[:, 2] + 1).tolist() and offsets[-1] == len(nodes)
    assert nodes[offsets[:-1]].tolist() == rows[:, 0].tolist()
    assert nodes[offsets[1:] - 1].tolist() == rows[:, 1].tolist()
    steps = np.setdiff1d(np.arange(len(nodes)), offsets[1:] - 1)
    assert (matrix[nodes[steps], nodes[steps + 1]] != 0).all()


def random_edges(seed, nodes, edges):
    """Skewed, so that there are hubs, self-loops, repeated edges and nodes without parents."""
    rng = np.random.default_rng(seed)
    a, b = rng.permutation(nodes)[(nodes * rng.random((2, edges)) ** 3).astype(int)]
    return a, b, nodes


def hub_with_one_reached_parent():
    """A pull has to look through the hub's whole list, and past a node with no parent."""
    a, b, nodes = random_edges(1, 400, 4000)
    idle = np.arange(401, 900)
    return np.r_[a, idle, 7, 400], np.r_[b, np.full(len(idle), 400), 400, 900], nodes + 501


def lattice(rows=40, columns=40):
    node = np.arange(rows * columns).reshape(rows, columns)
    a = np.r_[node[:, :-1].ravel(), node[:-1].ravel()]
    return a, np.r_[node[:, 1:].ravel(), node[1:].ravel()], node.size


def lattice_with_a_hub():
    """From its first row, a search is deep and wide enough to relax, and then has to rewind."""
    a, b, nodes = lattice(100, 150)
    is_kept, leaves = np.random.default_rng(6).random(len(a)) < 0.9, nodes + np.arange(1100)
    hub = np.full(len(leaves), 52 * 150 + 75)
    return np.r_[a[is_kept], hub], np.r_[b[is_kept], leaves], nodes + len(leaves)


GRAPHS = {
    "tiny": random_edges(0, 33, 60),
    "sparse": random_edges(2, 9000, 14_000),
    "dense": random_edges(3, 2000, 30_000),
    "hub": hub_with_one_reached_parent(),
    "lattice": lattice(),
}
