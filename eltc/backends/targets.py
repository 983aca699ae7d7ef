"""Targets: TOML files that say what a CPU or a Vulkan device can do."""

from __future__ import annotations

import functools
import os
import pkgutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from eltc.backends.cpu.target import Cpu
from eltc.backends.vulkan.target import Vulkan
from eltc.base.errors import TargetError
from eltc.base.target_names import split_target
from eltc.lowering.backend import Backend

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
_FOLDER = _PACKAGE / "target_files" if (_PACKAGE / "target_files").is_dir() else _PACKAGE.parent / "targets"
_FORMAT = 1
_MAX_FILE_BYTES = 1 << 16
# Each takes a target's name and its table. A new back end adds its class here, and its table to `Target`.
# They are imported when first used, since importing one takes a tenth of a first call.
_BACKENDS = {"cpu": "eltc.backends.cpu.backend:CpuBackend", "vulkan": "eltc.backends.vulkan.backend:VulkanBackend"}


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    format: int = _FORMAT
    description: str = ""
    cpu: Cpu | None = None
    vulkan: Vulkan | None = None

    @property
    def tables(self) -> dict[str, Any]:
        """Those of its tables that it has, by the kind of their back end. A valid target has one."""
        return {kind: table for kind in _BACKENDS if (table := getattr(self, kind)) is not None}

    @property
    def backend(self) -> Backend:
        ((kind, table),) = self.tables.items()
        backend: Backend = pkgutil.resolve_name(_BACKENDS[kind])(self.name, table)
        return backend

    def to_data(self) -> dict[str, Any]:
        return {"format": _FORMAT, **msgspec.json.decode(msgspec.json.encode(self))}


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def resolve(spec: str | os.PathLike[str]) -> tuple[Target, int | None]:
    """The target with this name or at this path, and the device in a name such as "vulkan:1"."""
    if not isinstance(spec, str | os.PathLike):
        raise TargetError(f"target is {spec!r}; accepted: a name or the path of a TOML file")
    text, index = split_target(os.fspath(spec))
    target = _shipped(text)
    if target is None:
        if not text.lower().endswith(".toml") and not os.path.isfile(text):  # noqa: PTH113, which never raises
            raise TargetError(f"unknown target {text!r}; accepted: {', '.join(names())}, or the path of a TOML file")
        target = _read(Path(text))
    if index is not None and target.vulkan is None:
        raise TargetError(f"target {spec}: only a Vulkan target takes a device number")
    return target, index


@functools.lru_cache(maxsize=64)
def _shipped(name: str) -> Target | None:
    return _read(_FOLDER / f"{name}.toml") if name in names() else None


def _read(path: Path) -> Target:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise TargetError(f"target file {path} is larger than the limit of {_MAX_FILE_BYTES} bytes")
        table = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise TargetError(f"target file {path} is not UTF-8 text; save it in that encoding") from None
    except (OSError, ValueError, RecursionError) as error:
        raise TargetError(f"target file {path}: {getattr(error, 'strerror', None) or error}") from None
    if "name" in table:
        raise TargetError(f"target file {path}: unknown key `name`; a target is named after its file")
    return from_data({**table, "name": path.stem}, f"target file {path}")


def from_data(table: Mapping[str, Any], where: str) -> Target:
    if table.get("format", _FORMAT) != _FORMAT:
        raise TargetError(f"{where}: `format` is {table['format']!r}, but this eltc reads format {_FORMAT}")
    try:
        target = msgspec.convert(table, Target)
    except msgspec.ValidationError as error:
        raise TargetError(f"{where}: {str(error).replace('`$.', '`')}") from None
    if len(target.tables) != 1:
        raise TargetError(f"{where}: it needs either a [cpu] or a [vulkan] table")
    return replace(
        target, cpu=target.cpu and target.cpu.completed(where), vulkan=target.vulkan and target.vulkan.checked(where)
    )
