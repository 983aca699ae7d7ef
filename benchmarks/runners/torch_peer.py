"""PyTorch, eager and under torch.compile, with its fused layers. The GPU benchmark uses the same formulas."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import jobs
from benchmarks import workloads as w
from benchmarks.runners.case import Call, Case, out_keyword, written_for

Out = Tensor | None
warnings.filterwarnings("ignore", ".*quantize_per_tensor.*")


def _cast(x: Tensor, dtype: torch.dtype, out: Out) -> Tensor:
    return x.to(dtype, memory_format=torch.contiguous_format) if out is None else out.copy_(x)


def _quantize(x: Tensor, scale: float | Tensor, zero_point: int, dtype: torch.dtype, out: Out) -> Tensor:
    return _codes(x / scale, zero_point, dtype, out)


def _codes(codes: Tensor, zero_point: int, dtype: torch.dtype, out: Out) -> Tensor:
    """Rounds `codes` in place, and saturates them."""
    codes.round_()
    if zero_point:
        codes += zero_point
    return _cast(codes.clamp_(torch.iinfo(dtype).min, torch.iinfo(dtype).max), dtype, out)


def add_n(first: Tensor, second: Tensor, *others: Tensor, out: Out = None) -> Tensor:
    total = torch.add(first, second, out=out)
    for other in others:
        total += other
    return total


def gelu(x: Tensor, out: Out = None) -> Tensor:
    return functional.gelu(x) if out is None else torch.ops.aten.gelu.out(x, out=out)


def swish(x: Tensor, out: Out = None) -> Tensor:
    return functional.silu(x) if out is None else torch.ops.aten.silu.out(x, out=out)


def haversine(lat1: Tensor, lon1: Tensor, lat2: Tensor, lon2: Tensor, out: Out = None) -> Tensor:
    north, east = torch.sin((lat2 - lat1) * (w.RADIAN / 2)), torch.sin((lon2 - lon1) * (w.RADIAN / 2))
    chord = north**2 + torch.cos(lat1 * w.RADIAN) * torch.cos(lat2 * w.RADIAN) * east**2
    return torch.mul(torch.asin(torch.sqrt(chord)), w.EARTH_DIAMETER, out=out)


def black_scholes(spot: Tensor, strike: Tensor, years: Tensor, out: Out = None) -> Tensor:
    spread = w.VOLATILITY * torch.sqrt(years)
    d1 = (torch.log(spot / strike) + w.DRIFT * years) / spread
    n1, n2 = (0.5 + 0.5 * torch.erf(d * w.SQRT_HALF) for d in (d1, d1 - spread))
    return torch.sub(spot * n1, strike * torch.exp(-w.RATE * years) * n2, out=out)


def dequantize_int4(packed: Tensor, scales: Tensor, out: Out = None) -> Tensor:
    signed, rows = packed.view(torch.int8), packed.shape[0]
    codes = torch.stack([signed << 4 >> 4, signed >> 4], dim=-1).view(rows, -1, w.BLOCK)
    blocks = None if out is None else out.view(codes.shape)
    return torch.mul(codes.half(), scales[..., None], out=blocks).view(rows, -1)


def _dequantize(codes: Tensor, scale: float, zero_point: int, out: Out = None) -> Tensor:
    return _cast(codes, torch.float32, out).sub_(zero_point).mul_(scale)


def _dequantized_sum(a: Tensor, b: Tensor) -> Tensor:
    return _dequantize(a, *w.A) + _dequantize(b, *w.B)


def quantized_add(a: Tensor, b: Tensor, out: Out = None) -> Tensor:
    return _quantize(_dequantized_sum(a, b), *w.SUM, torch.uint8, out)


def quantized_add_hardswish(a: Tensor, b: Tensor, out: Out = None) -> Tensor:
    return _quantize(functional.hardswish(_dequantized_sum(a, b)), *w.SUM, torch.uint8, out)


def quantized_multiply(a: Tensor, b: Tensor, out: Out = None) -> Tensor:
    return _quantize(_dequantize(a, *w.A) * _dequantize(b, *w.B), *w.PRODUCT, torch.uint8, out)


def quantized_sigmoid(codes: Tensor, out: Out = None) -> Tensor:
    return _quantize(_dequantize(codes, *w.A).sigmoid_(), *w.SIGMOID, torch.uint8, out)


def image(pixels: Tensor, mean: Tensor, std: Tensor, out: Out = None) -> Tensor:
    planes = _cast(pixels.permute(2, 0, 1), torch.float32, None)
    x = planes.div_(255).sub_(mean[:, None, None]).div_(std[:, None, None])
    return _quantize(x, w.SCALE, w.ZERO_POINT, torch.int8, out)


def quantize_tokens(x: Tensor) -> Any:
    scales = x.abs().amax(-1, keepdim=True) / 127
    return (x / scales).round_().to(torch.int8), scales


def rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Any:
    h = x + residual
    return functional.rms_norm(h, (jobs.WIDTH,), weight, jobs.EPSILON), h


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([torch.addcmul(a * cos, b, sin, value=-1), torch.addcmul(b * cos, a, sin)], -1)


def adam(weights: Tensor, mean: Tensor, variance: Tensor, gradient: Tensor) -> Any:
    mean.lerp_(gradient, 1 - jobs.BETA1)
    variance.mul_(jobs.BETA2).addcmul_(gradient, gradient, value=1 - jobs.BETA2)
    weights.addcdiv_(mean, variance.sqrt().div_(jobs.ROOT_CORRECTION).add_(jobs.EPSILON), value=-jobs.STEP_SIZE)
    return weights, mean, variance


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, out=None: torch.add(a, b, out=out),
    "clip": lambda a, b, c, out=None: torch.addcmul(c, a, b, out=out).clamp_(0, 6),
    "add_n": add_n,
    "where": lambda a, b, x, y, out=None: torch.where(a > b, x, y, out=out),
    "mixed_layouts": lambda a, b, out=None: torch.add(a, b.permute(0, 3, 1, 2), out=out),
    "gelu": gelu,
    "swish": swish,
    "power": lambda x, y, out=None: torch.pow(x, y, out=out),
    "haversine": haversine,
    "black_scholes": black_scholes,
    "floor_divide": lambda a, b, out=None: torch.floor_divide(a, b, out=out),
    "bfloat16_multiply": lambda a, b, out=None: torch.mul(a, b, out=out),
    "quantize": lambda x, out=None: _quantize(x, w.SCALE, w.ZERO_POINT, torch.int8, out),
    "quantize_reciprocal": lambda x, out=None: _codes(x * w.RECIPROCAL, w.ZERO_POINT, torch.int8, out),
    "quantize_channels": lambda x, scales, out=None: _quantize(x, scales[:, None], 0, torch.int8, out),
    "dequantize": lambda codes, out=None: _dequantize(codes, w.SCALE, w.ZERO_POINT, out),
    "dequantize_int4": dequantize_int4,
    "quantized_add": quantized_add,
    "quantized_add_hardswish": quantized_add_hardswish,
    "quantized_multiply": quantized_multiply,
    "quantized_sigmoid": quantized_sigmoid,
    "image": image,
    "quantize_tokens": quantize_tokens,
    "rms_norm": rms_norm,
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, (jobs.WIDTH,), weight, bias, jobs.EPSILON),
    "softmax": lambda x: torch.softmax(x, -1),
    "rope": rope,
    "adam": adam,
}


def formula(workload: w.Workload) -> Callable[..., Tensor]:
    return written_for(workload, _FORMULAS)


def _tensor(array: np.ndarray) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _array(tensor: Tensor | tuple[Tensor, ...]) -> Any:
    if isinstance(tensor, tuple):
        return tuple(map(_array, tensor))
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("bfloat16")
    return (tensor.int_repr() if tensor.is_quantized else tensor).numpy()


def _with_quantized_tensors(name: str, tensors: list[Tensor]) -> Callable[[], Tensor] | None:
    """The workload in PyTorch's own quantized ops, where it has them."""
    if name in ("quantize", "quantize_reciprocal"):
        return functools.partial(torch.quantize_per_tensor, *tensors, w.SCALE, w.ZERO_POINT, torch.qint8)
    if name == "quantize_channels":
        x, scales = tensors
        zeros = torch.zeros(len(scales), dtype=torch.int64)
        return functools.partial(torch.quantize_per_channel, x, scales.double(), zeros, 0, torch.qint8)
    if name == "dequantize":
        return torch._make_per_tensor_quantized_tensor(*tensors, w.SCALE, w.ZERO_POINT).dequantize
    if not name.startswith("quantized_"):
        return None
    codes = [torch._make_per_tensor_quantized_tensor(x, *parameters) for x, parameters in zip(tensors, (w.A, w.B))]
    if name == "quantized_sigmoid":
        return functools.partial(torch.sigmoid, *codes)
    if name == "quantized_multiply":
        return functools.partial(torch.ops.quantized.mul, *codes, *w.PRODUCT)
    add = functools.partial(torch.ops.quantized.add, *codes, *w.SUM)
    if name == "quantized_add":
        return add
    return lambda: torch.ops.quantized.hardswish(add(), *w.SUM)


