"""Graph files: edge lists with any separator, Parquet, Matrix Market, DIMACS and METIS.

`text` cuts a file into blocks of lines. `layout`, `table` and `names` find a `Layout` in the first
block. `edges` and `metis` parse each block to two columns of ids, which `ids` numbers.
"""

from vyre.primitives.files.ids import IdTable
from vyre.primitives.files.node_list import read_nodes
from vyre.primitives.files.reader import GraphFile, read_graph

__all__ = ["GraphFile", "IdTable", "read_graph", "read_nodes"]
