"""State that belongs to one process, and must not be used or even destroyed in a forked child.

IREE's worker threads do not exist there, so a call on an inherited device hangs, and so does its destructor.
"""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Holds up to `capacity` values, drops the oldest, and is empty after a fork."""

    def __init__(self, capacity: int):
        self._capacity = capacity
        self._start_empty()
        _caches.add(self)

    def _start_empty(self) -> None:
        self._values: dict[K, V] = {}
        self._making: dict[K, threading.RLock] = {}
        self._lock = threading.Lock()
        self.get = self._values.get

    def make(self, key: K, factory: Callable[[], V]) -> V:
        """The value for `key`. Of several threads that miss it, one calls `factory` and the others wait."""
        if (value := self.get(key)) is not None:
            return value
        try:
            with self._making.setdefault(key, threading.RLock()):
                if (value := self.get(key)) is None:
                    value = factory()
                    with self._lock:
                        if len(self._values) >= self._capacity:
                            del self._values[next(iter(self._values))]
                        self._values[key] = value
                return value
        finally:
            self._making.pop(key, None)

    def values(self) -> list[V]:
        return list(self._values.values())


_caches: weakref.WeakSet[Cache[Any, Any]] = weakref.WeakSet()
no_fork = threading.RLock()  # while a thread holds it, a fork in any other waits


def never_destroy(value: object) -> None:
    """Not even when the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _forget_the_parent() -> None:
    for cache in list(_caches):
        never_destroy(cache._values)
        cache._start_empty()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)
