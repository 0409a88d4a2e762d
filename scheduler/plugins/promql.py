from collections import deque
from collections.abc import Mapping
from math import inf, isfinite
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec
import numpy as np
from msgspec import Meta

from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Outside, Plugin, PluginArgs
from scheduler.framework.scoring import rescaled
from scheduler.framework.statuses import PluginError
from scheduler.objects.pods import Pod
from scheduler.objects.quantities import PODS

_LONGEST_QUERY_SECONDS = 10.0


class _Sample(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct, tag_field="resultType", tag="vector"):
    result: list[_Sample]


class _Reply(msgspec.Struct):
    data: _Vector


class _Census(NamedTuple):
    """How many pods each node had when an answer was first used."""

    answered_at: float
    pods: dict[str, float]


class PromQL(Plugin):
    """Scores nodes by a Prometheus query that has one value for each."""

    class Args(PluginArgs, frozen=True):
        url: str
        query: Annotated[str, Meta(min_length=1)]
        node_label: str = "node"  # the label of each series that holds a node's name
        prefer: Literal["lowest", "highest"] = "lowest"
        refresh_seconds: Annotated[float, Meta(ge=1)] = 15
        max_age_seconds: float = 90
        # A new pod takes a while to show in a query. Until then it costs its node some points.
        new_pod_penalty: Annotated[int, Meta(ge=0, le=100)] = 25
        new_pod_seconds: Annotated[float, Meta(ge=0)] = 120

        def __post_init__(self) -> None:
            url = urlsplit(self.url)
            if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
                raise ValueError("url must be like http://prometheus.monitoring:9090")
            if "@" in url.netloc:
                raise ValueError("url must hold no password, since /configz shows it")
            if self.max_age_seconds < self.refresh_seconds:
                raise ValueError("maxAgeSeconds must be at least refreshSeconds")

    args: Args
    scaled = True

    def __init__(self, args: Args) -> None:
        super().__init__(args)
        self.refresh_seconds = args.refresh_seconds
        self._values: dict[str, float] = {}  # by node; higher is better
        self._answers, self._answered_at = 0, -inf
        self._censuses: deque[_Census] = deque()

    async def refresh(self, outside: Outside) -> None:
        args = self.args
        url = f"{args.url.rstrip('/')}/api/v1/query?{urlencode({'query': args.query})}"
        try:
            self._values = self._read(await outside.fetch(url, {}, _LONGEST_QUERY_SECONDS))
            self._answers, self._answered_at = self._answers + 1, outside.now()
        finally:
            if outside.now() - self._answered_at > args.max_age_seconds:
                self._values = {}

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        if not self._values:
            return None
        scores, pods_then = nodes.table.memo.get(
            (self, self._answers), lambda: self._columns(nodes.cluster)
        )
        newcomers = np.maximum(nodes.requested(PODS) - nodes.pick(pods_then), 0)
        left: Floats = np.maximum(nodes.pick(scores) - newcomers * self.args.new_pod_penalty, 0)
        return left

    def metrics(self) -> Mapping[str, float]:
        return {"promql_nodes": len(self._values)}

    def _read(self, body: bytes) -> dict[str, float]:
        try:
            samples = msgspec.json.decode(body, type=_Reply).data.result
        except msgspec.DecodeError:
            raise PluginError("the answer is not an instant vector from Prometheus") from None
        label, values = self.args.node_label, {}
        for sample in samples:
            node = sample.metric.get(label)
            if node is None:
                raise PluginError(f"a series has no label {label!r}; set nodeLabel")
            if node in values:
                raise PluginError(f"several series for {node!r}; aggregate them by ({label})")
            values[node] = float(sample.value[1]) * (-1 if self.args.prefer == "lowest" else 1)
        return {node: value for node, value in values.items() if isfinite(value)}

    def _columns(self, cluster: Cluster) -> tuple[Floats, Floats]:
        """For every node: its score, and how many pods it had before those that count as new."""
        names, censuses = [node.name for node in cluster.nodes.objects], self._censuses
        if not censuses or censuses[-1].answered_at != self._answered_at:
            pods = dict(zip(names, cluster.pods.requested(PODS).tolist(), strict=True))
            censuses.append(_Census(self._answered_at, pods))
        while censuses[0].answered_at < self._answered_at - self.args.new_pod_seconds:
            censuses.popleft()
        values = np.array([self._values.get(name) for name in names], np.float64)
        return rescaled(values), np.array([censuses[0].pods.get(name, 0.0) for name in names])
