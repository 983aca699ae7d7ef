"""Times several calls in turns, so that a noisy spell falls on all of them alike."""

from __future__ import annotations

import contextlib
import gc
import math
import threading
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import TypeVar

K = TypeVar("K", bound=Hashable)

_TURN_SECONDS = 0.003
_LONG_CALL_SECONDS = 0.02  # waking threads and filling caches are lost in a call this long
_LONGEST_SPIN_SECONDS = 0.25
_HOPELESS = 3  # times the best rival: more turns would not change who is the fastest
_TASKS = Path("/proc/self/task")


def _others_are_running() -> bool:
    own = str(threading.get_native_id())
    for task in _TASKS.iterdir():
        with contextlib.suppress(OSError):  # the thread has ended
            if task.name != own and (task / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                return True
    return False


def wait_for_idle_workers() -> None:
    """Thread pools spin after a call. Each keeps that gain within its turn, but must not tax the next."""
    if not _TASKS.exists():
        time.sleep(_LONGEST_SPIN_SECONDS / 5)
        return
    deadline = time.perf_counter() + _LONGEST_SPIN_SECONDS
    while _others_are_running() and time.perf_counter() < deadline:
        time.sleep(0.001)


def _mean_seconds(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def _turn(call: Callable[[], object]) -> float:
    wait_for_idle_workers()
    first = _mean_seconds(call, 1)
    if first > _LONG_CALL_SECONDS:
        return first
    warm = _mean_seconds(call, 1)
    return warm if warm > _TURN_SECONDS else _mean_seconds(call, math.ceil(_TURN_SECONDS / warm))


def in_turns(calls: Mapping[K, Callable[[], object]], rounds: int, rivals: Collection[K] = ()) -> dict[K, float]:
    """The seconds per call in each one's best turn.

    A long call gets fewer turns, but two at least, unless it is one of `rivals` and far behind the others.
    """
    best = dict.fromkeys(calls, math.inf)
    order = list(calls)
    gc.disable()
    try:
        for done in range(1, rounds + 1):
            for key in order:
                best[key] = min(best[key], _turn(calls[key]))
            limit = max(_HOPELESS * min((best[key] for key in rivals), default=0), _LONG_CALL_SECONDS)
            order = [key for key in reversed(order) if key not in rivals or best[key] <= limit]
            if done > 1:
                order = [key for key in order if best[key] * done < _LONG_CALL_SECONDS * rounds]
    finally:
        gc.enable()
    return best
