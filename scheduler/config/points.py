"""Which plugins run at each extension point, and in what order: upstream's merging rules."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from scheduler.config.errors import ConfigError, quoted, refuse_repeats, suggestion
from scheduler.config.registry import DEFAULTS, UPSTREAM_POINTS, Registry
from scheduler.config.schema import EVERY_PLUGIN, PluginEntry, Plugins, PluginSet
from scheduler.framework.plugin import Plugin

# From a point's name in a file to its attribute, on `Plugins` and on a profile.
POINTS = {f.encode_name: f.name for f in structs.fields(Plugins) if f.name != "multi_point"}
_PREPARED_BY = {"filter": "preFilter", "score": "preScore"}


class Lineup(NamedTuple):
    names: dict[str, list[str]]  # by point
    weights: dict[str, int]


def implements(plugin: type[Plugin], point: str) -> bool:
    return hasattr(plugin, "queue_order" if point == "queueSort" else POINTS[point])


def lineup(plugins: Plugins, registry: Registry, path: str) -> Lineup:
    everywhere = _multi_point(plugins.multi_point, registry)
    names = {}
    for point, attribute in POINTS.items():
        merged = _merge(getattr(plugins, attribute), list(everywhere))
        names[point] = [name for name in merged if implements(registry[name], point)]
    for point, earlier in _PREPARED_BY.items():
        unprepared = [name for name in names[point] if name not in names[earlier]]
        names[earlier] += [name for name in unprepared if implements(registry[name], earlier)]

    if len(names["queueSort"]) != 1:
        found = " and ".join(names["queueSort"]) or "none"
        raise ConfigError(f"{path}.queueSort", f"needs exactly one plugin, but has {found}")
    if not names["bind"]:
        raise ConfigError(f"{path}.bind", "needs a plugin, such as DefaultBinder")
    for has, lacks in [("reserve", "preBind"), ("preBind", "reserve")]:
        for name in names[has]:
            if implements(registry[name], lacks) and name not in names[lacks]:
                cause = f"{name} runs at {has}, which only works with {lacks}"
                raise ConfigError(f"{path}.{lacks}", f"{cause}; enable or disable it at both")

    weights = everywhere | {each.name: each.weight for each in plugins.score.enabled}
    return Lineup(names, {name: weights[name] or 1 for name in names["score"]})


def plugin_sets(plugins: Plugins) -> Iterator[tuple[str, PluginSet]]:
    for each in structs.fields(Plugins):
        yield each.encode_name, getattr(plugins, each.name)


def unknown_plugin(name: str, registry: Registry) -> str:
    advice = f"(load your own with --plugins){suggestion(name, registry)}"
    return f"unknown plugin {quoted(name)} {advice}"


def check_enabled(plugins: Plugins, registry: Registry, path: str) -> None:
    for point, chosen in plugin_sets(plugins):
        entry = f"{path}.{point}.enabled[{{}}].name"
        for index, name in enumerate(_names(chosen.enabled)):
            if name not in registry:
                raise ConfigError(entry.format(index), unknown_plugin(name, registry))
            served = [each for each in POINTS if implements(registry[name], each)]
            if point not in {"multiPoint", *served, *UPSTREAM_POINTS.get(name, ())}:
                cause = f"{name} is no {point} plugin; it runs at {', '.join(served) or 'no point'}"
                raise ConfigError(entry.format(index), cause)
        refuse_repeats(_names(chosen.enabled), entry)


def _multi_point(chosen: PluginSet, registry: Registry) -> dict[str, int]:
    """Weights by name, in order. An entry takes the place of a default of the same name."""
    disabled = set(_names(chosen.disabled))
    kept = {
        plugin.name: weight
        for plugin, weight in DEFAULTS.items()
        if plugin.name in registry and not disabled & {plugin.name, EVERY_PLUGIN}
    }
    return kept | {each.name: each.weight for each in chosen.enabled}


def _merge(chosen: PluginSet, everywhere: list[str]) -> list[str]:
    enabled, disabled = _names(chosen.enabled), set(_names(chosen.disabled))
    if EVERY_PLUGIN in disabled:
        return enabled
    inherited = [name for name in everywhere if name not in disabled]
    moved_up = [name for name in enabled if name in inherited]
    return list(dict.fromkeys(moved_up + inherited + enabled))


def _names(entries: tuple[PluginEntry, ...]) -> list[str]:
    return [each.name for each in entries]
