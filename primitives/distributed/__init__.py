"""The graph primitives on several ranks, each with a share of the edges and a word for every node.

Any split of the edges will do. Edges never travel; only what a rank has learnt about nodes does.
"""
