"""`python -m benchmarks.analysis`: how long `berth explain` and `berth simulate` take."""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

import click
import msgspec

from benchmarks import objects
from scheduler.analysis.documents import Document, Dump
from scheduler.analysis.kinds import kind_name
from scheduler.analysis.snapshot import write_snapshot
from scheduler.objects.nodes import ZONE
from scheduler.sandbox import Sandbox, manifests
from scheduler.testing.builders import Manifest

_PODS_PER_NODE, _REPLICAS, _NEW_WORKLOADS = 30, 50, 200


def _pod(name: str, number: int, prefix: str) -> Manifest:
    """A replica of one of many applications, which differ in size and in their rules."""
    app, rng = f"{prefix}-{number}", Random(number)
    rules = [
        {},
        {},
        manifests.spread(app),
        manifests.apart_from(app),
        manifests.apart_from(app, weight=50),
        manifests.beside(app, ZONE),
        {"nodeSelector": {"example.com/pool": f"pool-{number % 4}"}},
    ]
    size = {"cpu": f"{rng.randint(50, 900)}m", "memory": f"{rng.randint(64, 4000)}Mi"}
    return objects.pod(name, app, **size, **rules[number % len(rules)])


def _cluster(nodes: int) -> Iterator[Manifest]:
    yield from map(objects.node, range(nodes))
    for index in range(nodes * _PODS_PER_NODE):
        yield objects.running(_pod(f"pod-{index}", index // _REPLICAS, "app"), index * 7 % nodes)
    yield objects.pod("stuck", "app-3", cpu="30", **manifests.apart_from("app-3"))


def save(items: Iterable[Manifest], path: Path) -> None:
    dump = Dump(live=True)
    for item in items:
        encoded = msgspec.Raw(msgspec.json.encode(item))
        kind = kind_name(item["apiVersion"], item["kind"])
        dump.documents[kind].append(Document(kind, encoded, ""))
    with path.open("wb") as file:
        write_snapshot(dump, file, lambda *_: None)


def _workloads() -> Iterator[Manifest]:
    for number in range(_NEW_WORKLOADS):
        deployment = manifests.deployment(f"new-{number}", _REPLICAS)
        deployment["spec"]["template"]["spec"] = _pod("", number, "new")["spec"]
        yield deployment


def cpu_seconds(*arguments: str | Path, runs: int = 3, status: int = 0) -> float:
    """The CPU time of a whole command, start-up included: the least of those runs."""
    times = []
    for _ in range(runs):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "scheduler", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.stderr or done.returncode != status:
            raise click.ClickException(done.stderr or done.stdout)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


@click.command()
@click.option("--live", is_flag=True, help="Also ask a sandbox of 100 nodes.")
def main(live: bool) -> None:
    """Prints seconds of CPU time. Each node runs 30 pods."""
    explain = "explain", "pod", "stuck"
    click.echo(f"--help: {cpu_seconds('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        snapshot, new = Path(folder, "cluster.json"), Path(folder, "new.json")
        for nodes in (100, 5000):
            save(_cluster(nodes), snapshot)
            size, seconds = snapshot.stat().st_size, cpu_seconds(*explain, "--cluster", snapshot)
            click.echo(f"explain, {nodes:,} nodes in {size / 1e6:.0f} MB: {seconds:.2f} s")
        new.write_text("".join(map(json.dumps, _workloads())))
        loading = cpu_seconds("simulate", "--cluster", snapshot, status=1)  # the stuck pod
        placing = cpu_seconds("simulate", "--cluster", snapshot, "-f", new) - loading
        rate = _NEW_WORKLOADS * _REPLICAS / placing
        click.echo(
            f"simulate, 5,000 nodes: {loading:.2f} s to load, then {rate:,.0f} pods a second"
        )
    if live:
        with Sandbox() as sandbox:
            sandbox.create_many(_cluster(100))
            seconds = cpu_seconds(*explain, "--kubeconfig", sandbox.kubeconfig)
            click.echo(f"explain, 100 nodes on a server: {seconds:.2f} s")


if __name__ == "__main__":
    main()
