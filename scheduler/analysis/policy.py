"""Which configuration decides for which pods, and where it came from."""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from scheduler.analysis.documents import Dump
from scheduler.analysis.kinds import ConfigMap
from scheduler.config import BUILT_IN, MAX_BYTES, Config, ConfigError, load_config
from scheduler.config.old_names import STRATEGIES
from scheduler.config.registry import Registry
from scheduler.framework.plugin import Refresh
from scheduler.framework.profile import Profile
from scheduler.framework.routing import DEFAULT_SCHEDULER
from scheduler.objects.documents import DocumentError, parse_documents

# How the chart labels its ConfigMap, and where in it the configuration is.
CHART_LABELS = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "scheduler"}
CHART_KEY = "config.yaml"
UPSTREAM_DEFAULTS = "kube-scheduler's defaults"


@dataclass
class Served:
    """How the pods that ask for one scheduler name are decided."""

    profile: Profile
    source: str
    lease: str | None  # the key of its Lease; None if it runs without one
    is_configured: bool = True
    notes: list[str] = field(default_factory=list)


class Policy:
    def __init__(self, is_given: bool = False) -> None:
        self.is_given = is_given  # in a file, rather than found in the cluster
        self.notes: list[str] = []
        self._served: dict[str, Served] = {}

    def add(self, config: Config, source: str, missing: list[str] | None = None) -> None:
        election = config.leader_election
        lease = f"{election.resource_namespace}/{election.resource_name}"
        for name, profile in config.profiles.items():
            if name in self._served:
                self.notes.append(f"{source} also serves {name}, and was not used for it.")
                continue
            self._served[name] = Served(
                replace(profile, extenders=()),
                source,
                lease if election.leader_elect else None,
                notes=list(_left_out(profile, missing or [])),
            )

    def serving(self, name: str) -> Served:
        if name not in self._served:
            defaults = load_config(as_default=True).profiles[DEFAULT_SCHEDULER]
            profile = replace(defaults, name=name, places_gangs=name != DEFAULT_SCHEDULER)
            lease = "kube-scheduler" if name == DEFAULT_SCHEDULER else name
            self._served[name] = Served(profile, UPSTREAM_DEFAULTS, f"kube-system/{lease}", False)
        return self._served[name]

    def stand_in_for(self, names: Set[str]) -> None:
        """If it serves none of the names, let its first profile serve them all."""
        configured = self.configured()
        if configured and names.isdisjoint(configured):
            first = self._served[configured[0]]
            source = f"profile {configured[0]} of {first.source}"
            for name in names:
                self._served[name] = replace(
                    first, profile=replace(first.profile, name=name), source=source
                )

    def fetches_data(self) -> bool:
        plugins = (p for each in self._served.values() for p in each.profile.plugins.values())
        return any(isinstance(each, Refresh) for each in plugins)

    def configured(self) -> list[str]:
        return [name for name, each in self._served.items() if each.is_configured]


def given_policy(config: Config, file: str) -> Policy:
    policy = Policy(is_given=True)
    policy.add(config, file)
    policy.notes += [f"{file}: {each}." for each in config.warnings]
    return policy


def installed_policy(dump: Dump, registry: Registry) -> Policy:
    """That of the chart's releases. Only their settings are taken, never code."""
    policy = Policy()
    if ConfigMap in dump.forbidden:
        policy.notes.append(
            "ConfigMaps cannot be listed, so no installed Berth could be looked for."
        )
    for found in releases(dump):
        source = f"the installed Berth (ConfigMap {found.key})"
        try:
            document = settings(found)
            missing = _drop_unknown_plugins(document, registry)
            config = load_config(msgspec.json.encode(document), registry=registry, as_default=None)
        except (ConfigError, DocumentError) as error:
            policy.notes.append(f"The configuration of {source} was not used: {error}")
        else:
            policy.add(config, source, missing)
    return policy


def releases(dump: Dump) -> list[ConfigMap]:
    found = dump.decoded(ConfigMap)
    return [m for m in found if CHART_LABELS.items() <= m.labels.items() and CHART_KEY in m.data]


def settings(release: ConfigMap) -> dict[str, Any]:
    """Raises DocumentError."""
    documents = parse_documents(release.data[CHART_KEY].encode(), MAX_BYTES)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise DocumentError("expected one KubeSchedulerConfiguration")
    return documents[0]


def leases_elsewhere(dump: Dump) -> set[str]:
    """The namespaces beside kube-system in which an installed Berth keeps its Lease."""
    policy = installed_policy(dump, BUILT_IN)
    leases = filter(None, (policy.serving(name).lease for name in policy.configured()))
    return {lease.partition("/")[0] for lease in leases} - {"kube-system"}


def _drop_unknown_plugins(document: dict[str, Any], registry: Registry) -> list[str]:
    known, missing = {*registry, *STRATEGIES}, set()
    with suppress(AttributeError, KeyError, TypeError):  # loading it will name the fault
        for profile in document.get("profiles") or ():
            for point in filter(None, (profile.get("plugins") or {}).values()):
                enabled = point.get("enabled") or []
                missing |= {each["name"] for each in enabled} - known
                point["enabled"] = [each for each in enabled if each["name"] in known]
    return sorted(map(str, missing))


def _left_out(profile: Profile, missing: list[str]) -> Iterator[str]:
    for name in missing:
        yield f"The installed plugin {name} is missing here and was left out: pass --plugins."
    if profile.extenders:
        names = ", ".join(each.name for each in profile.extenders)
        yield f"Extenders were not called, and may refuse or favour other nodes: {names}."
    if profile.permit:
        names = ", ".join(each.name for each in profile.permit)
        yield f"Permit plugins did not run, and may still hold a pod back: {names}."
