"""`berth config check` and `berth config show`."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.inputs import plugins_option, print_remarks, read_config

if TYPE_CHECKING:
    from scheduler.config import Config

_FILE = click.Path(allow_dash=True, readable=False)
_as_default = click.option(
    "--as-default", is_flag=True, help="Read the file as `berth run --as-default` would."
)


@click.group()
def config() -> None:
    """Check or print a KubeSchedulerConfiguration. Neither needs a cluster."""


@config.command()
@click.argument("file", type=_FILE)
@_as_default
@plugins_option
def check(file: str, as_default: bool, plugins: tuple[Path, ...]) -> None:
    """Exit 0 if Berth can run with FILE, or 2 with the first fault."""
    loaded = read_config(file, plugins, as_default=as_default or None)
    click.echo(f"{click.format_filename(file)} is valid. {_summary(loaded)}")
    if loaded.as_default and not as_default:
        click.echo(
            "It serves default-scheduler. To replace the cluster's own scheduler, run Berth with "
            "--as-default.\nTo run beside it, change schedulerName and drop "
            "leaderElection.resourceName."
        )
    print_remarks(loaded)


@config.command()
@click.argument("file", type=_FILE, required=False)
@_as_default
@plugins_option
@click.option(
    "-o",
    "--output",
    type=click.Choice(["yaml", "json"]),
    help="Print a complete configuration file instead.",
)
def show(file: str | None, as_default: bool, plugins: tuple[Path, ...], output: str | None) -> None:
    """Print each profile's effective plugins, weights and args. Without FILE, the defaults."""
    loaded = read_config(file, plugins, as_default=as_default or None)
    effective = loaded.effective()
    if output:
        click.echo(json.dumps(effective, indent=2) if output == "json" else _yaml(effective))
    else:
        click.echo(_summary(loaded))
        for profile in effective["profiles"]:
            _print_profile(profile)
        if effective["extenders"]:
            click.echo(f"\nExtenders\n{_yaml(effective['extenders'], '  ')}")
    print_remarks(loaded, err=True)


def _summary(loaded: "Config") -> str:
    election, qps = loaded.leader_election, loaded.client_connection.qps
    lease = f"{election.resource_namespace}/{election.resource_name}"
    return (
        f"Profiles: {', '.join(loaded.profiles)}. "
        f"Lease: {lease if election.leader_elect else 'none'}. "
        f"Rate limit: {f'{qps:g} requests a second' if qps > 0 else 'none'}."
    )


def _print_profile(profile: dict[str, Any]) -> None:
    share = profile["percentageOfNodesToScore"]
    click.echo(f"\nProfile {profile['schedulerName']}, scoring {share or 100}% of the nodes")
    for point, chosen in profile["plugins"].items():
        for index, plugin in enumerate(chosen.get("enabled", ())):
            weight = f", weight {plugin['weight']}" if "weight" in plugin else ""
            click.echo(f"  {'' if index else point:12}{plugin['name']}{weight}")
    if args := {each["name"]: each["args"] for each in profile["pluginConfig"]}:
        click.echo(f"  args\n{_yaml(args, '    ')}")


def _yaml(value: object, indent: str = "") -> str:
    import yaml

    text = yaml.safe_dump(value, sort_keys=False, default_flow_style=None, width=96)
    return textwrap.indent(text.rstrip(), indent)
