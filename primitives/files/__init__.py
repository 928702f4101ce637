"""Graph files: Matrix Market, DIMACS, and edge lists with any separator, gzipped or not.

A file goes through four steps, a module each:

    text      bytes to blocks of whole lines, and lines to rows of cells
    layout    the first rows to a `Layout`: the format, where the edges start, which columns
    edges     a block to two columns of ids, as the file spells them
    ids       ids to node numbers, and back

Blocks are independent once the layout is known, so threads and ranks can share them out.
"""

from vyre.primitives.files.ids import IdTable
from vyre.primitives.files.node_list import read_nodes
from vyre.primitives.files.reader import GraphFile, read_graph

__all__ = ["GraphFile", "IdTable", "read_graph", "read_nodes"]
