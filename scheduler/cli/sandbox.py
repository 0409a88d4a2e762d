"""`berth sandbox` and `berth demo`."""

import json
import shlex
import textwrap
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scheduler.cli.inputs import plugins_option, print_remarks, read_config

if TYPE_CHECKING:
    from scheduler.objects.pods import Pod
    from scheduler.sandbox import Sandbox


@click.command()
@click.option(
    "--nodes",
    type=click.IntRange(0, 1000),
    default=6,
    show_default=True,
    help="How many simulated nodes, of 4 cores and 16 GiB each.",
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A KubeSchedulerConfiguration file for Berth.",
)
@plugins_option
def sandbox(nodes: int, config: Path | None, plugins: tuple[Path, ...]) -> None:
    """Run a local cluster with Berth in it, until Ctrl-C."""
    from scheduler.sandbox.manifests import zoned_nodes

    loaded = read_config(config, plugins)  # a fault shows at once, not after the cluster's start
    print_remarks(loaded, err=True)
    overrides = json.dumps({"spec": {"schedulerName": next(iter(loaded.profiles))}})
    flags = [f"--plugins={path}" for path in plugins] + ([f"--config={config}"] if config else [])
    with suppress(KeyboardInterrupt), _cluster() as cluster:
        cluster.create_many(zoned_nodes(nodes))
        cluster.start_kube_scheduler()
        berth = cluster.start_berth(*flags)
        click.echo(
            f"{nodes} simulated nodes, Berth and kube-scheduler are up. In another terminal:\n\n"
            f"  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n"
            f"  export PATH={shlex.quote(str(cluster.kubectl_path.parent))}:$PATH\n"
            f"  kubectl run web --image=nginx --overrides='{overrides}'\n"
            "  kubectl get pods -o wide\n\n"
            f"Berth's log:     {berth.log_path}\n"
            f"Berth's metrics: http://127.0.0.1:{berth.port}/metrics\n\n"
            "Ctrl-C stops the cluster and deletes it."
        )
        while True:
            cluster.check()
            time.sleep(1)


@click.command()
def demo() -> None:
    """Watch Berth place a few Deployments on a local cluster."""
    from scheduler.sandbox.demo import APPLICATIONS, NODES, deploy

    with _cluster() as cluster:
        cluster.create_many(NODES)
        cluster.start_berth()
        click.echo(f"Berth is scheduling on {len(NODES)} simulated nodes.\n")
        pods = []
        for each in APPLICATIONS:
            click.echo(f"  {each.name:8} {each.replicas} x  {each.rule}")
            pods += deploy(cluster, each)
        _show_placement(pods)
    click.echo("\nThe cluster is gone again. `berth sandbox` leaves one up to play with.")


@contextmanager
def _cluster() -> Iterator["Sandbox"]:
    from scheduler.kube.errors import RequestError
    from scheduler.sandbox import Sandbox, SandboxError

    click.echo("Starting a real Kubernetes control plane (the first run downloads it).")
    try:
        with Sandbox(controllers=True, kubelet=True) as cluster:
            yield cluster
    except (SandboxError, RequestError) as error:
        raise click.ClickException(str(error)) from None


def _show_placement(pods: Sequence["Pod"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from scheduler.objects.nodes import ZONE
    from scheduler.sandbox.demo import NODES, refusal

    counts = Counter((pod.node_name, pod.labels["app"]) for pod in pods if pod.node_name)
    apps = list(dict.fromkeys(app for _, app in counts))
    table = Table("zone", "node", box=box.SIMPLE_HEAD, show_edge=False)
    for app in apps:
        table.add_column(app, style="green")
    places = [(node["metadata"]["labels"][ZONE], node["metadata"]["name"]) for node in NODES]
    for zone, node in sorted(places):
        table.add_row(zone, node, *(" ".join("*" * counts[node, app]) for app in apps))

    Console().print("", table, "")
    for pod in pods:
        if not pod.node_name:
            click.secho(f"{pod.name} stays pending:", fg="yellow")
            click.echo(textwrap.indent(textwrap.fill(refusal(pod), 76), "  "))
