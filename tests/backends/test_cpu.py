"""What only the CPU backend has: gangs of each width, its own threads, and a process to protect."""

import ctypes
import mmap
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import llvmlite.binding as llvm
import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, i32, u32
from vyre.backends.cpu import waiting
from vyre.backends.cpu.convert import ConvertToLlvmPass
from vyre.backends.cpu.device import CpuDevice
from vyre.dialects.attributes import IdKind
from vyre.dialects.operators import select
from vyre.dialects.scalars import I32, I64, U32, U64
from vyre.runtime.launch.kernel import Kernel

from support import ROOT, finish, meetings
from support.kernels import buffer, build
from support.shaders import module, words


def in_gangs(width, level=2, **options):
    pipeline = vyre.Pipeline.default("cpu", level)
    return pipeline.configured(ConvertToLlvmPass, width=width, **options)


@pytest.fixture(scope="module")
def three_threads():
    """Compiles for a device with helpers, whatever the machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VYRE_NUM_THREADS", "3")
        device = CpuDevice()
    return lambda kernel: Kernel(device, finish(kernel.program.clone(), "cpu"))


# Gangs.


@pytest.mark.parametrize("seed", range(6))
def test_legalised_control_flow_keeps_its_meaning_on_the_reference(seed):
    program = meetings.generate(seed)
    assert np.array_equal(
        meetings.run(program, pipeline=in_gangs(0, emit=False)), meetings.run(program)
    )


def _wander(table: Buffer[u32], out: Buffer[u32]):
    """Barriers, early returns, uneven loops and a local array, with no subgroup op."""
    lane, seen = vyre.local_index(), vyre.local_array(u32, 5)
    tile, place = vyre.workgroup_array(u32, 64), vyre.workgroup_id() * 64 + vyre.local_index()
    x = table[place]
    for turn in range(3):
        while x % 7 > 1:
            x = table[x % 128] + x // 3
            seen[x % 6] += 1
            if x % 5 == 0:
                break
        tile[lane] = x
        vyre.barrier()
        x += tile[(lane + turn + 1) % 64] + seen[turn]
        vyre.barrier()
        out[place] += x
        if x % 11 == 0:
            return


@pytest.mark.parametrize(
    ("width", "workgroup"), [(1, 20), (2, 64), (4, (3, 5, 2)), (8, (8, 4)), (16, 20), (32, (4, 12))]
)
def test_gangs_of_any_width_in_workgroups_of_any_shape(width, workgroup):
    wander = vyre.kernel(_wander, workgroup=workgroup)
    table = np.random.default_rng(0).integers(0, 1 << 32, 128, np.uint32)
    inputs = {"table": table, "out": np.zeros(128, np.uint32)}
    expected = wander.run(inputs, grid=2, backend="reference")["out"]
    for backend in ("cpu", "reference"):
        pipeline = in_gangs(width, emit=backend == "cpu")
        found = wander.run(inputs, grid=2, backend=backend, pipeline=pipeline)["out"]
        assert np.array_equal(found, expected)


def edge_tests(seed):
    """Random sums, clamps, casts and comparisons of the global id, which wrap and change sign."""
    random = Random(seed)

    def body(b, table, out, n):
        x = b.id(IdKind.GLOBAL)
        value, total = x, b.constant(0)
        for _ in range(2):
            value = value.to(random.choice([U32, I32, U64, I64]))
            bound = random.choice([b[n].to(value.scalar), value.constant(random.randrange(-9, 99))])
            near = random.choice([-40, 5, value.scalar.highest - 70, value.scalar.lowest + 70])
            moved = value * random.choice([1, 1, 1, -1, 3]) + near
            test = moved.apply(random.choice(["lt", "le", "gt", "ge", "eq", "ne"]), bound)
            clamped = moved.apply(random.choice(["min", "max"]), bound)
            changed = random.choice([moved, clamped, select(test, moved, bound)])
            total = total * 7 + b.load(table, changed.to(U32), random.choice([None, test]))
            value = random.choice([x, changed])
        b.store(out, x, total)

    return build(body, 32, table=buffer("u32", "read"), out=buffer("u32"), n=U32.type)


def fenced(count):
    """An array that ends at a page that cannot be touched, and would start after one if full."""
    page, protect = mmap.PAGESIZE, ctypes.CDLL(None).mprotect
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint32)
    for start in (0, 2 * page):
        assert not protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0)
    array = memory[page // 2 - count : page // 2]
    array[:] = np.arange(1, count + 1)
    return array


@pytest.mark.parametrize("seed", range(12))
def test_the_interior_agrees_with_the_edges(seed):
    program, table = edge_tests(seed), fenced(150)
    kernels = [vyre.compile(program, "reference")]
    kernels += [
        vyre.compile(program, b, pipeline=in_gangs(4, 0, emit=b == "cpu"))
        for b in ("cpu", "reference")
    ]
    for n in (0, 1, 37, 120, 1 << 31, U32.highest):
        outputs = [fenced(190) for _ in kernels]
        for kernel, out in zip(kernels, outputs, strict=True):
            kernel.launch(table, out, n, grid=6)
        assert outputs[1].tolist() == outputs[0].tolist() == outputs[2].tolist()


@pytest.mark.parametrize("width", [1, 8])
def test_records_that_straddle_an_end_are_loaded_field_by_field(width):
    @vyre.kernel(workgroup=8)
    def fields(table: Buffer[u32], starts: Buffer[u32], out: Buffer[u32]):
        start = starts[vyre.global_id()]
        if start != 1:
            out[vyre.global_id()] = table[start + 2] + 100 * table[start] + 10**4 * table[start + 3]

    starts = words(0, 1, 2, 3, 4, 5, 6, 1, 6, 7, 8, 9, 10, 2**32 - 1, 2**32 - 2, 2**32 - 3)
    for count in (10, 2, 0):
        outputs = np.zeros((2, 16), np.uint32)
        fields.launch(fenced(count), starts, outputs[0], backend="reference")
        fields.launch(fenced(count), starts, outputs[1], backend="cpu", pipeline=in_gangs(width))
        assert outputs[0].tolist() == outputs[1].tolist()


@pytest.mark.parametrize(
    ("triple", "processor", "vector_bits", "register"),
    [("aarch64-linux-gnu", "generic", 128, ".4s"), ("x86_64-linux-gnu", "znver4", 512, "zmm")],
)
def test_the_text_compiles_for_other_processors(triple, processor, vector_bits, register):
    @vyre.kernel
    def scatter(x: Buffer[f32], places: Buffer[u32], y: Buffer[f32]):
        i = vyre.global_id()
        y[i] = vyre.exp(x[i]) * x[places[i]]

    in_gangs(0, vector_bits=vector_bits).apply(program := scatter.program.clone())
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(processor)
    assert register in machine.emit_assembly(llvm.parse_assembly(program.ops.first.text.data))


def test_min_and_max_that_are_only_compared_still_ignore_nan():
    @vyre.kernel
    def slabs(a: Buffer[f32], b: Buffer[f32], out: Buffer[f32]):
        x, y = a[vyre.global_id() // 6], b[vyre.global_id() % 6]
        is_hit = vyre.fmax(vyre.fmin(x, y), -x) <= vyre.fmin(y, 2.0)
        out[vyre.global_id()] = vyre.fmax(vyre.fmax(x, y), 0.0) if is_hit else vyre.fmin(y, -x)

    values = np.float32([np.nan, -0.0, 0.0, -1, 3, np.inf])
    inputs = {"a": values, "b": values, "out": np.zeros(36, np.float32)}
    found, expected = (
        slabs.run(inputs, threads=36, backend=b)["out"] for b in ("cpu", "reference")
    )
    assert found.tobytes() == expected.tobytes()


# False promises.

LIES = """
    %far = k.add no_wrap %i, %n : ui32
    %same = k.assume_uniform grid %far : ui32
    %tile = k.alloc "tile" uninitialized : !k.buffer<ui32, workgroup, 4>
    %own = k.alloc "own" uninitialized : !k.buffer<ui32, private, 4>
    %spread = k.mul %far, %c1048577 : ui32
    %a = k.load in_bounds %out[%far] : ui32
    %b = k.load in_bounds %out[%spread] : ui32
    k.store in_bounds %out[%same], %a : ui32
    k.store in_bounds %out[%far], %b : ui32
    k.store in_bounds %tile[%spread], %b : ui32
    k.store in_bounds %own[%spread], %b : ui32
    %old = k.atomic add in_bounds %out[%spread], %a : ui32
    %least = k.constant -2147483648 : si32
    %divisor = k.to_i32 %far : ui32
    %quotient = k.div proven %least, %divisor : si32
    %index = k.to_u32 %quotient : si32
    k.store in_bounds %out[%index], %old : ui32"""


@pytest.mark.parametrize("width", [1, 8])
def test_false_promises_cannot_crash_the_process(width):
    program = module(LIES, "%out: !k.buffer<ui32, read_write>, %n: ui32", "32")
    kernel = vyre.compile(program, "cpu", pipeline=in_gangs(width, 0))
    for n in (0, 1000, 1020, 1 << 31, U32.highest - 3):
        kernel.launch(fenced(mmap.PAGESIZE // 4), n, grid=2)
    kernel.launch(out := fenced(10), 100, grid=2)
    assert out.tolist() == list(range(1, 11))


def test_large_local_arrays_need_no_stack():
    @vyre.kernel(workgroup=64)
    def deep(out: Buffer[u32]):
        own, i = vyre.local_array(u32, 120_000), vyre.global_id()
        own[119_999 - i] = i
        vyre.barrier()
        out[i] = own[119_999 - i] + own[i]

    deep.launch(out := np.zeros(128, np.uint32), threads=128, backend="cpu")
    assert out.tolist() == list(range(128))


# Waiting.


def _count_under_a_lock(data):
    while vyre.atomic_compare_exchange(data, 0, 0, 1) != 0:
        pass
    vyre.fence()
    data[1] += 1
    vyre.fence()
    vyre.atomic_store(data, 0, 0)


def test_threads_take_a_lock_in_turn(three_threads):
    @vyre.kernel
    def count(data: Buffer[u32]):
        _count_under_a_lock(data)

    three_threads(count).launch(data := words(0, 0), grid=400)
    assert data.tolist() == [0, 400 * 256]


def test_a_thread_waits_for_a_later_one_and_for_an_earlier_workgroup(three_threads):
    @vyre.kernel(workgroup=64)
    def relay(chain: Buffer[u32]):
        place = vyre.global_id() ^ 63
        while (count := vyre.atomic_load(chain, place)) == 0:
            pass
        vyre.atomic_store(chain, place + 1, count + 1)

    (chain := np.zeros(64 * 500 + 1, np.uint32))[0] = 1
    three_threads(relay).launch(chain, grid=500)
    assert np.array_equal(chain, np.arange(1, len(chain) + 1))


def test_in_lockstep_a_wait_for_another_subgroup_ends_and_one_within_is_an_error(monkeypatch):
    monkeypatch.setattr(waiting, "_STALL_LIMIT", 10_000)

    @vyre.kernel(workgroup=64)
    def wait(flags: Buffer[u32], setter: u32):
        if vyre.local_id() == 0:
            while vyre.atomic_load(flags, 0) == 0:
                pass
        if vyre.local_id() == setter:
            vyre.atomic_store(flags, 0, vyre.subgroup_ballot(True))

    kernel = wait.compile("cpu", cache=False)
    kernel.launch(flags := words(0), 35, grid=1)
    assert flags[0] == 1 << 3
    with pytest.raises(vyre.DeviceError, match="waits for another of its subgroup"):
        kernel.launch(words(0), 3, grid=1000)


# Threads and signals.


@vyre.kernel(workgroup=(8, 2, 2))
def visit(counts: Buffer[u32], width: u32, height: u32):
    x, y, z = vyre.global_id(0), vyre.global_id(1), vyre.global_id(2)
    counts[(z * height + y) * width + x] += 1


def test_launches_from_several_threads_run_each_workgroup_once(three_threads):
    kernel = three_threads(visit)

    def launch(k):
        counts = np.zeros((31, 45, 170 + k), np.uint32)
        for _ in range(5):
            kernel.launch(counts, 170 + k, 45, threads=counts.shape[::-1])
        return (counts == 5).all()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(launch, range(12)))


@pytest.mark.parametrize("first_endless", [0, 150], ids=["all cores", "some core"])
def test_ctrl_c_ends_an_endless_kernel(three_threads, ctrl_c, first_endless):
    @vyre.kernel(workgroup=16)
    def spin(data: Buffer[i32], first: u32):
        x = data[0]
        for _ in range(20_000):
            x = (x * x + 1) | 1
        while vyre.workgroup_id() == first or (first == 0 and x != 0):
            x = (x * x + 1) | 1
        data[1] = x

    kernel, data = three_threads(spin), np.zeros(2, np.int32)
    kernel.launch(data, 999, grid=200)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        kernel.launch(data, first_endless, grid=200)
    kernel.launch(data := np.zeros(2, np.int32), 999, grid=200)
    assert data[1] != 0


FORKING = """
import os, sys
import numpy as np
from support.shaders import compiled

