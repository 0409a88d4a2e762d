"""kube-scheduler's metric families, with its labels and buckets, and Berth's own."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from random import random
from time import perf_counter
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.engine.engine import Engine
from scheduler.engine.entry import Entry, Place
from scheduler.engine.gangs.placer import OUTCOMES, STATES
from scheduler.engine.plans import Bind
from scheduler.framework.stopwatch import Stopwatch
from scheduler.service.inbox import TURN_SECONDS
from scheduler.service.series import Family, Series

_TIMED_SHARE = 0.1  # of cycles, in which each plugin is timed, as upstream does
_EVALUATING_POINTS = ("PreFilter", "Filter", "PreScore", "Score")
_VOLUME_STAGES = {"Filter": "predicate", "Reserve": "assume", "PreBind": "bind"}
_REQUEST_BUCKETS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60]


def _geometric(start: float, factor: float, count: int) -> list[float]:
    """By repeated multiplication, so that each bound is the very float that upstream has."""
    bounds = [start]
    while len(bounds) < count:
        bounds.append(bounds[-1] * factor)
    return bounds


class Metrics:
    """A family with labels is a function from their values to the series."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.evaluations = defaultdict[tuple[str, str, str], int](int)
        attempt, tiny = _geometric(0.001, 2, 15), _geometric(0.0001, 2, 12)
        long = _geometric(0.01, 2, 20)

        self._attempts = self._family(
            "scheduler_schedule_attempts_total", "Attempts to schedule a pod.", "result profile"
        )
        self._attempt_seconds = self._family(
            "scheduler_scheduling_attempt_duration_seconds",
            "From a pod's turn until it is bound or refused.",
            "result profile",
            attempt,
        )
        self.algorithm_seconds = self._family(
            "scheduler_scheduling_algorithm_duration_seconds", "Choosing a node.", "", attempt
        )
        self._attempts_per_pod = self._family(
            "scheduler_pod_scheduling_attempts",
            "Attempts that a bound pod needed.",
            "",
            _geometric(1, 2, 5),
        )
        self._pod_seconds = self._family(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "From a pod's first entry into the active queue until it is bound.",
            "attempts",
            long,
        )
        self._incoming = self._family(
            "scheduler_queue_incoming_pods_total", "Pods that entered a queue.", "queue event"
        )
        self.point_seconds = self._family(
            "scheduler_framework_extension_point_duration_seconds",
            "Running all the plugins of an extension point.",
            "extension_point status profile",
            tiny,
        )
        self.plugin_seconds = self._family(
            "scheduler_plugin_execution_duration_seconds",
            "One call of a plugin, for all nodes, in a tenth of the cycles.",
            "plugin extension_point status",
            _geometric(0.00001, 1.5, 20),
        )
        self.permit_seconds = self._family(
            "scheduler_permit_wait_duration_seconds", "Waiting in Permit.", "result", attempt
        )
        self.event_seconds = self._family(
            "scheduler_event_handling_duration_seconds", "Applying a watch event.", "event", tiny
        )
        self.preemptions = self._family(
            "scheduler_preemption_attempts_total", "Searches for pods to preempt."
        )
        self.victims = self._family(
            "scheduler_preemption_victims", "Victims of a preemption.", "", _geometric(1, 2, 7)
        )
        self.evictions = self._family(
            "scheduler_preemption_goroutines_execution_total", "Rounds of evictions.", "result"
        )
        self.eviction_seconds = self._family(
            "scheduler_preemption_goroutines_duration_seconds",
            "Evicting one preemption's victims.",
            "result",
            long,
        )
        self.volume_errors = self._family(
            "scheduler_volume_scheduling_stage_error_total", "VolumeBinding errors.", "operation"
        )
        self._requests = self._family(
            "rest_client_requests_total", "Requests to the API server.", "code host method"
        )
        self._request_seconds = self._family(
            "rest_client_request_duration_seconds",
            "Requests to the API server, watches aside.",
            "host verb",
            _REQUEST_BUCKETS,
        )
        self.kubelet_rejections = self._family(
            "berth_kubelet_rejected_pods_total",
            "Pods of Berth's that a kubelet refused to run.",
            "reason",
        )
        self.dropped_events = self._family(
            "berth_events_dropped_total", "Kubernetes Events that could not be written."
        )
        self.leader = Gauge("berth_leader", "1 while this replica leads.", registry=self.registry)
        self.watch_age = Gauge(
            "berth_watch_age_seconds",
            "Since a watch last showed a sign of life.",
            ["resource"],
            registry=self.registry,
        )

    def attempt_ended(self, result: str, profile: str, seconds: float) -> None:
        self._attempts(result, profile).inc()
        self._attempt_seconds(result, profile).observe(seconds)

    def bound(self, plan: Bind, now: float) -> None:
        self._attempts_per_pod().observe(plan.attempts)
        attempts = str(plan.attempts) if plan.attempts < 15 else "15+"
        self._pod_seconds(attempts).observe(now - plan.first_queued_at)

    def moved(self, entry: Entry, event: str) -> None:
        queue = Place.UNSCHEDULABLE if entry.place is Place.GATED else entry.place
        self._incoming(queue, event).inc()

    def requested(self, host: str, method: str, status: int, seconds: float) -> None:
        self._requests(status or "<error>", host, method).inc()
        self._request_seconds(host, method).observe(seconds)

    def _family(
        self, name: str, text: str, labels: str = "", buckets: Sequence[float] = ()
    ) -> Callable[..., Series]:
        family = Family(name, text, labels.split(), buckets)
        self.registry.register(family)
        return cache(family.series)


