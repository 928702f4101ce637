"""Which inputs of a program reach a dangerous call, and how. Usage: python taint.py [BACKEND]"""

import sys
from itertools import pairwise

import numpy as np

from vyre.primitives import DisjointSet, Graph

# form = request.form; fields = form; name = fields["name"]; run_sql(query := "…" + name)
# render(safe := escape(name))
# options = config; config["tool"] = argv[1]; shell(tool := options["tool"])
ALIASES = [("form", "fields"), ("config", "options")]
FLOWS = [
    *(("request", "form"), ("fields", "name"), ("name", "query"), ("query", "run_sql")),
    *(("safe", "render"), ("argv", "config"), ("options", "tool"), ("tool", "shell")),
]
SOURCES, SINKS = ["request", "argv"], ["run_sql", "render", "shell"]


def findings(backend: str) -> list[str]:
    names = sorted({name for pair in (*ALIASES, *FLOWS) for name in pair})
    number = np.vectorize({name: k for k, name in enumerate(names)}.get)

    # Variables that may name one object are one node, which is the least of them.
    sets = DisjointSet(len(names), backend=backend)
    sets.merge(*number(ALIASES).T)
    node = sets.find(range(len(names)))

    graph = Graph.from_edges(*node[number(FLOWS)].T, len(names), backend=backend)
    is_sink = np.isin(range(len(names)), node[number(SINKS)])
    rows = graph.multi_source_bfs(is_sink, node[number(SOURCES)], max_depth=100)
    offsets, nodes = graph.paths(rows)

    labels = [" = ".join(np.compress(node == least, names)) for least in nodes]
    return sorted(" -> ".join(labels[a:b]) for a, b in pairwise(offsets))


if __name__ == "__main__":
    print(*findings(sys.argv[1] if sys.argv[1:] else "auto"), sep="\n")
