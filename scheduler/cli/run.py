"""`berth run`."""

import gc
from pathlib import Path
from typing import Any

import click

from scheduler.cli.inputs import plugins_option, read_config
from scheduler.cli.ports import check_ports, port_options

# Flags that kube-scheduler has too, and the configuration fields that they override.
_FIELDS = {
    "kubeconfig": "clientConnection.kubeconfig",
    "kube_api_qps": "clientConnection.qps",
    "kube_api_burst": "clientConnection.burst",
    "percentage_of_nodes_to_score": "percentageOfNodesToScore",
    "leader_elect": "leaderElection.leaderElect",
    "leader_elect_lease_duration": "leaderElection.leaseDuration",
    "leader_elect_renew_deadline": "leaderElection.renewDeadline",
    "leader_elect_retry_period": "leaderElection.retryPeriod",
    "leader_elect_resource_lock": "leaderElection.resourceLock",
    "leader_elect_resource_name": "leaderElection.resourceName",
    "leader_elect_resource_namespace": "leaderElection.resourceNamespace",
}


def _level(text: str) -> int:
    return int(str(text).removeprefix("="))  # Go programs take -v=4


def _seconds(text: str) -> float:
    from scheduler.config import parse_duration

    return parse_duration(text)


@click.command(context_settings={"show_default": True})
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A KubeSchedulerConfiguration.",
)
@plugins_option
@click.option("--kubeconfig", metavar="FILE", help="Default: as kubectl, or the pod's account.")
@port_options
@click.option("--as-default", is_flag=True, help="Allow a profile named default-scheduler.")
@click.option("--seed", type=int, help="Break ties the same way on every run.")
@click.option(
    "-v",
    "--v",
    "verbosity",
    type=_level,
    default=0,
    metavar="N",
    help="From 3, log every move of every pod.",
)
@click.option("--percentage-of-nodes-to-score", type=int, help="Default: all of them.")
@click.option("--kube-api-qps", type=float, help="Default: no limit.")
@click.option("--kube-api-burst", type=int)
@click.option(
    "--leader-elect", type=bool, is_flag=False, flag_value=True, default=None, help="Default: true."
)
@click.option("--leader-elect-lease-duration", metavar="DURATION")
@click.option("--leader-elect-renew-deadline", metavar="DURATION")
@click.option("--leader-elect-retry-period", metavar="DURATION")
@click.option("--leader-elect-resource-lock", metavar="leases")
@click.option("--leader-elect-resource-name", metavar="NAME")
@click.option("--leader-elect-resource-namespace", metavar="NAME")
@click.option(
    "--pod-max-in-unschedulable-pods-duration",
    "sweep_seconds",
    type=_seconds,
    default="5m",
    metavar="DURATION",
    help="Retry an unschedulable pod this often, even if nothing changed.",
)
@click.option(
    "--watch-timeout",
    type=_seconds,
    default="60s",
    metavar="DURATION",
    help="Renew each watch this often, which also ends a silent one.",
)
def run(
    config_file: Path | None,
    plugins: tuple[Path, ...],
    as_default: bool,
    verbosity: int,
    watch_timeout: float,
    **flags: Any,
) -> None:
    """Schedule the pods whose schedulerName is berth, or a profile's name."""
    gc.disable()  # imports leave little garbage

    import uvloop

    from scheduler.kube.credentials import CredentialsError
    from scheduler.kube.secure import CertificateError
    from scheduler.kube.serving import StartError
    from scheduler.service import run as service
    from scheduler.service.logs import configure_logs
    from scheduler.service.options import Options

    gc.enable()
    if min(flags["sweep_seconds"], watch_timeout) < 1:
        raise click.UsageError("a duration must be at least 1s")
    check_ports(flags)
    given = {field: flags.pop(flag) for flag, field in _FIELDS.items()}
    overrides = {field: value for field, value in given.items() if value is not None}
    config = read_config(config_file, plugins, overrides=overrides, as_default=as_default)
    configure_logs(verbosity)
    try:
        uvloop.run(service.run(config, Options(watch_seconds=int(watch_timeout), **flags)))
    except (CertificateError, CredentialsError, StartError) as error:
        raise click.ClickException(str(error)) from None
