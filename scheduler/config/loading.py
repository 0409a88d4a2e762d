"""A whole configuration: read, checked, and with its defaults filled in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from scheduler.config.decoding import decode
from scheduler.config.election import LeaderElection, resolve_election
from scheduler.config.errors import ConfigError, quoted, refuse_repeats
from scheduler.config.points import plugin_sets
from scheduler.config.profiles import build_profile, describe, lost_rules, stray_names
from scheduler.config.registry import BUILT_IN, Registry
from scheduler.config.schema import (
    API_VERSION,
    KIND,
    ClientConnection,
    Configuration,
    ProfileSection,
)
from scheduler.framework.http_extender import HttpExtender
from scheduler.framework.profile import Profile
from scheduler.framework.routing import DEFAULT_SCHEDULER
from scheduler.objects.documents import DocumentError, parse_documents
from scheduler.objects.names import is_subdomain
from scheduler.plugins.dynamic_resources import DynamicResources

MAX_BYTES = 2**20  # as much as a ConfigMap holds
OWN_NAME = "berth"
_DEFAULT_BURST = 100


@dataclass(frozen=True)
class Config:
    profiles: dict[str, Profile]
    extenders: Sequence[HttpExtender]
    initial_backoff: float
    max_backoff: float
    client_connection: ClientConnection
    leader_election: LeaderElection
    warnings: list[str]  # what may well be a mistake
    notes: list[str]  # what is accepted, but means nothing here

    @property
    def as_default(self) -> bool:
        return DEFAULT_SCHEDULER in self.profiles

    def effective(self) -> dict[str, Any]:
        """A file that says the same with nothing left to defaults, less its secrets."""
        client, election = self.client_connection, self.leader_election
        return {
            "apiVersion": API_VERSION,
            "kind": KIND,
            "clientConnection": {
                "kubeconfig": client.kubeconfig,
                "qps": client.qps,
                "burst": client.burst,
            },
            "leaderElection": {
                "leaderElect": election.leader_elect,
                "leaseDuration": f"{election.lease_duration:.12g}s",
                "renewDeadline": f"{election.renew_deadline:.12g}s",
                "retryPeriod": f"{election.retry_period:.12g}s",
                "resourceNamespace": election.resource_namespace,
                "resourceName": election.resource_name,
            },
            "podInitialBackoffSeconds": self.initial_backoff,
            "podMaxBackoffSeconds": self.max_backoff,
            "profiles": [describe(profile) for profile in self.profiles.values()],
            "extenders": [extender.describe() for extender in self.extenders],
        }


def load_config(
    source: bytes | None = None,
    *,
    registry: Registry = BUILT_IN,
    overrides: Mapping[str, object] = {},
    as_default: bool | None = False,
) -> Config:
    """Raises ConfigError.

    `overrides` holds the values of flags by dotted path, such as `leaderElection.leaseDuration`.
    `as_default` is the flag of that name. A caller that binds no pods passes None, which takes
    the flag as given if the file serves default-scheduler.
    """
    document = {"apiVersion": API_VERSION, "kind": KIND} if source is None else _read(source)
    file = decode(_overridden(document, overrides), Configuration)
    if file.pod_max_backoff_seconds < file.pod_initial_backoff_seconds:
        raise ConfigError("podMaxBackoffSeconds", "must be at least podInitialBackoffSeconds")
    _check_extenders(file.extenders)

    sections = _named(file.profiles or (ProfileSection(),), as_default)
    profiles, warnings = {}, []
    for index, (name, section) in enumerate(sections.items()):
        path = f"profiles[{index}]"
        if "percentageOfNodesToScore" in overrides:  # the flag beats a profile's own too
            section = structs.replace(section, percentage_of_nodes_to_score=None)
        profiles[name] = build_profile(name, section, file, registry, path)
        warnings += [f"profile {name}: {each}" for each in lost_rules(profiles[name])]
        warnings += stray_names(section, registry, path)
    _check_one_queue(list(profiles.values()))

    client = file.client_connection
    return Config(
        profiles,
        file.extenders,
        file.pod_initial_backoff_seconds,
        file.pod_max_backoff_seconds,
        structs.replace(client, burst=client.burst or _DEFAULT_BURST),
        resolve_election(file.leader_election, next(iter(profiles)), DEFAULT_SCHEDULER in profiles),
        warnings,
        list(_notes(file)),
    )


def _read(source: bytes) -> dict[str, Any]:
    try:
        documents = parse_documents(source, MAX_BYTES)
    except DocumentError as error:
        raise ConfigError("", str(error)) from None
    if len(documents) != 1:
        raise ConfigError("", f"expected one {KIND}, but the file has {len(documents)} documents")
    document = documents[0]
    if not isinstance(document, dict):
        raise ConfigError("", f"expected a mapping that starts with apiVersion: {API_VERSION}")
    for field, expected in [("kind", KIND), ("apiVersion", API_VERSION)]:
        if (given := document.get(field)) != expected:
            found = f", not {quoted(given)}" if isinstance(given, str) else ""
            raise ConfigError(field, f"must be {expected}{found}")
    return document


def _overridden(document: Any, overrides: Mapping[str, object]) -> Any:
    for path, value in overrides.items():
        if isinstance(document, dict | None):  # anything else is refused when it is decoded
            head, _, rest = path.partition(".")
            document = dict(document or {})
            document[head] = _overridden(document.get(head), {rest: value}) if rest else value
    return document


def _named(
    sections: Sequence[ProfileSection], as_default: bool | None
) -> dict[str, ProfileSection]:
    unnamed = DEFAULT_SCHEDULER if as_default else OWN_NAME
    names = [section.scheduler_name or unnamed for section in sections]
    path = "profiles[{}].schedulerName"
    for index, name in enumerate(names):
        if len(sections) > 1 and not sections[index].scheduler_name:
            raise ConfigError(path.format(index), "each of several profiles needs a name")
        if not is_subdomain(name):
            cause = f"no pod can ask for {quoted(name)}; use a-z, 0-9, '-' and '.'"
            raise ConfigError(path.format(index), cause)
        if name == DEFAULT_SCHEDULER and as_default is False:
            cause = "serving default-scheduler takes --as-default; or choose another name"
            raise ConfigError(path.format(index), cause)
    refuse_repeats(names, path)
    if as_default and DEFAULT_SCHEDULER not in names:
        raise ConfigError("profiles", "--as-default needs a profile named default-scheduler")
    return dict(zip(names, sections, strict=True))


def _check_one_queue(profiles: list[Profile]) -> None:
    sorts = [(p.queue_sort.name, p.plugins[p.queue_sort.name].args) for p in profiles]
    for index, sort in enumerate(sorts):
        if sort != sorts[0]:
            cause = f"all profiles share one queue, so each needs {sorts[0][0]} with the same args"
            raise ConfigError(f"profiles[{index}].plugins.queueSort", cause)


def _check_extenders(extenders: Sequence[HttpExtender]) -> None:
    binders = [index for index, extender in enumerate(extenders) if extender.bind_verb]
    if len(binders) > 1:
        raise ConfigError(f"extenders[{binders[1]}].bindVerb", "only one extender may bind")
    managed = set()
    for index, extender in enumerate(extenders):
        for each in extender.managed_resources:
            if each.name in managed:
                path = f"extenders[{index}].managedResources"
                raise ConfigError(path, f"{quoted(each.name)} is listed twice")
            managed.add(each.name)


def _notes(file: Configuration) -> Iterator[str]:
    client = file.client_connection
    for field, value, why in [
        ("parallelism", file.parallelism, "each plugin judges all nodes in one call"),
        ("enableProfiling", file.enable_profiling, "it is for Go's profiler"),
        ("enableContentionProfiling", file.enable_contention_profiling, "it is for Go's profiler"),
        ("delayCacheUntilActive", file.delay_cache_until_active, "standbys always keep a cache"),
        ("clientConnection.contentType", client.content_type, "Berth speaks JSON"),
        ("clientConnection.acceptContentTypes", client.accept_content_types, "Berth speaks JSON"),
    ]:
        if value:
            yield f"{field} has no effect: {why}"
    named = {each.name for profile in file.profiles for each in profile.plugin_config}
    for profile in file.profiles:
        named |= {
            each.name for _, listed in plugin_sets(profile.plugins) for each in listed.enabled
        }
    if DynamicResources.name in named:
        yield f"{DynamicResources.name} has no effect: pods with resourceClaims stay pending"
