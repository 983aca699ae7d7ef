"""A run as Markdown: the bars, the times, and who was left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from benchmarks import bars
from benchmarks.records import Measurement
from benchmarks.runners import ALL
from benchmarks.tables import microseconds, table

_MOST_MISSES = 6


def _factor(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _bar_row(bar: bars.Bar) -> list[str]:
    (case, worst), misses = bar.worst_first[0], bar.misses
    verdict = "met" if bar.met else f"MISSED in {len(misses)} of {len(bar.ratios)}"
    return [
        bar.name,
        bar.setting,
        f"{'≥' if bar.at_least else '≤'} {bar.limit}",
        _factor(worst),
        case,
        verdict,
    ]


def _misses(verdicts: Sequence[bars.Bar]) -> str:
    return "\n".join(
        f"- {bar.name} ({bar.setting}): "
        + "; ".join(f"{case}: {value:.2f}" for case, value in bar.misses[:_MOST_MISSES])
        + ("; ..." if len(bar.misses) > _MOST_MISSES else "")
        for bar in verdicts
        if len(bar.misses) > 1
    )


def _times(records: Sequence[Measurement]) -> str:
    if records[0].section == "startup":
        return table(["step", "µs"], [[k, microseconds(v)] for k, v in records[0].seconds.items()])
    first = {name: i for i, name in enumerate(dict.fromkeys(record.workload for record in records))}
    rows = [
        {
            "workload": record.workload,
            "result": "×".join(map(str, record.shape)),
            **{name: microseconds(record.seconds.get(name)) for name in ALL},
            "fastest peer": bars.fastest_peer(record) or "",
            "peer / eltc": _factor(bars.ratio(record, bars.fastest_peer(record))),
            "floor / eltc": _factor(bars.ratio(record, "floor")),
            "dynamic / fixed": _factor(bars.ratio(record, "eltc-dynamic", "eltc-fixed")),
        }
        for record in sorted(records, key=lambda record: (first[record.workload], record.size))
    ]
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return table(header, [[row[column] for column in header] for row in rows])


def _left_out(records: Sequence[Measurement]) -> str:
    workloads: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for record in records:
        for runner, reason in {
            **record.left_out,
            **dict.fromkeys(record.wrong, "its result fails the check"),
        }.items():
            workloads[runner, reason][record.workload] = None
    everything = {record.workload for record in records}
    return "\n".join(
        f"- {runner}, {'everywhere' if set(names) == everything else 'on ' + ', '.join(names)}: {reason}"
        for (runner, reason), names in sorted(workloads.items())
    )


def markdown(machine: Mapping[str, str], records: Sequence[Measurement], verdicts: Sequence[bars.Bar]) -> str:
    parts = ["# CPU benchmark", ", ".join(f"{name} {value}" for name, value in machine.items())]
    for (section, setting), group in bars.grouped(records).items():
        parts += [f"## {section.capitalize()}: {setting} (µs a call)", _times(group)]
    if left_out := _left_out(records):
        parts += ["## Left out", left_out]
    if verdicts:
        header = ["bar", "setting", "limit", "worst", "where", "verdict"]
        parts += ["## Bars", table(header, map(_bar_row, verdicts)), _misses(verdicts)]
    return "\n\n".join(filter(None, parts)) + "\n"
