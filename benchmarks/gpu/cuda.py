"""The peers on a GPU: PyTorch eager, torch.compile, and a copy that moves as many bytes as the workload."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from benchmarks import checking
from benchmarks.runners import torch_peer
from benchmarks.workloads import Workload

_DEVICE = "cuda"
available, wait, device_name = torch.cuda.is_available, torch.cuda.synchronize, torch.cuda.get_device_name


def calls(
    workload: Workload, arrays: Sequence[np.ndarray], expected: np.ndarray
) -> Iterator[tuple[str, Callable[[], object]]]:
    formula = torch_peer.formula(workload)
    tensors = [torch.from_numpy(array).to(_DEVICE) for array in arrays]
    torch.compiler.reset()
    for peer, function in (("torch", formula), ("torch.compile", torch.compile(formula, dynamic=False))):
        try:
            problem = checking.difference(function(*tensors).cpu().numpy(), expected, False, workload.codes_off)
        except Exception as error:  # torch.compile needs Triton and a C compiler, and fails in many ways
            problem = f"{type(error).__name__}: {str(error)[:200]}"
        if problem:
            print(f"Left out: {peer} on {workload.name}: {problem}")
        else:
            yield peer, functools.partial(function, *tensors)
    moved = sum(array.nbytes for array in (*arrays, expected))
    source, destination = (torch.zeros(moved // 2, dtype=torch.uint8, device=_DEVICE) for _ in range(2))
    yield "device copy", functools.partial(destination.copy_, source)


def transfers(array: np.ndarray) -> tuple[Callable[[], object], Callable[[], object]]:
    """To the device and back, with ordinary host memory, as eltc has."""
    resident = torch.from_numpy(array).to(_DEVICE)
    return lambda: torch.from_numpy(array).to(_DEVICE), lambda: resident.cpu().numpy()
