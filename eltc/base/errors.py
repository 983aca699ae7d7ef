"""The exceptions that eltc raises, and its warning."""

import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_NOT_THE_USERS = ("eltc", "contextlib", "numpy", "scipy")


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


def warn(message: str, category: type[Warning] = SemanticsWarning) -> None:
    """Warns at the innermost line outside eltc, so that Python's default filter shows it once for each such line."""
    stack = traceback.walk_stack(inspect.currentframe())
    packages = (_package(frame) for frame, _ in stack)
    level = next((level for level, package in enumerate(packages, 1) if package not in ("eltc", "contextlib")), 1)
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def needs_compiler() -> Iterator[None]:
    """For the imports that an install with only the runtime lacks."""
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
        frames = [(f, line) for f, line in traceback.walk_tb(error.__traceback__) if _package(f) not in _NOT_THE_USERS]
        if frames and "\n  at " not in str(error):  # as from a kernel inside this one
            ((file, line, _, text),) = traceback.StackSummary.extract(frames[-1:])
            error.args = (f"{error}\n  at {file}:{line}" + f": {text}" * bool(text),)
        raise


def is_eltcs(frame: FrameType) -> bool:
    return _package(frame) == "eltc"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
