"""Making `vyre.program` from Python objects. The translator of Python source is built on this."""

from vyre.frontends.builder import arithmetic  # noqa: F401  It gives `Value` its operators.
