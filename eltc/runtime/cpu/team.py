"""Runs the parts of a short call on a few threads, of which the caller's is one.

IREE's own thread pool puts the caller to sleep, and waking it and the workers costs as much as a short call.
Each Python thread must take the GIL in turn, so this serves only a few.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

from eltc.base.process import Cache

MAX_THREADS = 4
_teams: Cache[int, Team] = Cache(MAX_THREADS)


class _Helper:
    def __init__(self) -> None:
        self.start, self.done = threading.Lock(), threading.Lock()
        self.job: tuple[Any, ...] = ()
        self._is_dismissed = False
        self.error: Exception | None = None
        self.start.acquire()
        self.done.acquire()
        self._thread = threading.Thread(target=self._serve, name="eltc", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while self.start.acquire() and not self._is_dismissed:
            try:
                self.job[0](*self.job[1:])
            except Exception as error:
                self.error = error
            self.job = ()
            self.done.release()

    def dismiss(self) -> None:
        """Ends the thread, whatever it is doing, and waits for that."""
        self._is_dismissed = True
        while self._thread.is_alive():
            with contextlib.suppress(RuntimeError, KeyboardInterrupt):
                self.start.release()
            with contextlib.suppress(KeyboardInterrupt):
                self._thread.join(0.01)


class Team:
    def __init__(self, threads: int):
        self._idle = [[_Helper() for _ in range(threads - 1)]]  # a list, since taking from one is atomic

    def run(self, invoke: Callable[..., None], function: Any, parts: Sequence[Any], results: Any) -> None:
        """Calls `invoke(function, part, results)` for each part. The caller takes the first."""
        try:
            helpers = self._idle.pop()
        except IndexError:  # another call has the other cores
            for part in parts:
                invoke(function, part, results)
            return
        try:
            for helper, part in zip(helpers, parts[1:]):
                helper.job = invoke, function, part, results
                helper.start.release()
            invoke(function, parts[0], results)
            for helper in helpers:
                helper.done.acquire()
                if helper.error is not None:
                    raise helper.error
        except BaseException:
            # After Ctrl-C the helpers' locks are in an unknown state, and their arrays are about to be freed.
            for helper in helpers:
                helper.dismiss()
            self._idle.append([_Helper() for _ in helpers])
            raise
        self._idle.append(helpers)


def team_of(threads: int) -> Team:
    return _teams.make(threads, lambda: Team(threads))
