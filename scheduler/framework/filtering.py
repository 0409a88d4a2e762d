"""PreFilter and Filter: which nodes can take a pod, and why the others cannot."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from scheduler.cluster.columns import Mask, any_of
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes, Overlay
from scheduler.framework.profile import Profile
from scheduler.framework.statuses import SKIP, UNSCHEDULABLE, Refusal, Rejection
from scheduler.framework.stopwatch import UNTIMED, Stopwatch
from scheduler.objects.pods import Pod

UNRESOLVABLE = "UnschedulableAndUnresolvable"


class Objection(NamedTuple):
    """All that one plugin holds against some nodes."""

    plugin: str
    refusals: list[Refusal]
    reports_all: bool = False


@dataclass(slots=True)
class Verdict:
    """The filters' answer for some nodes. It lists every rule that fails, not just the first."""

    search: "Search"
    nodes: Nodes
    feasible: Mask
    objections: list[Objection]

    def add(self, objection: Objection) -> None:
        self.objections.append(objection)
        self.search.objectors.add(objection.plugin)
        for refusal in objection.refusals:
            self.feasible &= ~refusal.nodes

    def blame(self) -> Iterator[tuple[str, Refusal]]:
        """The refusals as upstream reports them: for each node, the first plugin's alone."""
        unblamed = np.ones(len(self.nodes), bool)
        for plugin, refusals, reports_all in self.objections:
            reached = unblamed
            for each in refusals:
                blamed = each.nodes & (reached if reports_all else unblamed)
                if any_of(blamed):
                    unblamed = unblamed & ~blamed
                    yield plugin, Refusal(blamed, each.reason, each.unresolvable, each.rule)

    def resolvable(self) -> Mask:
        """The refused nodes where evicting pods might help."""
        resolvable = ~self.feasible
        for _, refusal in self.blame():
            resolvable &= ~(refusal.nodes & refusal.unresolvable)
        return resolvable

    def reason(self) -> str:
        """For the pod's condition. A filter that rejects the pod as a whole may give its own."""
        rules = (each.rule for objection in self.objections for each in objection.refusals)
        return next((rule.reason for rule in rules if isinstance(rule, Rejection)), UNSCHEDULABLE)

    def reasons(self) -> Counter[str]:
        """How many nodes each reason is blamed for."""
        reasons = Counter[str]()
        for _, refusal in self.blame():
            reasons[refusal.reason] += int(np.count_nonzero(refusal.nodes))
        return reasons


def unavailable(node_count: int, why: Counter[str] | str) -> str:
    """Upstream's failure message. It sorts the counts as text, so 10 comes before 2."""
    if not isinstance(why, str):
        why = ", ".join(sorted(f"{count} {reason}" for reason, count in why.items() if count))
    return f"0/{node_count} nodes are available:{f' {why}.' if why else ''}"


class Search:
    """One pod's way through a profile's filters. Creating it runs the PreFilters."""

    def __init__(
        self, profile: Profile, cluster: Cluster, pod: Pod, rng: Random, watch: Stopwatch = UNTIMED
    ) -> None:
        self.pod, self.rng = pod, rng
        self.objectors: set[str] = set()  # the plugins that refused anything, in any check
        self.rejection: Rejection | None = None  # a PreFilter's; then there is nothing to check
        self._cluster = cluster
        self._filters = profile.filter
        self._skipped: set[str] = set()
        self._allowed: Mask | None = None
        self._narrowers: list[str] = []
        self._pre_filter(profile, watch)
        watch.point("PreFilter", UNRESOLVABLE if self.rejection else "Success")
        self.nominated = self._nominated_overlay()  # the pods whose room this one must leave

    def check(self, nodes: Nodes, watch: Stopwatch = UNTIMED) -> Verdict:
        verdict = Verdict(self, nodes, ~np.zeros(len(nodes), bool), [])
        if self._allowed is not None:
            reason = f"node(s) didn't satisfy plugin(s) {self._narrower_names()}"
            refusal = Refusal(~nodes.pick(self._allowed), reason, unresolvable=True)
            verdict.add(Objection(self._narrowers[0], [refusal]))
        # The pod must fit whether the pods nominated to a node arrive or not.
        if self.nominated:
            self._filter(nodes.through(self.nominated), verdict, watch)
        self._filter(nodes, verdict, watch)
        return verdict

    def _filter(self, nodes: Nodes, verdict: Verdict, watch: Stopwatch) -> None:
        pod, size, skipped = self.pod, len(nodes), self._skipped
        for plugin in self._filters:
            name = plugin.name
            if name in skipped:
                continue
            try:
                refusals = []
                for refusal in plugin.filter(pod, nodes):
                    if any_of(refusal.nodes):
                        refusals.append(refusal)
                if refusals:
                    verdict.add(Objection(name, refusals, plugin.reports_all))
            except Exception as error:
                raise watch.failed("Filter", name, error) from error
            watch.plugin(name, "Filter", "Success", size)

    def _pre_filter(self, profile: Profile, watch: Stopwatch) -> None:
        names: set[str] | None = None
        for plugin in profile.pre_filter:
            try:
                answer = plugin.pre_filter(self.pod, self._cluster)
            except Exception as error:
                raise watch.failed("PreFilter", plugin.name, error) from error
            if answer is SKIP:
                watch.plugin(plugin.name, "PreFilter", "Skip", 0)
                self._skipped.add(plugin.name)
            elif isinstance(answer, Rejection):
                watch.plugin(plugin.name, "PreFilter", UNRESOLVABLE)
                self.objectors.add(plugin.name)
                self.rejection = answer
                return
            else:
                watch.plugin(plugin.name, "PreFilter")
                if answer is not None:
                    self._narrowers.append(plugin.name)
                    names = set(answer) if names is None else names & set(answer)
        if names:
            self._allowed = self._cluster.nodes.mask(names)
        elif names is not None:
            self.objectors.update(self._narrowers)
            which = f"plugin(s) {self._narrower_names()} simultaneously"
            if len(self._narrowers) == 1:
                which = f"plugin {self._narrowers[0]}"
            self.rejection = Rejection(f"node(s) didn't satisfy {which}")

    def _narrower_names(self) -> str:
        return f"[{' '.join(sorted(self._narrowers))}]"

    def _nominated_overlay(self) -> Overlay | None:
        if not self._cluster.nominated.by_uid:
            return None
        pods, rows = self._cluster.nominated.ahead_of(self.pod, self._cluster.nodes)
        return Overlay(pods, rows, 1) if pods else None
