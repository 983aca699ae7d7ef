"""Recognizes other libraries' arrays without importing those libraries."""

from typing import Any


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "chunks")
