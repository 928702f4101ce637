"""A file is read as it states, or in its one reading. A doubt comes with a fix that settles it."""

import gzip
import io
import random
import tarfile
import zipfile
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from vyre import InputError
from vyre.primitives.files import read_graph, read_nodes, text

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def save(tmp_path):
    def save(contents, name="graph.txt"):
        path = tmp_path / name
        if isinstance(contents, dict):
            parquet.write_table(pa.table(contents), path)
        else:
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return save


def edges(graph):
    """As `1>2 2>3`, or as `1-2 2-3` if the graph is symmetric."""
    a, b = (graph.ids.ids_of(nodes).to_pylist() for nodes in (graph.edge_a, graph.edge_b))
    return " ".join(f"{u}{'-' if graph.symmetric else '>'}{v}" for u, v in zip(a, b, strict=True))


def refusal(read, *args, **options):
    with pytest.raises(InputError) as caught:
        read(*args, **options)
    return caught.value.diagnostics[0]


@pytest.mark.parametrize(
    ("contents", "expected", "nodes"),
    [
        ("% sym unweighted\n% 2 4 4\n1 2\n2 4\n", "1-2 2-4", 4),
        ("% asym positive\n1\t2 5 1999\n2\t7 1 2000 \n", "1>2 2>7", 3),
        ("% asym unweighted\n% 2 2 3\n1 3\n2 1\n", "1>3 2>1", 3),
        ("%bip unweighted\r\n1,1\r\n10,1\r\n", "left:1-right:1 left:10-right:1", 3),
        ("% bip unweighted\n% 2 3 2\n3 1\n1 2\n", "left:3-right:1 left:1-right:2", 5),
        ("% symbols of a program\n1 2\n", "1>2", 2),
        ("# Undirected graph: dblp.txt\n# FromNodeId\tToNodeId\n1\t2\n", "1-2", 2),
        ("Source,Target,Type\na,b,Undirected\nb,c,undirected\n", "a-b b-c", 3),
        ("Id;Type;Target;Source\n0;Directed;2;1\n1;Undirected;3;2\n", "1>2 2>3 3>2", 3),
        ("source,target,type\na,b,cites\n", "a>b", 2),
        (":START_ID(A),:END_ID(B),:TYPE\n1,1,SAW\n", "A:1>B:1", 2),
        ("since,to:END_ID(A),:START_ID(A)\n9,1,2\n", "2>1", 2),
        ("%%MatrixMarket matrix coordinate unsigned-integer general\n3 3 1\n2 1 1\n", "2>1", 3),
        # METIS: plain, with a lone node and a comment, and with each kind of weight.
        ("4 6\n2 3 4\n1 3 4\n1 2 4\n1 2 3\n", "1-2 1-3 1-4 2-3 2-4 3-4", 4),
        ("% a path\n5 2\n 3\n\n% next\n1  4 \n3\n\n", "1-3 3-4", 5),
        ("3 2 1\n2 9\n1 9 3 8\n2 8\n", "1-2 2-3", 3),
        ("3 2 010 2\n7 7 2\n7 7 1 3\n7 7 2\n", "1-2 2-3", 3),
        ("3 1 111\n6 7 2 9\n6 7 1 9\n6 7\n", "1-2", 3),
        # A header in a comment.
        ("#node1\tnode2\tnode1_id\tnode2_id\tscore\nA\tB\tp\tq\t0.9\n", "A>B", 2),
        ("# time dst src\n# ----\n\n5 2 1\n", "1>2", 2),
        ("% Columns: weight to from\n5\t2\t1\n", "1>2", 2),
        ("#from,to\nann,bob\ncy,to\n", "ann>bob cy>to", 4),
        ("# source to target\n1 2 5\n", "1>2", 2),
        ("# my small graph\n1\t2\t5\n", "1>2", 2),
        ("# to from\nleft right\n1 2\n", "1>2", 2),
        # One reading of the columns.
        ("source,from,to\nweb,a,b\n", "a>b", 2),
        ("source,target,start,end\n1,2,1990,1999\n", "1>2", 2),
        ("start,end,cost\n1,2,9\n", "1>2", 2),
        ("note,target_id,source_id\nx,2,1\n", "1>2", 2),
        ("to_port,from_port\n2,1\n", "1>2", 2),
        ("Unnamed: 0,owner,weight,pet\n0,a,5,b\n", "a>b", 2),
        ("child,parent\n2,1\n", "1>2", 2),
        ("from,to\n1,2,5\n2,3,7\n", "1>2 2>3", 3),
        ("1 2 knows\n", "1>2", 2),
        ("a b 2024\n", "a>b", 2),
        ("1.0 2.0 0.5\n", "1>2", 2),
        # One reading of the first row.
        ("My own graph\n1 2\n", "1>2", 2),
        ("Graph;\n;\n1;2\n", "1>2", 2),
        ("actor1 actor2\nann bob\n", "ann>bob", 2),
        ("from dst\nann bob\n", "ann>bob", 2),
        ("owner,pet,,\n1,2,,\n", "1>2", 2),
        ("host1 host2\nhost2 host3\n", "host1>host2 host2>host3", 3),
        ("a,b,NA\nb,c,1\n", "a>b b>c", 3),
        ("1 2\n2 0\n0 1\n", "1>2 2>0 0>1", 3),
        ("graph theory {}\nBZh91 PAR1 {}\n", "graph>theory BZh91>PAR1", 4),
        ("from\tto\n(0, 0)\t(0, 1)\n", "(0, 0)>(0, 1)", 2),
        # Parquet.
        (
            {"w": [0.5], "dst": [2], "tags": [[1]], "blob": [b"\xff"], "src": [2**40]},
            f"{2**40}>2",
            2,
        ),
        ({"a": pa.array(["x, y"]).dictionary_encode(), "b": ['"z"']}, 'x, y>"z"', 2),
        ({"a": [1.0], "b": [2.0], "__index_level_0__": [7]}, "1>2", 2),
        ({"0": ["a"], "1": ["b"]}, "a>b", 2),
        ({"Source": ["a"], "Target": ["b"], "Type": ["Undirected"]}, "a-b", 2),
        ({"a": pa.array([], pa.int8()), "b": pa.array([], pa.int8())}, "", 0),
    ],
)
def test_a_file_with_one_reading_needs_no_option(save, contents, expected, nodes):
    graph = read_graph(save(contents))
    assert (edges(graph), graph.nodes) == (expected, nodes)


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        ("id,parent_id,size\n2,1,100\n", {"columns": ["parent_id", "id"]}, "1>2"),
        ("from_name,from_id,to_id,to_name\na,1,2,b\n", {"columns": [2, 3]}, "1>2"),
        ("source,target,from,to\n1,2,1990,1999\n", {"columns": [1, 2]}, "1>2"),
        ("a,b,start,end\n1,2,1990,1999\n", {"columns": ["a", "b"]}, "1>2"),
        ("a,b,from,to\n1,2,2024-01-01,2024-02-01\n", {"columns": ["a", "b"]}, "1>2"),
        (",boss,years\nann,bob,5\n", {"columns": [1, 2]}, "ann>bob"),
        ("#year,a,b\n2024,1,2\n", {"columns": ["a", "b"]}, "1>2"),
        ("2024-01-01,1,2\n", {"columns": [2, 3]}, "1>2"),
        ("1704067200 1 2\n", {"columns": [2, 3]}, "1>2"),
        ("0.5 1 2\n", {"columns": [2, 3]}, "1>2"),
        ("web 1 2\n", {"columns": [2, 3]}, "1>2"),
        ("7,1,2,5\n", {"columns": [2, 3]}, "1>2"),
        ("0,1,1\n1,0,0\n1,2,0\n", {"columns": [1, 2]}, "0>1 1>0 1>2"),
        ("from to\n1 5 6\n2 6 7\n", {"columns": [2, 3]}, "5>6 6>7"),
        ({"id": [2], "parent": [1], "size": [9]}, {"columns": ["parent", "id"]}, "1>2"),
        ({"a": [1], "b": [2], "from": [date.max], "to": [date.max]}, {"columns": [1, 2]}, "1>2"),
        ("source sink 3\nsource a 1\n", {"header": False}, "source>sink source>a"),
        ("source sink\na b\nb sink\n", {"header": False}, "source>sink a>b b>sink"),
        ("from,to\nto,be\n", {"header": True}, "to>be"),
        ("user1,user2\nuser10,user20\n", {"header": True}, "user10>user20"),
        ("node1 node2\nnode2 node3\n", {"header": False}, "node1>node2 node2>node3"),
        ("a,b,high\nb,c,1\n", {"columns": [1, 2], "header": False}, "a>b b>c"),
        ("3 2\n3 2\n1 2\n", {"header": True}, "3>2 1>2"),
        ("# from to\n3 2\n10 20\n20 30\n", {"header": True}, "10>20 20>30"),
        ("3 2\n1 2 7\n2 3 7\n", {"header": True}, "1>2 2>3"),
        ("3 2\n1 2\n2 3\n", {"header": False}, "3>2 1>2 2>3"),
        ("from,to\n##linux,bob\n", {"text_ids": True}, "##linux>bob"),
        ("from,to\nZA,NA\n", {"text_ids": True}, "ZA>NA"),
        ("from,to\n(a,b\n", {"text_ids": True}, "(a>b"),
        ({"a": [-1], "b": [2]}, {"text_ids": True}, "-1>2"),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(save, contents, options, expected):
    path = save(contents)
    (option, value), *_ = options.items()
    flag = f"--{'no-' * (value is False)}{option.replace('_', '-')}"
    assert flag in refusal(read_graph, path).fix
    assert edges(read_graph(path, **options)) == expected


