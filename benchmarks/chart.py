"""A run as a picture: eltc's speed over the fastest peer, for each workload."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import bars
from benchmarks.records import Measurement

_WIN, _LOSS = "#2a6fb0", "#d1752b"


def _panel(axes: Any, records: Sequence[Measurement], workloads: Sequence[str]) -> None:
    for row, workload in enumerate(workloads):
        own = [record for record in records if record.workload == workload]
        if not own:
            continue
        speed = statistics.geometric_mean(bars.ratio(r, bars.fastest_peer(r)) or 1 for r in own)
        peers = ", ".join(dict.fromkeys(bars.fastest_peer(record) or "" for record in own))
        axes.barh(row, speed - 1, left=1, color=_WIN if speed >= 1 else _LOSS)
        axes.text(max(speed, 1) * 1.04, row, f"{speed:.2f}× {peers}", va="center", fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(workloads)), workloads)
    axes.set_ylim(len(workloads) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)


def draw(records: Sequence[Measurement], processor: str, path: Path) -> str | None:
    """Writes the chart, or says why there is none."""
    path.unlink(missing_ok=True)  # an earlier run's would pass for this one's
    compared = [r for r in records if r.section == "workloads" and bars.ratio(r, bars.fastest_peer(r))]
    if not compared:
        return "no workload ran on both eltc and a peer"
    try:
        from matplotlib.figure import Figure
    except ImportError:
        return "matplotlib is not installed"
    shown = [record for record in compared if record.size >= bars.LARGE] or compared
    workloads = list(dict.fromkeys(record.workload for record in shown))
    panels = defaultdict(list)
    for record in shown:
        panels[bars.setting(record)].append(record)
    figure = Figure((3 + 4.5 * len(panels), 1.5 + 0.27 * len(workloads)), layout="constrained")
    (row,) = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
    for axes, (setting, group) in zip(row, panels.items()):
        _panel(axes, group, workloads)
        axes.set_title(setting, fontsize=10)
    low, high = row[0].get_xlim()
    row[0].set_xlim(min(low, 0.8), high * 3)  # room for the labels
    least, most = min(record.size for record in shown), max(record.size for record in shown)
    sizes = f"at {least:,}" if least == most else f"geometric mean from {least:,} to {most:,}"
    figure.suptitle(f"eltc's speed over the fastest peer\n{sizes} elements, on {processor}", fontsize=11)
    figure.savefig(path, dpi=130)
    return None
