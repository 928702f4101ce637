"""The codec, on blobs that Rust vyre wrote."""

import pytest

import vyre
from vyre.frontends.text import parse_text

from support import SHARED

VECTORS = SHARED / "conformance"


def _named(path):
    return str(path.relative_to(VECTORS))


@pytest.fixture(autouse=True)
def _extensions():
    vyre.register_opaque("oracle.expr")
    vyre.register_opaque("oracle.node")


@pytest.mark.parametrize("path", sorted(VECTORS.rglob("*.vir")), ids=_named)
def test_a_blob_survives_text(path):
    assert vyre.to_wire(parse_text(str(vyre.load(path)))) == path.read_bytes()


@pytest.mark.parametrize("path", sorted(VECTORS.rglob("*.vyre")), ids=_named)
def test_an_envelope_holds_its_blob(path):
    program = vyre.load(path)
    assert vyre.to_wire(program) == path.with_suffix(".vir").read_bytes()
    assert vyre.to_envelope(program) == path.read_text()


def test_the_vectors_are_there():
    assert len(list(VECTORS.rglob("*.vir"))) > 657
