"""A run as a picture: eltc's speed over the fastest peer, for each workload at each size."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import comparison
from benchmarks.comparison import Grid
from benchmarks.records import Measurement
from benchmarks.workloads import SMALLEST_TENSOR

_DEEPEST_COLOUR = 2.5  # doublings, either way
_MEAN = "geometric mean"


def _panel(axes: Any, grid: Grid, names: Sequence[str]) -> None:
    rows = {**grid.rows, _MEAN: grid.means_by_size()}
    speeds = [
        [*(row.get(size, math.nan) for size in grid.sizes), statistics.geometric_mean(row.values() or [math.nan])]
        for row in (rows.get(name, {}) for name in names)
    ]
    doublings = [[math.log2(speed) for speed in row] for row in speeds]
    axes.imshow(doublings, cmap="RdBu", vmin=-_DEEPEST_COLOUR, vmax=_DEEPEST_COLOUR, aspect="auto")
    for y, row in enumerate(speeds):
        for x, speed in enumerate(row):
            if not math.isnan(speed):
                colour = "white" if abs(doublings[y][x]) > 0.6 * _DEEPEST_COLOUR else "black"
                axes.text(x, y, f"{speed:.2f}", ha="center", va="center", fontsize=8, color=colour)
    axes.axvline(len(grid.sizes) - 0.5, color="black", linewidth=0.8)
    axes.axhline(len(names) - 1.5, color="black", linewidth=0.8)
    axes.set_xticks(range(len(grid.sizes) + 1), [*map(comparison.size_label, grid.sizes), "mean"])
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("elements")
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)


def draw(records: Sequence[Measurement], processor: str, path: Path) -> str | None:
    """Writes the chart, or says why there is none."""
    path.unlink(missing_ok=True)  # an earlier run's would pass for this one's
    compared = [r for r in records if r.section == "workloads" and comparison.over_fastest_peer(r)]
    if not compared:
        return "no workload ran on both eltc and a peer"
    try:
        from matplotlib.figure import Figure
    except ImportError:
        return "matplotlib is not installed"
    shown = [record for record in compared if record.size >= SMALLEST_TENSOR] or compared
    grids = {setting: Grid(group) for (_, setting), group in comparison.grouped(shown).items()}
    names = [*Grid(shown).rows, _MEAN]
    figure = Figure((3 + 4 * len(grids), 1.6 + 0.25 * len(names)), layout="constrained")
    (row,) = figure.subplots(1, len(grids), sharey=True, squeeze=False)
    for axes, (setting, grid) in zip(row, grids.items()):
        _panel(axes, grid, names)
        axes.set_title(setting, fontsize=10)
    figure.suptitle(f"eltc's speed over the fastest peer: above 1, in blue, eltc is faster\n{processor}", fontsize=11)
    figure.savefig(path, dpi=130)
    return None
