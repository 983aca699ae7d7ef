"""The op table as plain data, for `eltc ops` and the page of ops in the docs."""

from __future__ import annotations

import inspect
from collections.abc import Collection
from typing import Any

from eltc.base import dtypes
from eltc.graph.op import Op
from eltc.ops import OPS

TYPE_GROUPS = {"integers": dtypes.INTEGERS, "floats": dtypes.FLOATS, "narrow": dtypes.NARROW}


def public_ops() -> dict[str, Op]:
    ops = sorted(OPS.values(), key=lambda op: (op.family, op.name))
    return {op.name: op for op in ops if op.traits.public}


def _parameters(op: Op) -> str:
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(op.function).parameters.values()]
    return str(inspect.Signature(plain)).replace(repr(1 / 6), "1/6")


def record(op: Op) -> dict[str, Any]:
    return {
        "name": op.name,
        "family": op.family,
        "signature": f"{op.name}{_parameters(op)}",
        "dtypes": [dtype.name for dtype in op.rule.accepts],
        "ulp": op.ulp,
        "description": " ".join((op.function.__doc__ or "").split()),
    }


def grouped(type_names: Collection[str]) -> str:
    """The names, with each whole group of `TYPE_GROUPS` as one word."""
    group_of = {
        dtype.name: group
        for group, members in TYPE_GROUPS.items()
        if all(member.name in type_names for member in members)
        for dtype in members
    }
    return ", ".join(dict.fromkeys(group_of.get(name, name) for name in type_names))


def accuracy(ulp: float) -> str:
    return f"{ulp:g} ULP" if ulp else "exact"
