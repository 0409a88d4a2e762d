"""Berth's /metrics beside kube-scheduler's, and as promtool and a real Prometheus see it."""

import itertools
import json
import math
import re
import ssl
from collections import defaultdict
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from scheduler.sandbox import free_port, manifests, tools
from tests.chart.helm import only, promtool, render

# These describe kube-scheduler's insides, and would mean nothing in Berth.
LEFT_OUT = {
    "scheduler_goroutines",
    "scheduler_inflight_events",
    "scheduler_queueing_hint_execution_duration_seconds",
    "scheduler_volume_binder_cache_requests",
}
CLIENT_FAMILIES = {"rest_client_requests", "rest_client_request_duration_seconds"}
# Enough that some cycle is among the tenth whose plugins are timed.
SMALL_PODS = 150
TAINT = {"key": "dedicated", "effect": "NoSchedule"}
URGENT = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "urgent"},
    "value": 1000,
}


def read(connection, path):
    """The page, or nothing while the server is starting."""
    with closing(connection), suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    return ""


class Page:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        self.families = {
            family.name: family
            for family in text_string_to_metric_families(text)
            if family.samples
            and (family.name.startswith("scheduler_") or family.name in CLIENT_FAMILIES)
        }
        self.samples = [sample for family in self.families.values() for sample in family.samples]

    def by(self, name, *labels):
        """The non-zero sums of a metric, by the values of these labels."""
        sums = defaultdict(float)
        for sample in self.samples:
            if sample.name == name and sample.value:
                sums[" ".join(sample.labels[label] for label in labels)] += sample.value
        return dict(sums)

    def shapes(self):
        """Each family's type, label names and bucket bounds, the last as they are spelt."""
        return {
            name: (
                family.type,
                {label for sample in family.samples for label in sample.labels},
                {sample.labels.get("le") for sample in family.samples},
            )
            for name, family in self.families.items()
            if name not in LEFT_OUT
        }


def preempt(sandbox, name):
    """A pod takes a node from another."""
    spec = {"cpu": "3", "nodeSelector": {"only": name}, "terminationGracePeriodSeconds": 0}
    sandbox.create(manifests.node(name, labels={"only": name}, taints=[TAINT]))
    for pod, priority in ((f"{name}-victim", ""), (f"{name}-urgent", "urgent")):
        sandbox.create(manifests.pod(pod, priorityClassName=priority, tolerations=[TAINT], **spec))
        sandbox.wait_until_bound(pod)


def after_the_workload(sandbox, scrape):
    """Pods that fit, one that preempts, three that do not fit and two that are gated."""
    sandbox.create_many([URGENT, *manifests.zoned_nodes(3, cpu="16")])
    sandbox.create_many(manifests.pod(f"small-{i}") for i in range(SMALL_PODS))
    preempt(sandbox, "contested")
    sandbox.create_many(manifests.pod(f"huge-{i}", cpu="100") for i in range(3))
    gates = [{"name": "example.com/later"}]
    sandbox.create_many(manifests.pod(f"gated-{i}", schedulingGates=gates) for i in range(2))

    def settled():
        page = Page(scrape())
        pending = page.by("scheduler_pending_pods", "queue")
        bound = page.by("scheduler_pod_scheduling_attempts_count")
        cached = page.by("scheduler_cache_size", "type")
        done = pending == {"unschedulable": 3, "gated": 2} and bound == {"": SMALL_PODS + 2}
        return done and cached == {"nodes": 4, "pods": SMALL_PODS + 1} and page

    try:
        sandbox.wait_for(settled, "the metrics to show the whole workload")
        # kube-scheduler publishes its plugins' timings a second late.
        sandbox.wait_for(lambda: "scheduler_plugin_execution_duration_seconds_count" in scrape())
        return sandbox.wait_for(settled)
    finally:
        sandbox.wipe()


@pytest.fixture(scope="module")
def ours(module_sandbox):
    berth = module_sandbox.start_berth()
    return after_the_workload(module_sandbox, lambda: berth.get("/metrics")[1])


@pytest.fixture(scope="module")
def theirs(module_sandbox):
    version = module_sandbox.request("GET", "/version")
    if int(version["minor"]) < 34:
        pytest.skip("Berth has the families of kube-scheduler 1.34")
    port = free_port()
    module_sandbox.start_kube_scheduler(
        {"profiles": [{"schedulerName": "berth"}]},
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        "--authorization-always-allow-paths=/metrics",
    )
    unverified = ssl._create_unverified_context()
    return after_the_workload(
        module_sandbox,
        lambda: read(HTTPSConnection("127.0.0.1", port, context=unverified), "/metrics"),
    )


