"""Outside data in `berth run`: a plugin's refresh, and PromQL on a real Prometheus."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scheduler.framework.statuses import PluginError
from scheduler.kube.outside import Outside
from scheduler.sandbox import tools
from scheduler.sandbox.processes import free_port
from scheduler.testing import make_node, make_pod
from tests.integration.looking import refusal

LICENCES = """
from scheduler import Plugin, PluginArgs, Rejection

class Licences(Plugin):
    class Args(PluginArgs):
        url: str

    refresh_seconds = 0.1
    free = None

    async def refresh(self, api):
        self.free = int(await api.fetch(self.args.url))

    def filter(self, pod, nodes):
        return True if self.free else Rejection(f"{self.free} licences", reason="NoLicence")

    def metrics(self):
        return {"licences": self.free, "looks_total": 1}

class Garbled(Plugin):
    def score(self, pod, nodes):
        return None

    def metrics(self):
        return {"no spaces": 1}
"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(self.headers)
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        with suppress(ConnectionError):  # a held caller may have given up
            self.end_headers()
            self.wfile.write(self.server.page.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.status, server.page, server.headers = 200, "0", []
        server.may_answer = threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def start_with(sandbox, folder, args, *flags):
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": name, "weight": 3} for name in args]}},
        "pluginConfig": [{"name": name, "args": each} for name, each in args.items()],
    }
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (folder / "config.json").write_text(json.dumps(config | {"profiles": [profile]}))
    return sandbox.start_berth("--leader-elect=false", f"--config={folder}/config.json", *flags)


def test_a_refresh_comes_first_wakes_pods_and_never_holds_them_up(sandbox, site, tmp_path):
    (tmp_path / "licences.py").write_text(LICENCES)
    sandbox.create_many([make_node("a"), make_pod("first")])
    args = {"Licences": {"url": f"{site.url}/?key=hush"}, "Garbled": {}}
    berth = start_with(sandbox, tmp_path, args, f"--plugins={tmp_path}")

    reason, message = refusal(sandbox, "first")
    assert (reason, "0 licences" in message) == ("NoLicence", True)
    site.page = "5"
    assert sandbox.wait_until_bound("first") == "a"
    woken = berth.metric("scheduler_queue_incoming_pods_total", event="PluginRecheck")
    assert woken == 1
    assert berth.metric("berth_plugin_licences", plugin="Licences", profile="berth") == 5
    assert "# TYPE berth_plugin_looks_total counter" in berth.get("/metrics")[1]

    site.status = 503
    sandbox.wait_for(lambda: berth.metric("berth_refreshes_total", result="error") >= 3)
    assert berth.log().count("a refresh failed") == 1
    assert "answered 503" in berth.log()
    assert "hush" not in berth.log()

    site.may_answer.clear()
    sandbox.create(make_pod("second"))
    assert sandbox.wait_until_bound("second") == "a"
    assert not any("Authorization" in headers for headers in site.headers)


def test_a_failed_fetch_says_why_without_the_urls_secrets(site):
    def failure(url, seconds=30):
        with pytest.raises(PluginError) as caught:
            asyncio.run(Outside(None).fetch(url, {}, seconds))
        assert "hush" not in str(caught.value)
        return str(caught.value)

    assert "starts with http://" in failure("prices.json")
    site.may_answer.clear()
    secret = site.url.replace("//", "//me:hush@") + "/hush?hush"
    assert failure(secret, 0.1) == f"{site.url} did not answer within 0.1 s"
    site.may_answer.set()
    site.shutdown()
    site.server_close()
    assert "Cannot connect" in failure(secret)


def test_promql_follows_a_real_prometheus_and_goes_neutral_without_it(sandbox, site, tmp_path):
    loads = {"a": 0.1, "b": 0.3, "c": 0.5, "d": 0.9}
    site.page = "".join(f'load{{node="{node}",kind="a&b"}} {n}\n' for node, n in loads.items())
    targets = [{"targets": [site.url.removeprefix("http://")]}]
    scrapes = [{"job_name": "nodes", "scrape_interval": "1s", "static_configs": targets}]
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": scrapes}))
    address = f"127.0.0.1:{free_port()}"
    flags = f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"
    command = [tools.prometheus() / "prometheus", f"--web.listen-address={address}", *flags]
    prometheus = sandbox.start("prometheus", command)

    # By requests alone, the node that is really the busiest looks the best.
    sandbox.create_many(map(make_node, loads))
    sandbox.create_many(make_pod(node, node=node, cpu=1, memory="4Gi") for node in "abc")
    # Over a range, since one slow scrape would empty the answer.
    query = 'sum by (node) (last_over_time(load{kind="a&b"}[5m])) + 0'
    args = {"url": f"http://{address}", "query": query, "refreshSeconds": 1, "maxAgeSeconds": 2}
    berth = start_with(sandbox, tmp_path, {"PromQL": args})
    sandbox.wait_for(lambda: berth.metric("berth_plugin_promql_nodes") == 4)

    sandbox.create(make_pod("first"))
    assert sandbox.wait_until_bound("first") == "a"
    sandbox.create_many(make_pod(f"burst-{n}") for n in range(7))
    burst = Counter(sandbox.wait_until_bound(f"burst-{n}") for n in range(7))
    assert set(burst) == set("abc")

    prometheus.kill()
    sandbox.wait_for(lambda: berth.metric("berth_plugin_promql_nodes") == 0)
    sandbox.create(make_pod("last"))
    assert sandbox.wait_until_bound("last") == "d"
