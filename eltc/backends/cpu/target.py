"""The `[cpu]` table of a target file."""

from __future__ import annotations

import sys
from typing import Literal

import msgspec
from msgspec.structs import replace

from eltc.backends.common import check_features
from eltc.base.errors import TargetError
from eltc.runtime.cpu import processor


class Cpu(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    architecture: Literal["host", "x86_64", "aarch64", "riscv64"]
    features: tuple[str, ...] = ()
    system: Literal["linux", "android", "macos", "windows"] | None = None  # only an object file for C depends on it

    @property
    def system_or_this_one(self) -> str:
        return self.system or {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16

    @property
    def has_fma(self) -> bool:
        return self.architecture != "x86_64" or "fma" in self.features

    @property
    def converts_float16(self) -> bool:
        return self.architecture == "aarch64" or "f16c" in self.features

    def completed(self, where: str) -> Cpu:
        """This target with the machine in place of "host", and with the features that the listed ones imply."""
        if self.architecture == "host":
            if self.features or processor.architecture() not in processor.FEATURES:
                raise TargetError(
                    f'{where}: `cpu.architecture = "host"` takes no `cpu.features`, '
                    f"and needs a machine that is one of {', '.join(processor.FEATURES)}"
                )
            return replace(self, architecture=processor.architecture(), features=processor.features())
        known = processor.FEATURES[self.architecture]
        check_features(self.features, known, f"{where}: `cpu.features`")
        features = list(self.features)
        for feature in features:
            features += [implied for implied in known[feature].implies if implied not in features]
        return replace(self, features=tuple(feature for feature in known if feature in features))
