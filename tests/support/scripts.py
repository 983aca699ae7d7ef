"""Runs a test's code in a process of its own."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import os, sys, numpy as np, eltc\nx = np.arange(8_000_000, dtype='f4')\n"


def run_script(tmp_path, body, **environment):
    """Its output. It must end with status 0 and a silent stderr."""
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(body))
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=240, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
