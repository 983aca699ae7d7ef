"""What is timed: each workload's operands at a given size, and its eltc kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401, which gives NumPy the name "bfloat16"
import numpy as np

import eltc
from benchmarks import alignment, calibration

# Every runner computes with these.
SCALE, ZERO_POINT = 0.0187, -14
RECIPROCAL = float(1 / np.float32(SCALE))
A, B, SUM = calibration.calibrate(np.add, seed=0)
PRODUCT = calibration.calibrate(np.multiply, seed=0).result
SIGMOID = calibration.Parameters(1 / 256, 0)  # LiteRT and PyTorch allow no other
ADDEND = 2.5
MEAN, STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
BLOCK = 32
EARTH_DIAMETER = 12742.0
RATE, VOLATILITY = 0.02, 0.3
DRIFT, SQRT_HALF, RADIAN = RATE + VOLATILITY**2 / 2, math.sqrt(0.5), math.pi / 180

SMALLEST_TENSOR = 4096  # below this only the cost of a call shows, so the means leave those sizes out
DEFAULT_SIZES = (SMALLEST_TENSOR, 32_768, 104_857, 409_600, 1_048_576, 16_777_215)
FULL_HD = 1080 * 1920 * 3

Dimensions = Mapping[str, int]


class Operand(NamedTuple):
    """Random values from `low` to `high`, or else `values`. An axis with a name is dynamic."""

    dtype: str
    axes: tuple[int | str, ...] = ("n",)
    low: float = -4
    high: float = 4
    values: np.ndarray | None = None

    def shape(self, dimensions: Dimensions) -> tuple[int, ...]:
        return tuple(dimensions[axis] if isinstance(axis, str) else axis for axis in self.axes)

    def signature(self, dimensions: Dimensions | None = None) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape(dimensions) if dimensions else self.axes))}]"

    def sample(self, dimensions: Dimensions, random: np.random.Generator) -> np.ndarray:
        if self.values is not None:
            return self.values
        shape, dtype = self.shape(dimensions), np.dtype(self.dtype)
        if dtype.kind in "iu":
            return random.integers(int(self.low), int(self.high), shape, dtype, endpoint=True)
        array = random.random(shape, np.float64 if dtype == np.float64 else np.float32)
        array *= self.high - self.low
        array += self.low
        return array.astype(dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    kernel: eltc.Kernel
    operands: tuple[Operand, ...]
    dimensions: Callable[[int], Dimensions] = lambda size: {"n": size}
    constants: tuple[Any, ...] = ()  # the kernel's arguments after the arrays
    keywords: Mapping[str, Any] = field(default_factory=dict)
    formula: str = ""  # the name of another workload, if peers write this one the same way
    own_size: int | None = None  # it runs at this size alone, unless sizes are asked for
    small_sizes: tuple[int, ...] = ()  # it runs at these too, unless sizes are asked for
    smallest: int = 0  # of the usual sizes
    in_place: int = 0  # it writes its results over so many of the first operands
    memory_bound: bool = True
    exact: bool = True  # eltc must give NumPy's bits
    codes_off: int = 0  # how far an integer result may be off, for a runner that rounds in its own way

    def sizes(self, asked: Sequence[int] | None) -> Sequence[int]:
        usual = [size for size in (*self.small_sizes, *DEFAULT_SIZES) if size >= self.smallest]
        return asked or ([self.own_size] if self.own_size else usual)

    def arrays(self, size: int, offset: int = 0) -> list[np.ndarray]:
        """Each starts `offset` bytes into a cache line."""
        random = np.random.default_rng(0)
        return [alignment.placed(operand.sample(self.dimensions(size), random), offset) for operand in self.operands]

    def export(self, size: int | None = None, name: str | None = None) -> eltc.Export:
        """With the dimensions of `size`, or dynamic ones."""
        dimensions = None if size is None else self.dimensions(size)
        signatures = [operand.signature(dimensions) for operand in self.operands]
        return self.kernel.export(*signatures, *self.constants, name=name or self.name, **self.keywords)


def grid(size: int, per_cell: int = 1, aspect: float = 1) -> Dimensions:
    """A height and a width for about `size` elements. Both are odd if the size is."""
    cells = max(size / per_cell, 4)
    height = max(round(math.sqrt(cells / aspect)), 2)
    return {"h": height | size % 2, "w": round(cells / height) | size % 2}


def rows_of(per_row: int) -> Callable[[int], Dimensions]:
    return lambda size: {"n": max(size // per_row, 2) | size % 2}


def _feature_maps(size: int) -> Dimensions:
    """8 maps of 256 channels by 128 by 100 at the workload's own size, and fewer or lower ones below it."""
    rows = max(size // (256 * 100), 2)
    return {"n": max(rows // 128, 1), "c": 256, "h": min(rows, 128), "w": 100}


@eltc.jit
def clipped(a: Any, b: Any, c: Any) -> Any:
    return eltc.clip(a * b + c, 0, 6)


@eltc.jit
def select(a: Any, b: Any, x: Any, y: Any) -> Any:
    return eltc.where(a > b, x, y)


@eltc.jit
def mixed_layouts(a: Any, b: Any) -> Any:
    return a + eltc.relayout(b, "NHWC", "NCHW")


@eltc.jit
def haversine(lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    north, east = eltc.sin((lat2 - lat1) * (RADIAN / 2)), eltc.sin((lon2 - lon1) * (RADIAN / 2))
    chord = north**2 + eltc.cos(lat1 * RADIAN) * eltc.cos(lat2 * RADIAN) * east**2
    return EARTH_DIAMETER * eltc.arcsin(eltc.sqrt(chord))


@eltc.jit
def black_scholes(spot: Any, strike: Any, years: Any) -> Any:
    spread = VOLATILITY * eltc.sqrt(years)
    d1 = (eltc.log(spot / strike) + DRIFT * years) / spread
    n1, n2 = (0.5 + 0.5 * eltc.erf(d * SQRT_HALF) for d in (d1, d1 - spread))
    return spot * n1 - strike * eltc.exp(-RATE * years) * n2


@eltc.jit
def quantize_rows(x: Any, scales: Any) -> Any:
    return eltc.quantize(x, scales, 0, "int8", axis=0)


@eltc.jit
def dequantize_blocks(packed: Any, scales: Any) -> Any:
    return eltc.dequantize(eltc.unpack(packed, "int4"), scales, 0, "float16", axis=1, block_size=BLOCK)


@eltc.jit
def preprocess(image: Any, mean: Any, std: Any) -> Any:
    x = (image.astype("float32") / 255 - mean) / std
    return eltc.relayout(eltc.quantize(x, SCALE, ZERO_POINT, "int8"), "HWC", "CHW")


def on_codes(
    op: eltc.Kernel,
    inputs: Sequence[calibration.Parameters],
    output: calibration.Parameters,
    activation: eltc.Kernel | None = None,
) -> eltc.Kernel:
    """`op` from uint8 codes to uint8 codes."""
    quants = [eltc.Quant(*parameters, "uint8") for parameters in inputs]
    return eltc.quantized(op, quants, eltc.Quant(*output, "uint8"), activation=activation)


def floats(*axes: int | str) -> Operand:
    return Operand("float32", axes)


def _map_add(name: str, first: Operand, second: Operand) -> Workload:
    return Workload(name, eltc.add, (first, second), _feature_maps, formula="add", own_size=8 * 256 * 128 * 100)


_FLAT, _NCHW, _NHWC = floats("n"), floats(*"nchw"), floats(*"nhwc")
_CODES = Operand("uint8", low=0, high=255)
_PLACE = (Operand("float64", low=-80, high=80), Operand("float64", low=-180, high=180))
_PRICE = Operand("float64", low=10, high=100)
_ELEMENTARY: dict[str, Any] = {"memory_bound": False, "exact": False}
_ON_CODES: dict[str, Any] = {"memory_bound": False, "codes_off": 1}

_ALL = [
    Workload("add", eltc.add, (_FLAT, _FLAT), small_sizes=(16, 128, 1024)),
    _map_add("add_nchw", _NCHW, _NCHW),
    _map_add("add_nchw_channel", _NCHW, floats("c", 1, 1)),
    _map_add("add_nhwc_channel", _NHWC, floats("c")),
    _map_add("add_nhwc_row", _NHWC, floats(1, "h", 1, 1)),
    Workload("bias3", eltc.add, (floats("n", 3), floats(3)), rows_of(3), formula="add"),
    Workload("clip", clipped, (_FLAT,) * 3),
    Workload("add_n", eltc.add_n, (_FLAT,) * 8),
    Workload("where", select, (_FLAT,) * 4),
    Workload(
        "mixed_layouts",
        mixed_layouts,
        (floats("n", "c", "h", "w"), floats("n", "h", "w", "c")),
        lambda size: {"n": 1, "c": 64, **grid(size, 64)},
    ),
    Workload("gelu", eltc.gelu, (_FLAT,), **_ELEMENTARY),
    Workload("swish", eltc.swish, (_FLAT,), **_ELEMENTARY),
    Workload("power", eltc.power, (Operand("float32", low=0.1), _FLAT), **_ELEMENTARY),
    Workload("haversine", haversine, _PLACE * 2, **_ELEMENTARY),
    Workload("black_scholes", black_scholes, (_PRICE, _PRICE, Operand("float64", low=0.25)), **_ELEMENTARY),
    Workload(
        "floor_divide",
        eltc.floor_divide,
        (Operand("int32", low=-(2**30), high=2**30), Operand("int32", low=1, high=10_000)),
        memory_bound=False,
    ),
    Workload("bfloat16_multiply", eltc.multiply, (Operand("bfloat16"),) * 2),
    Workload("quantize", eltc.quantize, (_FLAT,), constants=(SCALE, ZERO_POINT), codes_off=1),
    Workload(
        "quantize_reciprocal",
        eltc.quantize,
        (_FLAT,),
        constants=(SCALE, ZERO_POINT),
        keywords={"reciprocal": True},
        formula="quantize",
        codes_off=1,
    ),
    Workload(
        "quantize_channels",
        quantize_rows,
        (floats("h", "w"), Operand("float32", ("h",), 0.02, 0.05)),
        grid,
        codes_off=1,
    ),
    Workload("dequantize", eltc.dequantize, (Operand("int8", low=-128, high=127),), constants=(SCALE, ZERO_POINT)),
    Workload(
        "dequantize_int4",
        dequantize_blocks,
        (Operand("uint8", ("n", 512), 0, 255), Operand("float16", ("n", 1024 // BLOCK), 0.01, 0.1)),
        rows_of(1024),
    ),
    Workload("quantized_add", on_codes(eltc.add, [A, B], SUM), (_CODES,) * 2, **_ON_CODES),
    # A runtime that has no fused form quantizes the sum, and then the activation.
    Workload(
        "quantized_add_hardswish",
        on_codes(eltc.add, [A, B], SUM, eltc.hardswish),
        (_CODES,) * 2,
        memory_bound=False,
        codes_off=2,
    ),
    Workload("quantized_multiply", on_codes(eltc.multiply, [A, B], PRODUCT), (_CODES,) * 2, **_ON_CODES),
    Workload("quantized_sigmoid", on_codes(eltc.sigmoid, [A], SIGMOID), (_CODES,), **_ON_CODES),
    Workload(
        "image",
        preprocess,
        (
            Operand("uint8", ("h", "w", 3), 0, 255),
            Operand("float32", (3,), values=MEAN),
            Operand("float32", (3,), values=STD),
        ),
        lambda size: grid(size, 3, 16 / 9),
        memory_bound=False,
        codes_off=1,
    ),
]
WORKLOADS = {workload.name: workload for workload in _ALL}
