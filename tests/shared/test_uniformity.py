"""Over the vectors of Rust vyre, no branch that is called Uniform ever diverges."""

import contextlib
import json
from collections import Counter

import pytest

import vyre
from vyre.dialects import kernel
from vyre.passes.analysis.uniformity import graph

from support import SHARED
from support.soundness import is_sound, observe

FOLDER = SHARED / "conformance"
VECTORS = sorted(
    path for name in ("catalog", "operators", "graph") for path in (FOLDER / name).glob("*.json")
)


def observe_vector(path):
    vector, program = json.loads(path.read_text()), vyre.load(path.with_suffix(".vir"))

    def launch(compiled):
        for case in vector["cases"]:
            inputs = {name: bytes.fromhex(data) for name, data in case["inputs"].items()}
            with contextlib.suppress(vyre.TrapError):
                compiled.run(inputs, grid=tuple(vector["grid"]))

    return observe(program, launch)


@pytest.mark.parametrize("share", range(4))
def test_no_uniform_branch_diverges(share):
    observed = {path.stem: observe_vector(path) for path in VECTORS[share::4]}
    assert [name for name, found in observed.items() if not is_sound(found)] == []
    seen = Counter(pair for found in observed.values() for pair in found)
    assert seen[vyre.Verdict.UNIFORM, False] and seen[vyre.Verdict.DIVERGENT, True]


def test_a_planted_unsound_rule_is_caught(monkeypatch):
    sound, planted = graph._rule_for, {kernel.LoadOp: graph.Graph._define}
    monkeypatch.setattr(graph, "_rule_for", lambda kind: planted.get(kind) or sound(kind))
    assert not all(is_sound(observe_vector(path)) for path in VECTORS)
