from operator import itemgetter

import numpy as np

from scheduler.cluster.columns import Floats
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Plugin, PluginArgs
from scheduler.framework.resources import CPU_AND_MEMORY, WeightedResource, scored_resources
from scheduler.framework.scoring import MAX_SCORE
from scheduler.objects.pods import Pod


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers nodes whose resources would be about equally used."""

    class Args(PluginArgs, frozen=True):
        resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY

        def __post_init__(self) -> None:
            if len({each.name for each in self.resources}) < len(self.resources):
                raise ValueError("a resource is listed twice")
            if any(each.weight not in (0, 1) for each in self.resources):
                raise ValueError("a resource's weight must be 1")

    args: Args
    scaled = True

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        resources = scored_resources(self.args.resources, pod.requests)
        if not any(map(itemgetter(2), resources)):  # the pod requests none of them
            return None
        fractions, complete = [], True
        for resource, _, request in resources:
            capacity = nodes.allocatable(resource)
            if not nodes.table.all_offer(resource):  # such a node is judged by the others
                capacity, complete = np.where(capacity > 0, capacity, np.nan), False
            used = nodes.requested(resource) + request
            np.minimum(used, capacity, out=used)
            used /= capacity
            fractions.append(used)
        # Twice the deviation, which for two resources is just their gap. Doubling is exact.
        if complete and len(fractions) == 2:
            gap = np.abs(np.subtract(fractions[0], fractions[1], used), used)
        else:
            gap = 2 * _deviation(fractions)
        scores: Floats = np.subtract(2.0, gap, gap)
        scores *= MAX_SCORE / 2
        return np.floor(scores, scores)


def _deviation(rows: list[Floats]) -> Floats:
    """The standard deviation of each column, without its NaNs, rounding as upstream's does."""
    fractions = np.array(rows)
    known = np.count_nonzero(~np.isnan(fractions), axis=0)
    size = np.maximum(known, 1)
    mean = np.nansum(fractions, axis=0) / size
    of_many = np.sqrt(np.nansum((fractions - mean) ** 2, axis=0) / size)
    of_two = (np.fmax.reduce(fractions) - np.fmin.reduce(fractions)) / 2
    deviation: Floats = np.where(known == 2, of_two, of_many)
    return deviation
