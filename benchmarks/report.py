"""`python -m benchmarks.report`: Markdown tables and a chart, from the runs of `make bench`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple, TextIO

import click

from benchmarks import chart
from benchmarks.results import Run, medians
from benchmarks.trial import PEER, Figures
from benchmarks.untuned import SCENARIOS, UNTUNED

# Each column's header and format. Those that compare two runners get a geometric mean.
_RATIO, _SHARE = "{:.1f}x", "{:.0%}"
_COLUMNS = [
    ("Pods/s: kube-scheduler", "{:,.0f}"),
    ("Berth", "{:,.0f}"),
    ("writer", "{:,.0f}"),
    ("Ratio", _RATIO),
    ("To the last event, of the writer's", _SHARE),
    ("CPU ms per pod: kube-scheduler", "{:.1f}"),
    ("Berth", "{:.2f}"),
    ("Share", _SHARE),
    ("MiB: kube-scheduler", "{:,.0f}"),
    ("Berth", "{:,.0f}"),
    ("First bind s: kube-scheduler", "{:.1f}"),
    ("Berth", "{:.1f}"),
]


class Setting(NamedTuple):
    untuned: bool
    nodes: int
    placed: int

    def __str__(self) -> str:
        placed = f", {self.placed:,} pods already placed" if self.placed else ""
        return f"{self.nodes:,} nodes{placed}{', untuned inputs' if self.untuned else ''}"


class Row(NamedTuple):
    workload: str
    pods: int
    peer: Figures
    berth: Figures
    writer: Figures | None

    def values(self) -> list[float | None]:
        peer, berth, writer = self.peer, self.berth, self.writer
        return [
            peer.pods_per_second,
            berth.pods_per_second,
            writer.pods_per_second if writer else None,
            berth.pods_per_second / peer.pods_per_second,
            writer.last_event_seconds / berth.last_event_seconds if writer else None,
            peer.cpu_ms_per_pod,
            berth.cpu_ms_per_pod,
            berth.cpu_ms_per_pod / peer.cpu_ms_per_pod if peer.cpu_ms_per_pod else None,
            peer.peak_memory_mib,
            berth.peak_memory_mib,
            peer.first_bind_seconds,
            berth.first_bind_seconds,
        ]


def _read(paths: Sequence[Path]) -> Iterator[Run]:
    for path in paths:
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            if not line.strip():
                continue
            try:
                run = Run.from_json(line)
            except (ValueError, KeyError, TypeError):
                raise click.ClickException(f"{path}:{number} is not a run of make bench") from None
            if run.workload not in SCENARIOS:
                raise click.ClickException(f"{path}:{number}: unknown workload {run.workload!r}")
            yield run


def _settings(runs: Iterator[Run]) -> dict[Setting, list[Row]]:
    """The largest cluster comes first, and before a fuller one."""
    settings: dict[Setting, list[Row]] = defaultdict(list)
    for (workload, size), of in medians(runs).items():
        setting = Setting(workload in UNTUNED, size.nodes, size.placed)
        if missing := {PEER, "berth"} - of.keys():
            click.echo(f"{workload} at {setting} is left out: no run of {min(missing)}", err=True)
            continue
        settings[setting].append(Row(workload, size.pods, of[PEER], of["berth"], of.get("writer")))
    return {
        setting: sorted(settings[setting], key=lambda row: list(SCENARIOS).index(row.workload))
        for setting in sorted(settings, key=lambda each: (each.untuned, -each.nodes, each.placed))
    }


def _table(rows: Sequence[Row]) -> Iterator[str]:
    def line(name: str, pods: str, values: Sequence[float | None]) -> str:
        pairs = zip(_COLUMNS, values, strict=True)
        cells = ("" if value is None else form.format(value) for (_, form), value in pairs)
        return f"| {name} | {pods} | {' | '.join(cells)} |"

    yield f"| Workload | Pods | {' | '.join(header for header, _ in _COLUMNS)} |"
    yield f"|---|{'--:|' * (len(_COLUMNS) + 1)}"
    yield from (line(f"`{row.workload}`", f"{row.pods:,}", row.values()) for row in rows)
    if len(rows) > 1:
        columns = zip(_COLUMNS, zip(*(row.values() for row in rows), strict=True), strict=True)
        means = [
            geometric_mean(values) if form in (_RATIO, _SHARE) and all(values) else None
            for (_, form), values in columns
        ]
        yield line("Geometric mean", "", means)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument(
    "results", type=click.Path(exists=True, dir_okay=False, path_type=Path), nargs=-1, required=True
)
@click.option("--svg", type=click.File("w"), help="Gets a chart of the first table.")
def main(results: Sequence[Path], svg: TextIO | None) -> None:
    """Print a table of medians for each size of cluster, from the files that --json wrote."""
    settings = _settings(_read(results))
    if not settings:
        raise click.ClickException(f"no workload has runs of both {PEER} and berth")
    for setting, rows in settings.items():
        click.echo("\n".join([f"### {setting}", "", *_table(rows), ""]))
    if svg:
        setting, rows = next(iter(settings.items()))
        svg.write(chart.draw(str(setting), [(row.workload, row.peer, row.berth) for row in rows]))


if __name__ == "__main__":
    main()
