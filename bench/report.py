"""The figures of a comparison, as JSON and as a Markdown table."""

import dataclasses
import json
import os
import re
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from contender import Run


@dataclass
class Entry:
    """One contender on one workload."""

    workload: str
    jobs: int
    name: str
    settings: str
    runs: list[Run] = field(default_factory=list)

    def rates(self) -> list[float]:
        return [self.jobs / run.seconds for run in self.runs]

    def jobs_per_second(self) -> float:
        return statistics.median(self.rates())

    def peak_bytes(self) -> int | None:
        return max((run.peak_bytes for run in self.runs if run.peak_bytes), default=None)


@dataclass
class Report:
    cpu: str
    threads: int
    model: str
    model_bytes: int
    command: str
    entries: list[Entry] = field(default_factory=list)  # for each workload, millrace's comes first
    searches: dict[str, dict[str, float]] = field(default_factory=dict)  # seconds, by workload and settings
    curves: dict[str, dict[int, float]] = field(default_factory=dict)  # tokens/s, by engine and batch size

    def save(self, folder: Path) -> None:
        (folder / "results.json").write_text(self.json(), "utf-8")
        (folder / "results.md").write_text(self.markdown(), "utf-8")

    def json(self) -> str:
        data = dataclasses.asdict(self)
        for entry, fields in zip(self.entries, data["entries"], strict=True):
            fields.update(jobs_per_second=entry.jobs_per_second(), peak_bytes=entry.peak_bytes())
        return json.dumps(data, indent=2) + "\n"

    def markdown(self) -> str:
        lines = [
            f"{self.model} ({self.model_bytes / 1e6:.0f} MB) on {self.threads} threads of {self.cpu}.",
            "Jobs/s is the median of the runs. Peak MB is resident memory.",
            "",
            "| Workload | Jobs | Engine | Settings | Runs | Jobs/s | Range | millrace ÷ it | Peak MB |",
            "|---|--:|---|---|--:|--:|--:|--:|--:|",
        ]
        for entry in self.entries:
            ours = next(other for other in self.entries if other.workload == entry.workload)
            peak = entry.peak_bytes()
            cells = [
                entry.workload,
                entry.jobs,
                entry.name,
                entry.settings,
                len(entry.runs),
                f"{entry.jobs_per_second():#.3g}",
                f"{min(entry.rates()):#.3g} to {max(entry.rates()):#.3g}",
                "" if entry is ours else f"{ours.jobs_per_second() / entry.jobs_per_second():.2f}",
                f"{peak / 1e6:.0f}" if peak else "",
            ]
            lines.append(f"| {' | '.join(map(str, cells))} |")
        return "\n".join(lines) + "\n"


def cpu_name() -> str:
    """With the family and model where there are any: a virtual machine's name may say little."""
    listing = subprocess.check_output(["lscpu"], text=True, env={**os.environ, "LC_ALL": "C"})
    facts = dict(re.findall(r"^\s*([^:\n]+):[ \t]*(.*)$", listing, re.MULTILINE))
    numbers = f" (family {facts['CPU family']}, model {facts['Model']})" if "CPU family" in facts else ""
    return f"{facts.get('Model name', facts['Architecture'])}{numbers}"
