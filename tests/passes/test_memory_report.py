"""The report on coalescing and bank conflicts."""

import json

import vyre

Floats = vyre.Buffer[vyre.f32]


def test_storage_accesses_are_told_apart():
    @vyre.kernel(workgroup=64)
    def k(a: Floats, order: vyre.Buffer[vyre.u32], out: Floats, n: vyre.u32):
        i = vyre.global_id()
        x = a[n - i] + a[n] + a[i * 4] + a[i * n] + a[order[i]]
        if vyre.subgroup_lane() == 0:
            out[i * 100] = x

    found = [(x.pattern, x.stride) for x in vyre.analyze_memory(k.program).accesses]
    assert found == [
        ("coalesced", -1),
        ("broadcast", 0),
        ("strided", 4),
        ("strided", None),
        ("coalesced", 1),
        ("scattered", None),
        ("coalesced", None),
    ]


def transpose(pitch):
    @vyre.kernel(workgroup=(32, 8, 1))
    def k(a: Floats, out: Floats, width: vyre.u32):
        tile = vyre.workgroup_array(vyre.f32, 32 * pitch)
        x, y = vyre.local_id(0), vyre.local_id(1)
        tile[y * pitch + x] = a[y * width + x]
        vyre.barrier()
        out[y * width + x] = tile[x * pitch + y]

    return vyre.analyze_memory(k.program)


def test_padding_a_tile_ends_its_bank_conflict():
    patterns = ["coalesced", "clear", "conflict", "coalesced"]
    assert [access.pattern for access in transpose(32).accesses] == patterns
    assert [transpose(pitch).accesses[2].ways for pitch in (32, 33, 34, 40)] == [32, 1, 2, 8]


def test_the_report_gives_the_line_and_a_remedy():
    report = transpose(32)
    conflict = json.loads(report.to_json())["accesses"][2]
    assert "pad each row" in conflict["remedy"]
    (line,) = (line for line in str(report).splitlines() if "32-way" in line)
    assert f"{__file__}:{conflict['line']}:" in line and "critical" in line


def test_banks_of_wide_shared_and_unknown_indices():
    @vyre.kernel(workgroup=32)
    def k(out: vyre.Buffer[vyre.u32], n: vyre.u32):
        wide, i = vyre.workgroup_array(vyre.u64, 64), vyre.local_id()
        wide[i] = wide[0] + wide[i * 2] + wide[i * n] + wide[out[i]]

    found = [x.pattern for x in vyre.analyze_memory(k.program).accesses if x.space == "workgroup"]
    assert found == ["broadcast", "conflict", "unknown", "unknown", "clear"]


def test_arrays_are_taken_to_be_in_c_order():
    @vyre.kernel
    def transpose(a: vyre.Array2D[vyre.f32], out: vyre.Array2D[vyre.f32]):
        i, j = vyre.index(2)
        out[j, i] = a[i, j]

    assert [x.pattern for x in vyre.analyze_memory(transpose).accesses] == ["coalesced", "strided"]
