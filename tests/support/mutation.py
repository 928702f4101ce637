"""Seeded damage to small inputs of each reader, and what must hold of whatever they accept.

`python tests/support/mutation.py COUNT [READER...]` runs more mutations than the tests do.
"""

import random
import re
import sys
from collections import defaultdict
from functools import cache, partial
from io import StringIO
from pathlib import Path

from blake3 import blake3
from xdsl.printer import Printer

import vyre
from vyre.dialects.verifier import verify
from vyre.frontends.text import parse_text

DIALECT_TESTS = Path(__file__).parents[1] / "filecheck" / "dialects"
_TOKEN = re.compile(r'"[^"\n]*"|[%#!^@]?[\w.]+|->|\n|\S')
_ODDITIES = (
    '0 1 2 255 256 -1 4294967296 18446744073709551616 0x80000000 1.5 1.0e999 true "" "\\FF" " ^0'
    " ^bb0: %0 %x#1 %x:2 %x_1_2 { } ( ) [ ] < > : , = -> é ² \0 i0 i999999999999 index none"
    ' loc(unknown) loc("f":0:0) {a} {a=1} attributes #vyre.text !vyre.program.expr builtin.module'
    " tensor<2xi1> ^bb0(%y:!vyre.program.expr):"
)
_ODD_TOKENS = _ODDITIES.split()


def sealed(blob):
    """The blob with the digest of its body, so that a reader gets that far."""
    return blob[:8] + blake3(blob[40:]).digest() + blob[40:] if len(blob) >= 40 else blob


def small_texts():
    """Each op of the round-trip tests, in a module with only the lines that it needs."""
    for name in ("program-ops", "kernel-ops", "wire-ops"):
        module = vyre.load(DIALECT_TESTS / f"{name}.mlir")
        for position, _ in enumerate(module.walk()):
            small = module.clone()
            _keep_only(small, list(small.walk())[position])
            yield small


def _keep_only(module, kept):
    for op in list(module.walk(reverse=True, region_first=True)):
        related = op.is_ancestor(kept) or kept.is_ancestor(op)
        ends = op.name.startswith("vyre.kernel") and op.next_op is None and op.parent_op().parent
        needed = ends or op.name.endswith(".condition") or any(r.first_use for r in op.results)
        if not (related or needed):
            op.detach()
            op.erase()


def text_seeds():
    seeds = []
    for module in small_texts():
        for generic in (False, True):
            Printer(stream := StringIO(), print_generic_format=generic).print_op(module)
            seeds.append(_TOKEN.findall(stream.getvalue()))
    return [seed for seed in seeds if len(seed) < 250]


@cache
def blob_seeds():
    vyre.register_opaque("kind")
    seeds = []
    for module in small_texts():
        try:
            seeds.append(vyre.to_wire(module))
        except vyre.CompileError:
            continue
    return seeds


def _mutated(items, rng, odd):
    items = list(items)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at, other = (rng.randrange(len(items) + 1) for _ in range(2))
        span = rng.choice((1, 1, 1, 2, 4, 12))
        match rng.randrange(12):
            case 0:
                del items[at:]
            case 1 | 2:
                del items[at : at + span]
            case 3:
                items[at:at] = items[other : other + span]
            case 4:
                items[at:at] = [odd()]
            case 5 | 6:
                items[at : at + span] = items[other : other + span]
            case _:
                items[at : at + 1] = [odd()]
    return items


def _check_accepted(module):
    """An accepted module prints as text that reads back, and encodes to a blob that does."""
    text = str(module)
    try:
        verify(again := parse_text(text))
        assert str(again) == text
        try:
            blob = vyre.to_wire(again)
        except vyre.CompileError:
            return None
        assert vyre.to_wire(vyre.from_wire(blob)) == blob
    except vyre.VyreError as error:
        raise AssertionError(f"our own output is refused:\n{error}\n{text}") from None
    return blob


def _blobs(rng):
    seeds = blob_seeds()
    odd = partial(rng.choice, [*range(256), *[*range(24), 0x80, 0xFF] * 20])
    while True:
        yield sealed(bytes(_mutated(rng.choice(seeds), rng, odd)))


def _envelopes(rng):
    seeds = [vyre.to_envelope(vyre.from_wire(blob)) for blob in blob_seeds()]
    while True:
        yield "".join(_mutated(rng.choice(seeds), rng, lambda: rng.choice("09afAFg +\r\n\0é²")))


@cache
def _kind_of(token):
    if token[0].isalpha():
        is_type = re.fullmatch(r"[suif]+[0-9]+", token)
        return token.rpartition(".")[0] or ("type" if is_type else "keyword")
    return "number" if token[0].isdigit() else token[0]


def _texts(rng):
    """Half are damaged anywhere; half get tokens of the same kind, and so reach the verifiers."""
    seeds, kinds = text_seeds(), defaultdict(list)
    vocabulary = sorted({token for seed in seeds for token in seed})
    for token in vocabulary + _ODD_TOKENS:
        kinds[_kind_of(token)].append(token)
    while True:
        tokens = list(rng.choice(seeds))
        if rng.random() < 0.5:
            pool = rng.choice((_ODD_TOKENS, vocabulary, tokens))
            yield " ".join(_mutated(tokens, rng, partial(rng.choice, pool)))
            continue
        words = [at for at, token in enumerate(tokens) if len(kinds[_kind_of(token)]) > 1]
        for at in rng.choices(words[1:] or words, k=rng.choice((1, 1, 2))):
            own = [token for token in tokens if _kind_of(token) == _kind_of(tokens[at])]
            tokens[at] = rng.choice(rng.choice((own, kinds[_kind_of(tokens[at])])))
        yield " ".join(tokens)


def _read_text(text):
    verify(module := parse_text(text))
    return module


READERS = {
    "blob": (_blobs, vyre.from_wire),
    "envelope": (_envelopes, vyre.from_envelope),
    "text": (_texts, _read_text),
}


def outcomes(reader, count, seed=0):
    """For each mutated input: the input, and `None`, a clean refusal, or any other exception."""
    inputs, read = READERS[reader]
    for _, damaged in zip(range(count), inputs(random.Random(seed)), strict=False):
        try:
            blob = _check_accepted(read(damaged))
            assert reader == "text" or blob is not None, "what decodes must encode"
        except Exception as error:
            yield damaged, error
        else:
            yield damaged, None


def is_clean(error):
    placed = isinstance(error, vyre.VyreError) and error.diagnostics[0].place is not None
    return error is None or (placed and "\nFix: " in str(error))


if __name__ == "__main__":
    faults = 0
    for reader in sys.argv[2:] or READERS:
        accepted = 0
        for damaged, error in outcomes(reader, int(sys.argv[1]), seed=1):
            accepted += error is None
            if not is_clean(error):
                faults += 1
                print(f"{reader}: {type(error).__name__}: {error}\n{damaged!r}\n", flush=True)
        print(f"{reader}: {accepted} of {sys.argv[1]} accepted; {faults} faults so far")
    sys.exit(faults > 0)
