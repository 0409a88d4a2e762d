from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.cluster.columns import Floats, any_of
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Change, Plugin, PluginArgs
from scheduler.framework.resources import CPU_AND_MEMORY, WeightedResource, scored_resources
from scheduler.framework.scoring import MAX_SCORE
from scheduler.framework.statuses import Refusal
from scheduler.objects.names import is_qualified
from scheduler.objects.pods import NOMINAL, Pod
from scheduler.objects.quantities import PODS, is_extended


class ShapePoint(PluginArgs, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class CapacityRatio(PluginArgs, frozen=True):
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        if not self.shape:
            raise ValueError("shape needs at least one point")
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("the utilization of shape's points must rise")

    def score_at(self, utilization: int) -> int:
        for low, high in pairwise(self.shape):
            if low.utilization < utilization <= high.utilization:
                rise = 10 * (high.score - low.score) * (utilization - low.utilization)
                return 10 * low.score + int(rise / (high.utilization - low.utilization))
        return 10 * self.shape[0 if utilization <= self.shape[0].utilization else -1].score


class Strategy(PluginArgs, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: CapacityRatio | None = None

    def __post_init__(self) -> None:
        if not all(0 <= each.weight <= 100 for each in self.resources):
            raise ValueError("a resource's weight must be from 1 to 100")
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError("RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class NodeResourcesFit(Plugin):
    """A pod's requests must fit what a node has left. Scores spread pods out, or pack them."""

    class Args(PluginArgs, frozen=True):
        ignored_resources: tuple[str, ...] = ()
        ignored_resource_groups: tuple[str, ...] = ()
        scoring_strategy: Strategy = Strategy("LeastAllocated")

        def __post_init__(self) -> None:
            if not all(map(is_qualified, self.ignored_resources)):
                raise ValueError("ignoredResources must hold names such as example.com/gpu")
            if not all(
                is_qualified(each) and "/" not in each for each in self.ignored_resource_groups
            ):
                raise ValueError("ignoredResourceGroups must hold prefixes such as example.com")

    args: Args
    retry_on = frozenset({Change.POD_LEFT})
    node_local = True
    reports_all = True
    scaled = True

    def __init__(self, args: Args | None = None) -> None:
        super().__init__(args)
        strategy = self.args.scoring_strategy
        self._curve: Floats | None = None  # the score at each whole percentage of use
        if strategy.type == "RequestedToCapacityRatio" and strategy.requested_to_capacity_ratio:
            curve = map(strategy.requested_to_capacity_ratio.score_at, range(101))
            self._curve = np.fromiter(curve, np.float64)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        yield Refusal(
            nodes.requested(PODS) >= nodes.allocatable(PODS), "Too many pods", False, PODS
        )
        for resource, request in pod.requests.items():
            if request > 0 and not self._ignores(resource):
                capacity = nodes.allocatable(resource)
                short = capacity - nodes.requested(resource) < float(request)
                if any_of(short):
                    too_small = capacity < float(request)
                    yield Refusal(short, f"Insufficient {resource}", too_small, rule=resource)

    def score(self, pod: Pod, nodes: Nodes) -> Floats | float:
        strategy = self.args.scoring_strategy
        total: Floats | None = None
        weights: Floats | float = 0.0
        for resource, weight, request in scored_resources(strategy.resources, pod.nominal_requests):
            capacity = nodes.allocatable(resource)
            share = nodes.requested(NOMINAL.get(resource, resource)) + request
            np.minimum(share, capacity, out=share)
            if strategy.type == "LeastAllocated":
                np.subtract(capacity, share, share)
            # A node that has none of a resource is judged by the others.
            counted = nodes.table.all_offer(resource) or capacity > 0
            share *= MAX_SCORE
            share /= capacity if counted is True else np.maximum(capacity, 1)
            np.floor(share, share)
            if self._curve is not None:
                share = self._curve.take(share.astype(np.intp)) * counted
                counted = share > 0
            if weight != 1:
                share *= weight
            total = share if total is None else np.add(total, share, total)
            weights = weights + weight * counted
        if total is None:
            return 0.0
        total /= weights if isinstance(weights, float) else np.maximum(weights, 1)
        return np.floor(total if self._curve is None else total + 0.5, total)

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )
