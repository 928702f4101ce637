"""Private arrays, tables and large workgroup arrays, on every backend."""

import sys

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.device import CudaDevice
from vyre.dialects import kernel
from vyre.dialects.scalars import ELEMENTS

from support import BACKENDS, CUDA, finish, parse
from support.mock_cupy import two_gpus

OUT = "%out: !vyre.kernel.buffer<ui32, read_write>"


def function(body, parameters=OUT, before=""):
    """A kernel of 32 threads, in which `%i` is the global id and `%cN` is the constant N."""
    constants = "".join(f"%c{n} = vyre.kernel.constant {n} : ui32\n" for n in range(8))
    body = f"%i = vyre.kernel.id global 0\n{constants}{body}".replace("k.", "vyre.kernel.")
    return parse(f'{before} vyre.kernel.func "k"({parameters}) workgroup(32) {{ {body} }}')


def run(module, backend, threads=64, **options):
    compiled = vyre.compile(module, backend, **options)
    return compiled.run({"out": np.zeros(threads, np.uint32)}, threads=threads)["out"].tolist()


def traversal(top="si32", test="gt"):
    """Counts the nodes of a binary tree of height `%i % 4`, with a stack of their heights."""
    return function(f"""
        %stack = k.alloc "stack" : !k.buffer<ui32, private, 64>
        %none = k.constant 0 : {top}
        %one = k.constant 1 : {top}
        %root = k.and %i, %c3 : ui32
        k.store %stack[%c0], %root : ui32
        %left, %total = k.loop (%top = %one, %count = %c0) {{
          %more = k.{test} %top, %none : {top}
          k.if %more {{ }} else {{ k.break %top, %count }}
          %rest = k.sub %top, %one : {top}
          %at = k.to_u32 %rest : {top}
          %height = k.load %stack[%at] : ui32
          %counted = k.add %count, %c1 : ui32
          %is_leaf = k.eq %height, %c0 : ui32
          k.if %is_leaf {{ k.continue %rest, %counted }}
          %child = k.sub %height, %c1 : ui32
          %first = k.to_u32 %rest : {top}
          %second = k.to_u32 %top : {top}
          k.store %stack[%first], %child : ui32
          k.store %stack[%second], %child : ui32
          %grown = k.add %top, %one : {top}
          k.continue %grown, %counted
        }}
        k.store %out[%i], %total : ui32""")


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_thread_has_its_own_stack(backend):
    assert run(traversal(), backend) == [1, 3, 7, 15] * 16


def needs_zeros(module):
    [array] = kernel.allocs_in(finish(module, "reference"), kernel.Space.PRIVATE)
    return array.uninitialized is None


@pytest.mark.parametrize("top", ["si32", "ui64", "si64"])
def test_a_stack_needs_no_zeros(top):
    assert not needs_zeros(traversal(top))
    assert not needs_zeros(traversal(top, test="ne"))


def test_a_stack_that_may_be_empty_needs_zeros():
    assert needs_zeros(traversal(test="le"))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_functions_array_is_zero_in_each_call(backend):
    count = """vyre.kernel.device_func "count"(%at: ui32) -> (ui32) {
        %a = k.alloc "a" : !k.buffer<ui8, private, 40>
        %step = k.constant 259 : ui32
        %old = k.load %a[%at] : ui32
        %new = k.add %old, %step : ui32
        k.store %a[%at], %new : ui32
        %seen = k.load %a[%at] : ui32
        k.return %seen
    }""".replace("k.", "vyre.kernel.")
    body = """%x = k.call "count"(%i) : (ui32) -> ui32
        %y = k.call "count"(%i) : (ui32) -> ui32
        %sum = k.add %x, %y : ui32
        k.store %out[%i], %sum : ui32"""
    assert run(function(body, before=count), backend) == [6] * 40 + [0] * 24


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_private_array_outlasts_a_grid_sync(backend):
    body = """%a = k.alloc "a" : !k.buffer<ui32, private, 4>
        %at = k.and %i, %c3 : ui32
        k.store %a[%at], %i : ui32
        k.grid_sync
        %x = k.load %a[%c2] : ui32
        k.store %out[%i], %x : ui32"""
    assert run(function(body), backend) == [i * (i % 4 == 2) for i in range(64)]


def private_words(count):
    return function(f"""%a = k.alloc "big" : !k.buffer<ui32, private, {count}>
        %end = k.constant {count - 1} : ui32
        %at = k.sub %end, %i : ui32
        k.store %a[%at], %c7 : ui32
        %x = k.load %a[%end] : ui32
        k.store %out[%i], %x : ui32""")


@pytest.mark.parametrize("backend", BACKENDS)
def test_32_kib_of_private_memory_run_everywhere(backend):
    assert run(private_words(8192), backend) == [7] + [0] * 63


@pytest.mark.parametrize(("backend", "limit"), [("wgsl", "32,768"), ("cuda", "523,264")])
def test_too_much_private_memory_names_the_limit(backend, limit):
    with pytest.raises(vyre.CompileError, match=f"'big'.* 800,000 bytes.* is {limit}"):
        finish(private_words(200_000), backend)


def test_the_sanitizer_sees_no_race_but_an_index_out_of_bounds():
    with pytest.raises(vyre.LaunchError, match=r"big\[\d+\] is out of bounds"):
        run(private_words(8), "reference", sanitize="strict")
    assert run(private_words(64), "reference", sanitize="strict")[:2] == [7, 0]


def test_a_load_of_private_memory_is_not_uniform():
    body = """%a = k.alloc "a" : !k.buffer<ui32, private, 4>
        k.store %a[%c0], %i : ui32
        k.grid_sync
        %x = k.load %a[%c0] : ui32
        k.for %turn = %c0 to %x { k.barrier k.continue }"""
    with pytest.warns(vyre.VyreWarning, match="each lane has its own local array"):
        finish(function(body), "reference")


def look_up(*tables):
    """`out[i]` is the sum of each table's element `at[i]`."""
    lines = ["%at_i = k.load %at[%i] : ui32", "%sum0 = k.constant 0 : ui32"]
    for n, table in enumerate(tables):
        type = ELEMENTS[f"u{8 * table.itemsize}"].type
        contents = table.tobytes().hex()
        lines += [
            f'%t{n} = k.table "t" "0x{contents}" : !k.buffer<{type}, read, {len(table)}>',
            f"%x{n} = k.load %t{n}[%at_i] : ui32",
            f"%sum{n + 1} = k.add %sum{n}, %x{n} : ui32",
        ]
    lines.append(f"k.store %out[%i], %sum{len(tables)} : ui32")
    return function("\n".join(lines), f"%at: !vyre.kernel.buffer<ui32, read>, {OUT}")


@pytest.mark.parametrize("backend", BACKENDS)
def test_tables_of_every_size(backend):
    random = np.random.default_rng(0)
    shapes = (3, np.uint32), (21, np.uint8), (30_001, np.uint8), (20_000, np.uint32), (9, np.uint32)
    tables = [random.integers(1, 256, count, dtype) for count, dtype in shapes]
    at = np.uint32([*range(24), 19_999, 20_000, 30_000, 30_001, 2**31, 2**32 - 1, 0, 0])
    expected = [sum(int(table[k]) for table in tables if k < len(table)) for k in at]
    compiled = vyre.compile(look_up(*tables), backend)
    for _ in range(2):
        arrays = [vyre.DeviceArray.of(x, backend) for x in (at, np.zeros_like(at))]
        compiled.launch(*arrays, threads=32)
        assert arrays[1].numpy().tolist() == expected


def program(declaration, statements=""):
    text = f"""p.kernel "k" workgroup(8) threads exact {{
        p.buffer "out" read_write : i32
        p.buffer {declaration}
        %i = p.id global 0
        {statements}
    }}"""
    return parse(text.replace("p.", "vyre.program."))


def test_a_blob_holds_a_small_table_and_no_private_array():
    copy = '%x = p.load "t"[%i] p.store "out"[%i], %x'
    blob = vyre.to_wire(program('"t" constant count 3 contents "0x0100FEFF0003" : i16', copy))
    got = vyre.compile(vyre.from_wire(blob), "reference").run({"out": np.ones(5, np.int32)}, grid=1)
    assert got["out"].tolist() == [1, -2, 768, 0, 0]
    with pytest.raises(vyre.CompileError, match="no private memory for the local array 't'"):
        vyre.to_wire(program('"t" private count 3 : i32', copy))


@pytest.mark.parametrize(
    ("declaration", "statements", "cause"),
    [
        ('"t" constant count 3 contents "0x01" : i16', "", "takes 6 bytes, and its contents are 1"),
        ('"t" constant count 1 contents "0x01" : u8', 'p.store "t"[%i], %i', "'t' is constant"),
        ('"t" private : u32', "", "has no count"),
        ('"t" private count 1 : u32', '%x = p.atomic add "t"[%i], %i', "has no atomics"),
        ('"t" workgroup count 1 : u32', 'p.clear "t"', "only private memory is cleared"),
    ],
)
def test_bad_declarations_are_refused(declaration, statements, cause):
    with pytest.raises(vyre.CompileError, match=cause):
        finish(program(declaration, statements), "reference")


def workgroup_words(count, sync="barrier"):
    """Each thread reads what its neighbour wrote at the far end of a workgroup array."""
    return function(f"""%odd = k.alloc "odd" : !k.buffer<ui8, workgroup, 3>
        %a = k.alloc "a" : !k.buffer<ui32, workgroup, {count}>
        %lane = k.id local 0
        %end = k.constant {count - 1} : ui32
        %at = k.sub %end, %lane : ui32
        k.store %a[%at], %i : ui32
        k.store %odd[%lane], %c1 : ui32
        k.{sync}
        %other = k.xor %at, %c1 : ui32
        %x = k.load %a[%other] : ui32
        %one = k.load %odd[%c2] : ui32
        %y = k.add %x, %one : ui32
        k.store %out[%i], %y : ui32""")


@pytest.mark.parametrize("backend", ["reference", CUDA])
@pytest.mark.parametrize("sync", ["barrier", "grid_sync"])
def test_more_than_48_kib_of_workgroup_memory(backend, sync):
    assert run(workgroup_words(15_000, sync), backend) == [(i ^ 1) + 1 for i in range(64)]


def test_cuda_asks_for_dynamic_shared_memory_only_past_48_kib(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy := two_gpus())
    device, out = CudaDevice(cupy), cupy.asarray(np.zeros(32, np.uint32))
    for count in (12_284, 12_286, 50_000):
        vyre.Kernel(device, finish(workgroup_words(count), "cuda")).launch(out, threads=32)
    assert cupy.dynamic_shared == [0, 49_168, 200_016]
    assert device.load(finish(workgroup_words(25_000, "grid_sync"), "cuda")).resident == 2 * 4
    with pytest.raises(vyre.DeviceError, match="allows 232,448"):
        vyre.Kernel(device, finish(workgroup_words(60_000), "cuda"))


def test_a_large_table_is_uploaded_once_and_takes_the_fast_launch(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy := two_gpus())
    table, device = np.arange(5000, dtype=np.uint32), CudaDevice(cupy)
    compiled = vyre.Kernel(device, finish(look_up(table), "cuda"))
    monkeypatch.setattr(device, "write", None)
    arrays = [cupy.asarray(np.zeros(32, np.uint32)) for _ in range(2)]
    assert compiled.launch_fast(arrays, None, 32, None)
    assert [a.contents for a in compiled.interface.arguments if a.contents] == [table.data.hex()]
