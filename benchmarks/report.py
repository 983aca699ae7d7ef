"""A run as Markdown: the times, who was left out, the summary and the bars."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from benchmarks import bars, comparison, resizing, scaling, summary
from benchmarks.comparison import ratio
from benchmarks.modelled.kernels import CORES, ELEMENTS, XNNPACK
from benchmarks.programs.section import SPLIT
from benchmarks.records import Measurement
from benchmarks.runners import ALL
from benchmarks.tables import factor, microseconds, table

_MOST_MISSES = 6


def _bar_row(bar: bars.Bar) -> list[str]:
    (case, worst), misses = bar.worst_first[0], bar.misses
    verdict = "met" if bar.met else f"MISSED in {len(misses)} of {len(bar.ratios)}"
    return [
        bar.name,
        bar.setting,
        f"{'≥' if bar.at_least else '≤'} {bar.limit}",
        f"{worst:.3g}",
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


def _steps(records: Sequence[Measurement]) -> str:
    return table(["what", "µs"], [[k, microseconds(v)] for k, v in records[0].seconds.items()])


def _counts(records: Sequence[Measurement]) -> str:
    forms = sorted({form for record in records for form in record.counts})
    rows = ([r.workload, *(str(r.counts.get(form, 0)) for form in forms)] for r in records)
    return table(["quantized op", *forms], rows)


def _lengths(records: Sequence[Measurement]) -> list[str]:
    times = ([r.workload, f"{r.size:,}", way, microseconds(v)] for r in records for way, v in r.seconds.items())
    counts = ([r.workload, way, str(count)] for r in records for way, count in r.counts.items())
    return [table(["call", "elements", "way", "µs"], times), table(["program", "twenty shapes", "compiles"], counts)]


def _compiling(records: Sequence[Measurement]) -> str:
    rows = ([r.workload, *map(str, r.counts.values()), *map(factor, r.seconds.values())] for r in records)
    return table(["program", *records[0].counts, "CPU seconds"], rows)


def _cycles(records: Sequence[Measurement]) -> str:
    def cell(record: Measurement, core: str) -> str:
        own, stated = record.cycles.get(core), XNNPACK[record.workload][core]
        return f"{own:.0f} / {stated} ({stated / own:.2f})" if own else ""

    return table(["kernel", *CORES], ([r.workload, *(cell(r, core) for core in CORES)] for r in records))


def _times(records: Sequence[Measurement]) -> str:
    first = {name: i for i, name in enumerate(dict.fromkeys(record.workload for record in records))}
    rows = [
        {
            "workload": record.workload,
            "result": "×".join(map(str, record.shape)),
            "pause": microseconds(record.pause or None),
            **{
                name: microseconds(record.seconds.get(name))
                for name in (*ALL, SPLIT, resizing.PILLOW, scaling.ONE_THREAD)
            },
            "fastest peer": comparison.fastest_peer(record) or "",
            "peer / eltc": factor(comparison.over_fastest_peer(record)),
            "floor / eltc": factor(ratio(record, "floor")),
            "dynamic / fixed": factor(ratio(record, "eltc-dynamic", "eltc-fixed")),
            "one thread / eltc": factor(ratio(record, scaling.ONE_THREAD)),
        }
        for record in sorted(records, key=lambda record: (first[record.workload], record.size))
    ]
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return table(header, [[row[column] for column in header] for row in rows])


def _section(section: str, setting: str, records: Sequence[Measurement]) -> list[str]:
    if section == "scales":
        return ["## Scales: the arithmetic that each calibrated set gets", _counts(records)]
    if section == "compiling":
        return ["## Compiling: the first call of a program", _compiling(records)]
    if section == "modelled":
        title = f"## Modelled: llvm-mca's cycles for {ELEMENTS} elements, eltc / XNNPACK's as stated (speed over it)"
        return [title, _cycles(records)]
    if section == "lengths":
        return [f"## Lengths: {setting}", *_lengths(records)]
    if section in ("startup", "idle"):
        return [f"## {section.capitalize()}: {setting}", _steps(records)]
    return [f"## {section.capitalize()}: {setting} (µs for the median call)", _times(records)]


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
    for (section, setting), group in comparison.grouped(records).items():
        parts += _section(section, setting, group)
    if left_out := _left_out(records):
        parts += ["## Left out", left_out]
    if tables := list(summary.parts(records)):
        parts += ["## Summary", "A ratio above 1 means that eltc is faster.", *tables]
    if verdicts:
        header = ["bar", "setting", "limit", "worst", "where", "verdict"]
        parts += ["## Bars", table(header, map(_bar_row, verdicts)), _misses(verdicts)]
    return "\n\n".join(filter(None, parts)) + "\n"
