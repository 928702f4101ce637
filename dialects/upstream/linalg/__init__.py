"""`linalg`: every named op that abbreviates a `linalg.generic`, and `softmax`."""

from vyre.dialects.upstream.linalg.ops import DIALECT as DIALECT
