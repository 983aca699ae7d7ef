"""The exceptions that eltc raises, and its warning."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, TracebackType
from typing import TypeVar

E = TypeVar("E", bound=Exception)
_OWN = ("eltc", "contextlib")
# A tracer's methods that C code calls, and whose errors it may drop or replace.
_HOOKS = {f"__{name}__" for name in ("array", "bool", "complex", "float", "getattr", "hash", "index", "int", "len")}
# Those of the running trace, each with the innermost line outside eltc that led to it.
_refusals: ContextVar[list[tuple[Exception, TracebackType]] | None] = ContextVar("refusals", default=None)


class Error(Exception):
    """Base of every error that eltc raises."""


class ShapeError(Error, ValueError):
    """Shapes that do not broadcast, or do not match a signature."""


class ArgumentError(Error, ValueError):
    """An argument whose value is not accepted."""


class DTypeError(Error, TypeError):
    """An element type that an op or a signature does not accept."""


class TraceError(Error):
    """A function did something that a kernel cannot express."""

    _may_be_caught = False  # by the traced function, since NumPy raises its like

    def __init__(self, *args: object):
        super().__init__(*args)
        if not self._may_be_caught:
            as_refusal(self)


class NeedsValues(TraceError):
    """NumPy, or Python, asked for the value of something that is traced."""


class TargetError(Error):
    """An unknown or invalid target, or one that lacks what a kernel needs."""


class CompileError(Error):
    """The compiler is missing, or it failed."""


class ArtifactError(Error):
    """A file that is not an intact eltc artifact, or that this machine cannot run."""


class DeviceError(Error):
    """A device that is missing, or that failed while it ran a kernel."""


class CallError(ArgumentError, TypeError):
    """Arguments that do not fit a function's parameters, which Python reports as a TypeError."""


class SemanticsWarning(UserWarning):
    """A call gives a result, but perhaps not the one that the same code would give without eltc."""


def as_refusal(error: E) -> E:
    """Marks an error that NumPy would not have raised, so that a traced function cannot catch it and go on."""
    if (refusals := _refusals.get()) is not None:
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        if (frame := next(filter(_is_users, frames), None)) is not None:
            refusals.append((error, TracebackType(None, frame, frame.f_lasti, frame.f_lineno)))
    return error


@contextmanager
def raising_swallowed_refusals() -> Iterator[None]:
    """Raises the first refusal that code outside eltc catches in the block, in place of whatever follows from it."""
    refusals: list[tuple[Exception, TracebackType]] = []
    token = _refusals.set(refusals)
    try:
        yield
    except Exception as error:
        if (swallowed := _first_swallowed(refusals)) is None or swallowed is error:
            raise
        raise swallowed from None
    finally:
        _refusals.reset(token)
    if (swallowed := _first_swallowed(refusals)) is not None:
        swallowed.add_note("The function caught this error, but without eltc it would not have been raised.")
        raise swallowed


def _first_swallowed(refusals: list[tuple[Exception, TracebackType]]) -> Exception | None:
    """A traceback starts at the frame that caught the error. Where C code did, it starts at the hook that it called."""
    for error, origin in refusals:
        if (first := error.__traceback__) is None:
            continue
        if _is_users(first.tb_frame):
            return error
        if _package(first.tb_frame) not in _OWN or first.tb_frame.f_code.co_name in _HOOKS:
            origin.tb_next = first
            return error.with_traceback(origin)
    return None


def users_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The frames and lines that led to an error, less those of eltc and NumPy. The innermost is last."""
    return [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_users(frame)]


def warn(message: str, category: type[Warning] = SemanticsWarning) -> None:
    """Warns at the innermost line outside eltc, so that Python's default filter shows it once for each such line."""
    stack = traceback.walk_stack(inspect.currentframe())
    packages = (_package(frame) for frame, _ in stack)
    level = next((level for level, package in enumerate(packages, 1) if package not in _OWN), 1)
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def needs_compiler() -> Iterator[None]:
    """Turns the failure of an import that an install with only the runtime lacks into a CompileError."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CompileError(
            f"compiling needs {error.name}, but only eltc's runtime is installed; "
            "pip install eltc's wheel with its dependencies, or load an artifact that was built elsewhere"
        ) from None


@contextmanager
def at_the_users_line() -> Iterator[None]:
    """Adds to an error's message the innermost line of the user's own code that led to it."""
    try:
        yield
    except Error as error:
        frames = [(frame, line) for frame, line in users_frames(error) if _package(frame) != "scipy"]
        if frames and "\n  at " not in str(error):  # as from a kernel inside this one
            ((file, line, _, text),) = traceback.StackSummary.extract(frames[-1:])
            error.args = (f"{error}\n  at {file}:{line}" + f": {text}" * bool(text),)
        raise


def is_eltcs(frame: FrameType) -> bool:
    return _package(frame) == "eltc"


def is_numpys(frame: FrameType) -> bool:
    return _package(frame) == "numpy"


def _is_users(frame: FrameType) -> bool:
    return _package(frame) not in (*_OWN, "numpy")


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
