"""A sum, by subgroups and then by workgroups. Usage: python reduction.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre

THREADS = 256


@vyre.kernel(workgroup=THREADS)
def reduction(data: vyre.Buffer[vyre.i32], result: vyre.Buffer[vyre.i32]) -> None:
    sums = vyre.workgroup_array(vyre.i32, THREADS // vyre.subgroup_size())
    total = 0
    for i in range(vyre.global_id(), len(data), vyre.global_size()):
        total += data[i]
    total = vyre.subgroup_sum(total)
    if vyre.subgroup_lane() == 0:
        sums[vyre.local_id() // vyre.subgroup_size()] = total
    vyre.barrier()
    if vyre.local_id() == 0:
        vyre.atomic_add(result, 0, sum(sums))


def sum_of(data: NDArray[np.int32], backend: str) -> int:
    result = np.zeros(1, np.int32)
    reduction.launch(data, result, threads=data.size // 16 + 1, backend=backend)
    return int(result[0])


if __name__ == "__main__":
    print(sum_of(np.arange(10_001, dtype=np.int32), sys.argv[1] if sys.argv[1:] else "auto"))