def test_a_doubt_about_columns_names_the_candidates(save):
    found = refusal(read_graph, save(",id,parent_id,size,weight\n0,2,1,100,1\n"))
    assert found.message.endswith("'id', 'parent_id', 'size'")


@pytest.mark.parametrize(
    ("contents", "advice", "mended", "expected"),
    [
        ("(1, 2)\n(2, 3)\n", "`FROM,TO`", "1,2\n2,3\n", "1>2 2>3"),
        ("a -> b;\nb -> c;\n", "`FROM,TO`", "a,b\nb,c\n", "a>b b>c"),
        ("1: 2\n2: 3\n", "`FROM,TO`", "1,2\n2,3\n", "1>2 2>3"),
        ("0,1,0,0\n1,0,0,0\n0,0,0,0\n0,0,0,0\n", "a matrix", "0,1\n1,0\n", "0>1 1>0"),
        ("a\na b\nb c\n", "`# `", "# a\na b\nb c\n", "a>b b>c"),
        ("from,to\n#a,b\nc,d\n", "`# `", "from,to\n# #a,b\nc,d\n", "c>d"),
        ("% sym x\n% 2 2 2\n1 2\n", "correct the count", "% sym x\n% 1 2 2\n1 2\n", "1-2"),
        ("% sym x\n% 1 2 2\n1 3\n", "header on line 2", "% sym x\n% 1 3 3\n1 3\n", "1-3"),
        ({"a": [1, 2], "b": [None, 1]}, "delete", {"a": [2], "b": [1]}, "2>1"),
        *(
            (
                f"from\tto\n{a}\t{null}\n{b}\t{a}\n",
                "delete the row",
                f"from\tto\n{b}\t{a}\n",
                f"{b}>{a}",
            )
            for null in ("NULL", "\\N", "NA", "<NA>", "None", "nan")
            for a, b in ("ab", "12")
        ),
    ],
)
def test_a_fault_names_the_edit_that_mends_it(save, contents, advice, mended, expected):
    assert advice in refusal(read_graph, save(contents)).fix
    assert edges(read_graph(save(mended))) == expected


