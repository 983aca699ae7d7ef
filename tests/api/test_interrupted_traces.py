"""A fork, or a KeyboardInterrupt, while a function is traced."""

import itertools
import sys

import numpy as np
import pytest

import eltc
from support.scripts import run_script


def test_a_keyboard_interrupt_on_any_line_of_a_trace_ends_it():
    x, add = np.ones(3), eltc.jit(lambda a, b: a + b)
    files = ("tracing.py", "function.py", "attempts.py", "contextlib.py")
    for line in itertools.count():
        lines = itertools.count()

        def interrupt(frame, event, _, line=line, lines=lines):
            if event == "line" and next(lines) == line:
                raise KeyboardInterrupt
            return interrupt if frame.f_code.co_filename.endswith(files) else None

        kernel, before = eltc.jit(lambda x: x), sys.gettrace()
        try:
            sys.settrace(interrupt)
            kernel.reference(x)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
        assert type(add(x, x)) is np.ndarray and type(np.zeros(3)) is np.ndarray
        if next(lines) <= line:
            break
    assert line > 50


@pytest.mark.exhaustive
def test_a_fork_during_the_imports_of_another_threads_first_call(tmp_path):
    body = """
        import os, signal, sys, threading, time

        class Slow:
            def find_spec(self, name, path, target=None):
                if name == "eltc.compiler.pipeline":
                    importing.set()
                    time.sleep(0.3)

        importing = threading.Event()
        sys.meta_path.insert(0, Slow())
        thread = threading.Thread(target=lambda: eltc.add(x[:4], x[:4]))
        thread.start()
        assert importing.wait(60)
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(int(eltc.add(x[:4], x[:4])[3]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        thread.join()
    """
    assert run_script(tmp_path, body) == "6\n"
