"""Times eltc against its peers on this CPU, and writes results.json, results.md and results.png.

Lists take commas and patterns, as in: python -m benchmarks -w 'quantize*' -s 1M -t 1 -r eltc,floor
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from benchmarks import bars, chart, machine, options, report, runners, worker
from benchmarks.jobs import JOBS
from benchmarks.modelled.kernels import KERNELS
from benchmarks.programs.workloads import PROGRAMS
from benchmarks.records import Measurement, Settings
from benchmarks.runners import simd_peer
from benchmarks.runners.case import Unsupported
from benchmarks.sections import FOR_ONE_THREAD_COUNT, SECTIONS
from benchmarks.workloads import DEFAULT_SIZES, WORKLOADS


def _simd_library(path: str) -> str:
    path = str(Path(path).resolve())
    try:
        simd_peer.load(path)
    except Unsupported as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return path


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, among = parser.add_argument, options.names_among
    add(
        "--sections",
        type=among(SECTIONS),
        default="workloads,jobs",
        help=f"{', '.join(SECTIONS)}, or all; default: workloads,jobs",
    )
    add(
        "-w",
        "--workloads",
        type=among(names := WORKLOADS | JOBS | PROGRAMS | KERNELS),
        help=f"{', '.join(names)}, or all",
    )
    add("-s", "--sizes", type=options.counts, help=f"elements, as 1001, 4K or 16M; default: {DEFAULT_SIZES}")
    add("-t", "--threads", type=options.counts, help="default: one, and all")
    add(
        "-r",
        "--runners",
        type=among(runners.ALL, {"peers": runners.PEERS}),
        default="all",
        help=f"{', '.join(runners.ALL)}, or peers",
    )
    add(
        "--results",
        type=among(("fresh", "out")),
        default="fresh",
        help="fresh (the default), out, or all: whether a call makes its result or is given out=",
    )
    add(
        "--simd",
        type=_simd_library,
        dest="simd_library",
        metavar="PATH",
        help="a shared Simd library, such as libSimd.so; its quantized add becomes a peer",
    )
    add("--rounds", type=options.count, default=5, help="turns for each runner; the median counts (default: 5)")
    add(
        "--no-precompile",
        dest="precompile",
        action="store_false",
        help="skip the step that fills the compilers' disk caches, which only costs time if they are full",
    )
    add("-o", "--output", type=Path, default=Path("build/benchmarks"), help="default: build/benchmarks")
    arguments, cores = parser.parse_args(), len(worker.cores())
    arguments.threads = sorted(arguments.threads or {1, cores})
    if arguments.threads[-1] > cores:
        parser.error(f"--threads: this process may use only {cores} cores")
    if arguments.simd_library and "simd" not in arguments.runners:
        arguments.runners.append("simd")
    return arguments


def main() -> int:
    given = _arguments()
    settings = Settings(**{field.name: getattr(given, field.name) for field in dataclasses.fields(Settings)})
    given.output.mkdir(parents=True, exist_ok=True)
    records: list[Measurement] = []
    failures = []
    if given.precompile:
        worker.fill_caches(settings, given.threads)
    for threads in given.threads:
        is_last = threads == given.threads[-1]
        sections = [name for name in settings.sections if is_last or name not in FOR_ONE_THREAD_COUNT]
        measured, status = worker.measure(dataclasses.replace(settings, sections=sections), threads)
        records += measured
        if status:
            failures.append(f"the process for {threads} threads ended early, with status {status}")
    failures += [
        f"{runner} is wrong on {record.workload} {record.shape}: {problem}"
        for record in records
        for runner, problem in record.wrong.items()
        if runner not in runners.PEERS
    ]

    description, verdicts = machine.describe(), bars.judge(records)
    data = {
        "machine": description,
        "settings": dataclasses.asdict(settings),
        "measurements": [dataclasses.asdict(record) for record in records],
        "bars": [{**dataclasses.asdict(bar), "met": bar.met} for bar in verdicts],
        "failures": failures,
    }
    text = report.markdown(description, records, verdicts)
    (given.output / "results.json").write_text(json.dumps(data, indent=1) + "\n")
    (given.output / "results.md").write_text(text, encoding="utf-8")
    print(text)
    if reason := chart.draw(records, description["processor"], given.output / "results.png"):
        print(f"No chart: {reason}.")
    print(f"The results are in {given.output}.")
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
