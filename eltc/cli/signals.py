"""Ends the process by unwinding it, so that compilers are stopped and partial files removed."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

_RETRY_SECONDS = 0.05
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupted(SystemExit):
    """The status is 128 plus the signal's number, as a shell reports it."""

    def __init__(self, number: int):
        super().__init__(128 + number)
        self.number = number


def _interrupt(number: int, frame: object) -> NoReturn:
    for each in _SIGNALS:  # a second signal would cut the clean-up short
        signal.signal(each, lambda *_: None)
    raise Interrupted(number)


@contextlib.contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Processes that are forked in the block inherit this."""
    may_handle = threading.current_thread() is threading.main_thread()
    before = {each: signal.getsignal(each) for each in _SIGNALS if may_handle}
    try:
        for each, handler in before.items():
            if handler is not signal.SIG_IGN:  # as under nohup
                signal.signal(each, _interrupt)
        with _repeating_lost_interrupts() if may_handle else contextlib.nullcontext():
            yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextlib.contextmanager
def _repeating_lost_interrupts() -> Iterator[None]:
    """Python only reports an exception from a finalizer or a weak reference's callback, and a signal may land there."""
    report, lost = sys.unraisablehook, list[tuple[Interrupted, threading.Timer]]()

    def repeat(unraisable: sys.UnraisableHookArgs) -> None:
        if not isinstance(error := unraisable.exc_value, Interrupted):
            report(unraisable)
            return
        signal.signal(error.number, _interrupt)
        lost.append((error, timer := threading.Timer(_RETRY_SECONDS, os.kill, [os.getpid(), error.number])))
        timer.start()

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = report
        if lost:  # the block may have ended first, as when the same signal has killed its compiler
            error, timer = lost[-1]
            timer.cancel()
            raise error
