"""`linalg`: every named op that is a `linalg.generic` in short, and `softmax`."""

from vyre.dialects.upstream.linalg.ops import DIALECT as DIALECT
