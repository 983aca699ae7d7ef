"""Keeps daemon threads out of IREE while the interpreter exits.

Python ends such a thread when it next takes the GIL. If that is on its way back from IREE, the C++ in between aborts
the process with "FATAL: exception not rethrown". So the exit waits for the threads that are inside, and ends any
that come later.
"""

from __future__ import annotations

import atexit
import os
import threading
import time


class _Gate:
    def __init__(self) -> None:
        self._inside: list[int] = []  # appending and removing are atomic, and a fork cannot leave a list locked
        self._closed_by: int | None = None

    def __enter__(self) -> None:
        self._inside.append(thread := threading.get_ident())
        if self._closed_by not in (None, thread):
            self._inside.remove(thread)
            raise SystemExit  # which ends a thread in silence, and frees its locks for later exit handlers

    def __exit__(self, *exception: object) -> None:
        self._inside.remove(threading.get_ident())

    def close(self) -> None:
        self._closed_by = threading.get_ident()
        while set(self._inside) - {self._closed_by}:
            time.sleep(0.001)

    def forget_other_threads(self) -> None:
        self._inside = [thread for thread in self._inside if thread == threading.get_ident()]


# Put `with inside_iree:` around each call of IREE's that releases the GIL: invoking, and waiting.
inside_iree = _Gate()
atexit.register(inside_iree.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=inside_iree.forget_other_threads)
