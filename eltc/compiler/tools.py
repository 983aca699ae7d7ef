"""Finds and runs the programs of IREE's compiler package."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from eltc.base.errors import CompileError
from eltc.base.process import no_fork

_LOG = "messages"


@functools.cache
def _package() -> Path:
    # Importing the package would load all of MLIR into this process.
    spec = importlib.util.find_spec("iree.compiler")
    if spec is None or not spec.submodule_search_locations:
        raise CompileError("compiling needs IREE's compiler: pip install 'iree-base-compiler==3.14.*'")
    return Path(spec.submodule_search_locations[0]).absolute()


def path(tool: str) -> Path:
    return _package() / "_mlir_libs" / (f"{tool}.exe" if os.name == "nt" else tool)


@functools.cache
def version() -> str:
    return (_package() / "version.py").read_text().split('\nVERSION = "')[1].split('"')[0]


class Workspace:
    """A scratch folder, and the tool that is running in it."""

    def __init__(self, folder: Path, target: str, cleanup: contextlib.ExitStack):
        self.folder, self._target, self._cleanup = folder, target, cleanup

    def start(self, tool: Path, arguments: Sequence[str], text: Callable[[], str] = str) -> None:
        """Starts a tool, and gives it `text` as its input, which is made while the tool loads."""
        self._tool, command = tool.stem, [str(tool), *arguments]
        # A child that is forked while a pipe is open would hold it open, and the other end would wait for that child.
        with no_fork, (self.folder / _LOG).open("wb") as log:
            self._process = process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=self.folder, env=_environment()
            )
            self._cleanup.callback(process.wait)
            self._cleanup.callback(process.kill)
            assert process.stdin is not None
            with contextlib.suppress(BrokenPipeError), process.stdin:  # its status then tells why
                process.stdin.write(text().encode())

    def finish(self) -> None:
        """Waits for the tool. Raises CompileError if it has failed."""
        if status := self._process.wait():
            raise CompileError(
                f"{self._tool} failed for target {self._target} with status {status}; "
                f".mlir() gives the kernel's MLIR\n{_first_error((self.folder / _LOG).read_text(errors='replace'))}"
            )


@contextlib.contextmanager
def workspace(target: str) -> Iterator[Workspace]:
    """A new workspace. On leaving, its tool is stopped and its folder removed. `target` is for error messages."""
    import shutil  # only here: a call that the disk cache serves never pays for these
    import tempfile

    try:
        with contextlib.ExitStack() as cleanup:
            folder = tempfile.mkdtemp(prefix="eltc-")  # a forked child would remove a TemporaryDirectory as it exits
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            yield Workspace(Path(folder), target, cleanup)
    except OSError as error:
        raise CompileError(f"cannot run IREE's compiler: {error}") from None


def _environment() -> dict[str, str]:
    """IREE runs its linker through a shell, unquoted. So no path of the user's may be part of that command."""
    if os.name == "nt":
        return dict(os.environ)
    linker = os.environ.get("IREE_LLVM_EMBEDDED_LINKER_PATH") or str(path("iree-lld"))
    return {**os.environ, "TMPDIR": ".", "IREE_LLVM_EMBEDDED_LINKER_PATH": '"$ELTC_LINKER"', "ELTC_LINKER": linker}


def _first_error(messages: str) -> str:
    """IREE follows an error with pages of its own IR."""
    lines = messages.partition("see current operation")[0].splitlines()
    return "\n".join(line[:300] for line in lines[:12])
