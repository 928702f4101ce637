"""`vyre-fuzz`: random programs with one right answer, run every way that the compiler offers."""
