"""Graph files: each way of saving a graph gives its edges, and each fault names its line."""

import bz2
import gzip
import lzma
import random

import numpy as np
import pytest

from vyre import InputError, VyreWarning
from vyre.primitives.files import IdTable, read_graph, read_nodes, text

pytestmark = pytest.mark.filterwarnings("error")

NUMBERS = [(1, 2), (2, 30), (7, 5)]
WORDS = [("ann", "bob"), ("bob", "cy"), ("di", "ed")]
BANNER = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.fixture
def save(tmp_path):
    def save(contents, name="graph.txt"):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 197)


def edges(graph):
    assert graph.edge_a.dtype == graph.edge_b.dtype == np.uint32
    ends = (graph.ids.ids_of(nodes).to_pylist() for nodes in (graph.edge_a, graph.edge_b))
    return list(zip(*ends, strict=True))


def refusal(read, *args, **options):
    with pytest.raises(InputError) as caught:
        read(*args, **options)
    return caught.value.diagnostics[0]


# Each is filled with the six ids of NUMBERS, and of WORDS.
SAVED_FORMS = {
    "spaces": "{0} {1}\n{2} {3}\n{4} {5}\n",
    "no last line end": "{0} {1}\n{2} {3}\n{4} {5}",
    "snap": "# A graph\r\n# FromNodeId\tToNodeId\r\n{0}\t{1}\r\n{2}\t{3}\r\n{4}\t{5}\r\n",
    "carriage returns": "from,to\r{0},{1}\r{2},{3}\r{4},{5}\r",
    "byte-order mark": "\ufefffrom,to\n{0},{1}\n{2},{3}\n{4},{5}\n",
    "byte-order mark on an id": "\ufeff{0},{1}\n{2},{3}\n{4},{5}\n",
    "runs of blanks": "  {0}   {1} \n{2} \t{3}\n\t{4}  {5}\t\n",
    "tabs and spaces": "{0} {1}\n{2}\t{3}\n{4}\t{5}\n",
    "semicolons": "Source;Target;Weight\n{0};{1};0,5\n{2};{3};1,5\n{4};{5};2\n",
    "bars": "{0}|{1}\n{2}|{3}\n{4}|{5}\n",
    "quotes": '"from","to"\n"{0}","{1}"\n"{2}","{3}"\n"{4}","{5}"\n',
    "padding": 'from , to\n{0} , {1}\n "{2}" , "{3}" \n{4},\u00a0{5}\n',
    "empty rows": "from;to;w\n\n{0};{1};1\n;;\n{2};{3};1\n  \n{4};{5};1\n;;\n",
    "comments": '% top\n{0} {1}\n# the "middle\n{2} {3} # trailing\n  % x y\n{4} {5}\n',
    "title": "My graph, 2nd try\n\nfrom,to\n{0},{1}\n{2},{3}\n{4},{5}\n",
    "padded title": "My graph;\nExported;today\n;\nfrom;to\n{0};{1}\n{2};{3}\n{4};{5}\n",
    "separator hint": "sep=;\n{0};{1}\n{2};{3}\n{4};{5}\n",
    "columns reversed": "weight,TARGET,source\n1,{1},{0}\n1,{3},{2}\n1,{5},{4}\n",
    "columns reversed in a comment": "# to from\n{1} {0}\n{3} {2}\n{5} {4}\n",
    "index column": ",from,to\n0,{0},{1}\n1,{2},{3}\n2,{4},{5}\n",
    "index column and other names": ",owner,pet\n0,{0},{1}\n1,{2},{3}\n2,{4},{5}\n",
    "unnamed pandas columns": ",0,1\n0,{0},{1}\n1,{2},{3}\n2,{4},{5}\n",
    "row names from R": '"from" "to"\n"1" {0} {1}\n"2" {2} {3}\n"3" {4} {5}\n',
    "names of nodes": "node_1,node_2\n{0},{1}\n{2},{3}\n{4},{5}\n",
    "trailing separator": "from,to,\n{0},{1},\n{2},{3},\n{4},{5},\n",
    "optional weights": "{0} {1}\n{2} {3} 0.5\n{4} {5}\n",
    "decimal commas": "{0} {1} 0.5\n{2} {3} 1,5\n{4} {5} 2\n",
    "networkx": "{0} {1} {{}}\n{2} {3} {{'a': 1, 'b': 2}}\n{4} {5} {{}}\n",
    "arrows": "{0} -> {1}\n{2} -> {3}\n{4} -> {5}\n",
    "note of two lines": 'from,to,note\n{0},{1},"x\n# y,z"\n{2},{3},5" disk\n{4},{5},\n',
    "joined files": "from,to\n{0},{1}\n\ufefffrom,to\n{2},{3}\n{4},{5}\n",
    "repeated header": "from,to\n{0},{1}\nfrom,to\n{2},{3}\n{4},{5}\n",
}


