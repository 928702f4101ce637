"""From LLVM IR to machine code in this process, through llvmlite.

The IR arrives vectorised and optimised, so LLVM runs only a few clean-up passes before its code
generator. Object code is cached on disk under the text, the processor and LLVM's version.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterable
from itertools import count
from typing import Any

from blake3 import blake3

from vyre.backends.interrupts import uninterrupted
from vyre.common import disk_cache
from vyre.common.errors import DeviceError

_PASSES = ("sroa", "instruction_combine", "simplify_cfg")
"""Not `new_gvn`, which fails to converge on some loops, and then aborts the process."""
_VECTOR_BITS = {"avx512f": 512, "avx2": 256}
"""The features that make registers wider than the 128 bits that every 64-bit processor has."""
_TUNING = {"avx2": "+fast-gather"}
"""Without this, LLVM gathers with a branch for each lane, which is longer and no faster."""


class Jit:
    """The compiler and linker for the host. Loaded code lives as long as what `link` gives."""

    def __init__(self) -> None:
        try:
            import llvmlite.binding as llvm

            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            llvm.check_jit_execution()
        except (ImportError, OSError) as error:
            raise DeviceError(
                f"the backend cpu has no device: {error}",
                code="E-NO-DEVICE",
                fix="install llvmlite, allow executable memory, or choose another backend.",
            ) from None
        features = llvm.get_host_cpu_features()
        self.processor: str = llvm.get_host_cpu_name()
        self.vector_bits = next((n for name, n in _VECTOR_BITS.items() if features.get(name)), 128)
        tuning = [text for name, text in _TUNING.items() if features.get(name)]
        flags = ",".join(filter(None, [features.flatten(), *tuning]))
        target = llvm.Target.from_triple(triple := llvm.get_process_triple())
        self._machine = target.create_target_machine(
            self.processor, flags, opt=2, reloc="pic", codemodel="small", jit=True
        )
        self._identity = repr((llvm.llvm_version_info, triple, self.processor, flags, _PASSES))
        # JITLink keeps an object's sections together, as the small code model needs.
        self._llvm, self._linker = llvm, llvm.create_lljit_compiler(use_jit_link=True)
        self._names, self._lock = count(), threading.RLock()
        keep_for_ever(self)
        if hasattr(os, "register_at_fork"):  # A child must not find LLVM in the midst of a call.
            hold, free = self._lock.acquire, self._lock.release
            os.register_at_fork(before=hold, after_in_parent=free, after_in_child=free)

    def _optimized(self, text: str) -> Any:
        llvm = self._llvm
        try:
            module = llvm.parse_assembly(text, llvm.create_context())
            module.verify()
        except RuntimeError as error:
            raise DeviceError(
                f"LLVM refuses the kernel: {str(error).strip()[:400]}",
                code="E-DEVICE",
                fix="compile it from its program again, or use another backend.",
            ) from None
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        manager = llvm.create_new_module_pass_manager()
        for name in _PASSES:
            getattr(manager, f"add_{name}_pass")()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        manager.run(module, llvm.create_pass_builder(self._machine, options))
        return module

    @uninterrupted
    def compile(self, text: str, *, cache: bool) -> bytes:
        key = blake3((self._identity + text).encode()).hexdigest()
        if cache and (known := disk_cache.fetch(key)) is not None:
            return known
        with self._lock:
            code: bytes = self._machine.emit_object(self._optimized(text))
        if cache:
            disk_cache.publish(key, code)
        return code

    @uninterrupted
    def link(self, code: bytes, exports: Iterable[str]) -> Any:
        """Load object code. The result gives each export's address by its name."""
        builder = self._llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        with self._lock:
            return builder.link(self._linker, f"library{next(self._names)}")


def keep_for_ever(thing: object) -> None:
    """Leak a reference to something that a native thread may use while the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
