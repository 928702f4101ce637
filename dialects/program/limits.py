"""The limits on a program. The validator enforces them, and the front ends stop early at them."""

MAX_STATEMENTS = 100_000
MAX_NESTING = 64
"""Of statements, of calls and of data types."""
MAX_TOTAL_NESTING = 100
"""Once calls are inlined: what Python's stack and the shader compilers still take."""
MAX_INLINED_OPS = 1_000_000
MAX_EXPRESSION_DEPTH = 128
"""Of an expression in Python source. A chain of SSA values may have any length."""
MAX_SOURCE_BYTES = 64 << 20
"""Of text IR or of Python."""
