"""Mutated graph files give a graph or a diagnostic, and both parsers give the same one.

`python tests/primitives/test_files_fuzz.py 100000` runs a longer campaign.
"""

import gzip
import random
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import pytest

from vyre import InputError, VyreWarning
from vyre.primitives.files import edges, read_graph, read_nodes

SEEDS = [
    b"%%MatrixMarket matrix coordinate real symmetric\n% note\n5 5 3\n2 1 .5\n3 2 1\n5 4 2\n",
    b"c roads\np sp 4 3\na 1 2 7\na 2 3 7\na 4 1 7\n",
    b"p edge 3 2\ne 1 2\ne 2 3\n",
    b"# FromNodeId\tToNodeId\r\n10\t20\r\n20\t30\r\n7\t10\r\n",
    b"1 2\n2 3\n3 4\n40000000000 1\n",
    b"1.0,2.0\n\n2.0,30.0\n",
    b"ann bob 1\nbob cy 2\ncy ann 3\n",
    b'Title;;\n;to;from\n0;"ann";bob\n1;bob;"c;y"\n',
    b"from,to,weight\nann,bob,1\nbob,cy,2\ndi,ann,3\n",
    b"% bip unweighted\n% 3 2 3\n1 1\n2 3\n1 2\n",
    b"4 3 1\n2 5\n1 5 3 6 4 7\n2 6\n2 7\n",
    b"Source,Target,Type\nann,bob,Undirected\nbob,cy,Directed\n",
    b"#score\tnode1\tnode2\n1\tann\tbob\n2\tcy\tNULL\n",
    b",seed\n0,1\n1,2\n",
    b"id\nann\nbob\n",
]
PIECES = [
    *(bytes([byte]) for byte in b'\n\r\t ,;|"#%-+.0179aepc{/\x00\x0b\x1c\x85\xff'),
    *(piece.encode() for piece in ("\ufeff", "\u00a0", "٣", "²", "é", "sep=;\n", "from", "0x1")),
    *(str(number).encode() for number in (2**31, 2**32, 2**63, 10**30)),
    b"9" * 5000,
]
OPTIONS = [
    *[{}] * 10,
    *({"format": name} for name in ("mtx", "dimacs", "metis", "edges", "csv", "tsv")),
    {"header": True},
    {"header": False},
    {"text_ids": True},
    {"columns": [3, 1]},
    {"columns": ["to", "from"]},
]


def mutated(rng):
    data = bytearray(rng.choice(SEEDS))
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at = rng.randrange(len(data) + 1)
        other = rng.choice(SEEDS)[rng.randrange(12) :][: rng.randrange(30)]
        piece = rng.choice([b"", other, rng.randbytes(1), *rng.choices(PIECES, k=5)])
        data[at : at + rng.choice([0, 0, 1, 1, 3, 40])] = piece
    if rng.random() < 0.05:
        data = bytearray(gzip.compress(data, mtime=0))
        data[rng.randrange(len(data))] ^= rng.choice([0, 1, 128])
    return bytes(data)


def outcome(path, options):
    """The edges by id, or the diagnostic. Any other exception fails the test."""
    try:
        graph = read_graph(path, **options)
    except InputError as error:
        return str(error)
    ends = (graph.edge_a, graph.edge_b)
    assert all((nodes < graph.nodes).all() for nodes in ends)
    return [graph.ids.ids_of(nodes).to_pylist() for nodes in ends]


def campaign(folder, seeds):
    """How many of the inputs were graphs."""
    path = folder / "graph"
    path.write_bytes(b"ann bob\n1 2\n")
    tables = [read_graph(path, text_ids=True).ids]
    path.write_bytes(b"1 2\n")
    tables.append(read_graph(path).ids)
    graphs = 0
    for seed in seeds:
        rng = random.Random(seed)
        data, options = mutated(rng), rng.choice(OPTIONS)
        path.write_bytes(data)
        found = outcome(path, options)
        if not isinstance(found, str):
            graphs += 1
            with mock.patch.object(edges, "_parse_regular", return_value=None):
                assert outcome(path, options) == found, (seed, data, options)
        try:
            assert len(read_nodes(path, rng.choice(tables)))
        except InputError as error:
            assert error.diagnostics[0].place.file == str(path)
    return graphs


@pytest.mark.filterwarnings("ignore::vyre.VyreWarning")
def test_mutated_files_give_only_clean_errors(tmp_path):
    assert 200 < campaign(tmp_path, range(1500)) < 1300


if __name__ == "__main__":
    warnings.simplefilter("ignore", VyreWarning)
    with tempfile.TemporaryDirectory() as folder:
        print(campaign(Path(folder), range(int(sys.argv[1]))), "inputs were graphs")
