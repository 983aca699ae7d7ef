"""jax.jit, compiled for each shape. A step in place donates its arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.jobs import workloads as w
from benchmarks.runners import jax_peer  # noqa: F401, which configures JAX
from benchmarks.runners.case import Call, Case, written_for


def quantize_tokens(x: Array) -> Any:
    scales = abs(x).max(-1, keepdims=True) / 127
    return jnp.rint(x / scales).astype(jnp.int8), scales


def rms_norm(x: Array, residual: Array, weight: Array) -> Any:
    h = x + residual
    return h * jax.lax.rsqrt(jnp.square(h).mean(-1, keepdims=True) + w.EPSILON) * weight, h


def rope(x: Array, cos: Array, sin: Array) -> Array:
    a, b = jnp.split(x, 2, -1)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def adam(weights: Array, mean: Array, variance: Array, gradient: Array) -> Any:
    mean, variance = w.BETA1 * mean + (1 - w.BETA1) * gradient, w.BETA2 * variance + (1 - w.BETA2) * gradient**2
    return weights - w.STEP_SIZE * mean / (jnp.sqrt(variance) / w.ROOT_CORRECTION + w.EPSILON), mean, variance


_FORMULAS: dict[str, Callable[..., Any]] = {
    "quantize_tokens": quantize_tokens,
    "rms_norm": rms_norm,
    "layer_norm": lambda x, weight, bias: jax.nn.standardize(x, epsilon=w.EPSILON) * weight + bias,
    "softmax": jax.nn.softmax,
    "rope": rope,
    "adam": adam,
}


def prepare(case: Case) -> Iterator[Call]:
    changed = case.workload.in_place
    function = jax.jit(written_for(case.workload, _FORMULAS), donate_argnums=range(changed))
    operands = [jnp.array(array) for array in case.arrays]

    def run() -> Any:
        results = jax.block_until_ready(function(*operands))
        if changed:
            operands[:changed] = results
        return results

    yield Call(run)
