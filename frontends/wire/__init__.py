"""The binary wire format of Rust vyre, and its text envelope.

One description serves both directions: `codecs` has the primitive encodings, `forms` the data
types, `layouts` the statements and expressions, and `declarations` the kernel and its buffers.
"""

from vyre.frontends.wire.envelope import from_envelope, to_envelope
from vyre.frontends.wire.reader import from_wire
from vyre.frontends.wire.writer import fingerprint, to_wire

__all__ = ["fingerprint", "from_envelope", "from_wire", "to_envelope", "to_wire"]
