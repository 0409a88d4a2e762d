"""The binding cycle, from Permit to PostBind. Each pod's runs beside the next decisions."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

import structlog

from scheduler.engine.plans import Bind
from scheduler.engine.state import State
from scheduler.framework.plugin import permit_seconds, permit_timeout
from scheduler.framework.recheck import recheck
from scheduler.framework.statuses import SKIP, UNSCHEDULABLE, PluginError, Rejection, Skip
from scheduler.kube.client import Client
from scheduler.objects.nodes import Node
from scheduler.service.extenders import ExtenderClient
from scheduler.service.metrics import MeteredStopwatch, Metrics
from scheduler.service.posting import Posting
from scheduler.service.tasks import Tasks
from scheduler.service.window import Window

Failure = Rejection | Exception
# Is told how each binding cycle ended: with a failure, or with None if the pod is bound.
OutcomeHandler = Callable[[Bind, Failure | None, MeteredStopwatch], None]

log = structlog.get_logger()


@dataclass(slots=True)
class _Cycle:
    plan: Bind
    watch: MeteredStopwatch
    api: Posting
    node: Node | None  # as it was when the cycle began
    alarm: asyncio.Timeout | None = None  # set while the cycle can be called off
    called_off: Failure | None = None
    is_posting: bool = False


class Binder:
    def __init__(
        self,
        client: Client,
        state: State,
        window: Window,
        metrics: Metrics,
        extenders: ExtenderClient,
        on_outcome: OutcomeHandler,
    ) -> None:
        self.tasks = Tasks()
        self._client, self._state = client, state
        self._window = window  # for cycles that have yet to start or post, not those that wait
        self._metrics, self._extenders, self._on_outcome = metrics, extenders, on_outcome
        self._cycles: dict[str, _Cycle] = {}

    def start(self, plan: Bind, watch: MeteredStopwatch) -> None:
        api, node = Posting(self._client, self._state), self._state.cluster.nodes.get(plan.node)
        cycle = self._cycles[plan.pod.uid] = _Cycle(plan, watch, api, node)
        self._window.enter(plan.pod)
        self.tasks.start(self._run(cycle))

    def call_off(self, uid: str, why: str) -> bool:
        """Reject a pod whose Binding has not been sent yet. False if there is none."""
        cycle = self._cycles.get(uid)
        if cycle is None or cycle.is_posting:
            return False
        _interrupt(cycle, Rejection(why))
        return True

    def call_off_all(self, why: str, *, posting_too: bool) -> None:
        for cycle in self._cycles.values():
            if posting_too or not cycle.is_posting:
                _interrupt(cycle, PluginError(why))

    async def _run(self, cycle: _Cycle) -> None:
        plan, api = cycle.plan, cycle.api
        self._window.leave(plan.pod)
        cycle.watch.resume()
        failure: Failure | None
        try:
            async with asyncio.timeout(None) as cycle.alarm:
                failure = cycle.called_off or await self._wait_then_bind(cycle)
        except Exception as error:
            failure = cycle.called_off or error
        finally:
            del self._cycles[plan.pod.uid]
        if failure and api.unsettled and await api.settle(plan.pod, plan.node, str(failure)):
            failure = None
        self._on_outcome(plan, failure, cycle.watch)
        if not failure:
            try:
                await _run_point(cycle, "PostBind", plan.profile.post_bind, "post_bind")
            except PluginError as error:
                log.warning("a plugin failed after a bind", pod=plan.pod.key, error=str(error))

    async def _wait_then_bind(self, cycle: _Cycle) -> Failure | None:
        profile = cycle.plan.profile
        if profile.permit and (rejection := await self._permit(cycle)):
            return rejection
        cycle.watch.point("Permit")
        if rejection := await _run_point(cycle, "PreBind", profile.pre_bind, "pre_bind"):
            return rejection
        if failure := cycle.called_off or self._change_of_node(cycle):
            return failure
        cycle.is_posting = True
        self._window.enter(cycle.plan.pod)
        try:
            return await self._bind(cycle)
        finally:
            self._window.leave(cycle.plan.pod)

    def _change_of_node(self, cycle: _Cycle) -> Rejection | None:
        plan, cluster = cycle.plan, self._state.cluster
        if cycle.node is not None and cluster.nodes.get(plan.node) is cycle.node:
            return None
        return recheck(plan.profile, cluster, plan.pod, plan.node)

    async def _permit(self, cycle: _Cycle) -> Rejection | None:
        """All the plugins wait side by side, and the first no ends the wait."""
        plugins, watch = cycle.plan.profile.permit, cycle.watch
        rejection, result, started = None, "Error", time.monotonic()
        waits = [asyncio.create_task(_ask_permit(cycle, plugin)) for plugin in plugins]
        try:
            for answer in asyncio.as_completed(waits):
                if rejection := await answer:
                    watch.point("Permit", UNSCHEDULABLE)
                    break
            result = UNSCHEDULABLE if rejection else "Success"
        finally:
            for wait in waits:
                wait.cancel()
            self._metrics.permit_seconds(result).observe(time.monotonic() - started)
        return rejection

    async def _bind(self, cycle: _Cycle) -> Rejection | None:
        plan, watch = cycle.plan, cycle.watch
        for extender in plan.profile.extenders:
            if extender.binds and extender.is_interested(plan.pod):
                try:
                    with cycle.api.delegating():
                        await self._extenders.run(extender.bind(plan.pod, plan.node))
                    return None
                except PluginError:
                    if not extender.ignorable:
                        raise
        for plugin in plan.profile.bind:
            answer = await _call(cycle, "Bind", plugin.name, plugin.bind)
            if answer is not SKIP:
                watch.point("Bind", UNSCHEDULABLE if answer else "Success")
                return answer
        raise PluginError("every Bind plugin skipped the pod")


def _interrupt(cycle: _Cycle, why: Failure) -> None:
    if not cycle.called_off:
        cycle.called_off = why
        if cycle.alarm:
            cycle.alarm.reschedule(0)


async def _run_point(
    cycle: _Cycle, point: str, plugins: Iterable[Any], method: str
) -> Rejection | None:
    rejection = None
    for plugin in plugins:
        answer = await _call(cycle, point, plugin.name, getattr(plugin, method))
        if isinstance(answer, Rejection):
            rejection = answer
            break
    cycle.watch.point(point, UNSCHEDULABLE if rejection else "Success")
    return rejection


async def _ask_permit(cycle: _Cycle, plugin: Any) -> Rejection | None:
    seconds = permit_seconds(plugin)
    try:
        answer = await asyncio.wait_for(_call(cycle, "Permit", plugin.name, plugin.permit), seconds)
    except TimeoutError:
        return permit_timeout(plugin)
    return answer if isinstance(answer, Rejection) else None


async def _call(
    cycle: _Cycle, point: str, plugin: str, hook: Callable[..., Awaitable[Rejection | Skip | None]]
) -> Rejection | Skip | None:
    try:
        answer = await hook(cycle.plan.pod, cycle.plan.node, cycle.api)
    except Exception as error:
        raise cycle.watch.failed(point, plugin, error) from error
    cycle.watch.plugin(plugin, point, UNSCHEDULABLE if isinstance(answer, Rejection) else "Success")
    return answer
