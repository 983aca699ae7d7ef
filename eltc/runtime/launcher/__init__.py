"""The C launcher, which makes a warm call on the CPU without Python or IREE's virtual machine.

It is optional: hatch_build.py builds it where there is a C compiler. `_native.pyi` documents it.
"""

from __future__ import annotations

import types
from pathlib import Path
from typing import TYPE_CHECKING, Any


def _why_import_failed(error: ImportError) -> str:
    if Path(__file__).with_name("_native.abi3.so").exists():
        return f"the launcher does not load: {error}"
    record = Path(__file__).with_name("not_built.txt")
    if not record.exists():
        return "the launcher is not built; install eltc with pip"
    return f"the launcher was not built when eltc was installed: {record.read_text('utf-8').splitlines()[0]}"


class _CallsInPython:
    """Stands in for the launcher's `WarmCallable`, and remembers nothing."""

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._call_in_python(args, kwargs)

    def _set_guards(self, guards: object) -> None:
        pass


WHY_UNAVAILABLE: str | None = None
try:
    from eltc.runtime.launcher import _native as native
except ImportError as error:
    WHY_UNAVAILABLE = _why_import_failed(error)
    if not TYPE_CHECKING:
        native = types.SimpleNamespace(WarmCallable=_CallsInPython, set_tracing=lambda active: None)

WarmCallable = native.WarmCallable
set_tracing = native.set_tracing

__all__ = ["WHY_UNAVAILABLE", "WarmCallable", "native", "set_tracing"]
