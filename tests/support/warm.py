"""Tells the calls that the launcher makes from those that go through Python."""

import contextlib
import sys


@contextlib.contextmanager
def python_calls():
    """A list that gets the module of each of eltc's functions that runs."""
    entered = []

    def note(frame, event, _):
        if event == "call" and (module := frame.f_globals.get("__name__", "")).startswith("eltc"):
            entered.append(module)

    sys.setprofile(note)
    try:
        yield entered
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def no_python():
    """Fails if any of eltc's Python runs."""
    with python_calls() as entered:
        yield
    assert not entered
