"""Making `vyre.program` from Python objects. The translator of Python source is built on this."""
