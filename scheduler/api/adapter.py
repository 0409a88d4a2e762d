"""Fits a user's plugin to the framework's protocols, and checks all that it answers."""

import asyncio
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from math import inf, isnan
from typing import Any, ClassVar

import numpy as np
import structlog
from numpy.typing import NDArray

from scheduler.api import views
from scheduler.api.checks import HOOKS, SETTINGS, LoadError, check, place_of, raised
from scheduler.api.plugin import Plugin, PluginArgs
from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes, Overlay
from scheduler.framework import plugin as framework
from scheduler.framework.filtering import Verdict
from scheduler.framework.plugin import Api, Outside
from scheduler.framework.statuses import (
    Candidate,
    NoRoom,
    PluginError,
    Refusal,
    Rejection,
    Skip,
)
from scheduler.framework.victims import awaited_victims, importance
from scheduler.objects.pods import Pod

_LONGEST_BIND_STEP_SECONDS = 600.0  # a hook that never returns must not hold a pod's room for ever
_NOTHING = type(None)
_ANSWERS = {Rejection: "a Rejection", Skip: "SKIP", Set: "a set of node names", _NOTHING: "None"}

log = structlog.get_logger()


def adapted(kind: type[Plugin]) -> type[framework.Plugin]:
    """A class for the registry, with the hooks that `kind` defines. Raises LoadError."""
    check(kind)
    hooks = {name.removesuffix("_node") for name in HOOKS if hasattr(kind, name)}
    if hooks & {"reserve", "unreserve"}:
        hooks |= {"reserve", "unreserve"}
    members = {name: vars(_Hooks)[name] for name in hooks}
    if kind.Args is not PluginArgs:
        members["Args"] = kind.Args
    return type(kind.name, (Adapter,), {"kind": kind, **members})


class Adapter(framework.Plugin):
    kind: ClassVar[type[Plugin]]

    def __init__(self, args: Any = None) -> None:
        super().__init__(args)
        self.plugin = plugin = object.__new__(self.kind)
        plugin.args = self.args
        try:
            self.kind.__init__(plugin)
            self.refresh_seconds = plugin.refresh_seconds
            self.permit_seconds = plugin.permit_seconds
        except Exception as error:
            raise raised(error, place_of(self.kind).rpartition(":")[0]) from error
        for setting in SETTINGS:
            if not (isinstance(seconds := getattr(self, setting), int | float) and seconds > 0):
                raise LoadError(place_of(self.kind), f"{self.name}.{setting} must be above 0")


class _Hooks(Adapter):
    """The framework's side of each hook. `adapted` copies those that a plugin needs."""

    def pre_enqueue(self, pod: Pod) -> Any:
        return _one_of(self.plugin.pre_enqueue(views.Pod(pod)), Rejection, _NOTHING)

    def queue_order(self, pod: Pod, queued_at: float) -> tuple[float, ...]:
        try:
            key = self.plugin.queue_order(views.Pod(pod), queued_at)
            if not isinstance(key, tuple | list) or any(map(isnan, key)):
                raise _wrong(key, "a tuple of numbers")
        except Exception as error:  # every profile shares the queue, so it has to go on
            log.warning("a pod goes last", pod=pod.key, plugin=self.name, error=repr(error))
            return inf, queued_at
        return tuple(key)

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Any:
        answer = self.plugin.pre_filter(views.Pod(pod), views.Nodes(Nodes(cluster)))
        return _one_of(answer, Rejection, Set, Skip, _NOTHING)

    def filter(self, pod: Pod, nodes: Nodes) -> list[Refusal]:
        answer = _ask(self.plugin, "filter", pod, nodes)
        listed = answer if isinstance(answer, list) else [answer]
        if Rejection in set(map(type, listed)):
            rejection = next(each for each in listed if isinstance(each, Rejection))
            return [Refusal(np.ones(len(nodes), bool), rejection.message, True, rejection)]
        allowed = _per_node(answer, len(nodes), "b", "True or False")
        message = self.plugin.message or f"node(s) didn't satisfy plugin(s) [{self.name}]"
        return [Refusal(~allowed, str(message))]

    def post_filter(self, pod: Pod, verdict: Verdict) -> list[Candidate] | NoRoom:
        if pod.spec.preemption_policy == "Never":
            return []
        if awaited_victims(verdict.nodes.cluster, pod):
            return NoRoom(f"{self.name}: waiting for evicted pods to go.", keeps_nomination=True)
        answer = self.plugin.post_filter(views.Pod(pod), views.Nodes(verdict.nodes))
        if not isinstance(answer, Mapping | None):
            raise _wrong(answer, "the pods to evict by node name, or None")
        found = (_candidate(verdict, *each) for each in (answer or {}).items())
        return [each for each in found if each]

    def pre_score(self, pod: Pod, nodes: Nodes) -> Any:
        return _one_of(self.plugin.pre_score(views.Pod(pod), views.Nodes(nodes)), Skip, _NOTHING)

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        answer = _ask(self.plugin, "score", pod, nodes)
        if isinstance(answer, list):
            answer = [np.nan if each is None else each for each in answer]
        return None if answer is None else _numbers(answer, len(nodes))

    def normalize_score(self, pod: Pod, scores: Floats) -> Floats:
        return _numbers(self.plugin.normalize_score(views.Pod(pod), scores.copy()), len(scores))

    def reserve(self, pod: Pod, node: str, cluster: Cluster) -> Any:
        if not hasattr(self.plugin, "reserve"):
            return None
        return _one_of(self.plugin.reserve(views.Pod(pod), node), Rejection, _NOTHING)

    def unreserve(self, pod: Pod, node: str, cluster: Cluster) -> None:
        if hasattr(self.plugin, "unreserve"):
            self.plugin.unreserve(views.Pod(pod), node)

    async def permit(self, pod: Pod, node: str, api: Api) -> Any:
        answer = await self.plugin.permit(views.Pod(pod), node, _handed(api, pod, node))
        return _one_of(answer, Rejection, _NOTHING)

    async def pre_bind(self, pod: Pod, node: str, api: Api) -> Any:
        async with asyncio.timeout(_LONGEST_BIND_STEP_SECONDS):
            answer = await self.plugin.pre_bind(views.Pod(pod), node, _handed(api, pod, node))
        return _one_of(answer, Rejection, _NOTHING)

    async def bind(self, pod: Pod, node: str, api: Api) -> Any:
        handed = _handed(api, pod, node)
        async with asyncio.timeout(_LONGEST_BIND_STEP_SECONDS):
            answer = await self.plugin.bind(views.Pod(pod), node, handed)
        if handed._has_bound:
            return None
        if answer is None and not Pod.decode(await api.get(pod.path)).node_name:
            raise PluginError("returned without binding the pod; await api.bind(), or return SKIP")
        return _one_of(answer, Rejection, Skip, _NOTHING)

    async def post_bind(self, pod: Pod, node: str, api: Api) -> None:
        async with asyncio.timeout(_LONGEST_BIND_STEP_SECONDS):
            await self.plugin.post_bind(views.Pod(pod), node, _handed(api, pod, node))

    async def refresh(self, outside: Outside) -> None:
        await self.plugin.refresh(views.Api(outside))

    def metrics(self) -> Mapping[str, float]:
        return self.plugin.metrics()


