"""Runs as lines of JSON, and their medians."""

import json
from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from benchmarks.trial import Figures
from benchmarks.workloads import Size


class Run(NamedTuple):
    workload: str
    runner: str
    size: Size
    figures: Figures

    def to_json(self) -> str:
        names = {"workload": self.workload, "runner": self.runner}
        return json.dumps(names | self.size._asdict() | self.figures._asdict())

    @classmethod
    def from_json(cls, line: bytes) -> "Run":
        fields = json.loads(line)
        size = Size(*(int(fields[name]) for name in Size._fields))
        figures = Figures(*(float(fields[name]) for name in Figures._fields))
        return cls(str(fields["workload"]), str(fields["runner"]), size, figures)


def medians(runs: Iterable[Run]) -> dict[tuple[str, Size], dict[str, Figures]]:
    """By workload and size, and then by runner."""
    groups: dict[tuple[str, Size, str], list[Figures]] = defaultdict(list)
    for run in runs:
        groups[run.workload, run.size, run.runner].append(run.figures)
    result: dict[tuple[str, Size], dict[str, Figures]] = defaultdict(dict)
    for (workload, size, runner), each in groups.items():
        result[workload, size][runner] = Figures(*map(median, zip(*each, strict=True)))
    return result
