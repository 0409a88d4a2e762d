"""A small extender, called by Berth and by the real kube-scheduler."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scheduler.kube.certificates import Authority
from scheduler.testing import make_node, make_pod

VERBS = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")}


class Extender(ThreadingHTTPServer):
    """Refuses node a, likes c, spares c from preemption and binds. A test may replace a verb."""

    def __init__(self, sandbox, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/api"
        self.sandbox, self.requests, self.logins = sandbox, [], set()
        self.released = threading.Event()

    def filter(self, args):
        reply = {"failedNodes": {"a": "not a"}}
        if args["NodeNames"] is not None:
            return reply | {"nodenames": [name for name in args["NodeNames"] if name != "a"]}
        kept = [node for node in args["Nodes"]["items"] if node["metadata"]["name"] != "a"]
        return reply | {"Nodes": {"items": kept}, "NodeNames": None}

    def prioritize(self, args):
        return [{"Host": "c", "Score": 10}]

    def preempt(self, args):
        victims = (args["NodeNameToVictims"] or args["NodeNameToMetaVictims"])["b"]["Pods"]
        uids = [{"UID": each.get("UID") or each["metadata"]["uid"]} for each in victims]
        return {"NodeNameToMetaVictims": {"b": {"Pods": uids}}}

    def bind(self, args):
        binding = {"metadata": {"name": args["PodName"]}, "target": {"name": args["Node"]}}
        path = f"/api/v1/namespaces/{args['PodNamespace']}/pods/{args['PodName']}/binding"
        self.sandbox.request("POST", path, binding)
        return {"Error": ""}

    def hang(self, args):
        self.released.wait()
        return {}

    def asked(self, verb):
        return [args for each, args in self.requests if each == verb]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        verb = self.path.removeprefix("/api/")
        args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.logins.add(self.headers["Authorization"])
        self.server.requests.append((verb, args))
        reply = getattr(self.server, verb)(args)
        status, body = (reply, b"") if isinstance(reply, int) else (200, json.dumps(reply).encode())
        with suppress(OSError):  # the scheduler may have stopped waiting
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(sandbox):
    with ExitStack() as exits:

        def start(tls=None):
            server = exits.enter_context(Extender(sandbox, tls))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            exits.callback(server.shutdown)
            exits.callback(server.released.set)
            return server

        yield start


@pytest.fixture
def extender(serve):
    return serve()


@pytest.fixture
def start_berth(sandbox, tmp_path):
    def start(*extenders, flags=("--leader-elect=false",), **options):
        path = tmp_path / "config.json"
        header = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
        }
        path.write_text(json.dumps(header | {"extenders": extenders}))
        return sandbox.start_berth(f"--config={path}", *flags, **options)

    return start


def complaint(sandbox, name):
    """Waits for the pod's PodScheduled condition to turn false."""

    def refused():
        conditions = sandbox.get("Pod", name)["status"].get("conditions", ())
        return next((each for each in conditions if each["status"] == "False"), None)

    return sandbox.wait_for(refused, f"pod {name} to be refused")


def comparable(value):
    """Less what differs between two runs, what kube-scheduler drops from its cache, and order."""
    if isinstance(value, list):
        return sorted(map(comparable, value), key=lambda each: json.dumps(each, sort_keys=True))
    if not isinstance(value, dict):
        return value
    varying = {"uid", "UID", "PodUID", "resourceVersion", "creationTimestamp", "lastTransitionTime"}
    return {
        key: "varies" if key in varying else comparable(each)
        for key, each in value.items()
        if key not in ("managedFields", "apiVersion", "kind")
    }


@pytest.mark.parametrize("cache_capable", [False, True], ids=["whole objects", "names"])
def test_both_schedulers_send_equivalent_requests(sandbox, serve, start_berth, cache_capable):
    def episode(start, log_line=""):
        extender = serve()
        sandbox.create_many(make_node(name, cpu=2) for name in "abc")
        sandbox.create(
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": "high"},
                "value": 10,
            }
        )
        sandbox.create(make_pod("on-a", cpu="500m", node="a", priorityClassName="high"))
        sandbox.create(make_pod("on-b", cpu="500m", node="b", hostname="an-untyped-field"))
        entry = {"urlPrefix": extender.url, "weight": 5, "nodeCacheCapable": cache_capable}
        scheduler = start(entry | VERBS)
        sandbox.create(make_pod("small", cpu=1))
        assert sandbox.wait_until_bound("small") == "c"
        sandbox.wait_for(lambda: log_line in scheduler.log())
        sandbox.create(make_pod("large", cpu=2, priorityClassName="high"))
        sandbox.wait_for(lambda: "deletionTimestamp" in sandbox.get("Pod", "on-b")["metadata"])
        assert "deletionTimestamp" not in sandbox.get("Pod", "small")["metadata"]
        assert extender.asked("bind")[0]["PodUID"] == sandbox.get("Pod", "small")["metadata"]["uid"]
        return [(verb, comparable(args)) for verb, args in extender.requests[:4]]

    def start_upstream(entry):
        config = {"profiles": [{"schedulerName": "berth"}], "extenders": [entry]}
        return sandbox.start_kube_scheduler(config, verbosity=3)

    # Until it logs this, kube-scheduler would send `small` as it was before the bind.
    theirs = episode(start_upstream, '"Add event for scheduled pod" pod="default/small"')
    sandbox.wipe()
    ours = episode(start_berth)
    assert [verb for verb, _ in ours] == ["filter", "prioritize", "bind", "preempt"]
    assert ours == theirs


