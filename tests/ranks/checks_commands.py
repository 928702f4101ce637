"""Checks of `vyre-run --distributed` and `vyre-graph --distributed`, in the job's own folder."""

import json
from pathlib import Path
from unittest import mock

import numpy as np

from vyre.primitives import read_share
from vyre.primitives.files import text
from vyre.tools import graph, run

from support.ranks import assert_as_alone, command

KERNELS = """
import vyre

@vyre.kernel
def total(a: vyre.Buffer[vyre.u32]):
    assert a[0] != 13
    vyre.all_reduce(a)

@vyre.kernel
def in_pairs(a: vyre.Buffer[vyre.u32]):
    vyre.broadcast(a, group=1)
"""


def write(comm, name, content):
    comm.barrier()
    if comm.rank == 0:
        Path(name).write_text(content)
    comm.barrier()


def small_blocks():
    """So that a small file has blocks for every rank."""
    return mock.patch.object(text, "BLOCK_BYTES", 256)


def assert_refused(comm, main, words, *expected):
    """One message, and the output as it was."""
    write(comm, "kept.csv", "as it was")
    before = sorted(Path().iterdir())
    status, out, err = command(comm, main, *words, "--output", "kept.csv")
    assert status and not out and err.count("error[") == 1, err
    assert all(part in err for part in expected), err
    assert Path("kept.csv").read_text() == "as it was"
    assert sorted(Path().iterdir()) == before
    comm.barrier()


def check_run_takes_a_file_for_each_rank(comm, backend):
    write(comm, "kernels.py", KERNELS)
    np.save(f"a{comm.rank}.npy", np.uint32([comm.rank, 1]))
    options = "--backend", backend, "--input", "a=a{rank}.npy"
    expected = [sum(range(comm.size)), comm.size]
    for name in ("out{rank}.npz", "one.npz"):
        status, out, err = command(comm, run.main, "kernels.py:total", *options, "-o", name)
        assert (status, out, err.count("\n")) == (0, "", 1), err
        assert np.load(name.format(rank=comm.rank))["a"].tolist() == expected
    pairs = "kernels.py:in_pairs", *options, "--group", "1=1,0"
    lines = command(comm, run.main, *pairs)[1].splitlines()
    assert lines == [f"rank {k}: a: uint32[2] = [{k or 1}, 1]" for k in range(comm.size)]
    assert command(comm, run.main, *pairs, "-o", "one.npz")[2].count("W-RANK-OUTPUT") == 1


def check_run_fails_once_and_leaves_no_output(comm, backend):
    write(comm, "kernels.py", KERNELS)
    last, words = comm.size - 1, ["kernels.py:total", "--backend", backend, "-i", "a=a{rank}.npy"]
    for own, expected in [
        ([13, 0], f"rank {last}: the kernel trapped"),
        ([1, 2, 3], f"the length of `a` is 3 on rank {last}"),
    ]:
        np.save(f"a{comm.rank}.npy", np.uint32(own if comm.rank == last else [1, 2]))
        assert_refused(comm, run.main, words, expected)
    np.save(f"a{comm.rank}.npy", np.uint32([1]))
    assert_refused(comm, run.main, [*words, "--group", "1=0,9"], "E-GROUP")
    assert_refused(
        comm, run.main, [*words, *["--grid", "x"] * (comm.rank == 1)], "E-USAGE]: rank 1"
    )
    if comm.rank != last:
        Path(f"folder{comm.rank}").mkdir()
    status, _, err = command(comm, run.main, *words, "-o", "folder{rank}/out.npz")
    assert status == 1 and f"rank {last}: cannot write" in err
    assert not list(Path().glob("folder*/*"))
    if comm.rank == last:
        Path(f"a{last}.npy").write_text("not an array")
    assert_refused(comm, run.main, words, f"a{last}.npy", f"rank {last}: cannot read")


def edge_lines(count, spell=str):
    ends = np.random.default_rng(0).integers(1, 200, (count, 2))
    return [f"{spell(a)} {spell(b)}\n" for a, b in ends]


def check_graph_answers_as_it_does_alone(comm, backend):
    banner = "%%MatrixMarket matrix coordinate pattern symmetric\n210 210 150\n"
    files = {
        "sparse.txt": edge_lines(150, lambda k: str(k * 10**10)),
        "words.txt": edge_lines(300, "n{}".format),
        "declared.mtx": [banner, *edge_lines(150)],
        "zeros.txt": [*edge_lines(300), "007 7\n"],  # One share alone has an id that is text.
        "tiny.txt": ["5 6\n"],
        "out.two_sides": ["% bip unweighted\n", *edge_lines(150)],
        "path.graph": ["99 98\n2\n", *(f"{k - 1} {k + 1}\n" for k in range(2, 99)), "98\n"],
        "gephi.csv": ["Source,Target,Type\n", *(f"{k + 1},{k},Undirected\n" for k in range(6))],
    }
    with small_blocks():
        for name, lines in files.items():
            write(comm, name, "".join(lines))
            assert_as_alone(comm, "components", name, "--backend", backend)
        assert 0 < len(read_share("words.txt", comm).edge_a) < 2 * 300 // comm.size
        source = files["words.txt"][-1].split()[0]
        assert_as_alone(comm, "bfs", "words.txt", "--source", source, "--backend", backend)
        assert_as_alone(comm, "bfs", "gephi.csv", "--source", 0, "--backend", backend)
        write(comm, "some.txt", "\n".join(map(str, range(1, 60))))
        lists = "--sources", "some.txt", "--sinks", "some.txt", "--max-depth", 4
        assert_as_alone(comm, "sinks", "declared.mtx", *lists, "--backend", backend)


def check_graph_takes_a_file_for_each_rank(comm, backend):
    Path(f"part{comm.rank}.txt").write_text(f"{comm.rank} {comm.rank + 1}\n")
    words = "bfs", "part{rank}.txt", "--source", 0, "--backend", backend, "--json"
    figures = json.loads(command(comm, graph.main, *words)[1])
    assert [figures[name] for name in ("nodes", "edges", "depth")] == [
        comm.size + 1,
        *[comm.size] * 2,
    ]


def check_graph_fails_once_and_leaves_no_output(comm, backend):
    options, lines = ["--backend", backend], edge_lines(300)
    with small_blocks():
        lines[100] = lines[140] = lines[180] = "3\n"
        write(comm, "bad.txt", "".join(lines))
        assert_refused(
            comm, graph.main, ["components", "bad.txt", *options], "bad.txt:101:", "rank "
        )
        write(comm, "short.gr", "p sp 200 301\n" + "".join(f"a {x}" for x in edge_lines(300)))
        assert_refused(comm, graph.main, ["components", "short.gr", *options], "the file has 300")
        write(comm, "late.csv", "from to\n" + "".join(edge_lines(300, "n{}".format)) + "to n1\n")
        assert_refused(comm, graph.main, ["components", "late.csv", *options], "recur as ids")
    for name in ("one.txt", "other.txt"):
        write(comm, name, f"1 {len(name)}\n")
    for name, expected in [("other.txt", "checksum is"), ("absent.txt", "rank 1: cannot read")]:
        words = ["components", name if comm.rank == 1 else "one.txt", *options]
        assert_refused(comm, graph.main, words, expected, "rank 1")


def check_graph_refuses_to_find_paths(comm, backend):
    write(comm, "one.txt", "1 2\n")
    words = ["bfs", "one.txt", "--source", 1, "--target", 2, "--backend", backend]
    assert_refused(comm, graph.main, words, "--target does not work with --distributed")
