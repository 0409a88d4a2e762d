"""Two replicas schedule a busy cluster while things break. Then the history is judged."""

import json
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Event, Thread

import click

from scheduler.kube.errors import RequestError
from scheduler.sandbox import Sandbox, manifests
from tests.endurance import history
from tests.endurance.workload import Workload
from tests.faults.proxy import Proxy, lose_reply
from tests.faults.running import NO_SWEEP

_LEASE, _RENEW, _RETRY = 6, 4, 1
_STORM_SECONDS = 70
_CALM_SECONDS = 20  # the longest backoff, and a round of the volume controller
_KEEP_HISTORY = "--etcd-compaction-interval=0"
_GATED = {"schedulingGates": [{"name": "example.com/marker"}]}
_ACCOUNTS = ("replica-a", "replica-b")
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "users": [f"system:serviceaccount:default:{name}" for name in _ACCOUNTS],
            "verbs": ["create", "update", "patch", "delete"],
            "resources": [
                {"resources": ["pods", "pods/*"]},
                {"group": "coordination.k8s.io", "resources": ["leases"]},
            ],
        }
    ],
}


class Replica:
    """One scheduler process behind its own proxy, started again whenever it has ended."""

    def __init__(self, sandbox, proxy, account, scheduler):
        self.proxy, self.process, self.renewed_at = proxy, None, 0.0
        self._sandbox, self._scheduler = sandbox, scheduler
        sandbox.kubectl("create", "serviceaccount", account)
        role = "--clusterrole=cluster-admin", f"--serviceaccount=default:{account}"
        sandbox.kubectl("create", "clusterrolebinding", account, *role)
        self._kubeconfig = proxy.kubeconfig(sandbox.kubeconfig_for(service_account=account))
        proxy.on("PUT .*/leases/", self._note_renewal)

    def keep_running(self):
        """Whether it had to be started."""
        if self.process and self.process.popen.poll() is None:
            return False
        timing = {"lease-duration": _LEASE, "renew-deadline": _RENEW, "retry-period": _RETRY}
        flags = [f"--leader-elect-{name}={seconds}s" for name, seconds in timing.items()]
        if self._scheduler == "berth":
            start = self._sandbox.start_berth
            self.process = start(*flags, NO_SWEEP, kubeconfig=self._kubeconfig, wait=False)
        else:
            config = {
                "profiles": [{"schedulerName": "berth"}],
                "leaderElection": {"leaderElect": True, "resourceName": "berth"},
                "clientConnection": {"kubeconfig": str(self._kubeconfig), "qps": -1},
            }
            self.process = self._sandbox.start_kube_scheduler(config, *flags)
        return True

    async def _note_renewal(self, call):
        reply = await call.fetch()
        if reply.status == 200:
            self.renewed_at = time.monotonic()
        return reply


