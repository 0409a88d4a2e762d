"""`python -m benchmarks.latency`: from created to bound, when idle and under steady churn."""

import time
from collections import deque
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks import objects
from benchmarks.observer import Observer
from benchmarks.trial import PEER, RUNNERS
from scheduler.sandbox import Sandbox, wait_for

_ALIVE = 20  # under churn, each new pod replaces the one that came this many before it


def _measure(
    sandbox: Sandbox, observer: Observer, usage: psutil.Process, name: str, pods: int, rate: float
) -> str:
    """Creates pods at a steady rate. Under churn it also deletes them."""
    wait_for(lambda: usage.cpu_percent(2) < 3, "the scheduler to fall idle", 900)
    created: dict[str, float] = {}
    alive: deque[str] = deque()
    started, cpu = time.time(), sum(usage.cpu_times()[:2])
    for index in range(pods):
        time.sleep(max(started + index / rate - time.time(), 0))
        pod = objects.pod(f"{name}-{index}", "web")
        created[f"{name}-{index}"] = time.time()
        alive.append(sandbox.create(pod)["metadata"]["name"])
        observer.read()
        if name == "churn" and len(alive) > _ALIVE and alive[0] in observer.bound:
            sandbox.delete("Pod", alive.popleft())
    wait_for(lambda: not observer.read() and created.keys() <= observer.announced.keys(), "events")
    cpu = sum(usage.cpu_times()[:2]) - cpu
    waits = [(observer.bound[pod] - moment) * 1000 for pod, moment in created.items()]
    slowest = quantiles(waits, n=100, method="inclusive")[-1]
    return f"median {median(waits):6.1f} ms  p99 {slowest:6.1f} ms  CPU {cpu * 1000 / pods:6.2f} ms"


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--nodes", type=click.IntRange(3), default=5000)
@click.option("--pods", type=click.IntRange(2), default=300, help="For each of the two phases.")
@click.option("--hopeless", type=click.IntRange(0), default=2000, help="Pending during the churn.")
@click.option("--rate", type=click.FloatRange(0.1), default=20, help="New pods a second.")
def main(nodes: int, pods: int, hopeless: int, rate: float) -> None:
    """Time single pods on an idle scheduler, then pods that come and go beside hopeless ones."""
    for runner in (PEER, "berth"):
        with TemporaryDirectory(prefix="berth-bench-") as folder:
            observer = Observer(Path(folder))
            with Sandbox(api_server_flags=observer.api_server_flags) as sandbox:
                sandbox.create_many(map(objects.node, range(nodes)))
                usage = psutil.Process(
                    RUNNERS[runner](sandbox, sandbox.kubeconfig, Path(folder)).pid
                )
                click.echo(
                    f"{runner:15}idle   {_measure(sandbox, observer, usage, 'idle', pods, rate)}"
                )
                # Ten sizes, as from ten Jobs, each too large for any node.
                sandbox.create_many(
                    objects.pod(f"hopeless-{i}", "batch", cpu=str(40 + i % 10))
                    for i in range(hopeless)
                )
                click.echo(
                    f"{runner:15}churn  {_measure(sandbox, observer, usage, 'churn', pods, rate)}"
                )


if __name__ == "__main__":
    main()
