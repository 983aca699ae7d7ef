"""A compiled module. Each executor loads it when it first needs it."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import iree.runtime as ireert

from eltc.base.process import Cache
from eltc.runtime import launcher
from eltc.runtime.descriptor import entry_name
from eltc.runtime.shutdown import inside_iree

# Users' kernels live until the interpreter exits, and nanobind would print pages about each.
ireert._binding.disable_leak_checker()

_instance = ireert.VmInstance()
_NO_RESULTS = ireert.VmVariantList(0)


class Program:
    def __init__(self, archive: bytes, bytecode: Callable[[], bytes] | None = None):
        """Takes a .vmfb. Raises ValueError or RuntimeError for bytecode that this IREE does not take.

        With `bytecode`, which compiles that when IREE's runtime first needs it, `archive` has only the CPU's libraries.
        """
        self._archive, self._bytecode = archive, bytecode or (lambda: archive)
        self._modules: Cache[None, Any] = Cache(1)
        self._idle_contexts: Cache[Any, list[Any]] = Cache(16)  # by device; a context runs one call at a time
        self._serial_contexts: Cache[Any, Any] = Cache(16)
        self._libraries: Mapping[str, launcher.native.Library] | None = None
        if bytecode is None:
            self._module()

    def _module(self) -> Any:
        return self._modules.make(None, lambda: ireert.VmModule.copy_buffer(_instance, self._bytecode()))

    def load(self, device: Any) -> list[Any]:
        """The idle contexts on one of IREE's devices. Raises RuntimeError if it cannot load the code."""
        return self._idle_contexts.make(device, lambda: [self._new_context(device)])

    def _new_context(self, device: Any) -> Any:
        module = self._module()
        with inside_iree:
            return ireert.VmContext(_instance, [ireert.create_hal_module(_instance, device), module])

    def invoke(self, name: str, device: Any, arguments: Any) -> None:
        """Calls the `$into` form of a function in IREE's virtual machine."""
        idle = self.load(device)
        try:
            context = idle.pop()
        except IndexError:
            context = self._new_context(device)
        with inside_iree:
            context.invoke(self._module().lookup_function(entry_name(name)), arguments, _NO_RESULTS)
        idle.append(context)

    def serial_context(self, device: Any) -> Any:
        """The one context that `invoker` uses. Raises RuntimeError if the device cannot load the code."""
        return self._serial_contexts.make(device, lambda: self._new_context(device))

    def invoker(self, name: str, device: Any) -> Callable[[Any], None]:
        """A quicker `invoke`, for a caller that makes one call at a time and is `inside_iree` for it."""
        context, function = self.serial_context(device), self._module().lookup_function(entry_name(name))
        return lambda arguments: context.invoke(function, arguments, _NO_RESULTS)

    def libraries(self) -> Mapping[str, launcher.native.Library]:
        """The CPU code, loaded by the launcher, for each dispatch's name. Raises ValueError if it cannot load."""
        if self._libraries is None:
            with zipfile.ZipFile(io.BytesIO(self._archive)) as archive:
                files = [archive.read(name) for name in archive.namelist() if name.endswith(".so")]
            loaded = map(launcher.native.Library, files)
            self._libraries = {name: library for library in loaded for name in library.exports()}
        return self._libraries
