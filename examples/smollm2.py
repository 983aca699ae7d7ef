"""Runs SmolLM2-135M in PyTorch, and again with eltc's kernels for RMSNorm, RoPE and SwiGLU.

It prints what each writes, and its time for a token. Both share the weights, the matrix products and the attention.

    python examples/smollm2.py [--dtype bfloat16] [--compile] [--model FOLDER] [PROMPT]
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

import eltc

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
PROMPT = "The three primary colors are"


class WithPyTorch:
    @staticmethod
    def add_and_norm(x: Tensor, residual: Tensor, weight: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        x = x + residual
        return functional.rms_norm(x, weight.shape, weight, epsilon), x

    @staticmethod
    def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        half = q.shape[-1] // 2
        return tuple(x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin for x in (q, k))

    @staticmethod
    def swiglu(gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(gate) * up


class WithEltc:
    @staticmethod
    @eltc.torch.wrap
    def add_and_norm(x: Any, residual: Any, weight: Any, epsilon: float) -> Any:
        x = x + residual
        wide = x.astype(np.float32)
        return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + epsilon) * weight).astype(x.dtype), x

    @staticmethod
    @eltc.torch.wrap
    def rope(q: Any, k: Any, cos: Any, sin: Any) -> Any:
        half = q.shape[-1] // 2
        return tuple(x * cos + np.concatenate([-x[..., half:], x[..., :half]], -1) * sin for x in (q, k))

    @staticmethod
    @eltc.torch.wrap
    def swiglu(gate: Any, up: Any) -> Any:
        return eltc.swish(gate) * up


class Model:
    """A Llama decoder that takes one token at a time. `ops` is one of the two classes above."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], ops: Any, *, compiled: bool):
        self.ops, self.epsilon, self.theta = ops, config["rms_norm_eps"], config["rope_theta"]
        self.head_size = config["hidden_size"] // config["num_attention_heads"]
        self.cached_heads = config["num_key_value_heads"]
        self.embedding, self.last_norm = weights["model.embed_tokens.weight"], weights["model.norm.weight"]
        self.layers = [
            {name.split(".")[-2]: weight for name, weight in weights.items() if name.startswith(f"model.layers.{i}.")}
            for i in range(config["num_hidden_layers"])
        ]
        # All layers share one compiled function, which takes far less time to compile than the whole model.
        self.run_layer = torch.compile(self.layer, fullgraph=True, dynamic=False) if compiled else self.layer

    def layer(
        self, x: Tensor, residual: Tensor, w: dict[str, Tensor], cache: Sequence[Tensor], place: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        position, mask, cos, sin = place
        x, residual = self.ops.add_and_norm(x, residual, w["input_layernorm"], self.epsilon)
        q, k, v = (functional.linear(x, w[f"{name}_proj"]).view(1, -1, 1, self.head_size) for name in "qkv")
        q, k = self.ops.rope(q, k, cos, sin)
        keys, values = cache[0].index_copy_(2, position, k), cache[1].index_copy_(2, position, v)
        x = functional.scaled_dot_product_attention(q, keys, values, mask, enable_gqa=True)
        x = functional.linear(x.reshape(1, -1), w["o_proj"])
        x, residual = self.ops.add_and_norm(x, residual, w["post_attention_layernorm"], self.epsilon)
        x = self.ops.swiglu(functional.linear(x, w["gate_proj"]), functional.linear(x, w["up_proj"]))
        return functional.linear(x, w["down_proj"]), residual

    def logits(self, prompt: Sequence[int], length: int) -> Iterator[Tensor]:
        """Those after each of `length` tokens: the prompt's, and then the likeliest one each time."""
        dtype, positions = self.embedding.dtype, torch.arange(length)
        angles = positions[:, None] * self.theta ** -(torch.arange(0, self.head_size, 2) / self.head_size)
        cos, sin = (function(angles.repeat(1, 2)).to(dtype) for function in (torch.cos, torch.sin))
        shape = 1, self.cached_heads, length, self.head_size
        caches = [[torch.zeros(shape, dtype=dtype) for _ in "kv"] for _ in self.layers]
        tokens = list(prompt)
        for i in range(length):
            place = torch.tensor([i]), (positions <= i)[None], cos[i].clone(), sin[i].clone()
            x = self.embedding[tokens[i]][None].clone()
            residual = torch.zeros_like(x)
            for weights, cache in zip(self.layers, caches):
                x, residual = self.run_layer(x, residual, weights, cache, place)
            x, _ = self.ops.add_and_norm(x, residual, self.last_norm, self.epsilon)
            logits = functional.linear(x, self.embedding)[0]
            if i + 1 == len(tokens):
                tokens.append(int(logits.argmax()))
            yield logits


def download() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=FILES))


def load(folder: Path, dtype: str, *, compiled: bool) -> tuple[dict[str, Model], Any]:
    config = json.loads((folder / "config.json").read_text("utf-8"))
    weights = {name: x.to(getattr(torch, dtype)) for name, x in load_file(folder / "model.safetensors").items()}
    ways = {"PyTorch": WithPyTorch, "eltc": WithEltc}
    models = {name: Model(config, weights, ops, compiled=compiled) for name, ops in ways.items()}
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
    return models, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # as from tokenizers 1.0


def race(models: dict[str, Model], prompt: Sequence[int], count: int) -> dict[str, tuple[Tensor, float]]:
    """Each model's logits for `count` new tokens, and the seconds of its median token. They take turns."""
    length = len(prompt) + count - 1
    steps = {name: model.logits(prompt, length) for name, model in models.items()}
    logits, seconds = ({name: [] for name in models} for _ in range(2))
    for order in itertools.islice(itertools.cycle([[*models], [*models][::-1]]), length):
        for name in order:
            start = time.perf_counter()
            logits[name].append(next(steps[name]))
            seconds[name].append(time.perf_counter() - start)
    return {name: (torch.stack(logits[name][-count:]), statistics.median(seconds[name])) for name in models}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=20, help="how many to write (default: 20)")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--compile", action="store_true", help="run both under torch.compile")
    parser.add_argument("--model", type=Path, help=f"a folder with {', '.join(FILES)}; default: {MODEL}, downloaded")
    given = parser.parse_args()
    if given.tokens < 1 or not given.prompt:
        parser.error("it needs a prompt, and at least one token to write")
    try:
        models, tokenizer = load(given.model or download(), given.dtype, compiled=given.compile)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        parser.error(f"cannot read {given.model or MODEL}: {error}")
    for name, (logits, seconds) in race(models, tokenizer.encode(given.prompt).ids, given.tokens).items():
        text = given.prompt + tokenizer.decode(logits.argmax(-1).tolist())
        print(f"{name:8}{seconds * 1e3:7.1f} ms a token: {text!r}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
