"""What a kernel's function captures. Every trace sees the values that the first one saw, and a change is reported."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eltc.api.state.holders import CannotCopy, Guard
from eltc.api.state.snapshot import Snapshot
from eltc.base.errors import warn


class CapturedState:
    def __init__(self, function: Callable[..., Any], name: str):
        self._function, self._name = function, name
        self._first: Snapshot | None = None
        self._reported: set[str] = set()
        self.guards: tuple[Guard, ...] = ()

    def check(self) -> None:
        """The check for every call, of the names that the function captures itself."""
        if self._first is not None and not all(guard.holds() for guard in self.guards):
            self._report(self._first.changes(only_direct=True), "keeps the value that it had then")

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Callable[..., Any]]:
        """The function to trace."""
        if self._first is not None:
            yield self.as_first_traced()
            return
        snapshot = Snapshot(self._function)
        yield self._function
        snapshot.forget_changes()
        self._first, self.guards = snapshot, snapshot.guards(without=self._reported)

    def as_first_traced(self) -> Callable[..., Any]:
        if self._first is None or not (changes := self._first.changes()):
            return self._function
        try:
            function, outcome = self._first.restored(), "keeps the value that it had then"
        except CannotCopy:
            function, outcome = self._function, "keeps the old value only for the argument types that it has seen"
        self._report(changes, outcome)
        return function  # type: ignore[no-any-return]

    def _report(self, changes: Sequence[str], outcome: str) -> None:
        assert self._first is not None
        if new := [path for path in dict.fromkeys(changes) if path not in self._reported]:
            warn(
                f"{self._name}: {', '.join(new)} changed after the kernel was first traced, but the kernel {outcome}; "
                "pass it as an argument"
            )
            self._reported.update(new)
        self.guards = self._first.guards(without=self._reported)
