"""The sanitizer on the conformance vectors: it reports the races that they have, and no other."""

import json

import pytest

import vyre

from support import SHARED

VECTORS = sorted(
    path
    for folder in ("catalog", "graph")
    for path in (SHARED / "conformance" / folder).glob("*.json")
)
RACES = {
    # Every source appends to the same queue.
    "bfs_four_sources": "queue",
    # Every workgroup reads the word, clears the bit and writes it back.
    "primitives.bitset.clear_bit": "target",
    # Every lane writes `next[0]`, and lane 0 reads it with no barrier between.
    "primitives.fixpoint.persistent_fixpoint": "next",
    # The frontier is read plainly while other workgroups set its bits.
    "primitives.graph.csr_forward_or_changed": "frontier",
    # One lane resets the flag while the others may still be testing it.
    "primitives.math.scallop_join_wide": "changed",
    # Likewise.
    "primitives.math.sinkhorn_iterate": "c",
}


@pytest.mark.filterwarnings("ignore::vyre.VyreWarning")
@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_only_the_known_races_are_reported(path):
    vector, raced = json.loads(path.read_text()), None
    kernel = vyre.compile(vyre.load(path.with_suffix(".vir")), "reference", sanitize=True)
    for case in vector["cases"]:
        inputs = {name: bytes.fromhex(data) for name, data in case["inputs"].items()}
        try:
            kernel.run(inputs, grid=tuple(vector["grid"]))
        except vyre.RaceError as race:
            raced = race.buffer
        except vyre.TrapError as trap:
            assert trap.tag == case["trap"]
    assert raced == RACES.get(path.stem)
