"""Tiles: arrays of one or two axes that the threads of a workgroup hold together."""

from vyre.frontends.builder.tile_values import Tile, dot
from vyre.frontends.builder.tiles import arange, full, load, maximum, minimum, store, where, zeros

__all__ = ["Tile", "arange", "dot", "full", "load", "maximum", "minimum", "store", "where", "zeros"]
