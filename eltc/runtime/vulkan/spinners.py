"""Keeps the threads that a software Vulkan device spins on from slowing the rest of the machine.

IREE waits for either of two semaphores, which lavapipe does by polling: two cores are busy for as long as the
device is open. They cannot be stopped, so they get a low priority.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_THREADS = Path("/proc/self/task")
NICENESS = 15  # a few percent of a busy core, which still lets calls complete


def _states() -> dict[int, str]:
    states = {}
    for path in _THREADS.glob("*/stat"):
        with contextlib.suppress(OSError):  # the thread has ended
            states[int(path.parent.name)] = path.read_bytes().rpartition(b") ")[2][:1].decode()
    return states


@contextlib.contextmanager
def demoted() -> Iterator[None]:
    """Lowers the priority of the native threads that the block starts and that never sleep. It needs Linux."""
    before = _states()
    yield
    spinning = set(_states()) - set(before) - {thread.native_id for thread in threading.enumerate()}
    for _ in range(4):
        time.sleep(0.005)
        spinning &= {thread for thread, state in _states().items() if state == "R"}
    for thread in spinning:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, NICENESS)