@pytest.mark.parametrize("expected", [NUMBERS, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_an_edge_list_reads_the_same_however_it_was_saved(save, form, expected):
    graph = read_graph(save(SAVED_FORMS[form].format(*(end for e in expected for end in e))))
    assert edges(graph) == expected
    assert (graph.nodes, graph.symmetric) == (5, False)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("0 4294967296\n5 0\n", [(0, 2**32), (5, 0)]),
        (f"1 {2**63 - 1}\n", [(1, 2**63 - 1)]),
        (f"1 {2**64}\n", [("1", str(2**64))]),
        ("007,10\n10,02134\n", [("007", "10"), ("10", "02134")]),
        ("1.0,2.0\r\r\n2.0,30.0\r\r\n", [(1, 2), (2, 30)]),
        ("1.0,2.0\n+2,3.00\n", [(1, 2), (2, 3)]),
        ("1.000000000000000000e+00 1.2500e+02\n1e+05 1\n", [(1, 125), (100_000, 1)]),
        ("1,ann\n2,bob\n", [("1", "ann"), ("2", "bob")]),
        ("from,to\nNa,Null\nNan,0x10\n", [("Na", "Null"), ("Nan", "0x10")]),
        ("New York\tLa Paz\nLa Paz\tRome\n", [("New York", "La Paz"), ("La Paz", "Rome")]),
        ('"New York" Rome\nRome "La Paz"\n', [("New York", "Rome"), ("Rome", "La Paz")]),
        ('from,to\n"Lee, A","say ""x"""\n', [("Lee, A", 'say "x"')]),
        ("Lee, A;Ray, B\nRay, B;Fox, C\n", [("Lee, A", "Ray, B"), ("Ray, B", "Fox, C")]),
        ("node7,node2\nnode3,node4\n", [("node7", "node2"), ("node3", "node4")]),
        ("a b\nb c\nsource sink\n", [("a", "b"), ("b", "c"), ("source", "sink")]),
        ("a sink\nsource sink\n", [("a", "sink"), ("source", "sink")]),
        ("p q\nc d\na b\n", [("p", "q"), ("c", "d"), ("a", "b")]),
        ("Road map\nleft,right\n1,2\n", [(1, 2)]),
        ("3 3\n3 3\n", [(3, 3), (3, 3)]),
        (b"# Erd\xf6s\n1 2\n", [(1, 2)]),
        ("from,to\n", []),
        ("# nothing\n", []),
    ],
)
def test_ids_are_the_ones_that_the_user_gave(save, contents, expected):
    graph = read_graph(save(contents))
    assert edges(graph) == expected
    ids = sorted({end for edge in expected for end in edge})
    assert graph.ids.ids_of(np.arange(graph.nodes)).to_pylist() == ids
    assert graph.ids.find([*ids, "absent", -1]).tolist() == [*range(len(ids)), -1, -1]


