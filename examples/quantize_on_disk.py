"""Quantizes a matrix on disk to int8, with a scale for each row, holding only a few chunks in memory.

Dask reads the chunks and finds the scales, and the eltc kernel, called on Dask arrays, joins that graph.
The same code runs on a cluster whose workers share the files.

    python examples/quantize_on_disk.py [MATRIX.npy CODES.npy]

Needs `pip install '.[dask]'`.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from numpy.lib.format import open_memmap

import eltc

WORKERS = 2  # each holds one chunk, and the kernel has threads of its own


class NpyFile:
    """An array on disk for Dask. It is mapped only during an access, so its pages do not stay resident."""

    def __init__(self, path: Path):
        array = open_memmap(path, "r")
        self.path, self.shape, self.dtype, self.ndim = path, array.shape, array.dtype, array.ndim

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], dtype: type) -> NpyFile:
        open_memmap(path, "w+", dtype, shape)
        return cls(path)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return np.asarray(open_memmap(self.path, "r")[key])

    def __setitem__(self, key: tuple[slice, ...], values: np.ndarray) -> None:
        open_memmap(self.path, "r+")[key] = values


def by_rows(file: NpyFile, chunk_bytes: int) -> da.Array:
    rows = max(chunk_bytes // (file.shape[1] * file.dtype.itemsize), 1)
    return da.from_array(file, (rows, -1), name=False)


def quantize_file(source: NpyFile, codes_path: Path, scales_path: Path, chunk_bytes: int) -> None:
    x = by_rows(source, chunk_bytes)
    peaks = da.nanmax(abs(x), axis=1).astype(np.float32)
    scales = da.maximum(peaks / 127, np.finfo(np.float32).smallest_normal)
    codes = eltc.quantize(x, scales, 0, "int8", axis=0)  # lazy, since x is
    files = [
        NpyFile.create(codes_path, x.shape, np.int8),
        NpyFile.create(scales_path, scales.shape, np.float32),
    ]
    da.store([codes, scales], files, lock=False)


def worst_error(source: NpyFile, codes_path: Path, scales_path: Path, chunk_bytes: int) -> float:
    """In steps of the scale."""
    error = eltc.jit(lambda x, q, scales: abs(eltc.dequantize(q, scales, axis=0) - x) / scales[:, None])
    x = by_rows(source, chunk_bytes)
    codes = da.from_array(NpyFile(codes_path), x.chunks, name=False)
    return float(da.nanmax(error(x, codes, np.load(scales_path))).compute())


def make_matrix(path: Path, nbytes: int, chunk_bytes: int) -> None:
    columns = 4096
    file = NpyFile.create(path, (nbytes // (4 * columns), columns), np.float32)
    chunks = by_rows(file, chunk_bytes).chunks
    da.random.default_rng(0).standard_normal(file.shape, chunks, dtype=np.float32).store(file, lock=False)


def print_peak_memory() -> None:
    if (status := Path("/proc/self/status")).exists():
        kilobytes = int(status.read_text().partition("VmHWM:")[2].split()[0])
        print(f"peak memory: {kilobytes >> 10} MiB, Python and its libraries included")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("matrix", type=Path, nargs="?", help="default: a random one, in a temporary folder")
    parser.add_argument("codes", type=Path, nargs="?", help="the scales go beside it, in NAME.scales.npy")
    parser.add_argument("--size", type=int, default=1024, help="MiB of the random matrix (default: 1024)")
    parser.add_argument("--chunk", type=int, default=16, help="MiB of a chunk (default: 16)")
    given = parser.parse_args()
    if min(given.size, given.chunk) < 1:
        parser.error("--size and --chunk must be positive")
    if given.matrix and not given.codes:
        parser.error("name the file for the codes too")

    with tempfile.TemporaryDirectory() as folder, dask.config.set(num_workers=WORKERS):
        matrix, codes = given.matrix or Path(folder, "matrix.npy"), given.codes or Path(folder, "codes.npy")
        scales, chunk_bytes = codes.with_suffix(".scales.npy"), given.chunk << 20
        if not given.matrix:
            make_matrix(matrix, given.size << 20, chunk_bytes)
        try:
            source = NpyFile(matrix)
        except (OSError, ValueError) as error:
            parser.error(f"cannot read {matrix}: {error}")
        if source.ndim != 2 or 0 in source.shape or source.dtype.kind != "f":
            parser.error(f"{matrix} is {source.dtype} {source.shape}; accepted: a matrix of floats")
        if any(path.exists() and path.samefile(matrix) for path in (codes, scales)):
            parser.error(f"the results would overwrite {matrix}")
        try:
            quantize_file(source, codes, scales, chunk_bytes)
        except OSError as error:
            sys.exit(f"cannot write the results: {error}")
        before, after = (path.stat().st_size >> 20 for path in (matrix, codes))
        print(f"{source.dtype} {source.shape}, {before} MiB -> int8, {after} MiB")
        print(f"worst error: {worst_error(source, codes, scales, chunk_bytes):.3f} of a step")
        print_peak_memory()
    return 0


if __name__ == "__main__":
    sys.exit(main())
