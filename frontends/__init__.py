"""Programs from outside: text IR, the wire format, and Python source."""
