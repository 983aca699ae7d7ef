"""What a run is asked to do, and what it finds. Both cross between processes as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    """Where `workloads` or `sizes` is None, each section has its own."""

    sections: list[str]
    workloads: list[str] | None
    sizes: list[int] | None
    runners: list[str]
    results: list[str]
    rounds: int
    simd_library: str | None = None


@dataclass
class Measurement:
    """One workload at one size. `result` is "fresh" or "out"; `seconds`, `left_out` and `wrong` are by runner."""

    section: str
    workload: str
    size: int
    threads: int
    result: str = "fresh"
    shape: list[int] = field(default_factory=list)
    pause: float = 0  # seconds before each timed call
    seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # for a section that counts, and does not time
    cycles: dict[str, float] = field(default_factory=dict)  # by core, for the section that models
    left_out: dict[str, str] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)
