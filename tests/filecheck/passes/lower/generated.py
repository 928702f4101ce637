"""Validates programs that are too large to write out, or that call registered functions."""

from xdsl.context import Context

import vyre
from vyre.frontends.text import parse_text
from vyre.passes.lower.lower import ValidatePass


def kernel(*lines):
    return "\n".join(["vyre.program.kernel workgroup(1) {", *lines, "}"])


def doubling(k):
    body = f'vyre.program.call "f{k - 1}"() -> 0\n' * 2 if k else "vyre.program.fence grid"
    return f'vyre.program.function "f{k}"() {{ {body} }}\n'


ONE = "%x0 = vyre.program.literal 1 : u32"
PROGRAMS = [
    kernel("vyre.program.block {" * 66, "}" * 66),
    kernel(ONE, *(f"%x{k + 1} = vyre.program.apply not(%x{k})" for k in range(1000))),
    "".join(map(doubling, range(60))) + kernel('vyre.program.call "f59"() -> 0'),
    kernel(ONE, '%a = vyre.program.call "opaque"(%x0)', '%b = vyre.program.call "float"(%x0)'),
]

for name, element in {"opaque": "tensor", "float": "f32"}.items():
    text = kernel(
        f'vyre.program.buffer "x" read_only : {element}',
        'vyre.program.buffer "y" read_write binding 1 count 2 output : u32',
        ONE,
        'vyre.program.store "y"[%x0], %x0',
    )
    vyre.register_function(name, parse_text(text, name=name))

for text in PROGRAMS:
    try:
        ValidatePass().apply(Context(), parse_text(text, name="generated"))
    except vyre.CompileError as error:
        print(error)
    else:
        print("a valid program")
