"""An entry of `extenders` in a configuration, and what it says to its server."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Raw, field

from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework import extender_replies as replies
from scheduler.framework.extender import Call, Steps
from scheduler.framework.plugin import PluginArgs
from scheduler.framework.statuses import Candidate, PluginError, Refusal
from scheduler.framework.victims import importance
from scheduler.objects.durations import parse_duration
from scheduler.objects.names import is_qualified
from scheduler.objects.pods import Pod
from scheduler.objects.quantities import is_extended

T = TypeVar("T")

_DEFAULT_TIMEOUT = 5.0
_SCORE_SCALE = 10  # an extender scores from 0 to 10, a plugin from 0 to 100
_URL = re.compile(
    r"(?P<scheme>https?://)(?:(?P<login>[^/?#]*)@)?"
    r"(?P<place>(?:[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?(?:/[\w.~%:+,=/-]*)?)",
    re.IGNORECASE | re.ASCII,
)


class ManagedResource(PluginArgs, frozen=True):
    name: str
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        if not (is_extended(self.name) and is_qualified(self.name)):
            raise ValueError("name must be that of an extended resource, such as example.com/gpu")


class TlsConfig(PluginArgs, frozen=True, omit_defaults=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""

    def __post_init__(self) -> None:
        if self.insecure and (self.ca_file or self.ca_data):
            raise ValueError("insecure contradicts caFile and caData")
        if bool(self.cert_file or self.cert_data) != bool(self.key_file or self.key_data):
            raise ValueError("a client certificate and its key go together")


class HttpExtender(PluginArgs, frozen=True):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] = 0
    http_timeout: str = "5s"
    node_cache_capable: bool = False
    ignorable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    enable_https: bool = field(default=False, name="enableHTTPS")  # the URL's scheme decides
    tls_config: TlsConfig = TlsConfig()

    def __post_init__(self) -> None:
        calls = self.filter_verb or self.prioritize_verb or self.preempt_verb or self.bind_verb
        url = _URL.fullmatch(self.url_prefix)
        if calls and not (url and int(url["port"] or 0) < 2**16):
            raise ValueError("urlPrefix must be like http://host:port/path or https://host")
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("prioritizeVerb needs a weight over 0")
        if self.timeout < 0:
            raise ValueError("httpTimeout cannot be negative")

    def __repr__(self) -> str:
        return f"HttpExtender({self.name})"

    @property
    def name(self) -> str:
        """The URL prefix, without any user and password."""
        return url["scheme"] + url["place"] if (url := _URL.fullmatch(self.url_prefix)) else ""

    @property
    def login(self) -> str | None:
        """`user:password`, as the URL prefix spells it."""
        return url["login"] if (url := _URL.fullmatch(self.url_prefix)) else None

    @property
    def timeout(self) -> float:
        return parse_duration(self.http_timeout) or _DEFAULT_TIMEOUT

    @property
    def binds(self) -> bool:
        return bool(self.bind_verb)

    @property
    def reads_victims(self) -> bool:
        """Whether it is sent placed pods whole."""
        return bool(self.preempt_verb) and not self.node_cache_capable

    def describe(self) -> dict[str, Any]:
        """The settings, less their secrets."""
        settings = msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])
        if self.tls_config.key_data:
            settings["tlsConfig"]["keyData"] = "(hidden)"
        return settings | {"urlPrefix": self.name}

    def is_interested(self, pod: Pod) -> bool:
        # Limits need no look: the API server copies them to requests.
        return not self.managed_resources or any(
            managed.name in container.resources.requests
            for container in pod.spec.containers + pod.spec.init_containers
            for managed in self.managed_resources
        )

    def filter(self, pod: Pod, nodes: Nodes) -> Steps[list[Refusal]]:
        if not self.filter_verb:
            return []
        try:
            reply = yield from self._ask(
                self.filter_verb, self._about(pod, nodes), replies.Filtered
            )
            return self._refusals(reply, [node.name for node in nodes])
        except PluginError:
            if self.ignorable:
                return []
            raise

    def prioritize(self, pod: Pod, nodes: Nodes) -> Steps[Floats | None]:
        if not self.prioritize_verb:
            return None
        try:
            about = self._about(pod, nodes)
            reply = yield from self._ask(self.prioritize_verb, about, list[replies.Priority])
        except PluginError:
            return None
        scores = defaultdict[str, float](float)
        for each in reply:
            scores[each.host] += each.score * self.weight * _SCORE_SCALE
        return np.array([scores[node.name] for node in nodes])

    def preempt(
        self, pod: Pod, candidates: Sequence[Candidate], cluster: Cluster
    ) -> Steps[Sequence[Candidate]]:
        if not self.preempt_verb:
            return candidates
        try:
            about = self._about_victims(pod, candidates)
            reply = yield from self._ask(self.preempt_verb, about, replies.Preempted)
            return self._candidates(reply, cluster)
        except PluginError:
            if self.ignorable:
                return candidates
            raise

    def bind(self, pod: Pod, node: str) -> Steps[None]:
        args = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node}
        reply = yield from self._ask(self.bind_verb, args, replies.Bound)
        if reply.error:
            raise PluginError(reply.error)

    def _ask(self, verb: str, args: object, kind: type[T]) -> Steps[T]:
        body = yield Call(self, verb, msgspec.json.encode(args))
        try:
            return replies.decode(body, kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise PluginError(f"extender {self.name} gave a bad {verb} reply: {error}") from None

    def _about(self, pod: Pod, nodes: Nodes) -> dict[str, Any]:
        args: dict[str, Any] = {"Pod": Raw(pod.json), "Nodes": None, "NodeNames": None}
        if self.node_cache_capable:
            return args | {"NodeNames": [node.name for node in nodes]}
        return args | {"Nodes": {"metadata": {}, "items": [Raw(node.json) for node in nodes]}}

    def _about_victims(self, pod: Pod, candidates: Sequence[Candidate]) -> dict[str, Any]:
        brief = self.node_cache_capable
        victims = {
            each.node: {
                "Pods": [{"UID": v.uid} if brief else Raw(v.json) for v in each.victims],
                "NumPDBViolations": each.violations,
            }
            for each in candidates
        }
        return {
            "Pod": Raw(pod.json),
            "NodeNameToVictims": None if brief else victims,
            "NodeNameToMetaVictims": victims if brief else None,
        }

    def _candidates(self, reply: replies.Preempted, cluster: Cluster) -> list[Candidate]:
        candidates = []
        for node, chosen in reply.node_name_to_meta_victims.items():
            present = {each.uid: each for each in cluster.pods.on(node)}
            uids = dict.fromkeys(each.uid for each in chosen.pods)
            if strangers := uids.keys() - present:
                raise PluginError(
                    f"extender: {self.name} claims to preempt pod (UID: {min(strangers)}) "
                    f"on node: {node}, but the pod is not found on that node"
                )
            if uids:
                victims = sorted((present[uid] for uid in uids), key=importance)
                candidates.append(Candidate(node, victims, chosen.num_pdb_violations))
            elif not self.ignorable:
                raise PluginError(f'expected at least one victim pod on node "{node}"')
        return candidates

    def _refusals(self, reply: replies.Filtered, asked: list[str]) -> list[Refusal]:
        if reply.error:
            raise PluginError(reply.error)
        if self.node_cache_capable and reply.node_names is not None:
            passed = set(reply.node_names)
        else:
            passed = {node.metadata.name for node in reply.nodes.items}
        if strangers := passed.difference(asked):
            raise PluginError(
                f'extender "{self.name}" claims a filtered node "{min(strangers)}" '
                "which is not found in input node list"
            )
        groups = defaultdict[tuple[str, bool], list[int]](list)
        for position, name in enumerate(asked):
            if name in passed:
                continue
            if name in reply.failed_and_unresolvable_nodes:
                groups[reply.failed_and_unresolvable_nodes[name], True].append(position)
            elif name in reply.failed_nodes:
                groups[reply.failed_nodes[name], False].append(position)
            else:
                groups[f"node(s) were left out by extender {self.name}", True].append(position)
        return [
            Refusal(np.isin(np.arange(len(asked)), positions), reason, unresolvable)
            for (reason, unresolvable), positions in groups.items()
        ]