def archive(kind):
    packed = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(packed, "w") as file:
            file.writestr("graph.txt", "1 2\n")
    else:
        with tarfile.open(fileobj=packed, mode=f"w:{kind}") as file:
            file.addfile(tarfile.TarInfo("out.graph"))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("contents", "name"),
    [
        ('<?xml version="1.0"?>\n<!-- a, b -->\n<graphml xmlns="x">\n', "GraphML"),
        (gzip.compress(b"<graphml>" + b"<node/>" * 400_000), "GraphML"),
        ('\ufeff<?xml version="1.0"?>\r\n<gexf version="1.2">\r\n', "GEXF"),
        ('Creator "me"\ngraph\n[\n  node [ id 1 ]\n]\n', "GML"),
        ("% note\n*Vertices 2\n*Arcs\n1 2\n", "Pajek"),
        ("digraph G {\na -> b\n}\n", "DOT"),
        ('{"nodes": [], "links": []}', "JSON"),
        ("[[1, 2], [2, 3]]", "JSON"),
        ("<!DOCTYPE html>\n", "HTML"),
        (archive("zip"), "archive"),
        (archive("bz2"), "archive"),
    ],
    ids=lambda value: value if len(value) < 8 else "",
)
def test_a_format_that_is_not_read_is_refused_by_name(save, contents, name):
    ids, path = read_graph(save("1 2\n")).ids, save(contents)
    for found in (refusal(read_graph, path, columns=[1, 2]), refusal(read_nodes, path, ids)):
        assert name in found.message
        assert "csv" in found.fix.lower()


