"""A compiled module, loaded into IREE's virtual machine once for each device that runs it."""

from __future__ import annotations

from typing import Any

import iree.runtime as ireert

from eltc.base.process import Cache
from eltc.runtime.descriptor import entry_name

# Users' kernels live until the interpreter exits, and nanobind would print pages about each.
ireert._binding.disable_leak_checker()
_instance = ireert.VmInstance()


class Program:
    def __init__(self, bytecode: bytes):
        """Raises ValueError or RuntimeError for bytecode that this IREE does not take."""
        self._module = ireert.VmModule.copy_buffer(_instance, bytecode)
        self._contexts: Cache[Any, Any] = Cache(16)

    def context(self, device: Any) -> Any:
        """Raises RuntimeError if the device cannot load the code."""
        return self._contexts.make(
            device,
            lambda: ireert.VmContext(_instance, [ireert.create_hal_module(_instance, device), self._module]),
        )

    def entry(self, name: str, device: Any) -> tuple[Any, Any]:
        """A context's `invoke`, and the function to give it."""
        return self.context(device).invoke, self._module.lookup_function(entry_name(name))
