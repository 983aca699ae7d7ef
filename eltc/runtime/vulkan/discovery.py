"""Finds the Vulkan devices of this machine, without opening any."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import iree.runtime as ireert

from eltc.base.errors import DeviceError, Error
from eltc.base.process import Cache
from eltc.base.target_names import split_target
from eltc.runtime.vulkan import query
from eltc.runtime.vulkan.query import Abilities

_HAS_DRIVER = "vulkan" in ireert.HalDriver.query()
HOW_TO_GET_ONE = (
    "install your GPU's Vulkan driver, or Debian's mesa-vulkan-drivers and libvulkan1 to run on the CPU"
    if _HAS_DRIVER
    else "this build of iree-base-runtime has no Vulkan driver, and its macOS wheel never has; use a CPU target"
)


@contextlib.contextmanager
def reported(where: str) -> Iterator[None]:
    """Turns IREE's failures into DeviceError."""
    try:
        yield
    except Error:
        raise
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        raise DeviceError(f"{where} failed: {error}") from error


class _Found(NamedTuple):
    driver: Any = None
    abilities: Sequence[Abilities] = ()
    entries: Sequence[Mapping[str, Any]] = ()  # IREE's own list, which may be shorter and in another order


_found: Cache[None, _Found] = Cache(1)


def _find() -> _Found:
    if not _HAS_DRIVER or not (abilities := query.abilities()):
        return _Found()
    with reported("Vulkan"):
        driver = ireert._binding.create_hal_driver("vulkan")
        return _Found(driver, abilities, driver.query_available_devices())


def available() -> Sequence[Abilities]:
    return _found.make(None, _find).abilities


def entry_of(index: int) -> Mapping[str, Any] | None:
    """IREE's record of a device, or None if IREE cannot drive it."""
    found, devices = _found.make(None, _find), available()
    if devices[index].version < query.NEEDED_VERSION:
        return None
    # Two drivers of one card may share its UUID.
    uuid, twins = devices[index].uuid, sum(other.uuid == devices[index].uuid for other in devices[:index])
    matching = [entry for entry in found.entries if entry["path"] == f"GPU-{uuid}"][twins:]
    return matching[0] if matching and "below baseline" not in matching[0]["name"] else None


def preferred() -> int:
    """The first usable device of the best kind, unless ELTC_TARGET names one."""
    named = split_target(os.environ.get("ELTC_TARGET", ""))[1]
    ranks = [(entry_of(i) is None, query.KINDS.index(device.kind)) for i, device in enumerate(available())]
    return named if named is not None else ranks.index(min(ranks)) if ranks else 0


def choose(index: int | None = None) -> int:
    """The number of a device that exists and is usable: `index`, or the preferred one."""
    number = preferred() if index is None else index
    if not available():
        raise DeviceError(f"there is no Vulkan device; {HOW_TO_GET_ONE}")
    if number >= len(available()):
        listed = ", ".join(f"vulkan:{i} ({found.name})" for i, found in enumerate(available()))
        raise DeviceError(f"there is no device vulkan:{number}; this machine has {listed}")
    if entry_of(number) is None:
        name, (major, minor) = available()[number].name, available()[number].version
        raise DeviceError(
            f"vulkan:{number} ({name}) has Vulkan {major}.{minor}, but IREE needs 1.3, "
            "with timeline semaphores, scalar block layout and synchronization2"
        )
    return number


def driver() -> Any:
    """IREE's Vulkan driver."""
    return _found.make(None, _find).driver