def _handed(api: Api, pod: Pod, node: str) -> views.Api:
    return views.Api(api, views.Binding(api, pod, node))


def _ask(plugin: Plugin, hook: str, pod: Pod, nodes: Nodes) -> Any:
    """The answer for all the nodes, whichever of the two forms the plugin is written in."""
    subject, among = views.Pod(pod), views.Nodes(nodes)
    if for_one := getattr(plugin, f"{hook}_node", None):
        return [for_one(subject, node) for node in among]
    return getattr(plugin, hook)(subject, among)


def _numbers(answer: Any, size: int) -> Floats:
    return _per_node(answer, size, "fiub", "a number").astype(np.float64, copy=False)


def _per_node(answer: Any, size: int, kinds: str, wanted: str) -> NDArray[Any]:
    """The answer as an array, if it has one of NumPy's `kinds` of value for each node."""
    values = np.asarray(answer)
    if values.dtype.kind not in kinds and values.size:
        if isinstance(answer, Sequence) and not isinstance(answer, str):
            odd = (each for each in answer if np.asarray(each).dtype.kind not in kinds)
            answer = next(odd, answer)
        raise _wrong(answer, f"{wanted} for each node")
    if values.shape == (size,):
        return values if size else np.zeros(0, bool)
    if values.ndim:
        raise PluginError(f"returned {values.size} values for {size} nodes; expected one for each")
    return np.full(size, values)


def _one_of(answer: object, *kinds: type) -> object:
    if not isinstance(answer, kinds):
        raise _wrong(answer, " or ".join(_ANSWERS[kind] for kind in kinds))
    return answer


def _wrong(answer: object, wanted: str) -> PluginError:
    found = (
        f"an array of {answer.dtype}" if isinstance(answer, np.ndarray) else reprlib.repr(answer)
    )
    return PluginError(f"returned {found}; expected {wanted}")


def _candidate(verdict: Verdict, node: str, chosen: Iterable[views.Pod]) -> Candidate | None:
    """None unless the evictions would really let the pod fit."""
    cluster = verdict.nodes.cluster
    victims = {each.uid: each._object for each in chosen}
    present = {each.uid for each in cluster.pods.on(node)}
    if strays := [each.key for uid, each in victims.items() if uid not in present]:
        raise PluginError(f"would evict {strays[0]} from {node}, where it is not")
    rows = cluster.nodes.rows_of([node])
    if not victims or not len(rows):
        return None
    gone = Overlay(list(victims.values()), rows.repeat(len(victims)), sign=-1)
    fits = verdict.search.check(Nodes(cluster, rows).through(gone)).feasible[0]
    return Candidate(node, sorted(victims.values(), key=importance)) if fits else None
