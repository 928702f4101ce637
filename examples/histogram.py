"""A histogram of bytes, counted first in workgroup memory. Usage: python histogram.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre

BINS = 256


@vyre.kernel(workgroup=BINS)
def histogram(data: vyre.Buffer[vyre.u8], bins: vyre.Buffer[vyre.u32]) -> None:
    counts = vyre.workgroup_array(vyre.u32, BINS)
    for i in range(vyre.global_id(), len(data), vyre.global_size()):
        vyre.atomic_add(counts, data[i], 1)
    vyre.barrier()
    vyre.atomic_add(bins, vyre.local_id(), counts[vyre.local_id()])


def count_bytes(data: NDArray[np.uint8], backend: str) -> NDArray[np.uint32]:
    bins = np.zeros(BINS, np.uint32)
    histogram.launch(data, bins, threads=data.size // 64 + 1, backend=backend)
    return bins


if __name__ == "__main__":
    text = np.frombuffer(b"abracadabra", np.uint8)
    bins = count_bytes(text, sys.argv[1] if sys.argv[1:] else "auto")
    print({chr(byte): int(bins[byte]) for byte in np.flatnonzero(bins)})
