"""Times several calls in turns, so that a noisy spell falls on all of them alike, and takes medians."""

from __future__ import annotations

import contextlib
import gc
import itertools
import math
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from pathlib import Path
from statistics import median
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
Timer = Callable[[int], float]  # makes so many calls, and gives the seconds for each
Turn = Callable[[], float]  # gives the seconds of its median call

SHORTEST_PAUSE_SECONDS = 0.01
_PAUSES_IN_A_TURN = 3
_TURN_SECONDS = 0.003
_BATCH_SECONDS = 20e-6  # reading the clock is lost in a batch this long
_LONG_CALL_SECONDS = 0.02  # waking threads and filling caches are lost in a call this long
_LONGEST_SPIN_SECONDS = 0.25
_FEWEST_TURNS = 3  # for a median that one bad turn cannot move
_HOPELESS = 2  # times the best rival: more turns would not change who is the fastest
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


def timer_of(call: Callable[[], object]) -> Timer:
    def timer(count: int) -> float:
        calls = itertools.repeat(None, count)
        start = time.perf_counter()
        for _ in calls:
            call()
        return (time.perf_counter() - start) / count

    return timer


def warm_turn(timer: Timer) -> Turn:
    """Calls that follow one another at once. Those too short for the clock are timed in batches."""

    def turn() -> float:
        wait_for_idle_workers()
        if (first := timer(1)) > _LONG_CALL_SECONDS:
            return first
        if (warm := timer(1)) > _TURN_SECONDS:
            return warm
        if warm < _BATCH_SECONDS:  # then much of that reading was the clock's own cost
            warm = timer(math.ceil(_BATCH_SECONDS / warm))
        batch = math.ceil(_BATCH_SECONDS / warm)
        return median(timer(batch) for _ in range(math.ceil(_TURN_SECONDS / (batch * warm))))

    return turn


def paused_turn(timer: Timer, pause: float) -> Turn:
    """Single calls, each `pause` seconds after the last."""

    def after_a_pause() -> float:
        time.sleep(pause)
        return timer(1)

    def turn() -> float:
        wait_for_idle_workers()
        count = 1 if timer(1) > _LONG_CALL_SECONDS else _PAUSES_IN_A_TURN
        return median(after_a_pause() for _ in range(count))

    return turn


def pause_for(timers: Iterable[Timer]) -> float:
    """One pause for all of these, which outlasts the longest that any of their threads spin."""
    pause = SHORTEST_PAUSE_SECONDS
    for timer in timers:
        wait_for_idle_workers()
        timer(1)
        start = time.perf_counter()
        wait_for_idle_workers()
        pause = max(pause, 1.25 * (time.perf_counter() - start))
    return pause


def in_turns(turns: Mapping[K, Turn], rounds: int, rivals: Collection[K] = ()) -> dict[K, float]:
    """The seconds of each one's median turn.

    A long call gets fewer turns. So does one of `rivals` whose best turn is far behind another's median.
    """
    seconds: dict[K, list[float]] = {key: [] for key in turns}

    def needs_more(key: K) -> bool:
        done, best = len(seconds[key]), min(seconds[key])
        is_trusted = done > 1 or best > _LONG_CALL_SECONDS
        if key in rivals and is_trusted and best > _HOPELESS * min(median(seconds[rival]) for rival in rivals):
            return False
        return done < _FEWEST_TURNS or best * done < _LONG_CALL_SECONDS * rounds

    order = list(turns)
    gc.disable()
    try:
        for _ in range(rounds):
            for key in order:
                seconds[key].append(turns[key]())
            order = [key for key in reversed(order) if needs_more(key)]
    finally:
        gc.enable()
    return {key: median(each) for key, each in seconds.items()}
