"""jax.jit, compiled for each shape, on operands that are JAX arrays already. A step in place donates them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks import jobs
from benchmarks import workloads as w
from benchmarks.programs.workloads import STENCILS, Function
from benchmarks.runners.case import Call, Case, written_for
from benchmarks.runners.numpy_peer import SIGMOID_TABLE

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # each call is waited for, so a hand-over only costs


def _codes(x: Array, zero_point: int, dtype: type) -> Array:
    return jnp.clip(jnp.rint(x) + zero_point, jnp.iinfo(dtype).min, jnp.iinfo(dtype).max).astype(dtype)


def _quantize(x: Array, scale: float | Array, zero_point: int, dtype: type) -> Array:
    return _codes(x / scale, zero_point, dtype)


def _dequantize(codes: Array, scale: float, zero_point: int) -> Array:
    return (codes.astype(jnp.float32) - zero_point) * scale


def haversine(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    north, east = jnp.sin((lat2 - lat1) * (w.RADIAN / 2)), jnp.sin((lon2 - lon1) * (w.RADIAN / 2))
    chord = north**2 + jnp.cos(lat1 * w.RADIAN) * jnp.cos(lat2 * w.RADIAN) * east**2
    return w.EARTH_DIAMETER * jnp.arcsin(jnp.sqrt(chord))


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    spread = w.VOLATILITY * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + w.DRIFT * years) / spread
    n1, n2 = (0.5 + 0.5 * jax.lax.erf(d * w.SQRT_HALF) for d in (d1, d1 - spread))
    return spot * n1 - strike * jnp.exp(-w.RATE * years) * n2


def dequantize_int4(packed: Array, scales: Array) -> Array:
    signed, rows = packed.view(jnp.int8), len(packed)
    codes = jnp.stack([signed << 4 >> 4, signed >> 4], axis=-1).reshape(rows, -1, w.BLOCK)
    return (codes * scales.astype(jnp.float32)[..., None]).astype(jnp.float16).reshape(rows, -1)


def quantized_add(a: Array, b: Array, activation: Callable[[Array], Array] = lambda x: x) -> Array:
    x = _dequantize(a, *w.A) + _dequantize(b, *w.B)
    return _quantize(activation(x), *w.SUM, jnp.uint8)


def image(pixels: Array, mean: Array, std: Array) -> Array:
    x = (pixels.astype(jnp.float32) / 255 - mean) / std
    return _quantize(x, w.SCALE, w.ZERO_POINT, jnp.int8).transpose(2, 0, 1)


def quantize_tokens(x: Array) -> Any:
    scales = abs(x).max(-1, keepdims=True) / 127
    return jnp.rint(x / scales).astype(jnp.int8), scales


def rms_norm(x: Array, residual: Array, weight: Array) -> Any:
    h = x + residual
    return h * jax.lax.rsqrt(jnp.square(h).mean(-1, keepdims=True) + jobs.EPSILON) * weight, h


def rope(x: Array, cos: Array, sin: Array) -> Array:
    a, b = jnp.split(x, 2, -1)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def adam(weights: Array, mean: Array, variance: Array, gradient: Array) -> Any:
    mean, variance = (
        jobs.BETA1 * mean + (1 - jobs.BETA1) * gradient,
        jobs.BETA2 * variance + (1 - jobs.BETA2) * gradient**2,
    )
    return weights - jobs.STEP_SIZE * mean / (jnp.sqrt(variance) / jobs.ROOT_CORRECTION + jobs.EPSILON), mean, variance


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "clip": lambda a, b, c: jnp.clip(a * b + c, 0, 6),
    "add_n": lambda *terms: functools.reduce(operator.add, terms),
    "where": lambda a, b, x, y: jnp.where(a > b, x, y),
    "mixed_layouts": lambda a, b: a + b.transpose(0, 3, 1, 2),
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "swish": jax.nn.swish,
    "power": lambda x, y: x**y,
    "haversine": haversine,
    "black_scholes": black_scholes,
    "floor_divide": lambda a, b: a // b,
    "bfloat16_multiply": lambda a, b: a * b,
    "quantize": lambda x: _quantize(x, w.SCALE, w.ZERO_POINT, jnp.int8),
    "quantize_reciprocal": lambda x: _codes(x * w.RECIPROCAL, w.ZERO_POINT, jnp.int8),
    "quantize_channels": lambda x, scales: _quantize(x, scales[:, None], 0, jnp.int8),
    "dequantize": lambda codes: _dequantize(codes, w.SCALE, w.ZERO_POINT),
    "dequantize_int4": dequantize_int4,
    "quantized_add": quantized_add,
    "quantized_add_hardswish": lambda a, b: quantized_add(a, b, jax.nn.hard_swish),
    "quantized_multiply": lambda a, b: _quantize(_dequantize(a, *w.A) * _dequantize(b, *w.B), *w.PRODUCT, jnp.uint8),
    "quantized_sigmoid": lambda codes: jnp.asarray(SIGMOID_TABLE)[codes],
    "image": image,
    "quantize_tokens": quantize_tokens,
    "rms_norm": rms_norm,
    "layer_norm": lambda x, weight, bias: jax.nn.standardize(x, epsilon=jobs.EPSILON) * weight + bias,
    "softmax": jax.nn.softmax,
    "rope": rope,
    "adam": adam,
}


def _with_several_results(formula: Callable[..., Any], case: Case) -> Call:
    changed = case.workload.in_place
    function, operands = jax.jit(formula, donate_argnums=range(changed)), [jnp.array(array) for array in case.arrays]

    def run() -> Any:
        results = jax.block_until_ready(function(*operands))
        if changed:
            operands[:changed] = results
        return results

    return Call(run)


def prepare(case: Case) -> Iterator[Call]:
    case.require_fresh()
    formula = written_for(case.workload, _FORMULAS)
    if case.also_expected:
        yield _with_several_results(formula, case)
    else:
        function, operands = jax.jit(formula), jax.device_put(case.arrays)
        yield Call(lambda: function(*operands).block_until_ready())


def program(name: str, threads: int) -> Iterator[Function]:
    """A chained stencil, with its steps unrolled and in a loop."""
    if name not in STENCILS:
        return

    def step(_: int, u: Any) -> Any:
        if name.startswith("heat"):
            return u.at[1:-1].add(0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]))
        return u.at[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))

    def way(unroll: bool) -> Function:
        steps, placed = jax.jit(lambda u: jax.lax.fori_loop(0, STENCILS[name], step, u, unroll=unroll)), {}

        def call(u: Any) -> Any:
            if u.shape not in placed:
                placed[u.shape] = jax.device_put(u)
            return steps(placed[u.shape]).block_until_ready()

        return call

    yield from map(way, (True, False))
