"""The two dialects, their types, the operator table, and diagnostics."""
