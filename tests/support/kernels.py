"""Small `vyre.kernel` functions, built without a front end, and the targets' own validators."""

import subprocess
import tempfile
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.interface import Interface


def buffer(element, space="read_write", count=0):
    return kernel.BufferType(kernel.Layout(kernel.ELEMENTS[element], kernel.Space(space), count))


def build(body, workgroup=64, *, subnormals=False, **types):
    """A module whose function has these arguments. `body(builder, *arguments)` fills it."""
    block = Block(arg_types=list(types.values()))
    arguments = tuple(kernel.default_argument(name, type) for name, type in types.items())
    builder = kernel.Builder(InsertPoint.at_end(block), folds=False)
    body(builder, *block.args)
    builder.insert(kernel.ReturnOp())
    interface = Interface("test", (workgroup, 1, 1), arguments)
    return ModuleOp([kernel.FuncOp(interface, block, subnormals=subnormals)])


def assemble_ptx(text, sm=90):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ptx")
        source.write_text(text)
        command = ["ptxas", f"-arch=sm_{sm}", "-O0", source, "-o", Path(folder, "kernel.cubin")]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
