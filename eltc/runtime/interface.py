"""How compiled code is called, in terms of named sizes. An artifact holds one for each function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from eltc import dtypes, symbolic
from eltc.dtypes import DType
from eltc.runtime.recipe import Layout, Recipe, Slabs
from eltc.symbolic import Shape, Size


class Result(NamedTuple):
    dtype: DType
    shape: Shape
    order: tuple[int, ...]


class Interface(NamedTuple):
    """See `Recipe`, which is this with every size known."""

    reads: Sequence[int]  # the arguments that the code takes
    sizes: Sequence[str]
    results: Sequence[Result]
    written: Sequence[int]
    scratch: Sequence[Size]
    work: Size
    overwritable: Sequence[int]
    slab_size: str | None
    slab_steps: Sequence[Size]

    def recipe(
        self,
        entry: str,
        name: str,
        values: Mapping[str, int],
        resolve: Callable[[Shape], tuple[int, ...]] | None = None,
    ) -> Recipe:
        """`resolve` gives the shapes of C-ordered results, where an axis may stand for several."""

        def known(sizes: Sequence[Size]) -> tuple[int, ...]:
            return tuple(symbolic.evaluate(size, values) for size in sizes)

        results = [Layout(dtype, (resolve or known)(shape), order) for dtype, shape, order in self.results]
        if resolve:
            results = [layout._replace(order=tuple(range(len(layout.shape)))) for layout in results]
        slabs = Slabs(self.sizes.index(self.slab_size), known(self.slab_steps)) if self.slab_size else None
        sizes, work = [values[size] for size in self.sizes], symbolic.evaluate(self.work, values)
        return Recipe(
            entry,
            name,
            sizes,
            results,
            self.written,
            known(self.scratch),
            work,
            frozenset(self.overwritable),
            slabs,
        )

    def to_data(self) -> dict[str, Any]:
        return self._asdict() | {
            "results": [[dtype.name, [*map(symbolic.to_json, shape)]] for dtype, shape, _ in self.results],
            "scratch": [*map(symbolic.to_json, self.scratch)],
            "work": symbolic.to_json(self.work),
            "slab_steps": [*map(symbolic.to_json, self.slab_steps)],
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Interface:
        return cls(**data)._replace(
            results=[
                Result(dtypes.canonical(dtype), tuple(map(symbolic.from_json, shape)), tuple(range(len(shape))))
                for dtype, shape in data["results"]
            ],
            scratch=[*map(symbolic.from_json, data["scratch"])],
            work=symbolic.from_json(data["work"]),
            slab_steps=[*map(symbolic.from_json, data["slab_steps"])],
        )