def test_the_families_labels_and_buckets_are_kube_schedulers(ours, theirs):
    assert len(theirs.shapes()) > 15
    assert ours.shapes() == theirs.shapes()


@pytest.mark.parametrize(
    "metric",
    [
        "scheduler_pending_pods queue",
        "scheduler_unschedulable_pods plugin profile",
        "scheduler_cache_size type",
        "scheduler_pod_scheduling_attempts_count",
        "scheduler_preemption_victims_sum",
    ],
)
def test_the_counts_are_kube_schedulers(ours, theirs, metric):
    assert ours.by(*metric.split()) == theirs.by(*metric.split()) != {}


def test_the_attempts_are_kube_schedulers(ours, theirs):
    for page in (ours, theirs):
        attempts = page.by("scheduler_schedule_attempts_total", "profile", "result")
        assert attempts.keys() == {"berth scheduled", "berth unschedulable"}
        assert attempts["berth scheduled"] == SMALL_PODS + 2


@pytest.mark.parametrize(
    "metric",
    [
        "scheduler_framework_extension_point_duration_seconds_count extension_point status",
        "scheduler_preemption_goroutines_execution_total result",
    ],
)
def test_the_label_values_are_kube_schedulers(ours, theirs, metric):
    assert ours.by(*metric.split()).keys() == theirs.by(*metric.split()).keys() != set()


def test_promtool_accepts_the_page(ours):
    promtool("check", "metrics", input=ours.text)


def start_prometheus(sandbox, folder, replicas):
    """Scrapes each replica twice, as by its annotations and by a ServiceMonitor."""
    targets = [
        {
            "targets": [f"127.0.0.1:{replica.port}"],
            "labels": {"namespace": "berth-system", "pod": f"berth-5d8f7c9b6-{index:05}"},
        }
        for index, replica in enumerate(replicas)
    ]
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": job, "static_configs": targets} for job in ("one", "two")],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    port = free_port()
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
    flags.append(f"--web.listen-address=127.0.0.1:{port}")
    sandbox.start("prometheus", [tools.prometheus() / "prometheus", *flags])
    sandbox.wait_for(lambda: "Ready" in read(HTTPConnection("127.0.0.1", port), "/-/ready"))

    def query(promql):
        path = "/api/v1/query?" + urlencode({"query": promql.replace("$__rate_interval", "1m")})
        reply = json.loads(read(HTTPConnection("127.0.0.1", port), path))
        assert reply["status"] == "success", reply
        values = [float(series["value"][1]) for series in reply["data"]["result"]]
        return sorted(value for value in values if not math.isnan(value))

    return query


def test_every_dashboard_query_returns_data(sandbox, tmp_path):
    values = {"metrics": {"dashboard": {"enabled": True}, "prometheusRule": {"enabled": True}}}
    [text] = render(values, "-s", "templates/monitoring/dashboard.yaml")[0]["data"].values()
    panels = {panel["title"]: panel["targets"] for panel in json.loads(text)["panels"]}
    queries = [target["expr"] for targets in panels.values() for target in targets]
    [alerts] = only(render(values), "PrometheusRule")["spec"]["groups"]
    # An `or` or a quiet alert would hide a misspelt name.
    promql = " ".join(queries + [alert["expr"] for alert in alerts["rules"]])
    unanswered = {*queries, *re.findall(r"(\w+)\{", promql)}

    leader, standby = sandbox.start_berth(), sandbox.start_berth()
    query = start_prometheus(sandbox, tmp_path, [leader, standby])
    sandbox.create_many([URGENT, manifests.pod("huge", cpu="100")])
    names = (f"round-{i}" for i in itertools.count())

    def all_answered():
        # Rates need something to happen between scrapes.
        preempt(sandbox, name := next(names))
        rejected = {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
        sandbox.patch("Pod", f"{name}-urgent", rejected, subresource="status")
        unanswered.difference_update([each for each in unanswered if query(each)])
        print("unanswered:", len(unanswered), min(unanswered, default=""))
        return not unanswered

    sandbox.wait_for(all_answered, "every query to return data")

    # Neither the standby nor the second scrape counts the huge pod again.
    sandbox.wait_for(lambda: len(query("berth_leader")) == 4)
    sandbox.wait_for(lambda: query(panels["Pending pods"][0]["expr"]) == [0, 0, 0, 1])
    sandbox.wait_for(lambda: query(panels["Leader"][0]["expr"]) == [0, 1])
    assert standby.metric("scheduler_pending_pods") == 0
    assert standby.metric("scheduler_schedule_attempts_total") == 0
    assert standby.metric("scheduler_queue_incoming_pods_total") == 0
