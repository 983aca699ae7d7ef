"""Ends the process by unwinding it, so that compilers are stopped and partial files removed."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import NoReturn

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupted(SystemExit):
    """The status is 128 plus the signal's number, as a shell reports it."""


def _interrupt(number: int, frame: object) -> NoReturn:
    for each in _SIGNALS:  # a second signal would cut the clean-up short
        signal.signal(each, lambda *_: None)
    raise Interrupted(128 + number)


@contextlib.contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Processes that are forked in the block inherit this."""
    may_handle = threading.current_thread() is threading.main_thread()
    before = {each: signal.getsignal(each) for each in _SIGNALS if may_handle}
    try:
        for each, handler in before.items():
            if handler is not signal.SIG_IGN:  # as under nohup
                signal.signal(each, _interrupt)
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
