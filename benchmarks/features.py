"""`python -m benchmarks.features`: gangs, plugins, `explain` and `simulate` on each workload."""

import gc
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from benchmarks.analysis import cpu_seconds, save
from benchmarks.engine import OFFLINE, drain
from benchmarks.plugins import EXAMPLES, PRICE
from benchmarks.untuned import SCENARIOS, expand
from benchmarks.workloads import Size, is_pending, prerequisites
from scheduler.api.loading import plugins_in
from scheduler.objects.gangs import GANG_LABEL, MIN_MEMBERS
from scheduler.testing import Manifest, MemoryCluster
from scheduler.testing.memory import KINDS

_PLUGINS = [EXAMPLES / "cheapest.py", EXAMPLES / "near_daemon.py"]
_ARGS: dict[str, Manifest] = {"NearDaemon": {"labels": {"app": "app-0"}, "namespace": "team-0"}}
_COLUMNS = ("engine", "in gangs", "plugins", "simulate", "explain s")


def _manifests(workload: str, size: Size) -> Iterator[Manifest]:
    yield from prerequisites()
    for index, each in enumerate(SCENARIOS[workload].cluster(size)):
        if each["kind"] == "Node":
            each["metadata"]["labels"][PRICE] = str(index % 97)
        yield each


def _in_gangs(manifests: Sequence[Manifest]) -> Iterator[Manifest]:
    """The backlog of each namespace as one gang, whatever its members' sizes and rules."""
    sizes = Counter(each["metadata"]["namespace"] for each in manifests if is_pending(each))
    for each in manifests:
        if is_pending(each):
            metadata = each["metadata"]
            labels = metadata["labels"] | {GANG_LABEL: "backlog"}
            notes = {MIN_MEMBERS: str(sizes[metadata["namespace"]])}
            yield each | {"metadata": metadata | {"labels": labels, "annotations": notes}}
        else:
            yield each


def _rate(manifests: Iterable[Manifest], cluster: MemoryCluster) -> float:
    cluster.apply(*(each for each in manifests if each["kind"] in KINDS))
    gc.collect()
    started = time.process_time()
    return drain(cluster.engine) / (time.process_time() - started)


def _commands(manifests: Sequence[Manifest], file: Path) -> tuple[float, float]:
    """The pods that `simulate` places a second, and how long `explain` takes on one too large."""
    backlog = list(filter(is_pending, manifests))
    save((each for each in manifests if not is_pending(each)), file)
    loading = cpu_seconds("simulate", "--cluster", file, runs=1)
    save(manifests, file)
    placing = cpu_seconds("simulate", "--cluster", file, runs=1) - loading
    stuck = backlog[-1]
    stuck["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "33"}}
    save(manifests, file)
    name = stuck["metadata"]["name"], "-n", stuck["metadata"]["namespace"]
    explaining = cpu_seconds("explain", "pod", *name, "--cluster", file, runs=1)
    return len(backlog) / max(placing, 0.001), explaining


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument(
    "workloads", type=click.Choice([*OFFLINE, "all", "untuned"]), nargs=-1, metavar="[WORKLOAD]..."
)
@click.option("--nodes", type=click.IntRange(3), default=5000)
@click.option("--pods", type=click.IntRange(2), help="The backlog: 3,000, or 600 with preemption.")
@click.option("--placed", type=click.IntRange(0), default=0, help="Pods that already run.")
def main(workloads: Sequence[str], nodes: int, pods: int | None, placed: int) -> None:
    """Prints pods a second of CPU time, and for `explain` the seconds of the whole command."""
    click.echo(" " * 20 + "".join(f"{each:>10}" for each in _COLUMNS))
    for workload in expand(workloads or ["untuned"], OFFLINE):
        manifests = list(_manifests(workload, Size.of(workload, nodes, pods, placed)))
        rates = [
            _rate(manifests, MemoryCluster()),
            _rate(_in_gangs(manifests), MemoryCluster()),
            _rate(manifests, MemoryCluster(plugins=plugins_in(_PLUGINS), args=_ARGS)),
        ]
        with tempfile.TemporaryDirectory() as folder:
            simulated, seconds = _commands(manifests, Path(folder, "cluster.json"))
        cells = "".join(f"{each:10,.0f}" for each in (*rates, simulated))
        click.echo(f"{workload:20}{cells}{seconds:10.1f}")


if __name__ == "__main__":
    main()
