"""Arrays in .npy files. The format has no names for bfloat16 and the narrow types, so those are raw bytes."""

from __future__ import annotations

import io
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import Array, DType

_UNNAMED = (dtypes.BF16, *dtypes.NARROW)
_MAGIC = np.lib.format.MAGIC_PREFIX


def read(path: Path, expected: DType) -> Array:
    """Raw elements take the type `expected`, if it is one that NumPy saves that way."""
    data = path.read_bytes()
    if not data.startswith(_MAGIC):
        raise click.ClickException(f"{path} is not a .npy file; write one array with numpy.save")
    if b"'descr': '<f1'" in data[:64]:  # NumPy saves float8_e5m2 so, and cannot read it back
        data, expected = data.replace(b"'<f1'", b"'|V1'", 1), dtypes.E5M2
    try:
        array: Array = np.load(io.BytesIO(data), allow_pickle=False)
    except MemoryError as error:
        raise click.ClickException(f"cannot read {path}: {error}") from None
    except Exception as error:  # a damaged header raises whatever Python's parser does
        problem = "it holds Python objects" if "allow_pickle" in str(error) else f"it is damaged ({error})"
        raise click.ClickException(f"cannot read {path}: {problem}") from None
    is_raw = array.dtype == np.dtype((np.void, expected.itemsize))
    return array.view(expected) if is_raw and expected in _UNNAMED else array


def write(file: BinaryIO, array: Array) -> None:
    np.save(file, array.view((np.void, array.itemsize)) if array.dtype in _UNNAMED else array)
