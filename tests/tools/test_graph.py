"""The `vyre-graph` command, on the reference backend."""

import csv
import io
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import vyre
from vyre.tools import graph

EXAMPLES = Path(__file__).parents[2] / "examples" / "graphs"
FRIENDS = EXAMPLES / "friends.csv"
LISTS = ("--sources", EXAMPLES / "sources.csv", "--sinks", EXAMPLES / "sinks.csv")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*args, status=0):
        assert graph.main([*map(str, args), "--backend", "reference"]) == status
        return capsys.readouterr()

    return run


def saved(contents, name="graph.txt"):
    Path(name).write_text(contents, encoding="utf-8")
    return name


def rows(name):
    return list(csv.reader(Path(name).read_text(encoding="utf-8").splitlines()))


def test_json_is_one_object_that_names_the_device(run):
    out, err = run("components", FRIENDS, "--json")
    assert json.loads(out) == {
        "nodes": 13,
        "edges": 13,
        "components": 3,
        "largest": 7,
        "backend": "reference",
        "device": vyre.get_device("reference").name,
    }
    assert not err


def test_the_summary_names_the_device_and_the_largest_components_first(run):
    out = run("components", FRIENDS).out
    assert f"reference ({vyre.get_device('reference').name})" in out
    assert out.index("of Ada: size 7") < out.index("of Hana: size 4") < out.index("of Kofi: size 2")


def test_every_output_format_holds_the_ids_that_the_user_gave(run):
    expected = [(7, 7), (20, 20), (900, 7), (2**40, 20)]
    for name in ("out.CSV", "out.json", "out.npy"):
        run("components", saved(f"900 7\n{2**40} 20\n"), "--output", name)
    assert rows("out.CSV") == [["node", "component"], *([str(a), str(b)] for a, b in expected)]
    assert json.loads(Path("out.json").read_text()) == [
        {"node": a, "component": b} for a, b in expected
    ]
    assert np.load("out.npy")[["node", "component"]].tolist() == expected


def test_words_load_from_npy_without_pickle(run):
    run("bfs", FRIENDS, "--source", "Chloé", "--output", "out.npy")
    depths = dict(np.load("out.npy").tolist())
    assert depths == {
        "Chloé": 0, "Dmitri": 1, "Esi": 2, "Farid": 3, "Grace": 3, "Ada": 4, "Bruno": 5,
    }  # fmt: skip


def test_no_id_becomes_a_formula_or_a_terminal_command(run):
    file = saved('from,to\n=1+1,@SUM(A1)\n+x,-y\n"a,""b""",007\n\x1b[2J,z\n')
    assert "\x1b" not in run("components", file, "--output", "out.csv").out
    nodes = {row[0] for row in rows("out.csv")[1:]}
    assert nodes == {"'=1+1", "'@SUM(A1)", "'+x", "'-y", 'a,"b"', "007", "\x1b[2J", "z"}


def test_csv_output_can_be_given_back_as_a_list(run):
    ids = ["'=x", "''@ann", "'@ann", "'tis", "+1", "-y", "@ann", 'a,"b"']
    with Path("graph.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("from", "to"), *(("hub", id_) for id_ in ids)])
    run("bfs", "graph.csv", "--source", "hub", "--output", "out.csv")
    lists = "--sources", "out.csv", "--sinks", saved("hub\n", "hub.txt"), "--max-depth", 2
    run("sinks", "graph.csv", *lists, "--undirected", "--output", "out.json")
    assert [row["source"] for row in json.loads(Path("out.json").read_text())] == sorted(ids)


def test_an_unknown_source_is_answered_with_ids_that_work(run):
    file = saved("% bip unweighted\n1 1\n2 1\n")
    assert "such as left:1 or right:1." in run("bfs", file, "--source", 1, status=1).err
    assert json.loads(run("bfs", file, "--source", "left:1", "--json").out)["reached"] == 3


def test_undirected_rows_are_followed_both_ways_and_counted_once(run):
    file = saved("Source,Target,Type\na,b,Directed\nb,c,Undirected\n")
    figures = json.loads(run("bfs", file, "--source", "c", "--json").out)
    assert (figures["edges"], figures["reached"]) == (2, 2)


@pytest.mark.parametrize(
    ("symmetry", "flags", "reached", "depth"),
    [("general", [], 2, 1), ("general", ["--undirected"], 4, 2), ("symmetric", [], 4, 2)],
)
def test_a_search_follows_edges_as_written_unless_told_otherwise(
    run, symmetry, flags, reached, depth
):
    file = saved(f"%%MatrixMarket matrix coordinate pattern {symmetry}\n5 5 3\n2 1\n3 2\n4 3\n")
    figures = json.loads(run("bfs", file, "--source", 2, "--json", *flags).out)
    assert (figures["nodes"], figures["reached"], figures["depth"]) == (5, reached, depth)


def test_sinks_are_reported_below_the_depth_limit_in_the_order_of_the_sources(run):
    out = run("sinks", FRIENDS, *LISTS, "--max-depth", 5, "--output", "out.csv").out
    assert "Ada -> Grace: depth 4" in out
    assert rows("out.csv") == [
        ["source", "sink", "depth", "source_index"],
        ["Ada", "Dmitri", "2", "0"],
        ["Ada", "Grace", "4", "0"],
        ["Hana", "Mary Ann", "3", "1"],
    ]
    assert (
        json.loads(run("sinks", FRIENDS, *LISTS, "--max-depth", 4, "--json").out)["findings"] == 2
    )


def test_empty_results_are_valid_files(run):
    out = run("components", saved("from,to\n"), "--json", "--output", "out.json").out
    assert {"nodes": 0, "components": 0, "largest": 0}.items() <= json.loads(out).items()
    assert json.loads(Path("out.json").read_text()) == []
    for name in ("out.npy", "out.csv"):
        run("sinks", FRIENDS, *LISTS, "--max-depth", 1, "--output", name)
    assert np.load("out.npy").shape == (0,)
    assert len(rows("out.csv")) == 1


def test_the_reading_options_reach_the_reader(run):
    file = saved("x;y;z\n-1;9;2\n", "graph.mtx")
    flags = ("--format", "csv", "--no-header", "--columns", "3,1", "--text-ids")
    run("bfs", file, *flags, "--source", "2", "--output", "out.json")
    assert json.loads(Path("out.json").read_text()) == [
        {"node": "-1", "depth": 1},
        {"node": "2", "depth": 0},
    ]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("components", "graph.txt"), "graph.txt:2: error"),
        (("components", "absent.txt"), "cannot read"),
        (("components", "out.csv"), "would replace an input"),
        (("bfs", FRIENDS, "--source", "Zed"), "no node 'Zed'"),
        (("sinks", FRIENDS, *LISTS[:3], "graph.txt", "--max-depth", 3), "graph.txt:1: error"),
    ],
)
def test_a_failure_gives_a_fix_and_leaves_the_output_as_it_was(run, args, cause):
    saved("1 2\n3\n")
    out, err = run(*args, "--json", "--output", saved("earlier", "out.csv"), status=1)
    assert not out
    assert cause in err
    assert "\nFix: " in err
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["graph.txt", "out.csv"]


