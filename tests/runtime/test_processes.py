"""Threads, forks, pickles, memory and exits."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import eltc
from support.arrays import assert_same
from support.scripts import PRELUDE, run_script


@eltc.jit
def affine(x, k):
    return x * k + 1


@pytest.mark.exhaustive(target="vulkan")
def test_threads_share_a_kernel_from_its_first_call(compilations, target):
    kernel = eltc.jit(lambda x, k: x * k - 17, target=target)

    def work(k):
        for n in (16, 50_000, 2_000_000) * 5:
            x = np.arange(n, dtype="f4")
            assert np.array_equal(kernel(x, k), x * k - 17)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(compilations) <= 2  # small and streamed results may have their own code


def test_the_gil_is_released_while_a_kernel_runs(executor):
    x, out = np.ones(30_000_000, "f4"), np.zeros(30_000_000, "f4")
    affine(x, 0.0, out=out)
    worker = threading.Thread(target=lambda: [affine(x, float(k), out=out) for k in range(1, 30)])
    worker.start()
    half_done = False
    while worker.is_alive() and not half_done:
        half_done = len(set(out[::1_000_000].tolist())) > 1
    worker.join()
    assert half_done


def test_kernels_pickle():
    x = np.arange(5, dtype="f4")
    assert pickle.loads(pickle.dumps(eltc.add)) is eltc.add
    assert pickle.loads(pickle.dumps(affine)) is affine
    quantized = eltc.quantized(affine, [None, None], eltc.Quant(0.5), lambda y: y - 2)
    for kernel in (affine.with_options(fast=True), eltc.jit(lambda a, k: affine(a, k) + x), quantized):
        copy = pickle.loads(pickle.dumps(kernel))
        assert copy._options == kernel._options
        assert_same(copy.reference(x, 2.0), kernel.reference(x, 2.0))


@pytest.mark.exhaustive(executor="iree")
def test_fork_and_each_start_method(tmp_path, executor):
    body = """
        import multiprocessing

        @eltc.jit
        def double(x):
            return x + x

        def work(kernel):
            return float(kernel(x)[-1] + kernel(x[:1_000_000])[0])

        if __name__ == "__main__":
            double(x), double(x[:1_000_000])
            if (child := os.fork()) == 0:
                sys.exit(int(work(double) != 2 * x[-1]))
            print(os.waitpid(child, 0)[1])
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.map(work, [double]))
    """
    assert run_script(tmp_path, body, ELTC_NUM_THREADS="2", PYTHONWARNINGS="ignore").split() == [
        "0",
        *["15999998.0"] * 3,
    ]


@pytest.mark.exhaustive
def test_vulkan_after_a_fork_and_at_exit(tmp_path, vulkan):
    body = """
        d = eltc.to_device(x)
        kept = eltc.add(d, d)
        eltc.synchronize()
        if (child := os.fork()) == 0:
            try:
                np.asarray(kept)
            except eltc.DeviceError as error:
                print("fork" in str(error), eltc.add(x, x, target="vulkan")[3], flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        queued = [eltc.add(d, d) for _ in range(5)]
    """
    assert run_script(tmp_path, body, PYTHONWARNINGS="ignore").split() == ["True", "6.0"]


def test_exit_with_an_idle_vulkan_device(tmp_path, vulkan):
    assert run_script(tmp_path, "print(eltc.to_device(x[:0]).shape)") == "(0,)\n"


@pytest.mark.exhaustive
def test_an_idle_device_takes_no_time_from_other_work(tmp_path, vulkan):
    body = """
        import time
        eltc.to_device(x[:1])
        time.sleep(0.5)
        threads = os.listdir("/proc/self/task")
        stats = [open(f"/proc/self/task/{t}/stat").read().rpartition(") ")[2].split() for t in threads]
        print(sum(fields[0] == "R" and int(fields[16]) < 15 for fields in stats))
    """
    assert int(run_script(tmp_path, body)) <= 1


@pytest.mark.exhaustive
def test_memory_stays_flat(tmp_path, executor):
    body = f"""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        def calls(lengths):
            for n in lengths:
                for k in range(10):
                    eltc.multiply(x[:n], float(k))

        calls(range(2, 52_000, 25))  # fills every cache
        before = resident()
        calls(range(2, 50_002, {5 if executor == "native" else 17}))
        print(resident() - before)
    """
    assert int(run_script(tmp_path, body)) < 3 << 20


@pytest.mark.parametrize("target", ["cpu", "vulkan"], indirect=True)
@pytest.mark.exhaustive(target="vulkan", executor="native")
@pytest.mark.exhaustive(target="cpu", executor="iree")
def test_exit_while_daemon_threads_call(tmp_path, target, executor):
    body = """
        import threading, time

        def loop(a):
            while True:
                eltc.add(a, a)

        for a in (x[:16], x[:100_000], x):
            eltc.add(a, a)
            threading.Thread(target=loop, args=[a], daemon=True).start()
        time.sleep(0.1)
    """
    run_script(tmp_path, body, ELTC_TARGET=target, ELTC_NUM_THREADS="2")


@pytest.mark.exhaustive
def test_fork_at_any_moment(tmp_path, executor):
    body = """
        import threading, time

        def is_right(n):
            return np.array_equal(eltc.add(x[:n], x[:n]), 2 * x[:n])

        def loop():
            while True:
                for n in (16, 100_000, 2_000_000):
                    eltc.add(x[:n], x[:n])

        assert is_right(16) and is_right(2_000_000)
        for _ in range(2):
            threading.Thread(target=loop, daemon=True).start()
        for i in range(25):
            time.sleep(i / 5000)
            if (child := os.fork()) == 0:
                os._exit(not (is_right(2_000_000) and is_right(100_000) and is_right(77)))
            assert os.waitpid(child, 0)[1] == 0
    """
    run_script(tmp_path, body, ELTC_NUM_THREADS="3", PYTHONWARNINGS="ignore")


@pytest.mark.exhaustive(executor="iree")
def test_ctrl_c_at_any_moment_leaves_the_kernel_working(tmp_path, executor):
    body = """
        import signal

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        a = x[:1_000_000]
        eltc.add(a, a)
        for i in range(1, 100):
            try:
                signal.setitimer(signal.ITIMER_REAL, i / 50_000)
                while True:
                    eltc.add(a, a)
            except KeyboardInterrupt:
                assert np.array_equal(eltc.add(a, a), 2 * a)
    """
    run_script(tmp_path, body, ELTC_NUM_THREADS="2")


@pytest.mark.exhaustive
def test_a_chain_that_keeps_1100_values_alive(tmp_path, executor):
    body = """
        import threading

        def chain(x):
            values = [x]
            for _ in range(1100):
                values.append(values[-1] * 3 + 1)
            for value in reversed(values):
                x = x * 5 ^ value
            return x

        a, kernel, right = np.arange(200_000), eltc.jit(chain), []
        threading.stack_size(256 << 10)
        for _ in range(2):
            thread = threading.Thread(target=lambda: right.append(np.array_equal(kernel(a)[::999], chain(a[::999]))))
            thread.start()
            thread.join()
        print(*right)
    """
    assert run_script(tmp_path, body, ELTC_NUM_THREADS="2") == "True True\n"


def test_a_process_that_uses_only_jit_and_operators(tmp_path):
    assert run_script(tmp_path, "print(eltc.jit(lambda a: a + a)(x)[3])") == "6.0\n"


LONG_COMPILE = "eltc.jit(lambda a: sum(eltc.tan(a) ** (a + n) * n for n in range(60)))(x)"


def _compilers_of(parent):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            pid, name, _, ppid = status.read_text().split()[:4]
            found += [int(pid)] * (name.startswith("(iree-") and ppid == str(parent))
    return found


def test_ctrl_c_during_a_compile_leaves_nothing(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    environment = os.environ | {"ELTC_CACHE_DIR": str(scratch), "TMPDIR": str(scratch)}
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + PRELUDE + LONG_COMPILE
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stderr=subprocess.PIPE) as process:
        while not (compilers := _compilers_of(process.pid)):
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert not Path(f"/proc/{compilers[0]}").exists() and not list(scratch.iterdir())