@pytest.mark.parametrize(
    ("contents", "symmetric"),
    [
        (BANNER + "% note\n\n5 5 2\n2 1\n3 2\n", False),
        ("%%MatrixMarket matrix coordinate real symmetric\n5 5 2\n2 1 .5\n 3  2 -1e3\n", True),
        ("%MatrixMarket matrix coordinate integer skew-symmetric\n5 5 2\n2 1 1\n3 2 0\n", True),
        ("%%MATRIXMARKET MATRIX COORDINATE COMPLEX HERMITIAN\n5 5 2\n2 1 1 1\n3 2 1 1\n", True),
        ("\ufeffTitle\r\n" + BANNER + "5 5 2\r\n002 1\r\n% middle\r\n3\t2\r\n\r\n", False),
        (BANNER + "5 5 2\n2 1 7\n3 2 7\n", False),
        ("c roads\np sp 5 2\na 2 1 9\nc middle\na 3 2 9\n", False),
        ("P SP 5 2\nA 2 1 9\nA 3 2 9\n", False),
        ("p max 5 2\nn 1 s\nn 3 t\na 2 1 9\na 3 2 9\n", False),
        ("p edge 5 2\ne 2 1\ne 3 2\n", True),
        ("p tw 5 2\n2 1\n3 2\n", True),
    ],
)
def test_a_header_gives_the_node_count_and_only_symmetric_files_mirror(save, contents, symmetric):
    graph = read_graph(save(contents))
    assert (graph.edge_a.tolist(), graph.edge_b.tolist()) == ([1, 2], [0, 1])
    assert edges(graph) == [(2, 1), (3, 2)]
    assert (graph.nodes, graph.symmetric) == (5, symmetric)
    assert graph.ids.find([0, 1, 5, 6]).tolist() == [-1, 0, 4, -1]
    assert graph.ids[np.arange(5) > 2].tolist() == [4, 5]
    with pytest.raises(IndexError, match="not float64"):
        graph.ids[1.5]
    with pytest.raises(InputError, match="not a list of ids"):
        graph.ids.find("12")


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
@pytest.mark.parametrize("name", ["graph.mtx.gz", "GRAPH.MTX.XZ", "graph"])
def test_compression_is_told_by_the_contents(save, name, codec):
    packed = codec.compress(f"{BANNER}2 2 1\n".encode()) + codec.compress(b"1 2\n")
    graph = read_graph(save(packed, name))
    assert edges(graph) == [(1, 2)]
    assert read_nodes(save(codec.compress(b"id\n2\n"), "ids"), graph.ids).tolist() == [1]
    for damaged in (packed[:-9], packed[:16] + bytes(8) + packed[24:]):
        assert "damaged or cut short" in refusal(read_graph, save(damaged, name)).message