class EngineCollector(Collector):
    """The figures that are read off the engine at each scrape."""

    def __init__(self, engine: Engine, metrics: Metrics, leading: Callable[[], bool]) -> None:
        self._engine, self._metrics, self._leading = engine, metrics, leading

    def collect(self) -> Iterator[Metric]:
        leading = self._leading()  # a standby holds the same pods, which must not count twice
        entries = list(self._engine.queue.entries.values()) if leading else []
        places = Tally(entry.place for entry in entries)
        pending = {(place.value,): places[place] for place in Place if place is not Place.IN_FLIGHT}
        yield _gauge("scheduler_pending_pods", "Pods in each queue.", ["queue"], pending)

        resting = (each for each in entries if each.place in (Place.UNSCHEDULABLE, Place.GATED))
        blamed = Tally((name, entry.profile.name) for entry in resting for name in entry.blamed)
        text = "Pending pods that a plugin refused or gates."
        yield _gauge("scheduler_unschedulable_pods", text, ["plugin", "profile"], blamed)

        cluster, assumed = self._engine.cluster, self._engine.state.assumed
        held = {
            "nodes": len(cluster.nodes),
            "pods": len(cluster.pods),
            "assumed_pods": len(assumed),
        }
        sizes = {(kind,): size * leading for kind, size in held.items()}
        yield _gauge("scheduler_cache_size", "Objects in the model.", ["type"], sizes)

        gangs = list(self._engine.state.roster.gangs.values()) if leading else []
        states = Tally(map(self._engine.gangs.state_of, gangs))
        text = "Gangs that have yet to reach their size."
        yield _gauge("berth_gangs", text, ["state"], {(each,): states[each] for each in STATES})
        outcomes = CounterMetricFamily(
            "berth_gang_outcomes_total", "Attempts at gangs, and timeouts.", labels=["result"]
        )
        for result in OUTCOMES:
            outcomes.add_metric([result], self._engine.gangs.outcomes[result])
        yield outcomes

        evaluations = CounterMetricFamily(
            "scheduler_plugin_evaluation_total",
            "Calls of a plugin; for Filter and Score, the nodes that it judged.",
            labels=["plugin", "extension_point", "profile"],
        )
        for labels, count in self._metrics.evaluations.items():
            evaluations.add_metric(labels, count)
        yield evaluations


def _gauge(name: str, text: str, labels: list[str], values: dict[Any, int]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


class MeteredStopwatch(Stopwatch):
    """Times one attempt, from the pod's turn to its Binding."""

    def __init__(self, metrics: Metrics, profile: str) -> None:
        self._metrics, self._profile = metrics, profile
        self._times_plugins = random() < _TIMED_SHARE
        self._started = self._point_started = self._plugin_started = perf_counter()
        self._paused_at = self._started

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started

    def is_overdue(self) -> bool:
        if perf_counter() - self._paused_at < TURN_SECONDS:
            return False
        self._paused_at = perf_counter()
        return True

    def resume(self) -> None:
        """The time since the last step belongs to no extension point."""
        self._point_started = self._plugin_started = perf_counter()

    def plugin(self, name: str, point: str, status: str = "Success", nodes: int = 1) -> None:
        metrics = self._metrics
        if nodes and point in _EVALUATING_POINTS:
            metrics.evaluations[name, point, self._profile] += nodes
        elif name == "DefaultPreemption":
            metrics.preemptions().inc()
        if status == "Error" and name == "VolumeBinding" and point in _VOLUME_STAGES:
            metrics.volume_errors(_VOLUME_STAGES[point]).inc()
        if self._times_plugins:
            seconds = perf_counter() - self._plugin_started
            metrics.plugin_seconds(name, point, status).observe(seconds)
            self._plugin_started = perf_counter()

    def point(self, point: str, status: str = "Success") -> None:
        now = perf_counter()
        self._metrics.point_seconds(point, status, self._profile).observe(now - self._point_started)
        self._point_started = self._plugin_started = now
