"""An open Vulkan device: one queue that runs in order, and the buffers that are reused on it."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import iree.runtime as ireert
import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import DeviceError
from eltc.base.process import Cache, never_destroy
from eltc.runtime.shutdown import inside_iree
from eltc.runtime.vulkan import discovery, spinners
from eltc.runtime.vulkan.discovery import reported

_CHUNK = 8 << 20  # of a transfer: the host fills one while the device copies another
_STAGING_BUFFERS = 4
_MAX_IDLE_BYTES = 1 << 30
_MAX_IDLE_BUFFERS = 64
_MAX_QUEUED = 256  # calls; beyond it a call waits, or the queue's memory would grow without bound
_Memory, _Usage = ireert.MemoryType, ireert.BufferUsage
_COHERENT = int(_Memory.HOST_VISIBLE) | int(_Memory.HOST_COHERENT) | int(_Memory.DEVICE_VISIBLE)
# The best first. Uncached memory is slow to read, but it is the only kind that Vulkan promises. Memory that is not
# coherent is of no use, since IREE's Python binding cannot flush it.
_STAGING_MEMORIES = (
    _COHERENT | int(_Memory.HOST_CACHED) | int(_Memory.HOST_LOCAL),
    _COHERENT | int(_Memory.HOST_CACHED),
    _COHERENT,
)
_STAGING_USAGE = int(_Usage.TRANSFER) | int(_Usage.MAPPING)
_fence_at = ireert.HalFence.create_at
_Entry: TypeAlias = tuple[int, Any, Any]  # a buffer's capacity, the buffer, and the virtual machine's reference to it

_opened: Cache[int, Queue] = Cache(64)


def queue_of(index: int) -> Queue:
    """Opens the device with this number, once in each process."""
    return _opened.make(index, lambda: Queue(index))


def synchronize() -> None:
    """Waits for all calls that are queued on any device. Raises DeviceError if one failed."""
    for opened in _opened.values():
        opened.wait()


@atexit.register
def _finish() -> None:
    with contextlib.suppress(DeviceError):
        synchronize()


def capacity_for(nbytes: int) -> int:
    """Sizes within an eighth share their buffers."""
    step = max(1 << max(nbytes.bit_length() - 4, 0), 256)
    return -(-max(nbytes, 1) // step) * step


class Allocation:
    """Device memory. When it is dropped it can be reused at once, since the queue runs its earlier uses first."""

    __slots__ = ("_entry", "buffer", "queue", "ref")
    _LARGE = _MAX_IDLE_BYTES // _MAX_IDLE_BUFFERS  # not a global, which may be gone when the interpreter exits

    def __init__(self, queue: Queue, entry: _Entry):
        self.queue, self._entry = queue, entry
        _, self.buffer, self.ref = entry

    def __del__(self) -> None:
        self.queue.idle.append(self._entry)
        if self._entry[0] > self._LARGE:
            self.queue.may_hold_too_much = True


def staging_buffer(allocator: Any) -> Any:
    for memory in _STAGING_MEMORIES[:-1]:
        with contextlib.suppress(RuntimeError, ValueError):
            return allocator.allocate_buffer(memory, _STAGING_USAGE, _CHUNK)
    return allocator.allocate_buffer(_STAGING_MEMORIES[-1], _STAGING_USAGE, _CHUNK)


class _Staging:
    def __init__(self, hal: Any):
        self.buffer = staging_buffer(hal.allocator)
        self.bytes: Array = self.buffer.map().asarray([_CHUNK], np.dtype(np.uint8))
        self.used = 0
        self.busy_until = 0


class Queue:
    def __init__(self, index: int):
        driver, abilities = discovery.driver(), discovery.available()
        self.index, self.name, self.abilities = index, f"vulkan:{index}", abilities[index]
        with reported(f"opening {self.name}"):
            with spinners.demoted() if self.abilities.kind == "software" else contextlib.nullcontext():
                self.hal = driver.create_device(discovery.entry_of(index))
            self._timeline = self.hal.create_semaphore(0)
        # A semaphore or a buffer does not keep its device alive, and segfaults if it is destroyed after it.
        never_destroy((driver, self.hal))
        self.idle: collections.deque[_Entry] = collections.deque(maxlen=_MAX_IDLE_BUFFERS)
        self.may_hold_too_much = False
        self._queued = 0
        self._staging: collections.deque[_Staging] = collections.deque()
        self._lock = threading.RLock()
        self._process = os.getpid()

    def _check_process(self) -> None:
        if self._process != os.getpid():
            raise DeviceError("a DeviceArray does not survive a fork; pass np.asarray() of it to the child")

    def submit(self, work: Callable[..., None], what: str, *arguments: Any) -> int:
        """Queues `work` behind all earlier work. After `arguments` it takes a fence to wait for, and one to signal."""
        self._check_process()
        with self._lock, inside_iree:
            try:
                now = self._queued
                if now % 32 == 0 and now > _MAX_QUEUED:
                    self._timeline.wait(now - _MAX_QUEUED)
                work(*arguments, _fence_at(self._timeline, now), _fence_at(self._timeline, now + 1))
            except Exception:  # not a `with` around it all, which would take a tenth of a warm call
                with reported(f"{what} on {self.name}"):
                    raise
            self._queued = now + 1
            return now + 1

    def wait(self, until: int | None = None) -> None:
        self._check_process()
        with inside_iree, reported(f"queued work on {self.name}"):
            self._timeline.wait(self._queued if until is None else until)

    def allocate(self, capacity: int) -> Allocation:
        """`capacity` is one that `capacity_for` gives."""
        if not self.may_hold_too_much:
            try:  # a warm call mostly needs what was dropped last, and a deque's ends need no lock
                if (entry := self.idle.pop())[0] == capacity:
                    return Allocation(self, entry)
                self.idle.append(entry)
            except IndexError:
                pass
        self._check_process()
        with self._lock, reported(f"allocating {capacity} bytes on {self.name}"):
            return Allocation(self, self._take_idle(capacity) or self._new_entry(capacity))

    def _take_idle(self, capacity: int) -> _Entry | None:
        """Takes an idle buffer of this capacity, if there is one.

        It also frees the oldest buffers, while the idle ones hold too much.
        """
        self.may_hold_too_much, idle = False, list[_Entry]()
        with contextlib.suppress(IndexError):
            while True:
                idle.append(self.idle.popleft())
        fitting = [i for i, entry in enumerate(idle) if entry[0] == capacity]
        taken = idle.pop(fitting[-1]) if fitting else None
        while sum(entry[0] for entry in idle) > _MAX_IDLE_BYTES:
            del idle[0]
        self.idle.extend(idle)
        return taken

    def _new_entry(self, capacity: int) -> _Entry:
        try:
            buffer = self._new_buffer(capacity)
        except RuntimeError:  # idle buffers and queued work may hold the memory
            self.idle.clear()
            self.wait()
            buffer = self._new_buffer(capacity)
        return capacity, buffer, buffer.ref

    def _new_buffer(self, capacity: int) -> Any:
        return self.hal.allocator.allocate_buffer(int(_Memory.DEVICE_LOCAL), int(_Usage.DEFAULT), capacity)

    def copy(self, source: Any, start: int, target: Any, offset: int, length: int) -> int:
        def work(wait: Any, signal: Any) -> None:
            commands = ireert.HalCommandBuffer(self.hal)
            commands.copy(source, target, start, offset, length, end=True)
            self.hal.queue_execute(commands, wait, signal)

        return self.submit(work, "a copy")

    def _stage(self, length: int) -> tuple[_Staging, int]:
        """Room in the ring of staging buffers. Small transfers share one, so that they do not wait."""
        if not self._staging or self._staging[-1].used + length > _CHUNK:
            if len(self._staging) < _STAGING_BUFFERS:
                with reported(f"allocating a staging buffer on {self.name}"):
                    self._staging.append(_Staging(self.hal))
            else:
                self.wait(self._staging[0].busy_until)
                self._staging[0].used = 0
                self._staging.rotate(-1)
        staging = self._staging[-1]
        staging.used += (room := -(-length // 64) * 64)
        return staging, staging.used - room

    def upload(self, data: Array) -> Allocation:
        """`data` is flat bytes, and may change as soon as this returns."""
        allocation = self.allocate(capacity_for(data.size))
        with self._lock:
            for start in range(0, data.size, _CHUNK):
                chunk = data[start : start + _CHUNK]
                staging, at = self._stage(chunk.size)
                staging.bytes[at : at + chunk.size] = chunk
                staging.busy_until = self.copy(staging.buffer, at, allocation.buffer, start, chunk.size)
        return allocation

    def download(self, allocation: Allocation, data: Array) -> None:
        """Fills the flat bytes `data`, after all queued work."""
        self._check_process()
        pending: collections.deque[tuple[Array, Array, int]] = collections.deque()

        def receive() -> None:
            chunk, staged, ready = pending.popleft()
            self.wait(ready)
            chunk[...] = staged

        with self._lock:
            for start in range(0, data.size, _CHUNK):
                chunk = data[start : start + _CHUNK]
                staging, at = self._stage(chunk.size)
                staging.busy_until = self.copy(allocation.buffer, start, staging.buffer, at, chunk.size)
                pending.append((chunk, staging.bytes[at : at + chunk.size], staging.busy_until))
                if len(pending) > 1:
                    receive()
            while pending:
                receive()
