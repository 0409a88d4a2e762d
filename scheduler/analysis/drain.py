"""Draining nodes as `kubectl drain` does, all at once or a few at a time."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scheduler.analysis.budgets import Budgets
from scheduler.analysis.cordons import with_cordon
from scheduler.analysis.documents import Progress
from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.growth import add_node_like
from scheduler.analysis.results import Blocked, Drained
from scheduler.analysis.run import Run
from scheduler.cluster.indexes import Buckets
from scheduler.cluster.node_table import NodeTable
from scheduler.config.errors import quoted
from scheduler.objects.daemons import is_daemon
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.objects.selectors import Requirement, Selector
from scheduler.objects.storage import VolumeAttachment

_REQUIREMENT = re.compile(
    r"\s*(?:(?P<absent>!)?\s*(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,|$)"
)


@dataclass(frozen=True)
class Drain:
    targets: Sequence[str]  # node names or label selectors
    rolling: bool = False
    surge: int = 0


def select_nodes(table: NodeTable, targets: Iterable[str]) -> list[Node]:
    chosen: dict[str, Node] = {}
    for target in targets:
        nodes = list(filter(None, map(table.get, target.split(","))))
        if len(nodes) <= target.count(","):
            selector = _parse_selector(target)
            nodes = [each for each in table.objects if selector.matches(each.labels)]
        if not nodes:
            raise AnalysisError(f"{quoted(target)} is no node's name, and selects no node")
        chosen |= {each.name: each for each in nodes}
    return list(chosen.values())


def _parse_selector(text: str) -> Selector:
    """The syntax of `kubectl get -l`."""
    requirements, position = list[Requirement](), 0
    while position < len(text) or not requirements:
        match = _REQUIREMENT.match(text, position)
        if not match or (match["absent"] and (match["sign"] or match["set"])):
            raise AnalysisError(f"{quoted(text)} is no node's name, nor a selector such as pool=a")
        if match["sign"]:
            operator, values = "NotIn" if match["sign"] == "!=" else "In", [match["value"]]
        elif match["set"]:
            operator, values = "In" if match["set"] == "in" else "NotIn", match["values"].split(",")
        else:
            operator, values = "DoesNotExist" if match["absent"] else "Exists", []
        requirements.append(Requirement(match["key"], operator, tuple(map(str.strip, values))))
        position = match.end()
    return Selector(tuple(requirements))


class Drainer:
    def __init__(self, run: Run, budgets: Budgets) -> None:
        self._run, self._world, self._budgets = run, run.world, budgets
        self._blocked: list[Blocked] = []
        self._unmanaged: dict[str, None] = {}
        self._local_data: dict[str, None] = {}
        self._attachments = Buckets[str, str]()
        for key, each in run.world.cluster.objects(VolumeAttachment).items():
            self._attachments.add(each.spec.node_name, key)

    def drain(self, nodes: Sequence[Node], how: Drain, progress: Progress) -> Drained:
        size = (how.surge or 1) if how.rolling else len(nodes)
        steps = [nodes[start : start + size] for start in range(0, len(nodes), size)]
        for done, step in enumerate(steps):
            progress("Draining", done, len(steps))
            for number in range(len(step) if how.rolling and how.surge else how.surge):
                add_node_like(self._world, step[number % len(step)], number // len(step) + 1)
            stuck = self._empty(step)
            # A node that cannot be emptied is passed over, so that later trouble is found too.
            for node in step if how.rolling else ():
                if how.surge and node.name not in stuck:
                    self._retire(node)
                else:
                    self._world.put(node)
            self._run.settle()
        names = [each.name for each in nodes]
        return Drained(names, len(steps), self._blocked, [*self._unmanaged], [*self._local_data])

    def _empty(self, nodes: Sequence[Node]) -> set[str]:
        """Returns the nodes on which a budget keeps some pod."""
        world, moved = self._world, []
        for node in nodes:
            world.put(with_cordon(node, True))
        left = [p for node in nodes for p in world.cluster.pods.on(node.name) if not is_daemon(p)]
        while True:  # kubectl asks again for each eviction that is refused, without end
            refused = []
            self._budgets.recount()
            for pod in left:
                if pod.uid not in world.cluster.pods.by_uid:
                    continue  # preempted meanwhile
                if pod.terminating:
                    world.delete(pod)
                elif objection := self._budgets.request_eviction(pod):
                    refused.append((pod, objection))
                else:
                    self._evict(pod)
                    moved.append(pod.key)
            self._run.settle()
            if len(refused) in (0, len(left)):
                break
            left = [pod for pod, _ in refused]
        for pod in self._run.waiting(moved):
            self._run.strand(pod)
        self._blocked += [Blocked(pod.key, pod.node_name, *why) for pod, why in refused]
        stuck = {pod.node_name for pod, _ in refused}
        attachments = world.cluster.objects(VolumeAttachment)
        for node in nodes:
            for key in () if node.name in stuck else self._attachments.pop(node.name, ()):
                world.delete(attachments[key])
        return stuck

    def _evict(self, pod: Pod) -> None:
        if pod.controller is None:
            self._unmanaged[pod.key] = None
        self._world.delete(pod)
        volumes = self._run.recreate(pod)["spec"].get("volumes", ())
        if any("emptyDir" in each for each in volumes):
            self._local_data[pod.key] = None

    def _retire(self, node: Node) -> None:
        """Pods that tolerate the cordon may have come back to it."""
        self._world.delete(node)
        for pod in self._world.cluster.pods.on(node.name):
            self._world.delete(pod)
            if not is_daemon(pod):
                self._run.recreate(pod)
