"""How a GPU would serve one access: in sectors of storage, or in passes over workgroup memory.

Each function takes, for every thread that reaches memory, its number among whole subgroups
(`Batch.padded_id`, rising) and the address of its first byte. Buffers start at address 0.
"""

from __future__ import annotations

import numpy as np

from vyre.backends.reference.threads import run_starts
from vyre.dialects.scalars import SUBGROUP_SIZE, Array

_SECTOR_BYTES = 32
_BANK_BYTES, _PASS_BYTES = 4, 128
_ADDRESS_BITS = 32
"""Enough for a sector or a word, as an index is a u32 and no element is wider than 8 bytes."""


def count_sectors(threads: Array, addresses: Array) -> int:
    """The distinct sectors of each subgroup. An access is aligned, so it lies in one sector."""
    return len(_distinct(threads // SUBGROUP_SIZE, addresses // _SECTOR_BYTES))


def count_bank_conflicts(threads: Array, addresses: Array, access_bytes: int) -> int:
    """The passes beyond the first that each request needs.

    A pass gives one word from each of 32 banks, to any number of threads. A request is a whole
    subgroup, or a half or a quarter of one where each thread takes 8 or 16 bytes.
    """
    word_bytes = max(access_bytes, _BANK_BYTES)
    banks = _PASS_BYTES // word_bytes
    words = _distinct(threads // banks, addresses // word_bytes)
    request = run_starts(words >> _ADDRESS_BITS).cumsum() - 1
    requests = int(request[-1]) + 1
    by_bank = np.bincount(request * banks + words % banks, minlength=requests * banks)
    return int(by_bank.reshape(requests, banks).max(axis=1).sum()) - requests


def _distinct(groups: Array, items: Array) -> Array:
    """Each pair of a group and an item once, in order, with the group in the high bits."""
    pairs = np.sort(groups << _ADDRESS_BITS | items)
    distinct: Array = pairs[run_starts(pairs)]
    return distinct
