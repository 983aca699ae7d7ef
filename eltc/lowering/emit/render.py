"""Fills the Jinja templates, which hold all MLIR and C text."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from eltc.lowering.forms.mlir import MlirModule

if TYPE_CHECKING:
    import jinja2

_TEMPLATES = Path(__file__).parents[2] / "templates"


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2  # only here: a call that the disk cache serves never pays for it

    from eltc.lowering.emit import template_cache

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # which halves the time to compile a template
        bytecode_cache=template_cache.beside(_TEMPLATES),
    )


def render(module: MlirModule) -> str:
    return "".join(_indented(render_text("module.mlir.j2", module=module)))


def render_text(template: str, **data: object) -> str:
    return _environment().get_template(template).render(data) + "\n"


def _indented(text: str) -> Iterator[str]:
    depth = 0
    for line in filter(None, map(str.strip, text.splitlines())):
        depth -= line.startswith("}")
        yield f"{'  ' * depth}{line}\n"
        depth += line.endswith("{")


@functools.cache
def _templates_digest() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_TEMPLATES.rglob("*.j2")))).digest()


def fingerprint(*data: object) -> str:
    """Identifies what is made of `data` through the templates, by the text of both."""
    return hashlib.sha256(_templates_digest() + repr(data).encode()).hexdigest()
