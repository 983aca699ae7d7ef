"""Targets: TOML files that say what a CPU or a Vulkan device can do."""

from __future__ import annotations

import functools
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from eltc.errors import TargetError
from eltc.runtime import processor, vulkan_query
from eltc.runtime.target_names import split_target

_PACKAGED = Path(__file__).parent / "target_files"
# A wheel has them inside the package, and a checkout beside it.
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parent.parent / "targets"
_FORMAT = 1
_MAX_FILE_BYTES = 1 << 16
_MAX_BINDINGS = 32  # IREE's limit for one dispatch
# The feature that LLVM switches on with each of these, and that a build therefore needs too.
_IMPLIED = {
    "avx": ["sse4.2"],
    "avx2": ["avx"],
    "fma": ["avx"],
    "f16c": ["avx"],
    "avx512f": ["avx2", "fma", "f16c"],
    **{f"avx512{name}": ["avx512f"] for name in ("cd", "vl", "bw", "dq", "vnni")},
    **{f"avx512{name}": ["avx512bw"] for name in ("vbmi", "vbmi2")},
}


class Cpu(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    architecture: Literal["host", "x86_64", "aarch64", "riscv64"]
    features: tuple[str, ...] = ()

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16

    @property
    def has_fma(self) -> bool:
        return self.architecture != "x86_64" or "fma" in self.features

    @property
    def converts_float16(self) -> bool:
        return self.architecture == "aarch64" or "f16c" in self.features


class Vulkan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    features: tuple[str, ...] = ()
    workgroup_size: Literal[32, 64, 128, 256, 512, 1024] = 128
    max_bindings: Annotated[int, msgspec.Meta(ge=8, le=_MAX_BINDINGS)] = _MAX_BINDINGS


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    format: int = _FORMAT
    description: str = ""
    cpu: Cpu | None = None
    vulkan: Vulkan | None = None

    @property
    def max_bindings(self) -> int:
        return self.vulkan.max_bindings if self.vulkan else _MAX_BINDINGS

    def to_data(self) -> dict[str, Any]:
        return {"format": _FORMAT, **msgspec.json.decode(msgspec.json.encode(self))}

    def within(self, device: vulkan_query.Abilities) -> Target:
        """This Vulkan target, less what `device` lacks."""
        assert self.vulkan is not None
        threads: Any = min(self.vulkan.workgroup_size, 1 << device.max_workgroup_size.bit_length() - 1)
        features = tuple(feature for feature in self.vulkan.features if feature in device.features)
        return replace(self, vulkan=Vulkan(features, threads, min(self.max_bindings, device.max_bindings)))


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


def from_data(table: dict[str, Any], where: str) -> Target:
    if table.get("format", _FORMAT) != _FORMAT:
        raise TargetError(f"{where}: `format` is {table['format']!r}, but this eltc reads format {_FORMAT}")
    try:
        target = msgspec.convert(table, Target)
    except msgspec.ValidationError as error:
        raise TargetError(f"{where}: {str(error).replace('`$.', '`')}") from None
    if (target.cpu is None) == (target.vulkan is None):
        raise TargetError(f"{where}: it needs either a [cpu] or a [vulkan] table")
    if target.vulkan is not None:
        _check_features(target.vulkan.features, vulkan_query.FEATURES, f"{where}: `vulkan.features`")
        return target
    assert target.cpu is not None
    return replace(target, cpu=_completed(target.cpu, where))


def _completed(cpu: Cpu, where: str) -> Cpu:
    if cpu.architecture == "host":
        if cpu.features or processor.architecture() not in processor.FEATURES:
            raise TargetError(
                f'{where}: `cpu.architecture = "host"` takes no `cpu.features`, '
                f"and needs a machine that is one of {', '.join(processor.FEATURES)}"
            )
        return replace(cpu, architecture=processor.architecture(), features=processor.features())
    known = tuple(processor.FEATURES[cpu.architecture])
    _check_features(cpu.features, known, f"{where}: `cpu.features`")
    features = list(cpu.features)
    for feature in features:
        features += [implied for implied in _IMPLIED.get(feature, ()) if implied not in features]
    return replace(cpu, features=tuple(feature for feature in known if feature in features))


def _check_features(given: tuple[str, ...], known: tuple[str, ...], where: str) -> None:
    for feature in given:
        if feature not in known:
            raise TargetError(f"{where} has {feature!r}; accepted: {', '.join(known)}")
