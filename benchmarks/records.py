"""What a run is asked to do, and what it finds. Both cross between processes as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    sections: list[str]
    workloads: list[str]
    sizes: list[int] | None
    runners: list[str]
    results: list[str]
    rounds: int


@dataclass
class Measurement:
    """One workload at one size. `result` is "fresh" or "out"; the dicts are by runner."""

    section: str
    workload: str
    size: int
    threads: int
    result: str = "fresh"
    shape: list[int] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)
