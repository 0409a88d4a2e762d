"""The engine of `berth run` on a copy of a cluster, which can be changed and changed back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from math import inf
from typing import TypeVar

import msgspec
from msgspec import structs

from scheduler.analysis.documents import Document, Dump, Manifest, Progress
from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.kinds import KINDS, Budget, is_namespaced
from scheduler.analysis.policy import Policy
from scheduler.engine.engine import Engine
from scheduler.engine.offline import plans_between
from scheduler.engine.plans import Bind, Plan, Refuse
from scheduler.engine.queue import Timing
from scheduler.framework.profile import Profile
from scheduler.framework.reserving import unreserve
from scheduler.framework.stopwatch import UNTIMED
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.objects.workloads import PodDisruptionBudget

T = TypeVar("T", bound=ApiObject)

_PAUSE_SECONDS = 2.0  # longer than the queue ever puts off a wake-up
# Where a placed pod keeps all its JSON, out of sight of plugins, which `berth run` shows less.
_WHOLE = "whole_json"


class World:
    """Binds take effect at once, and so do evictions. Time passes only in `run`."""

    def __init__(self, dump: Dump, policy: Policy, seed: int, progress: Progress) -> None:
        self.policy, self.seed = policy, seed
        self.backlog: list[Pod] = []  # the cluster's pending pods, which are not in the queue
        self._profiles: dict[str, Profile] = {}
        self.engine = Engine(self._profiles, Timing(sweep=inf), seed=seed)
        self.cluster, self.state = self.engine.cluster, self.engine.state
        self.now = 0.0
        self._undo: list[Callable[[], object]] | None = None
        self._serial = count(1)
        self._load(dump, progress)

    def use(self, policy: Policy) -> None:
        """Decide by another policy from here on. The queue must be empty."""
        self.policy = policy
        self._profiles.clear()
        self.engine.rng.seed(self.seed)

    def profile(self, name: str) -> Profile:
        """Pods that ask for this scheduler are queued from here on."""
        if name not in self._profiles:
            profile = self.policy.serving(name).profile
            first = next(iter(self._profiles.values()), profile)  # all share one queue
            self._profiles[name] = replace(profile, queue_sort=first.queue_sort)
        return self._profiles[name]

    def new_uid(self) -> str:
        return f"simulated-{next(self._serial)}"

    def manifest(self, pod: Pod) -> Manifest:
        """All of the pod's fields but its node, in a copy that may be edited."""
        json = pod.__dict__.get(_WHOLE) or pod.json
        manifest = Document("Pod", msgspec.Raw(json), "the cluster").manifest()
        manifest["metadata"]["namespace"] = pod.namespace
        manifest.setdefault("spec", {}).pop("nodeName", None)
        return manifest

    def put(self, item: ApiObject) -> None:
        if isinstance(item, Pod) and not item.spec.node_name:
            self.profile(item.spec.scheduler_name)
        self._remember(item)
        self.state.update(item, self.now)

    def delete(self, item: ApiObject) -> None:
        self._remember(item)
        self.state.delete(item, self.now)

    def run(self, seconds: float) -> Iterator[Plan]:
        """Let that much time pass. Each plan has been carried out when it is yielded."""
        end = self.now + seconds
        for now, plan in plans_between(self.engine, self.now, end):
            self.now = now
            if isinstance(plan, Bind):
                self._bind(plan)
            elif isinstance(plan, Refuse):
                if plan.error:
                    raise AnalysisError(f"pod {plan.pod.key}: {plan.report.message}")
                for victim in plan.victims:
                    self._on_undo(self.engine.eviction_failed, plan, victim, self.now)
                    self.delete(victim)
            yield plan
        self.now = end

    def settle(self) -> Iterator[Plan]:
        """Run until pods have stopped moving."""
        moving = True
        while moving:
            moving = False
            for plan in self.run(_PAUSE_SECONDS):
                moving |= isinstance(plan, Bind) or (
                    isinstance(plan, Refuse) and bool(plan.victims)
                )
                yield plan

    def why_pending(self, pod: Pod) -> str:
        """What its scheduler would have written into the status of a pod in the queue."""
        entry = self.engine.queue.entries.get(pod.uid)
        if entry is None:
            return "the pod is being deleted"
        return entry.report.message if entry.report else entry.gate_message

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever happens inside is taken back, at a cost in proportion to it."""
        steps: list[Callable[[], object]] = []
        outer, self._undo = self._undo, steps
        try:
            yield
        finally:
            self._undo = outer
            for step in reversed(steps):
                step()

    def _bind(self, plan: Bind) -> None:
        """The copy that the engine assumed on the node serves as the watch's report."""
        placed = self.cluster.pods.by_uid[plan.pod.uid]
        placed.__dict__[_WHOLE] = plan.pod.json
        if self._undo is not None:
            self._remember(placed)
            self._on_undo(unreserve, plan.profile, self.cluster, plan.pod, plan.node, UNTIMED)
        self.state.update(placed, self.now)

    def _on_undo(self, step: Callable[..., object], *arguments: object) -> None:
        if self._undo is not None:
            self._undo.append(partial(step, *arguments))

    def _remember(self, item: ApiObject) -> None:
        if self._undo is None:
            return
        if isinstance(item, Pod):
            old: ApiObject | None = self.state.seen.get(item.key)
        elif isinstance(item, Node):
            old = self.cluster.nodes.get(item.name)
        else:
            old = self.cluster.objects(type(item)).get(item.key)
        self._on_undo(self._restore, item, old)

    def _restore(self, new: ApiObject, old: ApiObject | None) -> None:
        if old is None or isinstance(new, Pod):
            self.state.delete(new, self.now)
        if old is not None:
            self.state.update(old, self.now)

    def _load(self, dump: Dump, progress: Progress) -> None:
        self.cluster.unreadable.update(dump.forbidden)
        # Pods come last, so that each finds its node and its claims.
        for name, kind in sorted(KINDS.items(), key=lambda each: each[1] is Pod):
            documents = dump.documents[name]
            add = self._add_pod if kind is Pod else partial(self._add, kind)
            for done, document in enumerate(documents):
                try:
                    add(document)
                except ValueError as error:
                    document.check_quantities()
                    raise document.fault("", str(error)) from None
                if not done % 1024:
                    progress(f"Loading {kind.plural}", done, len(documents))

    def _add(self, kind: type[ApiObject], document: Document) -> None:
        self.state.update(decode_object(document, kind, "default"), 0.0)
        if kind is PodDisruptionBudget:
            self._add(Budget, document)

    def _add_pod(self, document: Document) -> None:
        pod = document.decode(Pod)
        if not (pod.metadata.name and pod.metadata.namespace):
            pod = decode_object(document, Pod, "default")
        if pod.spec.node_name or pod.status.phase in ("Succeeded", "Failed"):
            pod.__dict__[_WHOLE] = document.json
            self.state.load(pod)
        else:
            _ = pod.requests  # a bad quantity raises now, while its document is known
            self.backlog.append(pod)


def decode_object(document: Document, kind: type[T], namespace: str) -> T:
    """With what the API server fills in, in case it was written by hand."""
    item = document.decode(kind)
    metadata = item.metadata
    if not metadata.name:
        raise document.fault("metadata.name", "is missing")
    wanted = (metadata.namespace or namespace) if is_namespaced(kind) else ""
    lacks_allocatable = isinstance(item, Node) and not item.allocatable
    if metadata.namespace == wanted and not lacks_allocatable:
        return item
    manifest = document.manifest()
    manifest["metadata"]["namespace"] = wanted
    if lacks_allocatable:
        status = manifest.setdefault("status", {})
        status["allocatable"] = status.get("capacity", {})
    return structs.replace(document, json=msgspec.Raw(msgspec.json.encode(manifest))).decode(kind)
