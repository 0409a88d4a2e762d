"""Reading the files that commands are given."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from scheduler.config import Config
    from scheduler.config.registry import Registry

plugins_option = click.option(
    "--plugins",
    multiple=True,
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE_OR_DIR",
    help="Load Python plugins, for the configuration to enable by name. Repeatable.",
)


class BadInput(click.ClickException):
    exit_code = 2


def read_registry(plugins: Iterable[Path]) -> "Registry":
    """For a configuration that does not come from a file."""
    from scheduler.api.checks import LoadError
    from scheduler.api.loading import installed_plugins, plugins_in, registry_with

    try:
        return registry_with([*installed_plugins(), *plugins_in(plugins)])
    except LoadError as error:
        raise BadInput(str(error)) from None


def read_config(file: str | Path | None, plugins: Iterable[Path] = (), **options: Any) -> "Config":
    """For any command that takes a configuration. `options` are those of `load_config`."""
    from scheduler.api.checks import LoadError
    from scheduler.api.loading import installed_plugins, plugins_in, registry_with
    from scheduler.config import MAX_BYTES, ConfigError, load_config

    name = "flags" if file is None else click.format_filename(file)
    try:
        given = list(plugins_in(plugins))
        registry = registry_with([*installed_plugins(), *given])
        source = None
        if file is not None:
            with click.open_file(str(file), "rb") as stream:
                source = stream.read(MAX_BYTES + 1)
        config = load_config(source, registry=registry, **options)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    except LoadError as error:  # it names its own file
        raise BadInput(str(error)) from None
    except ConfigError as error:
        raise BadInput(f"{name}: {error}") from None
    for kind in given:
        if not any(kind.name in profile.plugins for profile in config.profiles.values()):
            advice = "list it under a profile's plugins.multiPoint.enabled"
            config.warnings.append(f"the plugin {kind.name} is loaded but not enabled: {advice}")
    return config


def print_remarks(loaded: "Config", err: bool = False) -> None:
    for label, lines in [("Warning", loaded.warnings), ("Note", loaded.notes)]:
        for line in lines:
            click.echo(f"{label}: {line}", err=err)
