"""State that belongs to one process, and must not be used or even destroyed in a forked child.

IREE's worker threads do not exist there, so a call on an inherited device hangs, and so does its destructor.
"""

from __future__ import annotations

import _imp
import ctypes
import itertools
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any, Generic, TypeVar

from eltc.base.errors import is_eltcs

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_LONGEST_IMPORT = 30  # seconds; the importing thread could itself be waiting for the one that forks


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
    """Keeps a value alive for ever, even when the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _forget_the_parent() -> None:
    for cache in list(_caches):
        never_destroy(cache._values)
        cache._start_empty()


def _is_importing_for_eltc(innermost: FrameType) -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(innermost))
    return any(map(is_eltcs, itertools.dropwhile(lambda f: "<frozen importlib" not in f.f_code.co_filename, frames)))


def _finish_imports() -> None:
    """Waits for the imports of other threads' first calls, and takes the lock without which no further one starts.

    A child would inherit such an import half done, with a lock that no thread of its own ever releases.
    """
    deadline = time.monotonic() + _LONGEST_IMPORT
    while True:
        _imp.acquire_lock()
        others = (frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident())
        if not any(map(_is_importing_for_eltc, others)) or time.monotonic() > deadline:
            return
        _imp.release_lock()
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
    # Those before a fork run in reverse order. A thread that holds `no_fork` may still have to import.
    os.register_at_fork(before=_finish_imports, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock)
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)
