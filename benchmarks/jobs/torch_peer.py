"""PyTorch: its own fused layers where it has them, and the formulas, eager and under torch.compile."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.jobs import workloads as w
from benchmarks.runners.case import Call, Case, written_for


def quantize_tokens(x: Tensor) -> Any:
    scales = x.abs().amax(-1, keepdim=True) / 127
    return (x / scales).round_().to(torch.int8), scales


def rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Any:
    h = x + residual
    return functional.rms_norm(h, (w.WIDTH,), weight, w.EPSILON), h


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([torch.addcmul(a * cos, b, sin, value=-1), torch.addcmul(b * cos, a, sin)], -1)


def adam(weights: Tensor, mean: Tensor, variance: Tensor, gradient: Tensor) -> Any:
    mean.lerp_(gradient, 1 - w.BETA1)
    variance.mul_(w.BETA2).addcmul_(gradient, gradient, value=1 - w.BETA2)
    weights.addcdiv_(mean, variance.sqrt().div_(w.ROOT_CORRECTION).add_(w.EPSILON), value=-w.STEP_SIZE)
    return weights, mean, variance


_FORMULAS: dict[str, Callable[..., Any]] = {
    "quantize_tokens": quantize_tokens,
    "rms_norm": rms_norm,
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, (w.WIDTH,), weight, bias, w.EPSILON),
    "softmax": lambda x: torch.softmax(x, -1),
    "rope": rope,
    "adam": adam,
}


def _tensors(case: Case) -> list[Tensor]:
    torch.set_num_threads(case.threads)
    return [*map(torch.from_numpy, case.operands())]


def _fused_adam(case: Case) -> Call:
    *state, gradient = _tensors(case)
    lists = [state[0]], [gradient], [state[1]], [state[2]], [], [torch.tensor(float(w.STEP))]
    options = {"lr": w.RATE, "beta1": w.BETA1, "beta2": w.BETA2, "eps": w.EPSILON, "weight_decay": 0.0}
    run = functools.partial(torch._fused_adam_, *lists, **options, amsgrad=False, maximize=False)
    return Call(run, lambda _: tuple(each.numpy() for each in state))


def eager(case: Case) -> Iterator[Call]:
    yield Call(functools.partial(written_for(case.workload, _FORMULAS), *_tensors(case)))
    if case.workload.name == "adam":
        yield _fused_adam(case)


def compiled(case: Case) -> Iterator[Call]:
    """For each shape."""
    formula = written_for(case.workload, _FORMULAS)
    torch.compiler.reset()
    yield Call(functools.partial(torch.compile(formula, fullgraph=True, dynamic=False), *_tensors(case)))
