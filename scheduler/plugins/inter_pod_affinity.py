from collections.abc import Iterator
from functools import reduce
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler.cluster.columns import Floats, Mask, extremes
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Change, Plugin, PluginArgs
from scheduler.framework.scoring import stretched
from scheduler.framework.statuses import Refusal
from scheduler.objects.affinity import Pull, Term
from scheduler.objects.pods import Pod

NO_PEER = "node(s) didn't match pod affinity rules"
REPELS = "node(s) didn't match pod anti-affinity rules"
REPELLED = "node(s) didn't satisfy existing pods anti-affinity rules"


class InterPodAffinity(Plugin):
    """Draws pods together or keeps them apart, by their own terms and by those of placed pods."""

    class Args(PluginArgs, frozen=True):
        hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
        ignore_preferred_terms_of_existing_pods: bool = False

    args: Args
    retry_on = frozenset({Change.POD_LEFT, Change.POD_CAME, Change.OTHER})
    scaled = True

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        own = pod.terms
        if required := own and [term for term in own if term.pull is Pull.REQUIRES]:
            yield from _without_peers(pod, nodes, required)
        for term in own:
            if term.pull is Pull.FORBIDS:
                rivals = nodes.count_in_domain(nodes.cluster.query([term]), term.topology_key)
                yield Refusal(rivals > 0.0, REPELS, rule=term)
        theirs: dict[str, list[Term]] = {}
        for term in nodes.terms_about(pod, forbidding=True):
            theirs.setdefault(term.topology_key, []).append(term)
        for key, terms in theirs.items():
            holders = nodes.count_holders(frozenset(terms), key)
            yield Refusal(holders > 0.0, REPELLED, rule=terms)

    def score(self, pod: Pod, nodes: Nodes) -> Floats | float | None:
        cluster = nodes.cluster
        credits = [
            (term.topology_key, cluster.pods.counts(cluster.query([term])) * float(term.weight))
            for term in pod.terms
            if term.pull is Pull.PREFERS
        ]
        if not credits and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        theirs: dict[str, dict[Term, int]] = {}
        for term in nodes.terms_about(pod, forbidding=False):
            factor = self.args.hard_pod_affinity_weight if term.pull is Pull.REQUIRES else 1
            theirs.setdefault(term.topology_key, {})[term] = term.weight * factor
        for key, weights in theirs.items():
            credits.append((key, cluster.pods.holding(weights)))
        if not credits:
            return None

        # Summing by domain is the costly step, so it is done once for each topology key.
        by_key: dict[str, Floats] = {}
        for key, credit in credits:
            by_key[key] = by_key[key] + credit if key in by_key else credit
        raw = reduce(np.add, map(nodes.by_domain, by_key.values(), by_key))
        lowest, highest = extremes(raw)
        return stretched(raw, lowest, highest) if lowest < highest else 0.0


def _without_peers(pod: Pod, nodes: Nodes, terms: list[Term]) -> Iterator[Refusal]:
    """Only a pod that matches all the required terms is a peer."""
    peers, keys = nodes.cluster.query(terms), [term.topology_key for term in terms]
    is_first: Mask | bool = False
    if peers.matches(pod):  # the first of a group that requires its own kind may go anywhere
        counts = nodes.cluster.pods.counts(peers)
        occupied = (counts != 0.0).nonzero()[0]
        counts = counts.take(occupied)
        placed = sum(counts @ (nodes.table.label(key).codes.take(occupied) > 0) for key in keys)
        is_first = placed + (nodes.imagined(peers) * len(terms) if nodes.overlays else 0) == 0
    for term in terms:
        alone = nodes.count_in_domain(peers, term.topology_key) <= 0.0
        if nodes.overlays or is_first:
            alone &= ~(is_first & nodes.has_label(term.topology_key))
        yield Refusal(alone, NO_PEER, unresolvable=True, rule=term)