class Chaos:
    def __init__(self, sandbox, replicas, seed):
        self.done = Counter()
        self._sandbox, self._replicas, self._rng = sandbox, replicas, Random(seed)
        self._workload = Workload(sandbox, Random(seed))
        self._faults = []

    def run(self, seconds):
        self._workload.set_up()
        self._wait(0)
        self.done.clear()
        ends = time.monotonic() + seconds
        for number in count():
            self._storm(min(ends, time.monotonic() + _STORM_SECONDS))
            self._calm(number)
            if time.monotonic() >= ends:
                break
        volume = {"capacity": {"storage": "1"}, "accessModes": ["ReadWriteOnce"]}
        volume = {"kind": "PersistentVolume", "spec": volume | {"hostPath": {"path": "/none"}}}
        last = manifests.pod(history.END, **_GATED)
        self._sandbox.create_many([last, last | volume, manifests.node(history.END, pods=0)])

    def kill_leader(self):
        self._leader().process.kill()
        self._wait(_LEASE)

    def pause_leader(self):
        self._pause(self._leader().process, _LEASE + 3)

    def kill_api_server(self):
        self._sandbox.restart_api_server()

    def pause_api_server(self):
        self._pause(self._sandbox.api_server, self._rng.choice([2, _LEASE + 2]))

    def drop_replies(self):
        async def sometimes(call):
            return await (lose_reply(call) if self._rng.random() < 0.5 else call.fetch())

        rules = [each.proxy.on("(POST|PATCH|DELETE) ", sometimes) for each in self._replicas]
        for _ in range(3):
            self._leader().proxy.cut("GET .*watch=")
            self._wait(2)
        for rule in rules:
            rule.lift()

    def _storm(self, ends):
        stop = Event()
        users = Thread(target=self._work, args=[stop])
        users.start()
        try:
            while time.monotonic() < ends:
                if not self._faults:
                    self._faults = [self.kill_leader, self.pause_leader, self.drop_replies]
                    self._faults += [self.kill_api_server, self.pause_api_server]
                    self._rng.shuffle(self._faults)
                fault = self._faults.pop()
                self._wait(4)
                self._strike_during_binds()
                fault()
                self.done[fault.__name__.replace("_", " ")] += 1
        finally:
            stop.set()
            users.join()

    def _strike_during_binds(self):
        binds = self._leader().proxy.on("POST .*/binding", times=self._rng.randint(1, 8))
        Thread(target=_regardless, args=[self._workload.burst]).start()
        ends = time.monotonic() + 3
        while len(binds.calls) < binds.times and time.monotonic() < ends:
            time.sleep(0.001)
        binds.lift()

    def _calm(self, number):
        # After outages, the controller manager can take a minute to watch again.
        name = self._workload.probe()
        self._sandbox.wait_for(lambda: self._wait(0) or self._sandbox.node_of(name), name, 180)
        self._workload.withdraw_waiting_gangs()
        self._sandbox.create(manifests.pod(f"{history.CALM_BEGINS}{number}", **_GATED))
        self._wait(_CALM_SECONDS)
        self._sandbox.create(manifests.pod(f"{history.CALM_ENDS}{number}", **_GATED))

    def _work(self, stop):
        while not stop.wait(0.5):
            _regardless(self._workload.step)

    def _leader(self):
        return max(self._replicas, key=lambda replica: replica.renewed_at)

    def _pause(self, process, seconds):
        process.pause()
        time.sleep(seconds)
        process.resume()

    def _wait(self, seconds):
        ends = time.monotonic() + seconds
        while True:
            self.done["restart of a replica"] += sum(r.keep_running() for r in self._replicas)
            if time.monotonic() >= ends:
                return
            time.sleep(0.2)


def _regardless(step):
    with suppress(RequestError):  # the API server may be down
        step()


@click.command(context_settings={"show_default": True})
@click.option("--minutes", default=10.0)
@click.option("--scheduler", type=click.Choice(["berth", "kube-scheduler"]), default="berth")
@click.option("--seed", default=0)
@click.option("--keep", type=Path, metavar="FOLDER", help="For the logs and the history.")
def main(minutes, scheduler, seed, keep):
    """Exits with 1 if the history shows a broken promise."""
    with TemporaryDirectory() as name:
        policy, audit, snapshot = (Path(name, each) for each in ("policy", "audit", "etcd"))
        policy.write_text(json.dumps(_AUDIT_POLICY))
        flags = [_KEEP_HISTORY, f"--audit-policy-file={policy}", f"--audit-log-path={audit}"]
        with ExitStack() as exits:
            sandbox = Sandbox(controllers=True, kubelet=True, api_server_flags=flags)
            exits.enter_context(sandbox)
            proxies = {account: exits.enter_context(Proxy(sandbox)) for account in _ACCOUNTS}
            replicas = [Replica(sandbox, proxies[each], each, scheduler) for each in _ACCOUNTS]
            chaos = Chaos(sandbox, replicas, seed)
            chaos.run(minutes * 60)
            logs = "".join(process.log() for process in sandbox.started)
            crashes = [
                line for line in logs.splitlines() if "Traceback" in line or "panic:" in line
            ]
            sandbox.save(snapshot)

        judge = history.Judge()
        flags = [_KEEP_HISTORY, "--watch-cache=false"]
        with Sandbox(snapshot=snapshot, api_server_flags=flags) as archive:
            events = archive.run(history.revisions(archive.client))
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
            (keep / "schedulers.log").write_text(logs)
            (keep / "history.json").write_text(json.dumps(events))
            (keep / "audit.log").write_text(audit.read_text())
        judge.replay(events)
        # A killed server may leave half a line.
        lines = audit.read_text().splitlines()
        judge.audit((json.loads(line) for line in lines if line.count('"auditID"') == 1), _RENEW)

    findings = {kind: judge.findings[kind] for kind in history.FINDINGS} | {"tracebacks": crashes}
    click.echo(f"{scheduler}, {minutes:g} minutes, seed {seed}")
    for what, number in {**chaos.done, **judge.seen}.items():
        click.echo(f"{number:8} {what}")
    click.echo("Findings")
    for kind, found in findings.items():
        click.echo("\n           ".join([f"{len(found):8} {kind}", *found[:5]]))
    sys.exit(any(findings.values()) or not judge.seen["binds"])


if __name__ == "__main__":
    main()