@pytest.mark.parametrize(
    ("contents", "line", "cause"),
    [
        (BANNER + "3 3 2\n1 2\n", 2, "declares 2 edges, but the file has 1"),
        (BANNER + "3 3 1\n1 2\n2 3\n", 2, "declares 1 edges, but the file has 2"),
        (BANNER + "3 3 2\n1 2\n0 1\n", 4, "'0' is not one of the nodes 1 to 3"),
        (BANNER + "3 3 1\n1 4\n", 3, "'4' is not one"),
        (BANNER + "3 3 1\n-1 2\n", 3, "'-1' is not one"),
        (BANNER + "3 3 1\n1 4294967297\n", 3, "'4294967297' is not one"),
        (BANNER + "3 3 1\n1 0x2\n", 3, "'0x2' is not one"),
        (BANNER + "3 3 1000000000000\n1 2\n", 2, "1,000,000,000,000 edges, and the limit"),
        (BANNER + "4294967296 4294967296 0\n", 2, "nodes, and the limit"),
        (BANNER + "3 4 0\n", 2, "square"),
        (BANNER + "3 3\n", 2, "expected 3 sizes"),
        ("%%MatrixMarket matrix array real general\n1 1\n1\n", 1, "dense"),
        ("%%MatrixMarket matrix coordinate real upper\n1 1 0\n", 1, "unknown word"),
        ("p sp 3 2\na 1 2 1\n", 1, "declares 2 edges"),
        ("p sp 3 1\na 0 2 1\n", 2, "'0' is not one"),
        ("p sp 3 2\na 1 2 1\ne 2 3 1\n", 3, "expected `a FROM TO`"),
        ("a 1 2 1\np sp 3 1\n", 1, "no DIMACS problem line"),
        ("1 2\n\n# c\n3\n4 5\n", 4, "expected ids in columns 1 and 2"),
        ("5\n1 2\n2 3\n", 1, "expected ids"),
        ("from,to\n1,2\n3,\n", 3, "expected ids"),
        ("1\t2\t9\n1\t\t9\n2\t3\t9\n", 2, "expected ids"),
        ("1 2\n2 -1\n", 2, "'-1' is not a whole number"),
        ("1 2\n2 x\n", 2, "'x' is not a whole number"),
        ("x 1\n1 2\n2 3\n", 1, "'x' is not a whole number"),
        ("from,to\n1,2\n2,1.2E+15\n", 3, "not a whole number"),
        ("from;to\n1;2\n2;1.000\n", 3, "not a whole number"),
        ("from,to\n1,2\n#N/A,3\n", 3, "'#N/A'"),
        ("from,to\na,b\nb,#REF!\n", 3, "'#REF!' may mean no value"),
        ("from,to\n1,2\n2,3\nTotal,2\n", 4, "'Total'"),
        ("1 2\n2 3 4 5\n3 4\n4 5\n", 2, "which two columns"),
        ("1 2 3\n2 3\n4 5 6 7\n", 3, "which two columns"),
        ("a b\nNew York b\nb c\nc d\n", 2, "expected 2 cells, not 3"),
        ('from,to,note\na,b,"x\ny"\nc,d,"open\n', 4, "quote"),
        ('from,to\na,b\n"c"d,e\n', 3, "quote"),
        ('from,to\na,"b\nc"\n', 2, "several lines"),
        (b"from,to\na,b\nZo\xeb,b\n", 3, "not UTF-8"),
        ("from,to\n".encode("utf-16"), 1, "not UTF-8"),
        ("", 1, "empty"),
        ("hello\n", 1, "expected ids"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(save, contents, line, cause):
    found = refusal(read_graph, save(contents))
    assert cause in found.message
    assert found.place.line == line


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        ("cat,dog\nann,bob\n", {"header": True}, [("ann", "bob")]),
        ("cat,dog\nann,bob\n", {"header": False}, [("cat", "dog"), ("ann", "bob")]),
        ("ann knows bob\n", {"columns": [1, 3]}, [("ann", "bob")]),
        ("x,y,z\n1,2,3\n", {"columns": ["Z", "x"]}, [(3, 1)]),
        ("0,1,0,1,0\n1,0,1,0,1\n", {"columns": [4, 5]}, [(1, 0), (0, 1)]),
        ("from,to\n#go,c\nc,d\n", {"text_ids": True}, [("#go", "c"), ("c", "d")]),
        ("#go #c\nc d\n", {"text_ids": True}, [("#go", "#c"), ("c", "d")]),
        ("1 -1\n2.5 1\n", {"text_ids": True}, [("1", "-1"), ("2.5", "1")]),
    ],
)
def test_a_doubt_is_refused_with_the_option_that_settles_it(save, contents, options, expected):
    path = save(contents)
    assert f"--{next(iter(options)).replace('_', '-')}" in refusal(read_graph, path).fix
    assert edges(read_graph(path, **options)) == expected


def test_the_format_overrides_an_extension(save):
    path = save("3 3 1\n1 2 1\n", "GRAPH.MTX")
    assert "--format edges" in refusal(read_graph, path).fix
    assert edges(read_graph(path, format="edges", header=False)) == [(3, 3), (1, 2)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": ["from", "too"]}, "no single column is named 'too'"),
        ({"columns": [1, 1]}, "two different columns"),
        ({"columns": [1, 3]}, "columns 1 and 3"),
        ({"format": "gml"}, "no format"),
        ({"share": (2, 2)}, "no share"),
    ],
)
def test_a_bad_option_is_refused(save, options, cause):
    assert cause in refusal(read_graph, save("from,to\n1,2\n"), **options).message


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        assert "cannot read" in refusal(read_graph, path).message


@pytest.mark.parametrize(
    ("contents", "finding", "nodes"),
    [
        ("7 5\n007 5\n", "'007' and '7' look alike", 3),
        ("from,to\nAda,x\nada,x\n", "look alike", 3),
        ("from,to\nZo\u00eb,x\nZoe\u0308,x\n", "look alike", 3),
    ],
)
def test_a_likely_slip_is_a_warning(save, contents, finding, nodes):
    with pytest.warns(VyreWarning, match=finding):
        assert read_graph(save(contents)).nodes == nodes


