"""One kernel on its way through the compiler, and then launched. Usage: python tour.py [BACKEND]"""

import sys

import numpy as np

import vyre


@vyre.kernel(workgroup=256)
def clamp(data: vyre.Buffer[vyre.u32], limit: vyre.u32) -> None:
    i = vyre.global_id()
    if data[i] > limit:
        data[i] = limit


if __name__ == "__main__":
    print("== As IR", vyre.compile(clamp.program, "reference", opt_level=0).text, sep="\n")
    print("== Where its threads diverge", vyre.analyze_uniformity(clamp.program), sep="\n")

    backend = sys.argv[1] if sys.argv[1:] else "auto"
    compiled, data = clamp.compile(backend), np.arange(8, dtype=np.uint32)
    compiled.launch(data, 5)
    print(f"== On {compiled.device.backend} ({compiled.device.name})", data, sep="\n")