def test_a_bad_output_name_is_refused_before_the_read(run):
    assert "extension" in run("components", "absent.txt", "-o", "out.xls", status=1).err
    assert "cannot write" in run("components", "absent.txt", "-o", "no/out.csv", status=1).err


def test_a_missing_device_is_a_diagnostic(run, monkeypatch):
    def absent(backend):
        raise vyre.DeviceError(f"no {backend} device", code="E-DEVICE", fix="plug one in.")

    monkeypatch.setattr(vyre, "get_device", absent)
    assert "no reference device" in run("components", FRIENDS, status=1).err


def test_a_graph_too_large_to_read_is_a_diagnostic(run, monkeypatch):
    monkeypatch.setattr(graph, "read_graph", mock.Mock(side_effect=MemoryError))
    assert "not enough memory" in run("components", FRIENDS, status=1).err


@pytest.mark.parametrize("depth", ["-1", "x", str(2**32)])
def test_a_bad_depth_is_a_usage_error(run, capsys, depth):
    with pytest.raises(SystemExit, match="2"):
        run("sinks", FRIENDS, *LISTS, "--max-depth", depth)
    assert "not a whole number" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("terminal", "quiet_seconds", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_progress_shows_only_on_a_terminal_during_a_long_read(
    run, monkeypatch, terminal, quiet_seconds, shown
):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(graph, "_QUIET_SECONDS", quiet_seconds)
    run("components", FRIENDS)
    assert ("friends.csv" in stderr.getvalue()) == shown


def test_each_finding_is_printed_and_saved_with_its_path(run):
    words = "sinks", FRIENDS, *LISTS, "--max-depth", 4, "--paths"
    paths = [["Ada", "Bruno", "Dmitri"], ["Hana", "Ivo", "Jun", "Mary Ann"]]
    assert "Hana -> Ivo -> Jun -> Mary Ann: depth 3" in run(*words).out
    assert json.loads(run(*words, "--json").out)["paths"] == paths
    for name in ("out.csv", "out.json", "out.npy"):
        run(*words, "--output", name)
    assert [row["path"] for row in json.loads(Path("out.json").read_text())] == paths
    joined = list(map(" -> ".join, paths))
    assert [row[-1] for row in rows("out.csv")[1:]] == np.load("out.npy")["path"].tolist() == joined


def test_a_saved_path_is_no_formula_and_splits_one_way(run):
    file = saved("from,to\n=a,b->c\nb->c,d\n")
    lists = "--sources", saved("=a\n", "a.txt"), "--sinks", saved("d\n", "d.txt")
    run("sinks", file, *lists, "--max-depth", 9, "--paths", "--output", "out.csv")
    assert rows("out.csv")[1][-1] == '\'=a -> "b->c" -> d'


@pytest.mark.parametrize(
    ("target", "path", "printed"),
    [(40, [10, 20, 40], "10 -> 20 -> 40"), (10, [10], "  10\n"), (5, None, "no path leads")],
)
def test_a_target_gets_the_path_through_the_least_ids(run, target, path, printed):
    words = "bfs", saved("10 30\n10 20\n30 40\n20 40\n5 10\n"), "--source", 10, "--target", target
    assert printed in run(*words, "--output", "out.npy").out
    assert np.load("out.npy").tolist() == [(id_, depth) for depth, id_ in enumerate(path or [])]
    assert json.loads(run(*words, "--json").out)["path"] == path


def test_an_unknown_target_is_refused(run):
    err = run("bfs", FRIENDS, "--source", "Ada", "--target", "Zed", status=1).err
    assert "no node" in err and "--target one of its ids" in err