def test_an_endless_line_is_refused_without_reading_it(save):
    path = save(gzip.compress(b"1 2\n") + gzip.compress(b"7" * (1 << 24)) + b"never read")
    found = refusal(read_graph, path)
    assert (found.code, found.place.line) == ("E-LIMIT", 2)


def random_edges(spell):
    rng = random.Random(5)
    return [(spell(rng.randrange(90)), spell(rng.randrange(90))) for _ in range(400)]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("spell", [int, lambda n: n * 10**10, "n{}".format])
@pytest.mark.parametrize("row", ["{},{},x\r\n", '{},{},"two\nlines"\n', "{}  {}\t w\n"])
def test_shares_join_into_the_graph_that_one_reader_finds(save, spell, row):
    expected = random_edges(spell)
    path = save(row.format("from", "to") + "".join(row.format(*edge) for edge in expected))
    whole = read_graph(path)
    assert edges(whole) == expected
    shares = [read_graph(path, share=(rank, 3)) for rank in range(3)]
    assert all(0 < len(share.edge_a) < len(expected) / 2 for share in shares)
    table, renumberings = IdTable.union([share.ids for share in shares])
    assert table == whole.ids
    joined = [
        edge
        for share, new in zip(shares, renumberings, strict=True)
        for edge in zip(new[share.edge_a], new[share.edge_b], strict=True)
    ]
    assert sorted(joined) == sorted(zip(whole.edge_a, whole.edge_b, strict=True))


@pytest.mark.usefixtures("small_blocks")
def test_a_late_block_keeps_its_line_numbers_and_can_make_all_ids_text(save):
    start = "1 2\r\n\r\n" * 300
    assert refusal(read_graph, save(start + "3 x\r\n")).place.line == 601
    assert edges(read_graph(save(start + "3 04\r\n"))) == [("1", "2")] * 300 + [("3", "04")]


def test_spaces_may_stand_for_a_tab_far_below_the_first_rows(save):
    assert edges(read_graph(save("1\t2\n" * 1500 + "3 4\n5\t\t6\n")))[-2:] == [(3, 4), (5, 6)]


def test_progress_ends_at_the_size_of_the_file(save):
    seen = []
    read_graph(save("1 2\n" * 300_000), on_progress=lambda *now: seen.append(now))
    assert len(seen) > 1
    assert seen[-1] == (1_200_000, 1_200_000)


@pytest.mark.parametrize("graph", [[(5, 70), (70, 9)], [("Ann Lee", "#b"), ("#b", "c")]])
@pytest.mark.parametrize(
    "form",
    [
        "{1}\n{0}\n{1}\n",
        "\ufeffID\r\n{1}\r\n\r\n# a note\r\n{0}\r\n{1}",
        'My list;\n;\nnote;node\nx, y;"{1}"\nx;{0}\n;\nx;{1}\n',
        '"{1}", {0},{1}\n',
        '"{1}" "{0}"\n"{1}"\n',
    ],
)
def test_a_list_of_ids_reads_the_same_however_it_was_saved(save, graph, form):
    rows = "".join(f"{a},{b}\n" for a, b in graph)
    ids = read_graph(save("from,to\n" + rows), text_ids=isinstance(graph[0][0], str)).ids
    nodes = read_nodes(save(form.format(*graph[0]), "ids.csv"), ids)
    assert ids.ids_of(nodes).to_pylist() == [graph[0][1], graph[0][0], graph[0][1]]


@pytest.mark.parametrize(
    ("contents", "line", "cause"),
    [("id\nann\nzed\n", 3, "no node 'zed'"), ("zed\nann\n", 1, "no node"), ("id\n", 1, "no ids")],
)
def test_a_list_with_an_unknown_id_is_refused_with_its_line(save, contents, line, cause):
    found = refusal(read_nodes, save(contents, "ids.csv"), read_graph(save("ann bob\n")).ids)
    assert cause in found.message
    assert found.place.line == line
