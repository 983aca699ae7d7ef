"""Keeps compiled templates in `__pycache__`, as Python does its modules. Compiling them takes as long as a kernel."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket


class _Cache(jinja2.FileSystemBytecodeCache):
    """Any failure is a miss."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(Exception):  # unpickling a damaged file can raise anything
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with contextlib.suppress(OSError):
                Path(self.directory).mkdir(parents=True, exist_ok=True)
                super().dump_bytecode(bucket)


def beside(templates: Path) -> jinja2.BytecodeCache:
    """The cache for a folder of templates. Jinja checks each entry against its template's text."""
    folder = Path(importlib.util.cache_from_source(templates / "template.py")).parent
    return _Cache(str(folder), f"%s.{sys.implementation.cache_tag}.jinja-{jinja2.__version__}")
