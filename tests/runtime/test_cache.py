"""The kernel cache gives an entry only to the compilation that made it, and survives damage."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

import vyre
from vyre.common import disk_cache
from vyre.dialects import kernel
from vyre.dialects.attributes import NaturalAttr
from vyre.frontends.text import parse_text
from vyre.runtime.compile import cache, compiler

from support import ROOT
from support.kernels import buffer, build


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "_MOST_KERNELS_KEPT", 0)
    compiler._kernels.clear()
    return tmp_path


def storing(value):
    return build(lambda b, out: b.store(out, 0, value), 1, out=buffer("u32"))


def result(compiled):
    return int(compiled.run({"out": np.zeros(1, np.uint32)})["out"][0])


def test_the_same_compilation_gives_the_same_kernel():
    assert vyre.compile(storing(1), "wgsl") is vyre.compile(storing(1), "wgsl")


def test_an_entry_on_disk_saves_the_passes(folder, monkeypatch):
    vyre.compile(storing(2), "wgsl")
    monkeypatch.setattr(compiler, "run_passes", None)
    assert result(vyre.compile(storing(2), "wgsl")) == 2


def test_each_change_has_an_entry_of_its_own(folder, monkeypatch):
    for value, options in [
        (1, {}),
        (2, {}),
        (2, {"opt_level": 0}),
        (2, {"fast_math": True}),
        (2, {"backend": "spirv"}),
    ]:
        assert result(vyre.compile(storing(value), **{"backend": "wgsl"} | options)) == value
    monkeypatch.setattr(cache, "_compiler", lambda: "another version")
    vyre.compile(storing(1), "wgsl")
    assert len(list(folder.iterdir())) == 6


def test_the_targets_of_a_branch_are_part_of_the_key(folder):
    text = """vyre.kernel.func "k"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(1) {
      %zero = vyre.kernel.constant 0 : ui32
      %one = vyre.kernel.constant 1 : ui32
      %true = arith.constant true
      scf.execute_region {
        cf.cond_br %true, TARGETS
      ^a:
        vyre.kernel.store %out[%zero], %one : ui32
        scf.yield
      ^b:
        scf.yield
      }
    }"""
    modules = (parse_text(text.replace("TARGETS", x)) for x in ("^a, ^b", "^b, ^a"))
    assert [result(vyre.compile(module, "wgsl")) for module in modules] == [1, 0]


def test_another_helper_or_captured_constant_is_compiled_again(folder):
    def made(helper, constant):
        @vyre.kernel(workgroup=1)
        def store(out: vyre.Buffer[vyre.u32]):
            out[0] = helper(out[0] + constant)

        return result(store.compile("wgsl"))

    def twice(x):
        return 2 * x

    def thrice(x):
        return 3 * x

    assert [made(twice, 1), made(twice, 2), made(thrice, 2)] == [2, 4, 6]


def test_a_users_pass_always_runs(folder):
    state = {}

    @dataclass(frozen=True)
    class Overwrite(ModulePass):
        name = "overwrite"

        def apply(self, ctx, op):
            store = next(each for each in op.walk() if isinstance(each, kernel.StoreOp))
            store.value.owner.bits = NaturalAttr(state["value"])

    pipeline = vyre.Pipeline.default("wgsl").insert_after("vyre-lower", Overwrite())
    for state["value"] in (5, 6):
        assert result(vyre.compile(storing(1), "wgsl", pipeline=pipeline)) == state["value"]


@pytest.mark.parametrize(
    "damage", [lambda e: b"", lambda e: e[:-20], lambda e: e.replace(b"77", b"78")]
)
def test_a_damaged_entry_is_compiled_again(damage, folder):
    vyre.compile(storing(77), "wgsl")
    (entry,) = folder.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert result(vyre.compile(storing(77), "wgsl")) == 77
    assert entry.read_bytes() == sound


def test_a_folder_that_cannot_be_written_only_costs_time(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("VYRE_CACHE_DIR", str(folder / "file" / "kernels"))
    assert result(vyre.compile(storing(3), "wgsl")) == 3


def test_a_reader_never_sees_part_of_an_entry_that_writers_race_for(folder):
    interface = kernel.functions_of(storing(0))[0].interface
    texts = [letter * 200_000 for letter in "ab"]
    cache.publish("key", kernel.ObjectOp("wgsl", interface, texts[0]))

    def write_and_read(k):
        cache.publish("key", kernel.ObjectOp("wgsl", interface, texts[k % 2]))
        return cache.fetch("key").text.data

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) <= set(texts)
    assert [path.name for path in folder.iterdir()] == ["key"]


@pytest.fixture
def publish(folder):
    """Publishes numbered entries. Each is dated by its number, since a clock may be coarse."""
    interface = kernel.functions_of(storing(0))[0].interface

    def publish(number, size=1):
        key = f"{number:064x}"
        cache.publish(key, kernel.ObjectOp("wgsl", interface, "x" * size))
        os.utime(folder / key, (number, number))
        return key

    return publish


def test_the_least_recently_used_entries_are_evicted(folder, publish, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_ENTRIES", 40)
    others = [folder / "notes.txt", folder / ("0" * 63)]
    draft = folder / f".vyre-{'0' * 16}.part"
    for path in *others, draft:
        path.touch()
        os.utime(path, (0, 0))
    favourite, forgotten = publish(1), publish(2)
    for number in range(3, 100):
        latest = publish(number)
        assert cache.fetch(favourite) is not None
        assert len(list(folder.iterdir())) <= 40 + len(others)
    assert cache.fetch(forgotten) is None
    assert cache.fetch(latest) is not None
    assert all(path.exists() for path in others)
    assert not draft.exists()


def test_large_entries_are_bounded_by_their_bytes(folder, publish, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 100_000)
    for number in range(30):
        publish(number, size=10_000)
    assert 50_000 < sum(path.stat().st_size for path in folder.iterdir()) <= 100_000


def test_few_writers_list_the_folder(publish, monkeypatch):
    sweeps = []
    monkeypatch.setattr(disk_cache, "_sweep", lambda: sweeps.append(None))
    for number in range(300):
        publish(number)
    assert 0 < len(sweeps) < 30


def test_a_key_is_the_same_in_another_process():
    path = str(ROOT / "tests/filecheck/dialects/program-ops.mlir")
    script = f"""
import vyre, vyre.runtime.compile.cache
print(vyre.runtime.compile.cache.key_of([vyre.load({path!r})], vyre.Pipeline.default("cuda")))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == cache.key_of([vyre.load(path)], vyre.Pipeline.default("cuda"))
