"""`eltc.compile`. An install with only the runtime can import it, and gets a clear error from it."""

from __future__ import annotations

import os

from eltc.api.exports import Export
from eltc.api.module import Module
from eltc.base.errors import needs_compiler


def compile(*exports: Export, target: str | os.PathLike[str] = "cpu") -> Module:
    """Compiles exports into one module: a mapping from name to function, with `.save(path)`."""
    with needs_compiler():
        from eltc.api.building import build
        from eltc.backends import targets

    resolved, device_index = targets.resolve(target)
    return Module(build(exports, resolved), device_index)