def test_the_name_graph_means_metis_unless_the_file_is_a_table(save):
    assert edges(read_graph(save("3 3\n2 3\n1 3\n1 2\n", "a.graph"))) == "1-2 1-3 2-3"
    assert edges(read_graph(save("3 5\n2 3\n1 3\n", "a.graph"))) == "3>5 2>3 1>3"
    path = save("3 2\n1 2 1\n2 3 1\n", "a.graph")
    assert "--format edges" in refusal(read_graph, path).fix
    assert edges(read_graph(path, format="edges", header=True)) == "1>2 2>3"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("3 2\n2\n1 3\n", "does not list it"),
        ("4 2\n2\n3\n1\n2\n", "does not list it"),
        ("3 3\n2\n1 3\n2\n", "declares 3 edges"),
        ("3 2\n2\n1 4\n2\n", "'4' is not one of the nodes"),
        ("2 1\n2\n1\n1\n", "'3' is not one of the nodes"),
    ],
)
def test_a_broken_metis_graph_is_refused(save, contents, cause):
    assert cause in refusal(read_graph, save(contents, "a.graph")).message


def test_a_long_metis_graph_is_told_by_its_contents_and_shared(save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 20_000)
    rng, lists = random.Random(1), [[] for _ in range(3001)]
    expected = sorted({tuple(sorted(rng.sample(range(3000), 2))) for _ in range(4000)})
    for a, b in expected:
        lists[a].append(str(b + 1))
        lists[b].append(str(a + 1))
    path = save(f"3000 {len(expected)}\n" + "\n% note\n".join(map(" ".join, lists)))
    for ranks in (1, 3):
        shares = [read_graph(path, share=(rank, ranks)) for rank in range(ranks)]
        assert sorted(e for s in shares for e in zip(s.edge_a, s.edge_b, strict=True)) == expected


def test_a_long_parquet_table_is_read_whole_and_a_cut_one_is_refused(save):
    ends = np.random.default_rng(0).permutation(200_000).reshape(2, -1)
    graph = read_graph(path := save({"a": ends[0], "b": ends[1]}))
    assert np.array_equal([graph.edge_a, graph.edge_b], ends)
    assert "cut short" in refusal(read_graph, save(path.read_bytes()[:-99])).message


NUMBERS, WORDS = "0 1\n2 3\n5 3\n", "ann bob\nbob source\n"


@pytest.mark.parametrize(
    ("graph", "contents", "expected"),
    [
        (NUMBERS, ",seed\n0,5\n1,3\n", [5, 3]),
        (NUMBERS, ",0\n0,5\n1,3\n", [5, 3]),
        (NUMBERS, '"","x"\n"1",5\n"2",3\n', [5, 3]),
        (NUMBERS, "priority,seed\n1,5\n2,3\n", [5, 3]),
        (NUMBERS, "#score,id\n1,5\n2,3\n", [5, 3]),
        (NUMBERS, "name,id\nann,5\nbob,3\n", [5, 3]),
        (NUMBERS, "Gene ID\n5\n3\n", [5, 3]),
        (NUMBERS, "# my sources\n5 3\n2 1\n", [5, 3, 2, 1]),
        (NUMBERS, {"gene": [5, 3]}, [5, 3]),
        (WORDS, "id,name\n1,bob\n", ["bob"]),
        (WORDS, ",x\n0,bob\n", ["bob"]),
        (WORDS, "source\n", ["source"]),
        (WORDS, "node_id\nsource\nann\n", ["source", "ann"]),
        (WORDS, {"rank": [1], "node": ["bob"]}, ["bob"]),
    ],
)
def test_a_list_with_one_reading_is_read(save, graph, contents, expected):
    ids = read_graph(save(graph)).ids
    assert ids.ids_of(read_nodes(save(contents, "list"), ids)).to_pylist() == expected


@pytest.mark.parametrize(
    ("graph", "contents", "cause"),
    [
        (NUMBERS, "gene,priority\n5,1\n3,2\n", "'gene', 'priority'"),
        (NUMBERS, "#gene,priority\n5,1\n3,2\n", "'gene', 'priority'"),
        (NUMBERS, "id,node\n1,5\n2,99\n", "'id', 'node'"),
        (NUMBERS, "source,sink,depth\n5,3,1\n", "'source', 'sink'"),
        (NUMBERS, "# node rank\n5 1\n3 2\n", "which columns"),
        (NUMBERS, "0,5\n1,3\n", "which columns"),
        (NUMBERS, "id\n5,3\n", "no node '5,3'"),
        (NUMBERS, "Ada\nBob\n5\n", "no node 'Ada'"),
        (NUMBERS, "David\n5\n", "no node 'David'"),
        (NUMBERS, "NULL\n5\n", "no node 'NULL'"),
        (NUMBERS, "id\n", "no ids"),
        (WORDS, "source\nann\n", "a header or an id"),
        (WORDS, 'node,depth\n"zed",1\n', "no node 'zed'"),
    ],
)
def test_a_doubtful_list_is_refused(save, graph, contents, cause):
    assert cause in refusal(read_nodes, save(contents, "list"), read_graph(save(graph)).ids).message
