"""Times the workloads on resident arrays with queued calls, and the transfers to and from the device."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

import eltc
from benchmarks import checking, timing, workloads
from benchmarks.gpu import cells
from benchmarks.runners import numpy_peer
from benchmarks.tables import microseconds, table
from eltc.runtime.device import Device

WORKLOADS = ("add", "add_nchw_channel", "clip", "quantize", "quantized_add", "image")
_SINGLE_OPS = ("add", "add_nchw_channel")
_QUEUED = 20  # calls for each wait

Calls = dict[str, tuple[Callable[[], object], Callable[[], None]]]  # a call, and how to wait for it
Seconds = Mapping[str, Mapping[str, float]]


def _cuda() -> ModuleType | None:
    try:
        from benchmarks.gpu import cuda
    except ImportError:
        return None
    return cuda if cuda.available() else None


def _timed(calls: Calls, queued: int, rounds: int) -> dict[str, float]:
    def batch(call: Callable[[], object], wait: Callable[[], None]) -> None:
        for _ in range(queued):
            call()
        wait()

    batches = {name: functools.partial(batch, *pair) for name, pair in calls.items()}
    for warm_up in batches.values():
        warm_up()
    turns = {name: timing.warm_turn(timing.timer_of(call)) for name, call in batches.items()}
    return {name: seconds / queued for name, seconds in timing.in_turns(turns, rounds).items()}


def _checked_calls(folder: Path, name: str, size: int, device: Device, wrong: list[str]) -> Calls:
    workload, cuda = workloads.WORKLOADS[name], _cuda()
    arrays = workload.arrays(size)
    expected = numpy_peer.formula(workload)(*arrays)
    module = eltc.load(folder / f"{name}.vmfb", target=device.name)
    resident = [eltc.to_device(array, device.name) for array in arrays]
    calls: Calls = {}
    for kind, function in module.items():
        if problem := checking.difference(np.asarray(function(*resident)), expected, exact=True):
            wrong.append(f"eltc {kind} is wrong on {name}: {problem}")
        else:
            calls[f"eltc {kind}"] = functools.partial(function, *resident), eltc.synchronize
    if cuda:
        calls |= {peer: (call, cuda.wait) for peer, call in cuda.calls(workload, arrays, expected)}
    return calls


def _transfers(size: int, device: Device, rounds: int) -> Seconds:
    array = np.ones(size, np.float32)
    resident = eltc.to_device(array, device.name)
    upload: Calls = {"eltc": (lambda: eltc.to_device(array, device.name), eltc.synchronize)}
    download: Calls = {"eltc": (lambda: np.asarray(resident), eltc.synchronize)}
    if cuda := _cuda():
        upload["torch"], download["torch"] = ((call, cuda.wait) for call in cuda.transfers(array))
    return {"to the device": _timed(upload, 1, rounds), "to the host": _timed(download, 1, rounds)}


def _times(title: str, seconds: Seconds) -> str:
    columns = list(dict.fromkeys(runner for row in seconds.values() for runner in row))
    rows = ([name, *(microseconds(row.get(runner)) for runner in columns)] for name, row in seconds.items())
    return table([f"{title} (µs)", *columns], rows)


def _bars(kernels: Seconds, transfers: Seconds) -> Iterator[list[str]]:
    """Each is the speed of one runner over another's."""
    bars = [(name, row, "eltc", "torch", 0.5) for name, row in transfers.items()]
    for name, row in kernels.items():
        if name == "add":
            bars.append((name, row, "eltc dynamic", "torch", 0.8))
        elif name not in _SINGLE_OPS:
            bars.append((name, row, "eltc dynamic", "torch", 3))
            bars.append((name, row, "eltc dynamic", "torch.compile", 1 / 1.2))
        bars.append((name, row, "eltc dynamic", "eltc fixed", 1 / 1.2))
    for name, row, own, other, least in bars:
        if own in row and other in row:
            speed = row[other] / row[own]
            verdict = "met" if speed >= least else "MISSED"
            yield [name, f"{own} over {other}", f"{speed:.2f}", f"≥ {least:.2f}", verdict]


def run(folder: Path, device: Device, rounds: int) -> bool:
    """Prints the tables and writes bench.json in the folder. Returns whether every result was right."""
    index, is_software = json.loads((folder / cells.INDEX).read_text()), device.abilities.kind == "software"
    cuda, size = _cuda(), index["size"]
    print(f"PyTorch runs on {cuda.device_name()}." if cuda else "Left out: PyTorch, which needs CUDA.")
    wrong: list[str] = []
    kernels = {
        name: _timed(_checked_calls(folder, name, size, device, wrong), _QUEUED, rounds) for name in index["workloads"]
    }
    transfers = _transfers(size, device, rounds)
    print(f"\n{_times(f'{size:,} elements', kernels)}\n\n{_times(f'{size:,} float32', transfers)}\n")
    if is_software:
        print("No bar is judged on a software driver.")
    else:
        print(table(["workload", "speed of", "ratio", "limit", "verdict"], _bars(kernels, transfers)))
    results = {
        "device": device.abilities.name,
        "software": is_software,
        "target": index["target"],
        "size": size,
        "seconds": {**kernels, **transfers},
        "wrong": wrong,
    }
    (folder / "bench.json").write_text(json.dumps(results, indent=1) + "\n")
    for problem in wrong:
        print(f"WRONG: {problem}")
    return not wrong
