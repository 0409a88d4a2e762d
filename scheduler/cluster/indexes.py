"""From a pod to the selectors that match it and back, without scanning either."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from scheduler.objects.meta import ApiObject, Part
from scheduler.objects.pods import Pod
from scheduler.objects.selectors import Selector

K = TypeVar("K", bound=Hashable)
T = TypeVar("T", bound=Hashable)

Label = tuple[str, str]

_FEW_ENOUGH = 8  # pods to test one by one, rather than index their namespace by another key


class Buckets(dict[K, dict[T, None]]):
    """Items by key, in order of arrival. An emptied bucket goes, so keys never pile up."""

    def add(self, key: K, item: T) -> None:
        if key in self:
            self[key][item] = None
        else:
            self[key] = {item: None}

    def discard(self, key: K, item: T) -> None:
        if bucket := self.get(key):
            bucket.pop(item, None)
            if not bucket:
                del self[key]


class PodQuery(Part, frozen=True, cache_hash=True):
    """A set of pods to count."""

    namespaces: frozenset[str] | None  # None for all of them
    selector: Selector
    skips_terminating: bool = False
    only_running: bool = False

    def covers(self, pod: Pod) -> bool:
        """All of the test but the selector."""
        if self.only_running and pod.status.phase != "Running":
            return False
        metadata = pod.metadata
        return (self.namespaces is None or metadata.namespace in self.namespaces) and (
            metadata.deletion_timestamp is None or not self.skips_terminating
        )

    def matches(self, pod: Pod) -> bool:
        return self.covers(pod) and self.selector.matches(pod.metadata.labels)


class SelectorIndex(Generic[T]):
    """Items that carry a selector, each filed under a label that a pod must have to match it."""

    def __init__(self) -> None:
        self._slots: dict[T, tuple[str | None, list[Label | None]]] = {}
        # By namespace and label, with None for any: each item, and what else it requires.
        self._shelves: dict[str | None, dict[Label | None, dict[T, Selector]]] = {}

    def add(self, item: T, selector: Selector, namespaces: Iterable[str] | None) -> None:
        """Only a lone namespace narrows the search; callers check any wider scope themselves."""
        names = tuple(namespaces or ())
        scope = names[0] if len(names) == 1 else None
        shelf = self._shelves.get(scope, {})
        labels: list[Label | None] = [None]
        if listing := [each for each in selector.requirements if each.operator == "In"]:
            filed = min(
                listing, key=lambda r: sum(len(shelf.get((r.key, v), ())) for v in r.values)
            )
            labels = [(filed.key, value) for value in set(filed.values)]
            selector = Selector(tuple([each for each in selector.requirements if each != filed]))
        if labels:
            self._slots[item], self._shelves[scope] = (scope, labels), shelf
            for label in labels:
                shelf.setdefault(label, {})[item] = selector

    def discard(self, item: T) -> None:
        if slots := self._slots.pop(item, None):
            scope, labels = slots
            shelf = self._shelves[scope]
            for label in labels:
                del shelf[label][item]
                if not shelf[label]:
                    del shelf[label]
            if not shelf:
                del self._shelves[scope]

    def matching(self, subject: ApiObject) -> list[T]:
        found, labels = [], subject.metadata.labels
        for scope in (subject.metadata.namespace, None):
            if shelf := self._shelves.get(scope):
                for items in filter(None, map(shelf.get, (None, *labels.items()))):
                    for item, rest in items.items():
                        if not rest.requirements or rest.matches(labels):
                            found.append(item)
        return found


class LabelIndex:
    """Pods by namespace and label. Few label keys are ever asked about, and only those are kept."""

    def __init__(self) -> None:
        self._pods: dict[str, dict[str, Pod]] = {}  # by namespace and UID
        self._uids: dict[str, dict[str, Buckets[str, str]]] = {}  # by namespace, key and value

    def add(self, uid: str, pod: Pod) -> None:
        """Or replace one that has the same labels."""
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        if namespace not in self._pods:
            self._pods[namespace], self._uids[namespace] = {}, {}
        self._pods[namespace][uid] = pod
        for key, by_value in self._uids[namespace].items():
            if key in labels:
                by_value.add(labels[key], uid)

    def remove(self, uid: str, pod: Pod) -> None:
        pods, by_key = self._pods[pod.namespace], self._uids[pod.namespace]
        del pods[uid]
        for key in by_key.keys() & pod.labels.keys():
            by_key[key].discard(pod.labels[key], uid)
            if not by_key[key]:
                del by_key[key]
        if not pods:
            del self._pods[pod.namespace], self._uids[pod.namespace]

    def candidates(self, query: PodQuery) -> Iterator[Pod]:
        """All the pods that match, and about as few others as one label can tell apart."""
        names = self._pods.keys()
        requirements = query.selector.requirements
        listing = [each for each in requirements if each.operator == "In"]
        listing = listing or [each for each in requirements if each.operator == "Exists"]
        for name in names if query.namespaces is None else names & query.namespaces:
            pods = self._pods[name]
            fewest: list[Collection[str]] = [pods.keys()]
            for each in listing:
                if sum(map(len, fewest)) <= _FEW_ENOUGH:
                    break
                by_value = self._by_value(name, each.key)
                values = set(each.values) if each.operator == "In" else by_value
                choice: list[Collection[str]] = [by_value.get(value, ()) for value in values]
                fewest = min(fewest, choice, key=lambda groups: sum(map(len, groups)))
            for uids in fewest:
                yield from map(pods.__getitem__, uids)

    def _by_value(self, namespace: str, key: str) -> Buckets[str, str]:
        by_value = self._uids[namespace].get(key)
        if by_value is None:
            by_value = Buckets()
            for uid, pod in self._pods[namespace].items():
                if (value := pod.metadata.labels.get(key)) is not None:
                    by_value.add(value, uid)
            if by_value:  # a key that no pod has would never be dropped
                self._uids[namespace][key] = by_value
        return by_value
