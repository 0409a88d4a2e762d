"""The loop: apply events, take the next pod through the engine, and carry out its plan."""

import logging
import time
from functools import partial
from math import inf

import structlog

from scheduler.config import Config
from scheduler.engine.engine import Engine
from scheduler.engine.entry import Entry, Place
from scheduler.engine.plans import Bind, Drop, Refuse
from scheduler.engine.queue import Timing
from scheduler.framework.statuses import PluginError
from scheduler.framework.stopwatch import UNTIMED, Stopwatch
from scheduler.kube.client import Client
from scheduler.objects.pods import Pod
from scheduler.service.binding import Binder, Failure
from scheduler.service.conditions import Conditions
from scheduler.service.events import Events
from scheduler.service.evictions import Evictions
from scheduler.service.extenders import ExtenderClient
from scheduler.service.inbox import TURN_SECONDS, Inbox
from scheduler.service.metrics import EngineCollector, MeteredStopwatch, Metrics
from scheduler.service.options import Options
from scheduler.service.plugins import PluginCollector, Refreshes
from scheduler.service.watches import Watches
from scheduler.service.window import Window

log = structlog.get_logger()


class Scheduler:
    def __init__(
        self,
        config: Config,
        options: Options,
        client: Client,
        extenders: ExtenderClient,
        metrics: Metrics,
    ) -> None:
        self.leading = False
        self.stopping = False
        self._term = 0  # counts the changes of `leading`
        self._tells_story = log.is_enabled_for(logging.DEBUG)
        self._client, self._extenders, self._metrics = client, extenders, metrics
        timing = Timing(config.initial_backoff, config.max_backoff, options.sweep_seconds)
        self.engine = Engine(config.profiles, timing, seed=options.seed, on_move=self._moved)
        self.engine.queue.gate_stopwatch = self._gate_stopwatch
        state, inbox = self.engine.state, Inbox()
        self._inbox = inbox
        self.window = Window(client, config.client_connection.qps, inbox.ring)
        self.binder = Binder(client, state, self.window, metrics, extenders, self._bind_ended)
        self.watches = Watches(
            client, state, config.profiles, inbox, metrics, options.watch_seconds, self._gone
        )
        self.watches.informers[Pod].keep_json = any(e.reads_victims for e in config.extenders)
        self.events = Events(client, metrics, self.window.in_burst)
        self.conditions = Conditions(client, state)
        self.evictions = Evictions(
            client, self.engine, inbox, self.events, metrics, self.binder.call_off
        )
        on_refresh = partial(inbox.put, self.engine.queue.plugins_refreshed)
        self.refreshes = Refreshes(config.profiles, client, metrics.registry, on_refresh)
        metrics.registry.register(PluginCollector(config.profiles))
        metrics.registry.register(EngineCollector(self.engine, metrics, lambda: self.leading))

    def set_leading(self, leading: bool) -> None:
        self.leading = leading
        self._term += 1
        self._metrics.leader.set(leading)
        if leading:
            self.watches.relist()  # the last leader's binds may not have reached our watches
        else:
            self._call_off_writes()
        self._inbox.put(self.engine.start_over)

    async def run(self) -> None:
        engine, inbox = self.engine, self._inbox
        while True:
            turn_ends = time.monotonic() + TURN_SECONDS
            inbox.deliver(turn_ends)
            while self._may_decide() and engine.due_at() <= (now := time.monotonic()) < turn_ends:
                if (entry := engine.pop(now)) and not self._sits_out(entry, now):
                    term = self._term
                    await self._attempt(entry, now)
                    if term != self._term:  # another replica may have led while it was paused
                        self._call_off_writes()
            await inbox.wait(engine.due_at() if self._may_decide() else inf)

    def _call_off_writes(self) -> None:
        self.binder.call_off_all("this replica lost the Lease", posting_too=True)
        self.evictions.tasks.cancel()
        self.conditions.discard()
        self.events.discard()

    def _may_decide(self) -> bool:
        up_to_date = self.watches.current and not self._inbox
        in_charge = self.leading and not self.stopping and self._client.may_write()
        return up_to_date and in_charge and not self.window.is_full

    def _sits_out(self, entry: Entry, now: float) -> bool:
        until = self.window.closed_until(entry.pod.namespace, now)
        return until > now and self.engine.postpone(entry, until, "BindsOverdue", now)

    async def _attempt(self, entry: Entry, now: float) -> None:
        watch = MeteredStopwatch(self._metrics, entry.profile.name)
        plan = await self._extenders.run(self.engine.attempt(entry, now, watch))
        if isinstance(plan, Drop):
            note = f"skip schedule deleting pod: {plan.pod.key}"
            self.events.failed(plan.profile.name, plan.pod, note)
            return
        self._metrics.algorithm_seconds().observe(watch.seconds)
        if isinstance(plan, Refuse):
            self._refuse(plan, watch)
            if plan.victims:
                self.evictions.start(plan)
        else:
            if self._tells_story:
                log.debug("assumed", pod=plan.pod.key, node=plan.node)
            self.binder.start(plan, watch)

    def _bind_ended(self, plan: Bind, failure: Failure | None, watch: MeteredStopwatch) -> None:
        if failure:
            self._inbox.put(partial(self._bind_failed, plan, failure, watch))
            return
        self._metrics.attempt_ended("scheduled", plan.profile.name, watch.seconds)
        self._metrics.bound(plan, time.monotonic())
        log.info("bound", pod=plan.pod.key, node=plan.node)
        if self.leading:
            self.events.scheduled(plan.profile.name, plan.pod, plan.node)

    def _bind_failed(
        self, plan: Bind, failure: Failure, watch: MeteredStopwatch, now: float
    ) -> None:
        watch.resume()
        if refusal := self.engine.bind_failed(plan, failure, now, watch):
            self._refuse(refusal, watch)

    def _refuse(self, plan: Refuse, watch: MeteredStopwatch) -> None:
        pod, profile, message = plan.pod, plan.profile.name, plan.report.message
        self._metrics.attempt_ended(
            "error" if plan.error else "unschedulable", profile, watch.seconds
        )
        if plan.error:
            is_expected = isinstance(plan.error, PluginError) and (
                plan.error.__cause__ is None or isinstance(plan.error.__cause__, PluginError)
            )
            trace = plan.error if plan.is_news and not is_expected else None
            log.warning("attempt failed", pod=pod.key, error=message, exc_info=trace)
        else:
            (log.info if plan.is_news else log.debug)("unschedulable", pod=pod.key, why=message)
        if self.leading:
            self.events.failed(profile, pod, message)
            if plan.is_news:
                self.conditions.report(pod, plan.report)

    def _gate_stopwatch(self, profile: str) -> Stopwatch:
        return MeteredStopwatch(self._metrics, profile) if self.leading else UNTIMED

    def _gone(self, uid: str) -> None:
        self.binder.call_off(uid, "the pod was deleted")
        self.events.forget(uid)

    def _moved(self, entry: Entry, event: str) -> None:
        if self.leading:
            self._metrics.moved(entry, event)
        if not self._tells_story:
            return
        details: dict[str, object] = {}
        if entry.place is Place.BACKOFF:
            details["seconds"] = round(entry.not_before - time.monotonic(), 1)
        elif entry.place is Place.GATED:
            details["why"] = entry.gate_message
        if entry.place in (Place.UNSCHEDULABLE, Place.GATED):
            details["plugins"] = sorted(entry.blamed)
        log.debug("queued", pod=entry.pod.key, queue=entry.place.value, cause=event, **details)
