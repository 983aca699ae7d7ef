"""Follows a page of the docs as its reader would: each block in turn, in one Python session and one folder."""

import contextlib
import io
import os
import re
import subprocess
import sysconfig
import warnings
from pathlib import Path

_BLOCK = re.compile(r"^```(python|c|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"(?:#|//) (\w+\.(?:py|c))\n")


def follow(page):
    """Yields each block's code, the output that the page shows after it, and the output that it gives.

    A block whose first line is a comment with a file's name is saved as that file.
    """
    session = {"__name__": "__main__"}
    for language, code, shown in _BLOCK.findall(page.read_text("utf-8")):
        if name := _FILE_NAME.match(code):
            Path(name[1]).write_text(code, "utf-8")
        else:
            yield code, shown, _run_python(code, session) if language == "python" else _run_shell(code)


def _run_python(code, session):
    """What it prints, with its warnings and its error as a console ends them."""

    def show(problem, *_):
        print(f"{type(problem).__name__}: {problem}")

    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(action="always"):
        warnings.showwarning = show
        try:
            exec(compile(code, "example.py", "exec"), session)
        except Exception as error:
            show(error)
    return output.getvalue()


def _run_shell(code):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 600}
    done = subprocess.run(["sh", "-ec", code], env={**os.environ, "PATH": path}, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout
