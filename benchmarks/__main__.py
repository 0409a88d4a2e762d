"""`python -m benchmarks`: arguments and output."""

import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.results import Run, medians
from benchmarks.trial import PEER, RUNNERS, Trial
from benchmarks.untuned import SCENARIOS, expand
from benchmarks.workloads import Size
from scheduler.kube.errors import RequestError
from scheduler.sandbox import SandboxError

_ONLINE = [name for name, scenario in SCENARIOS.items() if not scenario.engine_only]


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option(
    "--workload",
    "-w",
    "workloads",
    type=click.Choice([*_ONLINE, "all", "untuned"]),
    multiple=True,
    default=["plain", "spread", "anti-affinity"],
)
@click.option(
    "--runner", "-r", "runners", type=click.Choice(RUNNERS), multiple=True, default=list(RUNNERS)
)
@click.option("--nodes", type=click.IntRange(3), default=5000)
@click.option("--pods", type=click.IntRange(2), help="The backlog: 3,000, or 600 with preemption.")
@click.option("--placed", type=click.IntRange(0), default=0, help="Pods that already run.")
@click.option("--runs", type=click.IntRange(0), default=1, help="The table shows their medians.")
@click.option("--json", "output", type=click.File("a", lazy=False), help="Gains a line per run.")
@click.option(
    "--store",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="A folder that keeps the clusters for later commands. --runs 0 only fills it.",
)
def main(
    workloads: Sequence[str],
    runners: Sequence[str],
    nodes: int,
    pods: int | None,
    placed: int,
    runs: int,
    output: TextIO | None,
    store: Path | None,
) -> None:
    """Let each runner drain the same backlog on a fresh API server."""
    done: list[Run] = []
    failed = False
    with TemporaryDirectory(prefix="berth-bench-") as folder:
        store = store or Path(folder)
        store.mkdir(parents=True, exist_ok=True)
        for workload in expand(workloads, _ONLINE):
            click.echo(f"{workload}: preparing the cluster and its backlog", err=True)
            trial = Trial(workload, Size.of(workload, nodes, pods, placed), Path(folder), store)
            for runner in [*runners] * runs:
                try:
                    figures = trial.run(runner)
                except (SandboxError, RequestError) as error:
                    click.echo(f"{workload}: {runner} FAILED: {error}", err=True)
                    failed = True
                    continue
                click.echo(f"{workload}: {runner}, {figures.pods_per_second:.0f} pods/s", err=True)
                done.append(Run(workload, runner, Size(nodes, len(trial.pods), placed), figures))
                if output:
                    print(done[-1].to_json(), file=output, flush=True)
    if done:
        Console(width=120).print(_table(done, f"{nodes:,} nodes, {placed:,} pods already placed"))
    sys.exit(failed)


def _table(runs: Sequence[Run], title: str) -> Table:
    headers = ["pods", "pods/s", "against\npeer", "last\nevent s", "CPU ms\nper pod"]
    headers += ["first\nbind s", "start-up\nCPU s", "memory\nMiB"]
    columns = (Column(header, justify="right") for header in headers)
    table = Table("workload", "runner", *columns, title=title, box=box.SIMPLE_HEAD)
    for (workload, size), by_runner in medians(runs).items():
        peer = by_runner.get(PEER)
        for runner, figures in by_runner.items():
            table.add_row(
                workload,
                runner,
                f"{size.pods:,}",
                f"{figures.pods_per_second:,.0f}",
                f"{figures.pods_per_second / peer.pods_per_second:.1f}x" if peer else "",
                f"{figures.last_event_seconds:.1f}",
                f"{figures.cpu_ms_per_pod:.2f}",
                f"{figures.first_bind_seconds:.1f}",
                f"{figures.startup_cpu_seconds:.1f}",
                f"{figures.peak_memory_mib:,.0f}",
            )
    return table


if __name__ == "__main__":
    try:
        main()
    except (SandboxError, RequestError, OSError) as error:
        sys.exit(f"Error: {error}")
