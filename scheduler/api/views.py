"""What a plugin is handed. Nothing that it does to these changes the model."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import count, repeat
from math import nan
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from scheduler.cluster import view
from scheduler.cluster.columns import Floats, Mask
from scheduler.cluster.indexes import PodQuery
from scheduler.framework import plugin as framework
from scheduler.framework.statuses import PluginError
from scheduler.objects import nodes, pods
from scheduler.objects.selectors import Selector

T = TypeVar("T", pods.Pod, nodes.Node)


class _Object(Generic[T]):
    __slots__ = ("_object",)
    _object: T

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._object.key}>"

    @property
    def name(self) -> str:
        return self._object.metadata.name

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._object.metadata.labels)

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._object.metadata.annotations)

    @property
    def raw(self) -> Mapping[str, Any]:
        """The whole object, as `kubectl get -o json` shows it."""
        return self._object.raw


class Pod(_Object[pods.Pod]):
    __slots__ = ()

    def __init__(self, pod: pods.Pod) -> None:
        self._object = pod

    @property
    def namespace(self) -> str:
        return self._object.namespace

    @property
    def uid(self) -> str:
        return self._object.uid

    @property
    def priority(self) -> int:
        return self._object.priority

    def request(self, resource: str) -> int:
        """What the kubelet sets aside: CPU in millicores, the rest in bytes or items."""
        return self._object.requests.get(resource, 0)


class Node(_Object[nodes.Node]):
    """One node. Its methods are those of `Nodes`, with one value in place of an array."""

    __slots__ = ("_among", "_position")

    def __init__(self, node: nodes.Node, among: "Nodes", position: int) -> None:
        self._object, self._among, self._position = node, among, position

    @property
    def pods(self) -> list[Pod]:
        return [Pod(pod) for pod in self._among._view.pods_at(self._position)]

    def number(self, label: str) -> float:
        return _number(self._object.metadata.labels.get(label))

    def allocatable(self, resource: str) -> float:
        return self._among._listed(Nodes.allocatable, resource)[self._position]

    def requested(self, resource: str) -> float:
        return self._among._listed(Nodes.requested, resource)[self._position]

    def free(self, resource: str) -> float:
        return self._among._listed(Nodes.free, resource)[self._position]

    def count(
        self,
        labels: Mapping[str, str],
        *,
        namespace: str | None = None,
        per: str | None = None,
        running: bool = False,
    ) -> float:
        counts = self._among._listed(Nodes._count, tuple(labels.items()), namespace, per, running)
        return counts[self._position]


class Nodes:
    """The nodes to judge. Each array has a value for each, and is the caller's to change."""

    __slots__ = ("_lists", "_view")

    def __init__(self, selection: view.Nodes) -> None:
        self._view = selection
        self._lists: dict[Hashable, list[float]] = {}

    def __len__(self) -> int:
        return len(self._view)

    def __iter__(self) -> Iterator[Node]:
        return map(Node, self._view, repeat(self), count())

    def has_label(self, label: str, values: str | Iterable[str] | None = None) -> Mask:
        """Whether each node has the label: with any value, or with one of those given."""
        if values is None:
            return self._view.has_label(label)
        wanted = [values] if isinstance(values, str) else values
        return self._view.pick(self._view.table.label(label).among(wanted))

    def number(self, label: str) -> Floats:
        """A label's value as a number; NaN where it is missing, or no number."""
        table = self._view.table
        numbers = table.memo.get(
            (_number, label), lambda: table.label(label).decoded(_number, np.float64)
        )
        return self._view.pick(numbers).copy()

    def lookup(self, numbers: Mapping[str, float], label: str | None = None) -> Floats:
        """Each node's entry, by its value of a label or else by its name; NaN if it has none."""
        if label is None:
            table = self._view.table
            names = table.memo.get(Nodes.lookup, lambda: [node.name for node in table.objects])
            found = np.fromiter(map(numbers.get, names, repeat(nan)), np.float64, len(names))
            return self._view.pick(found)
        values = self._view.table.label(label)
        return self._view.pick(values.decoded(lambda value: numbers.get(value, nan), np.float64))

    def allocatable(self, resource: str) -> Floats:
        """CPU is in millicores, the rest in bytes or items; `pods` is a resource too."""
        return self._view.allocatable(resource).copy()

    def requested(self, resource: str) -> Floats:
        return self._view.requested(resource).copy()

    def free(self, resource: str) -> Floats:
        return self._view.free(resource)

    def count(
        self,
        labels: Mapping[str, str],
        *,
        namespace: str | None = None,
        per: str | None = None,
        running: bool = False,
    ) -> Floats:
        """The pods with these labels on each node, or on all that share its value of `per`."""
        return self._count(labels.items(), namespace, per, running)

    def _count(
        self,
        labels: Iterable[tuple[str, str]],
        namespace: str | None,
        per: str | None,
        running: bool,
    ) -> Floats:
        scope = None if namespace is None else frozenset([namespace])
        query = PodQuery(scope, Selector.of(dict(labels)), running, running)
        return (self._view.count_in_domain(query, per) if per else self._view.count(query)).copy()

    def _listed(self, *call: Any) -> list[float]:
        """An array method's answer, worked out once for all the nodes that ask."""
        if call not in self._lists:
            method: Callable[..., Floats] = call[0]
            self._lists[call] = method(self, *call[1:]).tolist()
        return self._lists[call]


class Binding(NamedTuple):
    """What the hooks from Permit on are about."""

    api: framework.Api
    pod: pods.Pod
    node: str


class Api:
    """How a hook reaches the cluster, the network and the clock. Failures raise."""

    def __init__(self, outside: framework.Outside, binding: Binding | None = None) -> None:
        self._outside, self._binding = outside, binding
        self._has_bound = False

    def now(self) -> float:
        """Seconds since 1970."""
        return self._outside.now()

    async def sleep(self, seconds: float) -> None:
        await self._outside.sleep(seconds)

    async def fetch(
        self, url: str, *, headers: Mapping[str, str] | None = None, seconds: float = 10
    ) -> bytes:
        """GET any URL. The cluster's credentials are never sent."""
        return await self._outside.fetch(url, headers or {}, seconds)

    async def get(self, path: str) -> bytes:
        """GET from the API server, as Berth."""
        return await self._outside.get(_on_the_server(path))

    async def post(self, path: str, body: object) -> bytes:
        return await self._writing().api.post(_on_the_server(path), body)

    async def patch(self, path: str, body: object) -> bytes:
        """A JSON merge patch."""
        return await self._writing().api.patch(_on_the_server(path), body)

    async def bind(self) -> None:
        """Bind the pod to the node that was chosen for it."""
        api, pod, node = self._writing()
        await api.bind(pod, node)
        self._has_bound = True

    def _writing(self) -> Binding:
        if self._binding is None:
            raise PluginError("refresh may not write: it also runs on standbys and in what-ifs")
        return self._binding


def _number(text: str | None) -> float:
    try:
        return float(text) if text else nan
    except ValueError:
        return nan


def _on_the_server(path: str) -> str:
    if not path.startswith("/"):  # anything else could change the host that gets the credentials
        raise PluginError("the API server's paths start with /; for a URL, use api.fetch")
    return path
