"""Python kernels: the decorator, and how a call becomes a specialisation and flat arguments."""
