"""Symbols, and the inliner of `vyre.kernel`."""

import numpy as np
import pytest
from xdsl.traits import SymbolTable

import vyre
from vyre.dialects import kernel

from support import BACKENDS, parse

KEYS = "!vyre.kernel.buffer<ui32, read>"
PAIR = f"""
vyre.kernel.device_func "pair"(%keys: {KEYS}, %sum: ui32) -> (ui32, ui32) {{
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %n = vyre.kernel.length %keys
  %none = vyre.kernel.eq %sum, %zero : ui32
  vyre.kernel.if %none {{
    vyre.kernel.return %n, %one
  }}
  %tried = vyre.kernel.for %i = %zero to %n (%count = %zero) {{
    %a = vyre.kernel.load %keys[%i] : ui32
    %more = vyre.kernel.loop (%j = %zero) {{
      %done = vyre.kernel.ge %j, %i : ui32
      vyre.kernel.if %done {{
        vyre.kernel.break %j
      }}
      %b = vyre.kernel.load %keys[%j] : ui32
      %both = vyre.kernel.call "add"(%a, %b) : (ui32, ui32) -> ui32
      %hit = vyre.kernel.eq %both, %sum : ui32
      vyre.kernel.if %hit {{
        vyre.kernel.return %i, %j
      }}
      %next = vyre.kernel.add %j, %one : ui32
      vyre.kernel.continue %next
    }}
    %total = vyre.kernel.add %count, %more : ui32
    vyre.kernel.continue %total
  }}
  vyre.kernel.return %n, %tried
}}
vyre.kernel.device_func "add"(%a: ui32, %b: ui32) -> (ui32) {{
  %sum = vyre.kernel.add %a, %b : ui32
  vyre.kernel.return %sum
}}
vyre.kernel.func "k"(%keys: {KEYS}, %first: !vyre.kernel.buffer<ui32, read_write>,
    %second: !vyre.kernel.buffer<ui32, read_write>) workgroup(32) {{
  %i = vyre.kernel.id global 0
  %x, %y = vyre.kernel.call "pair"(%keys, %i) : ({KEYS}, ui32) -> (ui32, ui32)
  vyre.kernel.store %first[%i], %x : ui32
  vyre.kernel.store %second[%i], %y : ui32
}}
"""


def pair(keys, total):
    if total == 0:
        return len(keys), 1
    pairs = [(i, j) for i in range(len(keys)) for j in range(i)]
    return next(((i, j) for i, j in pairs if keys[i] + keys[j] == total), (len(keys), len(pairs)))


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_return_leaves_every_loop_around_it(backend, opt_level):
    keys = [3, 9, 1, 14, 6]
    inputs = {"keys": np.uint32(keys), "first": np.zeros(32, "u4"), "second": np.zeros(32, "u4")}
    out = vyre.compile(parse(PAIR), backend, opt_level).run(inputs)
    assert [*zip(out["first"], out["second"], strict=True)] == [pair(keys, i) for i in range(32)]


def test_the_uniformity_report_sees_into_calls():
    assert len(vyre.analyze_uniformity(parse(PAIR)).branches) >= 3


def test_kernels_and_functions_are_symbols():
    module = parse(PAIR)
    assert isinstance(SymbolTable.lookup_symbol(module, "add"), kernel.DeviceFuncOp)
    assert isinstance(SymbolTable.lookup_symbol(module, "k"), kernel.FuncOp)
    assert SymbolTable.lookup_symbol(module, "absent") is None


def chain(links, body):
    """A kernel that calls f0, where each function's body calls the next."""
    call = 'vyre.kernel.call "f{}"(%c) : (i1) -> ()\n'.format
    functions = [
        f'vyre.kernel.device_func "f{i}"(%c: i1) {{\n{body(call(i + 1))}}}\n' for i in range(links)
    ]
    last = f'vyre.kernel.device_func "f{links}"(%c: i1) {{}}\n'
    return "".join(functions) + last + f'vyre.kernel.func "k"(%c: i1) workgroup(1) {{\n{call(0)}}}'


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (chain(2, lambda call: call.replace("f2", "f0")), "E-RECURSION"),
        (chain(1, lambda call: call.replace("(%c) : (i1)", "() : ()")), "E-CALL"),
        (chain(1, str) + 'vyre.kernel.device_func "f1"() {}', "E-DUPLICATE"),
        (chain(40, lambda call: call * 2), "V019"),
        (chain(101, lambda call: f"vyre.kernel.if %c {{\n{call}}}\n"), "V018"),
        (chain(1, lambda call: "vyre.kernel.return %c\n"), "E-INVALID-IR"),
    ],
    ids=["recursion", "types", "duplicate", "blow-up", "nesting", "results"],
)
def test_bad_calls_are_refused(text, code):
    with pytest.raises(vyre.CompileError) as caught:
        vyre.compile(parse(text), "reference")
    assert caught.value.code == code


def test_a_long_chain_of_calls_needs_no_stack():
    vyre.compile(parse(chain(1200, str)), "reference").launch(True, grid=1)


def storing(name, value):
    return f"""
    vyre.kernel.func "{name}"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(1) {{
      %i = vyre.kernel.id global 0
      %value = vyre.kernel.constant {value} : ui32
      vyre.kernel.store %out[%i], %value : ui32
    }}"""


def test_entry_chooses_among_kernels():
    module = parse(storing("one", 1) + storing("two", 2))
    for name, value in ("one", 1), ("two", 2):
        compiled = vyre.compile(module, "reference", entry=name)
        assert compiled.run({"out": np.zeros(1, "u4")})["out"].tolist() == [value]
    for entry in (None, "three"):
        with pytest.raises(vyre.CompileError, match="one of 'one', 'two'"):
            vyre.compile(module, "reference", entry=entry)
