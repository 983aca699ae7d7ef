"""Device arrays, the queue, device limits, and the shaders themselves."""

import copy
import gc
import pickle
from collections import deque

import numpy as np
import pytest

import eltc
from eltc.runtime import vulkan as runtime
from eltc.runtime.vulkan import discovery
from eltc.runtime.vulkan.launch import VulkanMemory
from eltc.runtime.vulkan.queue import Queue
from support.arrays import assert_same, ordinary
from support.released import CALLS, EXPORTS

rng = np.random.default_rng(0)
X = ordinary(rng, "float32", 1001)


@pytest.mark.parametrize("shape", [(), (0, 2), (7,), (3, 5), (9_000_001,)], ids=str)
def test_there_and_back(vulkan, shape):
    x = ordinary(rng, "float32", shape).T
    d = eltc.to_device(x, vulkan)
    assert (d.shape, d.dtype) == (x.shape, x.dtype)
    assert_same(np.asarray(d), x)
    assert_same(np.asarray(pickle.loads(pickle.dumps(d))), x)


def test_results_stay_on_the_device_and_calls_do_not_wait(vulkan, monkeypatch):
    d = eltc.to_device(X)
    monkeypatch.setattr(Queue, "wait", None)
    monkeypatch.setattr(Queue, "download", None)
    y = eltc.add(eltc.add(d, d), X)
    assert eltc.add(y, d, out=y) is y and isinstance(y, eltc.DeviceArray)
    monkeypatch.undo()
    eltc.synchronize()
    assert_same(np.asarray(y), X + X + X + X)


@pytest.mark.exhaustive
def test_a_long_queue_with_reused_buffers_and_new_numbers(vulkan):
    d, right, seen = eltc.to_device(X), X, set()
    for k in range(700):
        d, right = eltc.add(d, float(k)), right + np.float32(k)
        seen.add(id(d._memory.allocation.buffer))
    gc.collect()
    assert len(seen) < 70
    assert_same(np.asarray(d), right)


def test_out_on_either_side_and_over_a_transposed_input(vulkan):
    x = ordinary(rng, "float32", (40, 40))
    d, host = eltc.to_device(x), np.zeros((40, 80), "f4")[:, ::2]
    assert_same(eltc.add(d, d, out=host), x + x)
    eltc.jit(lambda a: a + a.T)(d, out=d)
    assert_same(np.asarray(d), x + x.T)
    assert_same(np.asarray(eltc.add(x, x, out=d)), x + x)


def test_loaded_functions_take_device_arrays(vulkan):
    module = eltc.compile(*EXPORTS, target=vulkan)
    for name in ("pre", "net/add.0", "größe"):
        kernel, args = CALLS[name]
        result = module[name](*map(eltc.to_device, args))
        assert isinstance(result, eltc.DeviceArray)
        assert_same(np.asarray(result), kernel.reference(*args))


def test_data_never_crosses_unasked(vulkan):
    d = eltc.to_device(X)
    with pytest.raises(eltc.TargetError, match=r"np\.asarray"):
        eltc.add(d, d, target="cpu")
    for use in (lambda: np.add(d, d), lambda: bool(d), lambda: d == d, lambda: d + 1):
        with pytest.raises(TypeError):
            use()
    with pytest.raises(eltc.TargetError, match="not a device"):
        eltc.to_device(X, "cpu")
    with pytest.raises(eltc.DeviceError, match="no device vulkan:99; this machine has vulkan:0"):
        eltc.add(X, X, target="vulkan:99")


def test_a_kernel_gets_only_its_devices_features(vulkan, monkeypatch):
    first = runtime.available()[0]
    monkeypatch.setattr(discovery, "available", lambda: [first._replace(features=("int8",))])
    with pytest.raises(eltc.TargetError, match="lacks float64"):
        eltc.jit(lambda x: -x)(X.astype("f8"), target=vulkan)


def test_a_device_error_reaches_the_caller(vulkan):
    eltc.synchronize()
    device = copy.copy(runtime.device().queue)  # with its own queue, since a failed one stays failed
    vars(device).update(_timeline=device.hal.create_semaphore(0), _queued=0, _staging=deque(), idle=deque())
    array = eltc.DeviceArray(VulkanMemory(runtime.device(), device.upload(X.view("u1"))), X.dtype, X.shape)
    device.wait()
    device.submit(lambda wait, signal: signal.fail("the device was lost"), "a kernel")
    for read in (device.wait, lambda: np.asarray(array)):
        with pytest.raises(eltc.DeviceError, match="failed"):
            read()


def test_arrays_beyond_the_buffer_range_run_in_slabs(vulkan, monkeypatch):
    device = runtime.device().queue
    monkeypatch.setattr(device, "abilities", device.abilities._replace(max_buffer_range=1 << 16))
    x = ordinary(rng, "float32", (30_001, 3))
    kernel = eltc.jit(lambda a, b: (a + b).astype("int8"), target=vulkan)
    assert_same(kernel(x, x), kernel.reference(x, x))
    assert_same(kernel(x, x[0]), kernel.reference(x, x[0]))
    assert_same(eltc.compile(*EXPORTS, target=vulkan)["bias"](x, x[0]), x + x[0])
    with pytest.raises(eltc.DeviceError, match="more than the 65536"):
        kernel(x, x[::-1])
