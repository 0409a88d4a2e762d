"""The smallest sets of changes after which the engine binds a pod."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

import numpy as np
from msgspec import structs

from scheduler.analysis import words
from scheduler.analysis.admission import check_resources
from scheduler.analysis.causes import Diagnosis
from scheduler.analysis.changes import Change, json_patch, remedy, ungate
from scheduler.analysis.documents import Manifest, typed
from scheduler.analysis.errors import Refused
from scheduler.analysis.results import Edit, Suggestion
from scheduler.analysis.world import World
from scheduler.engine.plans import Refuse
from scheduler.objects.gangs import MIN_MEMBERS, PACK_BY, PodGroup, gang_of
from scheduler.objects.pods import Pod

_MOST_SHOWN = 5
_MOST_TRIED = 16
_MOST_GROUPS = 200  # of nodes that fail alike
_ROUNDS = 3  # lifting one rule can bring another into play
_EVICTION_COST = 1.5
_EVICTION_CAN_LIFT = ("request", "hostPort", "podAntiAffinity", "spread", "delete")


class Result(NamedTuple):
    node: str  # empty if the pod stays pending
    victims: list[Pod]
    message: str
    reason: str


class Adviser:
    """`together` is the pod, or its gang's pending members in the order that they came.

    They are all changed as the pod is, and tried with it.
    """

    def __init__(self, world: World, pod: Pod, together: Sequence[Pod]) -> None:
        self._world, self._pod, self._together = world, pod, together
        self._profile = world.profile(pod.spec.scheduler_name)
        self._always = [ungate(pod)] if pod.spec.scheduling_gates else []

    def run(self, changes: Sequence[Change] = ()) -> Result:
        """What the engine does with the pod after these changes."""
        world, pod = self._world, self._pod
        world.engine.rng.seed(world.seed)
        with self._applied(changes):
            for each in self._together:
                world.put(self._edited(each, changes))
            refusals = [plan for plan in world.settle() if isinstance(plan, Refuse)]
            victims = [victim for plan in refusals for victim in plan.victims]
            if node := world.state.seen[pod.key].node_name:
                return Result(node, victims, "", "")
            reason = next((p.report.reason for p in refusals[::-1] if p.pod.uid == pod.uid), "")
            return Result("", [], world.why_pending(pod), reason)

    def suggest(self, diagnosis: Diagnosis) -> list[Suggestion]:
        found: dict[frozenset[str], tuple[float, Suggestion]] = {}
        for row, start in [(None, []), *self._ideas(diagnosis)[:_MOST_TRIED]]:
            if worked := self._work_out([*self._always, *start], row):
                changes, result = self._smallest(*worked)
                cost = sum(each.cost for each in changes) + _EVICTION_COST * len(result.victims)
                key = frozenset(each.text for each in changes)
                found.setdefault(key, (cost, self._suggestion(changes, result)))
        # One of each sort comes first, so that five nodes to uncordon hide nothing else.
        by_sort: dict[frozenset[str], Suggestion] = {}
        for _, each in sorted(found.values(), key=lambda each: each[0]):
            by_sort.setdefault(frozenset(change.kind for change in each.changes), each)
        return list(by_sort.values())[:_MOST_SHOWN]

    def _ideas(self, diagnosis: Diagnosis) -> list[tuple[int | None, list[Change]]]:
        ideas: dict[frozenset[str], tuple[int | None, list[Change]]] = {}
        for row in _representatives(diagnosis, self._pod):
            remedies = self._remedies(diagnosis, row, self._pod)
            changes = list(filter(None, remedies))
            if len(changes) == len(remedies):
                ideas.setdefault(frozenset(each.text for each in changes), (row, changes))
            # Or change only what no eviction could, and leave the rest to preemption.
            if min(self._world.cluster.pods.priorities, default=2**31) < self._pod.priority:
                changes = [each for each in changes if each.kind not in _EVICTION_CAN_LIFT]
                ideas.setdefault(frozenset(each.text for each in changes), (None, changes))
        ideas.pop(frozenset(), None)
        ranked = sorted(ideas.values(), key=lambda idea: sum(each.cost for each in idea[1]))
        by_sort = {frozenset(each.kind for each in idea[1]): idea for idea in reversed(ranked)}
        firsts = [each for each in ranked if each in by_sort.values()]
        gang = [(None, [each]) for each in self._gang_changes()]
        return [*gang, *firsts, *(each for each in ranked if each not in firsts)]

    def _gang_changes(self) -> Iterator[Change]:
        world, key = self._world, gang_of(self._pod)
        if not (key and self._profile.places_gangs) or self._pod.terminating:
            return
        with world.trial():  # members may disagree, and the engine says whose word counts
            for each in self._together:
                world.put(each)
            rules = world.state.roster.gangs[key].rules
        group = world.cluster.objects(PodGroup).get(key)
        if rules.pack_by:
            yield _unpack(group, rules.pack_by)
        fits, too_many = 0, min(rules.size, len(self._together) + 1)
        while too_many - fits > 1:
            size = (fits + too_many) // 2
            result = self.run([*self._always, _resize(group, rules.size, size)])
            fits, too_many = (size, too_many) if result.node else (fits, size)
        if fits:
            yield _resize(group, rules.size, fits)

    def _remedies(self, diagnosis: Diagnosis, row: int, pod: Pod) -> list[Change | None]:
        return [remedy(each, row, diagnosis, pod) for each in diagnosis.causes if each.nodes[row]]

    def _work_out(
        self, changes: list[Change], row: int | None
    ) -> tuple[list[Change], Result] | None:
        for _ in range(_ROUNDS):
            result = self.run(changes)
            if result.node:
                return (changes, result) if self._is_admitted(changes) else None
            if row is None:
                break
            pod = self._edited(self._pod, changes)
            with self._applied(changes):
                more = self._remedies(Diagnosis(self._profile, self._world.cluster, pod), row, pod)
            texts = {each.text for each in changes}
            if not more or not all(each and each.text not in texts for each in more):
                break
            changes = [*changes, *filter(None, more)]
        return None

    def _smallest(self, changes: list[Change], result: Result) -> tuple[list[Change], Result]:
        for needless in changes if len(changes) > 1 else ():
            fewer = [each for each in changes if each is not needless]
            other = self.run(fewer)
            if other.node and len(other.victims) <= len(result.victims):
                changes, result = fewer, other
        return changes, result

    def _is_admitted(self, changes: Sequence[Change]) -> bool:
        """A LimitRange may forbid a lower request."""
        lowered = any(each.kind == "request" for each in changes)
        try:
            if lowered:
                check_resources(self._manifest(self._pod, changes), self._world.cluster)
        except Refused:
            return False
        return True

    def _suggestion(self, changes: Sequence[Change], result: Result) -> Suggestion:
        edits = [Edit(each.kind, each.text) for each in changes]
        victims = [victim.key for victim in result.victims]
        if victims:
            edits.append(Edit("preemption", f"let preemption evict {words.listed(victims)}"))
        before, after = self._manifest(self._pod, ()), self._manifest(self._pod, changes)
        return Suggestion(
            summary=", and ".join(each.description for each in edits),
            node=result.node,
            changes=edits,
            patch=list(json_patch(before, after)),
            uncordon=[each.put.name for each in changes if each.put and each.kind == "uncordon"],
            delete=[pod.key for each in changes for pod in each.delete],
            victims=victims,
        )

    @contextmanager
    def _applied(self, changes: Sequence[Change]) -> Iterator[None]:
        with self._world.trial():
            for change in changes:
                if change.put:
                    self._world.put(change.put)
                for pod in change.delete:
                    self._world.delete(pod)
            yield

    def _edited(self, pod: Pod, changes: Sequence[Change]) -> Pod:
        return typed(Pod, self._manifest(pod, changes)) if changes else pod

    def _manifest(self, pod: Pod, changes: Sequence[Change]) -> Manifest:
        manifest = self._world.manifest(pod)
        for change in changes:
            # A gang's other members need not have the rule that this pod is to drop.
            with suppress(LookupError, ValueError) if pod is not self._pod else nullcontext():
                change.edit(manifest)
        return manifest


def _representatives(diagnosis: Diagnosis, pod: Pod) -> list[int]:
    """For each set of causes that nodes share, the node with most room. Fewer causes first."""
    if not diagnosis.causes:
        return []
    failing, nodes = np.array([each.nodes for each in diagnosis.causes]), diagnosis.nodes
    room = np.zeros(len(nodes))
    for resource, request in pod.requests.items():
        room += np.minimum(nodes.free(resource) / max(float(request), 1), 1)
    signatures, rows = np.packbits(failing, axis=0).T, dict[bytes, int]()
    for row in np.lexsort((-room, failing.sum(axis=0))).tolist():
        rows.setdefault(signatures[row].tobytes(), row)
    return list(rows.values())[:_MOST_GROUPS]


def _resize(group: PodGroup | None, old: int, size: int) -> Change:
    what = f"minMember of PodGroup {group.name}" if group else MIN_MEMBERS
    text = f"lower {what} from {old} to {size}"
    if group:
        smaller = structs.replace(group, spec=structs.replace(group.spec, min_member=size))
        return Change("gangSize", text, 1.5, put=smaller)

    def edit(pod: Manifest) -> None:
        pod["metadata"].setdefault("annotations", {})[MIN_MEMBERS] = str(size)

    return Change("gangSize", text, 1.5, edit)


def _unpack(group: PodGroup | None, label: str) -> Change:
    def edit(pod: Manifest) -> None:
        pod["metadata"].get("annotations", {}).pop(PACK_BY, None)

    if group:
        annotations = {key: each for key, each in group.annotations.items() if key != PACK_BY}
        group = structs.replace(
            group, metadata=structs.replace(group.metadata, annotations=annotations)
        )
    return Change("packBy", f"drop {PACK_BY}: {label}", 1.3, edit, put=group)
