"""A call on a Series or a DataFrame. The function follows NumPy, and a warning says where pandas would differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas

from eltc.api.kernel import Kernel
from eltc.base import dtypes
from eltc.base.arrays import as_array
from eltc.base.labels import warn_if_misaligned
from eltc.frontends.derived import flattened, split_options
from eltc.frontends.labelled import calls
from eltc.frontends.labelled.scope import Described
from eltc.frontends.labelled.tracer import Labelled, Names, labelled_in, plain
from eltc.frontends.recognition import has_index
from eltc.graph.tracing import Tracer, as_tracer

_FOR_NUMPY = "write .values to mean NumPy's"
_REDUCTIONS = frozenset(("all", "any", "max", "mean", "min", "prod", "std", "sum", "var"))
_DIVISIONS = frozenset(("floordiv", "floor_divide", "mod", "remainder", "divmod"))


def call_by_position(kernel: Kernel, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    keywords, options = split_options(kernel, kwargs)
    names, given = flattened(args, keywords)
    if calls.is_eltcs_own(kernel._function) or not any(map(has_index, given)):
        return NotImplemented
    warn_if_misaligned(given, kernel.__name__)
    indexes: list[Any] = []

    def number_of(index: Any) -> int:
        """Equal indexes have the same."""
        indexes.append(index)
        return next(i for i, each in enumerate(indexes) if each.equals(index))

    # A name is an index's number and its axis, since the two of a DataFrame may be equal.
    dimensions = tuple(
        tuple((number_of(index), axis) for axis, index in enumerate(x.axes, -x.ndim)) if has_index(x) else None
        for x in given
    )
    with_labels = frozenset(i for i, index in enumerate(indexes) if not index.equals(pandas.RangeIndex(len(index))))
    arrays = [as_array(x, kernel.__name__) if has_index(x) else x for x in given]
    results = calls.call(kernel, method, names, arrays, options, _PandasTracer, Described(dimensions, with_labels))
    return results if isinstance(results, str) else results.rebuild(results.arrays)


class _PandasTracer(Labelled):
    __slots__ = ()
    library = pandas.Series
    skips_nan = _REDUCTIONS - {"all"} | {"argmax", "argmin"}
    how_to_skip_nan = f"use np.nanmean and its kin, or {_FOR_NUMPY}"

    def _paired(self, operands: Sequence[Any], onto: Names | None = None) -> tuple[list[Any], Names | None]:
        return [*map(plain, operands)], None

    def _elementwise(self, name: str, function: Any, operands: Sequence[Any], out: Any = None) -> Any:
        labels = [self.scope.axes[x.node][::-1] for x in labelled_in(operands) if x.is_librarys]
        for position in range(2):
            axes: Any = [each[position] for each in labels if len(each) > position and each[position]]
            if len({(axis.name[0], axis.places) for axis in axes if axis.places is not None}) > 1:
                self.scope.warn(f"elements are paired by position, where pandas would align them; {_FOR_NUMPY}")
        if any(map(has_index, operands)):
            self.scope.warn("a captured array is paired by position, where pandas would align it; pass it in")
        return super()._elementwise(name, function, operands, out)

    def _compare_operator(self, name: str, operands: Sequence[Any]) -> None:
        if name in _DIVISIONS and all(isinstance(x, Tracer | int) for x in operands[:2]):
            dividend, divisor = map(as_tracer, operands[:2])
            is_nonzero = isinstance(operands[1], int) and operands[1]
            if not (is_nonzero or dtypes.is_float(dividend.dtype) or dtypes.is_float(divisor.dtype)):
                self.scope.warn("an integer divided by zero is 0 here, and inf or NaN in pandas", divisor == 0)

    def _compare_method(self, name: str, args: Sequence[Any], kwargs: dict[str, Any], *, from_numpy: bool) -> None:
        super()._compare_method(name, args, kwargs, from_numpy=from_numpy)
        warn = self.scope.warn
        if name in ("std", "var") and not from_numpy and "ddof" not in kwargs:
            warn(f".{name}() divides by n here, and by n - 1 in pandas; give it ddof=")
        if name in _REDUCTIONS and not from_numpy and self.ndim == 2 and not args and "axis" not in kwargs:
            warn(f".{name}() reduces a whole DataFrame here, and each column in pandas; give it axis=")
        if name == "clip":
            for bound in (as_tracer(x) for x in (*args[:2], *kwargs.values()) if isinstance(x, Tracer | float)):
                known = bound.node.constant
                if dtypes.is_float(bound.dtype) and (known is None or (known != known) is not False):
                    warn(".clip() gives NaN for a bound of NaN, which pandas ignores", bound != bound)
        if name in ("__getitem__", "__setitem__") and self._is_label(args[0]):
            warn(f"a key is a position here, and a label in pandas; {_FOR_NUMPY}")

    def _is_label(self, key: Any) -> bool:
        if isinstance(key, slice | tuple) or key is None or key is ... or as_tracer(key).dtype == dtypes.BOOL:
            return False
        axis: Any = self.scope.axes[self.node][0]
        is_from_zero = axis and axis.places is not None and axis.places == range(len(axis.places))
        return self.ndim == 2 or not is_from_zero or axis.name[0] in self.scope.described.indexed

    def __iter__(self) -> Any:
        if self.ndim == 2 and self.is_librarys:
            self.scope.warn(f"a loop over a DataFrame gives its rows here, and its labels in pandas; {_FOR_NUMPY}")
        return iter(plain(self))

    def __contains__(self, value: Any) -> bool:
        if self.is_librarys:
            self.scope.warn(f"`in` looks at the values here, and at the labels in pandas; {_FOR_NUMPY}")
        return value in plain(self)