def threads_after(count):
    kernel.launch(out := np.zeros(count, np.uint32), threads=count)
    assert (out == 7).all()
    return len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0

kernel = compiled("cpu", "k.store %out[%i], %c7 : ui32", workgroup="64")
counts = [threads_after(n) for n in (64, 6400, 1 << 22)]
if not (pid := os.fork()):
    print(threads_after(1 << 22), flush=True)
    sys.exit()
assert not os.waitpid(pid, 0)[1]
print(counts[1] - counts[0], counts[2] - counts[0])
"""


def test_helpers_start_at_a_large_launch_and_again_in_a_forked_child():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING]
    environment = os.environ | {"VYRE_NUM_THREADS": "4"}
    done = subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.split() == ([b"4", b"0", b"3"] if sys.platform == "linux" else [b"0"] * 3)


@pytest.mark.parametrize("asked", ["0", "-2", "many", "1.5", "99999"])
def test_a_bad_number_of_threads_is_refused(monkeypatch, asked):
    monkeypatch.setenv("VYRE_NUM_THREADS", asked)
    with pytest.raises(vyre.InputError, match="VYRE_NUM_THREADS"):
        CpuDevice()


# Arrays and object code.


def test_object_code_is_cached_for_this_processor_unless_caching_is_off(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    jit, program = vyre.get_device("cpu").jit, module("k.store %out[%i], %c4242 : ui32")
    vyre.compile(program, "cpu", cache=False).launch(words(0))
    assert not list(tmp_path.iterdir())
    (kernel := vyre.compile(program, "cpu")).launch(words(0))
    monkeypatch.setattr(jit, "_optimized", None)
    assert jit.compile(kernel.text, cache=True)
    monkeypatch.setattr(jit, "_identity", "another processor")
    with pytest.raises(TypeError):
        jit.compile(kernel.text, cache=True)


def test_a_read_only_array_is_read_in_place_and_never_written():
    @vyre.kernel
    def copy(source: Buffer[u32], destination: Buffer[u32]):
        destination[vyre.global_id()] = source[vyre.global_id()]

    (frozen := words(1, 2, 3)).flags.writeable = False
    copy.launch(frozen, out := words(0, 0, 0), threads=3, backend="cpu")
    assert out.tolist() == [1, 2, 3]
    with pytest.raises(vyre.LaunchError, match="read-only"):
        copy.launch(out + 1, frozen, threads=3, backend="cpu")
