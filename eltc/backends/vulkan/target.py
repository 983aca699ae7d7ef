"""The `[vulkan]` table of a target file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

from eltc.backends.common import MAX_BINDINGS, check_features
from eltc.runtime.vulkan import query


class Vulkan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    features: tuple[str, ...] = ()
    workgroup_size: Literal[32, 64, 128, 256, 512, 1024] = 128
    max_bindings: Annotated[int, msgspec.Meta(ge=8, le=MAX_BINDINGS)] = MAX_BINDINGS

    def checked(self, where: str) -> Vulkan:
        check_features(self.features, query.FEATURES, f"{where}: `vulkan.features`")
        return self

    def on(self, device: query.Abilities) -> Vulkan:
        """This, less the types and limits that `device` lacks, and with the float controls that it has."""
        threads: Any = min(self.workgroup_size, 1 << device.max_workgroup_size.bit_length() - 1)
        features = tuple(name for name in device.features if name in self.features or name in query.FLOAT_CONTROLS)
        return Vulkan(features, threads, min(self.max_bindings, device.max_bindings))
