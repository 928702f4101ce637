"""From tile ops to the code of one thread. `rewrite.py` walks the function, and calls the rest."""