def test_a_slow_extender_holds_up_neither_the_lease_nor_the_probes(sandbox, extender, start_berth):
    sandbox.create(make_node("b"))
    extender.filter = extender.hang
    berth = start_berth(
        {"urlPrefix": extender.url, "filterVerb": "filter", "httpTimeout": "10m"},
        flags=["--leader-elect-retry-period=200ms"],
    )
    sandbox.create(make_pod("web"))
    sandbox.wait_for(lambda: extender.requests)

    def renewed():
        return sandbox.get("Lease", "berth", "kube-system")["spec"]["renewTime"]

    before = renewed()
    sandbox.wait_for(lambda: renewed() != before, "the Lease to be renewed")
    assert [berth.get(path)[0] for path in ("/livez", "/readyz", "/metrics")] == [200] * 3
    sandbox.create(make_node("c"))
    extender.filter = lambda args: {"Nodes": {"items": args["Nodes"]["items"][1:]}}
    extender.released.set()
    assert sandbox.wait_until_bound("web") == "c"


def test_a_failure_is_reported_without_the_password_and_retried(sandbox, extender, start_berth):
    sandbox.create(make_node("b"))
    extender.filter = lambda args: 500
    url = extender.url.replace("//", "//user:open%20sesame@")
    berth = start_berth({"urlPrefix": url, "filterVerb": "filter"})
    sandbox.create(make_pod("web"))
    condition = complaint(sandbox, "web")
    assert condition["reason"] == "SchedulerError"
    assert (
        condition["message"]
        == f"failed filter with extender at URL {extender.url}/filter, code 500"
    )
    del extender.filter
    assert sandbox.wait_until_bound("web") == "b"
    assert extender.logins == {f"Basic {b64encode(b'user:open sesame').decode()}"}
    assert extender.url in berth.get("/configz")[1]
    assert "sesame" not in berth.log() + berth.get("/configz")[1] + berth.get("/metrics")[1]


def test_an_ignorable_extender_that_times_out_is_passed_over(sandbox, extender, start_berth):
    sandbox.create_many([make_node("a"), make_node("b", cpu=1)])
    extender.filter = extender.prioritize = extender.bind = extender.hang
    settings = {"ignorable": True, "httpTimeout": "2s", "weight": 1}
    start_berth({"urlPrefix": extender.url, **VERBS, **settings})
    sandbox.create(make_pod("web", cpu=1))
    assert sandbox.wait_until_bound("web") == "a"
    sandbox.wait_for(lambda: extender.asked("bind"))


def test_room_stays_held_while_a_bind_may_still_land(sandbox, extender, start_berth):
    sandbox.create(make_node("b", cpu=1))
    extender.bind = extender.hang
    berth = start_berth({"urlPrefix": extender.url, "bindVerb": "bind", "httpTimeout": "3s"})
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_for(lambda: "no reply within" in berth.log())
    sandbox.create(make_pod("second", cpu=1))
    assert "Insufficient cpu" in complaint(sandbox, "second")["message"]

    (late,) = sandbox.wait_for(lambda: extender.asked("bind"))
    Extender.bind(extender, late)
    attempts = "scheduler_schedule_attempts_total"
    sandbox.wait_for(lambda: berth.metric(attempts, result="scheduled"), "the bind to be settled")
    assert berth.metric(attempts, result="error") == 0
    assert extender.asked("bind") == [late]


def test_a_bind_that_the_extender_refuses_frees_the_room(sandbox, extender, start_berth):
    sandbox.create(make_node("b", cpu=1))
    extender.bind = lambda args: (
        {"error": "no licence"} if args["PodName"] == "first" else Extender.bind(extender, args)
    )
    start_berth({"urlPrefix": extender.url, "bindVerb": "bind"})
    sandbox.create(make_pod("first", cpu=1))
    assert complaint(sandbox, "first")["message"] == "no licence"
    sandbox.create(make_pod("second", cpu=1))
    assert sandbox.wait_until_bound("second") == "b"


def test_tls_is_verified_unless_insecure_is_set(sandbox, serve, start_berth, tmp_path):
    authority = Authority()
    server, client = authority.issue("extender"), authority.issue("berth")
    (tmp_path / "server.pem").write_bytes(server.certificate + server.key)
    (tmp_path / "ca.pem").write_bytes(authority.certificate)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "server.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    extender = serve(tls)

    signed_in = {
        "certData": b64encode(client.certificate).decode(),
        "keyData": b64encode(client.key).decode(),
    }
    trusting = {"caFile": str(tmp_path / "ca.pem")}
    cases = {
        "trusted": trusting | {"serverName": "localhost"},
        "insecure": {"insecure": True},
        "unknown-ca": {},
        "wrong-name": trusting | {"serverName": "other"},
    }
    sandbox.create(make_node("b"))
    berth = start_berth(
        *(
            {
                "urlPrefix": extender.url,
                "filterVerb": "filter",
                "enableHTTPS": True,
                "tlsConfig": signed_in | settings,
                "managedResources": [{"name": f"example.com/{name}", "ignoredByScheduler": True}],
            }
            for name, settings in cases.items()
        )
    )
    sandbox.create_many(make_pod(name, requests={f"example.com/{name}": 1}) for name in cases)
    assert sandbox.wait_until_bound("trusted") == sandbox.wait_until_bound("insecure") == "b"
    for name in ("unknown-ca", "wrong-name"):
        assert "certificate verify failed" in complaint(sandbox, name)["message"]
    assert signed_in["keyData"] not in berth.get("/configz")[1] + berth.log()


def test_a_missing_certificate_stops_the_start(start_berth, extender, tmp_path):
    entry = {"urlPrefix": extender.url, "tlsConfig": {"caFile": str(tmp_path / "absent.pem")}}
    berth = start_berth(entry, wait=False)
    assert berth.wait() == 1
    (line,) = berth.log().splitlines()
    assert "cannot load tlsConfig" in line
    assert "absent.pem" in line