def _fused_adam(case: Case) -> Call:
    *state, gradient = map(_tensor, case.operands())
    lists = [state[0]], [gradient], [state[1]], [state[2]], [], [torch.tensor(float(jobs.STEP))]
    options = {"lr": jobs.RATE, "beta1": jobs.BETA1, "beta2": jobs.BETA2, "eps": jobs.EPSILON, "weight_decay": 0.0}
    run = functools.partial(torch._fused_adam_, *lists, **options, amsgrad=False, maximize=False)
    return Call(run, lambda _: _array(tuple(state)))


def eager(case: Case) -> Iterator[Call]:
    torch.set_num_threads(case.threads)
    tensors, out = [*map(_tensor, case.operands())], None if case.out is None else _tensor(case.out)
    function = torch.add if case.workload.name == "add" else formula(case.workload)  # a wrapper shows on small arrays
    yield Call(functools.partial(function, *tensors, **out_keyword(out)), _array)
    if out is None and (call := _with_quantized_tensors(case.workload.name, tensors)):
        yield Call(call, _array)
    if case.workload.name == "adam":
        yield _fused_adam(case)


@functools.lru_cache(maxsize=1)
def _compiled(workload: str) -> Callable[..., Tensor]:
    torch.compiler.reset()  # workloads that share a formula must not share its guesses about shapes
    return torch.compile(formula(w.WORKLOADS[workload]), fullgraph=True)


def compiled(case: Case) -> Iterator[Call]:
    case.require_fresh()
    torch.set_num_threads(case.threads)
    tensors = [*map(_tensor, case.operands())]
    if case.workload.name in jobs.JOBS:  # compiled for each shape
        torch.compiler.reset()
        function = torch.compile(formula(case.workload), fullgraph=True, dynamic=False)
        yield Call(functools.partial(function, *tensors), _array)
        return
    # It makes an axis dynamic on meeting a second length. Saying so at once saves the first compile.
    for tensor, operand in zip(tensors, case.workload.operands):
        shapes = [operand.shape(case.workload.dimensions(size)) for size in case.sizes]
        for axis, lengths in enumerate(zip(*shapes)):
            if len(set(lengths)) > 1:
                torch._dynamo.maybe_mark_dynamic(tensor, axis)
    yield Call(functools.partial(_compiled(case.workload.name), *tensors), _array)
