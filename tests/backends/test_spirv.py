"""The SPIR-V text is valid, and our assembler agrees with Khronos's."""

import re
import subprocess

import pytest

import vyre
from vyre.backends.spirv.assembler import OPCODES, assemble
from vyre.backends.spirv.convert import ConvertToSpirvPass
from vyre.backends.spirv.spellings import FLAGGED_SPELLINGS, SPELLINGS
from vyre.common.errors import SourceLocation
from vyre.dialects import kernel
from vyre.dialects.base import location_of
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import BOOL, SCALARS

from support.shaders import SUBGROUPS, converted, module

MEMORY = """
    %tile = k.alloc "tile" : !k.buffer<ui32, workgroup, 4>
    %x = k.load acquire %out[%i] : ui32
    k.fence grid
    k.fence subgroup
    k.store release %tile[%i], %x : ui32
    %agreed = k.uniform_load %tile : !k.buffer<ui32, workgroup, 4>
    %old = k.compare_exchange %out[%agreed], %x, %c7 : ui32
    %signed = k.to_i32 %old : ui32
    %r = k.loop (%y = %signed) {
      %yes = k.eq %y, %signed : si32
      %none = k.if %yes -> (ui32) { k.return } else { k.break %y }
      k.store %out[%none], %none : ui32
      k.continue %y
    }
"""
MEMORY += "".join(
    f"%u{update} = k.atomic {update} %out[%i], %x : ui32\n"
    f"%s{update} = k.atomic {update} %ints[%i], %r : si32\n"
    for update in kernel.Update
    if update != "add_float"
)
MEMORY += "".join(
    f"%ur{name} = k.subgroup_reduce all_threads {name} %x : ui32\n"
    f"%sr{name} = k.subgroup_reduce all_threads {name} %r : si32\n"
    f"k.store %ints[%ur{name}], %sr{name} : si32\n"
    for name in ("add", "min", "max", "and", "or", "xor")
)

WITH_MODES = ConvertToSpirvPass(
    subgroups=True,
    rounding_mode_rte=(32, 64),
    denorm_preserve=(64,),
    signed_zero_inf_nan_preserve=(32, 64),
    maximal_reconvergence=True,
)


def every_spelling():
    """Text that is printed as it stands, with each spelling on arguments and on constants."""
    lines = ["%ki1 = k.constant true", "%no = k.constant false"]
    lines += [f"%k{s.type} = k.constant 0x80000005 : {s.type}" for s in SCALARS if s.is_float]
    lines += [f"%k{s.type} = k.constant {s.lowest + 5} : {s.type}" for s in SCALARS if s.is_integer]
    for n, (name, scalar) in enumerate([*SPELLINGS, *FLAGGED_SPELLINGS]):
        first, *others = OPERATORS[name].operand_types(scalar)
        operands = ", ".join([f"%{first.type}", *(f"%k{other.type}" for other in others)])
        lines.append(f"%r{n} = k.{name} native {operands} : {scalar.type}")
    lines.append(f"%neither = k.or %no, %ki1 : {BOOL.type}")
    program = module("\n".join(lines), ", ".join(f"%{s.type}: {s.type}" for s in SCALARS))
    (function,) = kernel.functions_of(program)
    function.body.erase_op(function.body.first_op)
    return WITH_MODES.print(function)


@pytest.fixture(scope="module")
def texts():
    buffers = "%out: !k.buffer<ui32, read_write>, %ints: !k.buffer<si32, read_write>"
    programs = module(MEMORY, buffers, "32"), module(SUBGROUPS, workgroup="32"), module("", "")
    programs[1].location = location_of(SourceLocation("kernel.py", 3, 1))
    conversion = ConvertToSpirvPass(subgroups=True, reductions=True, debuginfo=True)
    return [every_spelling(), *(converted(p, conversion).text.data for p in programs)]


def tool(*command, data):
    done = subprocess.run([*command, "-"], input=data, capture_output=True, check=False)
    assert not done.returncode, done.stderr.decode()
    return done.stdout


def test_our_binary_is_that_of_spirv_as_and_is_valid(texts):
    for text in texts:
        theirs = tool("spirv-as", "--target-env", "vulkan1.2", "-o", "-", data=text.encode())
        ours = assemble(text)
        # The third word names the tool.
        assert ours[:8] + ours[12:] == theirs[:8] + theirs[12:]
        tool("spirv-val", "--target-env", "vulkan1.2", data=ours)
        tool("spirv-val", data=tool("spirv-as", "-o", "-", data=text.encode()))


@pytest.fixture(scope="module")
def reconverging():
    return converted(module(SUBGROUPS, workgroup="32"), WITH_MODES).text.data


def test_that_comparison_covers_every_opcode(texts, reconverging):
    tokens = {token for text in (*texts, reconverging) for token in text.split()}
    assert {f"Op{name}" for name in OPCODES} - tokens == set()


def modes(text):
    return re.findall(r"^OpExecutionMode %main (?!LocalSize)(.*)", text, re.MULTILINE)


def test_a_module_asks_for_the_modes_that_it_needs_and_the_device_has(texts):
    assert modes(texts[0]) == [
        *("RoundingModeRTE 32", "RoundingModeRTE 64", "DenormPreserve 64"),
        *("SignedZeroInfNanPreserve 32", "SignedZeroInfNanPreserve 64"),
    ]
    square = "%x = k.load %out[%i] : f32 %y = k.mul %x, %x : f32 k.store %out[%i], %y : f32"
    for conversion, wanted in [
        (WITH_MODES, ["RoundingModeRTE 32", "SignedZeroInfNanPreserve 32"]),
        (ConvertToSpirvPass(), []),
    ]:
        program = module(square, "%out: !k.buffer<f32, read_write>")
        assert modes(converted(program, conversion).text.data) == wanted
    assert modes(converted(module(""), WITH_MODES).text.data) == []


def test_native_subgroups_ask_for_maximal_reconvergence(reconverging):
    text = reconverging
    assert modes(text) == ["MaximallyReconvergesKHR"]
    assert 'OpExtension "SPV_KHR_maximal_reconvergence"' in text
    # Tools from before 2024 know the instructions, and take the mode only as a number.
    numbered = text.replace("MaximallyReconvergesKHR", "!6023").encode()
    theirs = tool("spirv-as", "--target-env", "vulkan1.2", "-o", "-", data=numbered)
    assert assemble(text)[12:] == theirs[12:]


def test_foreign_assembly_is_refused_with_its_line():
    with pytest.raises(vyre.CompileError, match=r"line 2 .*OpKill"):
        assemble("OpCapability Shader\nOpKill")


def test_no_two_buffers_share_a_type():
    buffers = "%in: !k.buffer<ui32, read>, %out: !k.buffer<ui32, read_write>"
    text = converted(module("", buffers), ConvertToSpirvPass()).text.data
    assert "OpDecorate %buffer1 NonWritable" in text
    assert len(set(re.findall(r"%buffer\d = OpVariable (\S+)", text))) == 2
