"""The real engine, fed from manifests, with a clock that moves only when told."""

import asyncio
from collections.abc import Iterable, Mapping
from pathlib import Path
from random import Random
from typing import Any

import msgspec
import numpy as np

from scheduler import api
from scheduler.api.loading import registry_with
from scheduler.cluster.model import OPTIONAL_KINDS, REQUIRED_KINDS
from scheduler.cluster.view import Nodes
from scheduler.config import BUILT_IN, load_config
from scheduler.engine.engine import Engine
from scheduler.engine.offline import plans_between
from scheduler.engine.plans import Bind, Plan, Refuse
from scheduler.engine.queue import Timing
from scheduler.framework.filtering import Search
from scheduler.framework.plugin import Plugin, permit_seconds, permit_timeout
from scheduler.framework.scoring import score
from scheduler.kube.outside import refreshing
from scheduler.objects.meta import ApiObject
from scheduler.objects.pods import Pod
from scheduler.testing.builders import Manifest
from scheduler.testing.outside import CannedApi

KINDS = {kind.__name__: kind for kind in REQUIRED_KINDS + OPTIONAL_KINDS}


class MemoryCluster:
    """`plugins` are enabled beside the default ones, with `args` by plugin name.

    `profile` holds the fields of one profile of a KubeSchedulerConfiguration; if it has
    `plugins` or `pluginConfig`, it alone says what is enabled, or with what args. `config` is a
    whole file in place of that; `refusals`, `feasible` and `scores` then use its first profile.

    A pod that is placed stays assumed, and a victim stays until it is deleted. The waiting
    hooks run only in `permit`, and the periodic sweep is off.
    """

    def __init__(
        self,
        *manifests: Manifest,
        plugins: Iterable[type[api.Plugin]] = (),
        args: Mapping[str, Manifest] | None = None,
        profile: Manifest | None = None,
        config: str | Path | None = None,
        registry: Mapping[str, type[Plugin]] = BUILT_IN,
        seed: int = 0,
    ) -> None:
        if plugins := list(plugins):
            registry = {**registry_with(plugins), **registry}
        implied = {
            "plugins": {"multiPoint": {"enabled": [{"name": each.name} for each in plugins]}},
            "pluginConfig": [{"name": name, "args": each} for name, each in (args or {}).items()],
        }
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [implied | (profile or {})],
        }
        source = Path(config).read_bytes() if config else msgspec.json.encode(document)
        self._profiles = load_config(source, registry=registry).profiles
        self.profile = next(iter(self._profiles.values()))
        self.engine = Engine(self._profiles, Timing(sweep=float("inf")), seed=seed)
        self.now = 0.0
        self.apply(*manifests)

    def apply(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            self.engine.state.update(decode(manifest), self.now)

    def delete(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            self.engine.state.delete(decode(manifest), self.now)

    def run(self, seconds: float = 1.0) -> list[Plan]:
        """Let that much time pass. Returns the plans that were made."""
        start, self.now = self.now, self.now + seconds
        return [plan for _, plan in plans_between(self.engine, start, self.now)]

    def attempt(self, pod: Manifest) -> Plan:
        """Add a pending pod, and return the first plan for it."""
        self.apply(pod)
        key = decode(pod).key
        for plan in self.run():
            if plan.pod.key == key:
                return plan
        entry = self.engine.queue.entries.get(decode(pod).uid)
        why = entry.gate_message if entry else "no profile serves it, or it has a node"
        raise LookupError(f"the pod {key} was not tried: {why or 'it was added before'}")

    def schedule(self, pod: Manifest) -> str | None:
        """Add a pending pod, and return its node."""
        plan = self.attempt(pod)
        if isinstance(plan, Refuse) and plan.error:
            raise plan.error
        return plan.node if isinstance(plan, Bind) else None

    def node_of(self, name: str, namespace: str = "default") -> str | None:
        pod = self.engine.state.seen[f"{namespace}/{name}"]
        return self.engine.state.assumed.get(pod.uid) or pod.node_name or None

    def refresh(self, replies: Mapping[str, Any] | None = None) -> None:
        """Run each plugin's `refresh` once. `replies` answers its requests, by URL or path."""
        for _, plugin in refreshing(self._profiles):
            asyncio.run(plugin.refresh(CannedApi(self.engine.cluster, self.now, replies or {})))
        self.engine.queue.plugins_refreshed(self.now)

    def permit(self, pod: Manifest, replies: Mapping[str, Any] | None = None) -> str | None:
        """Add a pending pod and take it through Permit. Returns why it is rejected, if it is.

        `now` moves on by as long as the plugins sleep.
        """
        plan = self.attempt(pod)
        if not isinstance(plan, Bind):
            return plan.report.message if isinstance(plan, Refuse) else "the pod is being deleted"
        started = self.now
        for plugin in plan.profile.permit:
            outside = CannedApi(self.engine.cluster, started, replies or {})
            outside.deadline = started + permit_seconds(plugin)
            try:
                rejection = asyncio.run(plugin.permit(plan.pod, plan.node, outside))
            except asyncio.CancelledError:
                rejection = permit_timeout(plugin)
            self.now = max(self.now, outside.now())
            if rejection:
                self.engine.bind_failed(plan, rejection, self.now)
                return rejection.message
        return None

    def refusals(self, pod: Manifest) -> dict[str, list[str]]:
        """The reasons that a failure message would count, by node. Changes nothing."""
        search, nodes = self._search(pod), Nodes(self.engine.cluster)
        if search.rejection:
            return {node.name: [search.rejection.message] for node in nodes}
        reasons: dict[str, list[str]] = {}
        for _, refusal in search.check(nodes).blame():
            for node in nodes.where(refusal.nodes):
                reasons.setdefault(node.name, []).append(refusal.reason)
        return reasons

    def feasible(self, pod: Manifest) -> set[str]:
        return self.engine.cluster.nodes.rows.keys() - self.refusals(pod)

    def scores(self, pod: Manifest, plugin: str) -> dict[str, int]:
        """A plugin's scores for the feasible nodes, from 0 to 100; empty if it skips the pod."""
        cluster = self.engine.cluster
        nodes = Nodes(cluster).where(cluster.nodes.mask(self.feasible(pod)))
        values = score(self.profile, _decode_pod(pod), nodes).get(plugin)
        if values is None:
            return {}
        each = np.broadcast_to(values, len(nodes))
        return {node.name: int(value) for node, value in zip(nodes, each, strict=True)}

    def _search(self, pod: Manifest) -> Search:
        return Search(self.profile, self.engine.cluster, _decode_pod(pod), Random(0))


def decode(manifest: Manifest) -> ApiObject:
    return KINDS[manifest["kind"]].decode(msgspec.json.encode(manifest))


def _decode_pod(manifest: Manifest) -> Pod:
    return Pod.decode(msgspec.json.encode(manifest))
