"""The client and its watches against a real API server."""

import asyncio
import gc
import json
import socket
import ssl
import time
import weakref
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from structlog.testing import capture_logs

from scheduler.kube.certificates import KeyPair
from scheduler.kube.client import MERGE_PATCH
from scheduler.kube.errors import ApiError, NotSent
from scheduler.kube.informer import Arrivals, Informer
from scheduler.kube.limits import RateLimit, Urgency
from scheduler.objects.pods import Pod
from scheduler.sandbox import manifests
from tests.allocation import traced_peak
from tests.faults.proxy import Hold, Proxy, answer

DEFAULT = "/api/v1/namespaces/default"


def works(sandbox, client):
    with suppress(ApiError):
        return b"Namespace" in sandbox.run(client.request("GET", DEFAULT))
    return False


def test_a_rotated_token_is_picked_up(sandbox, proxy, connect, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired\n")
    client = connect(proxy.kubeconfig(user={"tokenFile": str(token)}))
    assert not works(sandbox, client)
    token.write_text(json.loads(sandbox.kubeconfig.read_text())["users"][0]["user"]["token"] + "\n")
    sandbox.wait_for(lambda: works(sandbox, client), timeout=30)


def test_a_refusal_is_freed_without_the_cycle_collector(sandbox):
    """Most clusters lack the PodGroup CRD, so Berth gets a 404 every other second."""

    async def refused():
        try:
            await sandbox.client.request("GET", "/apis/example.com/v1/absent")
        except ApiError as error:
            return weakref.ref(error)

    gc.disable()
    try:
        assert sandbox.run(refused())() is None
    finally:
        gc.enable()


def test_a_small_reply_allocates_little(sandbox):
    """A large buffer for each read fragments the heap, which only `make soak` would show."""

    async def allocated():
        with traced_peak() as peak:
            await sandbox.client.request("GET", DEFAULT)
            return peak()

    assert min(sandbox.run(allocated()) for _ in range(10)) < 2**17  # some may open a connection


def _user_of(kubeconfig):
    return json.loads(kubeconfig.read_text())["users"][0]["user"]


def _with_user(kubeconfig, user, path):
    document = json.loads(kubeconfig.read_text())
    document["users"][0]["user"] = user
    path.write_text(json.dumps(document))
    return path


def whoami(sandbox, client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return json.loads(sandbox.run(client.request("POST", path, {})))["status"]["userInfo"]


@pytest.mark.parametrize("kind", ["token", "certificate", "both"])
def test_an_exec_plugin_is_asked_again_when_its_answer_expires(sandbox, connect, tmp_path, kind):
    reply, version = tmp_path / "reply", "client.authentication.k8s.io/v1"

    def hand_out(name, seconds):
        if kind == "token":
            sandbox.create(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
            )
            status = _user_of(sandbox.kubeconfig_for(service_account=name))
        else:
            user = _user_of(sandbox.kubeconfig_for(name))
            status = {
                f"client{part.title()}Data": b64decode(user[f"client-{part}-data"]).decode()
                for part in ("certificate", "key")
            }
        if kind == "both":  # the server tries the certificate first
            status["token"] = _user_of(sandbox.kubeconfig)["token"]
        expiry = datetime.now(UTC) + timedelta(seconds=seconds)
        status["expirationTimestamp"] = expiry.strftime("%Y-%m-%dT%H:%M:%SZ")
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (tmp_path / "next").write_text(json.dumps(credential))
        (tmp_path / "next").replace(reply)

    hand_out("first", 2)
    plugin = {"apiVersion": version, "command": "cat", "args": [str(reply)]}
    client = connect(_with_user(sandbox.kubeconfig, {"exec": plugin}, tmp_path / "config"))
    assert whoami(sandbox, client)["username"].endswith("first")
    hand_out("second", 3600)  # the server still accepts the first, so no 401 helps
    sandbox.wait_for(lambda: whoami(sandbox, client)["username"].endswith("second"), timeout=30)


def test_the_kubeconfigs_impersonation_is_followed(sandbox, connect, tmp_path):
    acting = {"as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x/y": ["z"]}}
    user = _user_of(sandbox.kubeconfig) | acting
    found = whoami(sandbox, connect(_with_user(sandbox.kubeconfig, user, tmp_path / "config")))
    assert found == {
        "username": "ann",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"x/y": ["z"]},
    }


def test_switching_the_current_context_does_not_move_a_client(sandbox, proxy, connect):
    path = proxy.kubeconfig(user={"token": "expired"})
    client = connect(path)
    document = json.loads(path.read_text())
    document["users"][0]["user"] = _user_of(sandbox.kubeconfig)
    other = json.loads(sandbox.kubeconfig.read_text())["clusters"][0] | {"name": "other"}
    document["clusters"].append(other)
    context = document["contexts"][0]["context"] | {"cluster": "other"}
    document["contexts"].append({"name": "other", "context": context})
    path.write_text(json.dumps(document | {"current-context": "other"}))

    sandbox.wait_for(lambda: works(sandbox, client), timeout=30)
    assert client.credentials.server == proxy.server


def test_a_kubeconfig_that_names_a_new_server_does_not_move_a_client(sandbox, proxy, connect):
    path = proxy.kubeconfig(user={"token": "expired"})
    client = connect(path)
    path.write_text(sandbox.kubeconfig.read_text())
    with capture_logs() as logs:
        assert not works(sandbox, client)
        sandbox.wait_for(lambda: any("another server" in e.get("error", "") for e in logs))
    assert client.credentials.server == proxy.server


def _old_authority(host):
    """A CA without key usage or key identifiers, as older clusters have, and a server's pair."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server")}

    def sign(subject, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        names = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("ca", subject))
        builder = x509.CertificateBuilder(
            *names, keys[subject].public_key(), 1, now - day, now + day
        )
        signed = builder.add_extension(extension, False).sign(keys["ca"], hashes.SHA256())
        return signed.public_bytes(Encoding.PEM)

    key = keys["server"].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    serving = KeyPair(sign("server", x509.SubjectAlternativeName([x509.DNSName(host)])), key)
    return {"authority": sign("ca", x509.BasicConstraints(True, None)), "serving": serving}


def test_an_old_ca_is_accepted_but_chain_and_name_are_verified(sandbox, connect, monkeypatch):
    def strict_context(*args, original=ssl.create_default_context, **options):
        context = original(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13 on
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    with Proxy(sandbox, **_old_authority("kubernetes")) as proxy:
        assert works(sandbox, connect(proxy.kubeconfig(tls_server_name="kubernetes")))
        with pytest.raises(NotSent, match="mismatch"):
            works(sandbox, connect(proxy.kubeconfig()))
        with pytest.raises(NotSent, match="certificate verify failed"):
            works(sandbox, connect(sandbox.kubeconfig_for(server=proxy.server)))


def test_a_server_on_the_ipv6_loopback(sandbox, connect):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with Proxy(sandbox, "::1") as proxy:
        assert works(sandbox, connect(proxy.kubeconfig(tls_server_name="localhost")))


def test_a_proxy_url_is_tunnelled_through(sandbox, proxy, connect, in_background):
    asked = []

    async def copy(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = sandbox.run(asyncio.start_server(tunnel, "127.0.0.1", 0))
    url = f"http://me:secret@127.0.0.1:{server.sockets[0].getsockname()[1]}"
    in_background(server.serve_forever())
    assert works(sandbox, connect(proxy.kubeconfig(proxy_url=url)))
    assert asked[0].startswith(f"CONNECT 127.0.0.1:{proxy.port} ".encode())
    assert b"Proxy-Authorization: Basic" in asked[0]
    assert b"Bearer" not in asked[0]


def test_leave_to_write_is_checked_before_each_try(sandbox, proxy, connect):
    client = connect(proxy.kubeconfig())
    tries = proxy.on("PATCH", answer(429, headers={"Retry-After": "0"}))
    client.may_write = lambda: len(tries.calls) < 2
    with pytest.raises(NotSent):
        sandbox.run(client.write("PATCH", DEFAULT, {}, content_type=MERGE_PATCH))
    assert len(tries.calls) == 2


def test_under_a_rate_limit_binds_go_before_statuses_and_events():
    limit, order = RateLimit(10, 1), []

    async def write(urgency):
        await limit.wait(urgency)
        order.append(urgency)

    async def writes():
        await asyncio.gather(*map(write, [Urgency.EVENT] * 6 + [Urgency.STATUS, Urgency.BIND]))

    asyncio.run(writes())
    assert order.index(Urgency.BIND) < order.index(Urgency.STATUS) < len(order) - 1


@pytest.fixture
def follow(sandbox, proxy, connect, in_background, request):
    """Starts an informer on a namespace that has the pods `a` and `b`."""
    name = request.node.name.replace("_", "-")[:40].strip("-")
    sandbox.create(manifests.namespace(name))
    sandbox.create_many(manifests.pod(each, namespace=name) for each in "ab")

    def follow():
        client, deleted = connect(proxy.kubeconfig()), []
        informer = Informer(client, Pod, lambda _: None, deleted.append, namespace=name)
        in_background(informer.run())
        return informer, name, deleted

    return follow


def test_an_expired_continue_token_starts_the_list_again(sandbox, proxy, follow):
    async def one_by_one(call):
        call.query["limit"] = "1"
        return await call.relay()

    proxy.on("GET .*limit=", one_by_one)
    expired = proxy.on("GET .*continue=", answer(410), times=1)
    informer, _, _ = follow()
    sandbox.wait_for(lambda: informer.current)
    assert (len(expired.calls), len(informer.known)) == (1, 2)


def test_a_throttled_watch_waits_as_long_as_it_is_told(sandbox, proxy, follow):
    times = []

    async def throttle(call):
        times.append(time.monotonic())
        return await answer(429, headers={"Retry-After": "1"})(call)

    proxy.on("GET .*watch=", throttle, times=2)
    informer, _, _ = follow()
    sandbox.wait_for(lambda: informer.current)
    assert times[1] - times[0] > 0.99


def test_a_quiet_watch_resumes_from_its_bookmark(sandbox, proxy, connect, in_background):
    """The server sends one shortly before it ends a watch."""
    watches = proxy.on("GET .*watch=")
    client = connect(proxy.kubeconfig())
    informer = Informer(client, Pod, print, print, namespace="kube-public", watch_seconds=5)
    in_background(informer.run())
    sandbox.wait_for(lambda: informer.current)
    elsewhere = sandbox.create(manifests.pod("elsewhere"))["metadata"]["resourceVersion"]

    sandbox.wait_for(lambda: int(watches.calls[-1].query["resourceVersion"]) >= int(elsewhere))
    assert not informer.known


def test_arrivals_are_the_objects_that_come_to_match(sandbox, connect, in_background):
    def label(name, **labels):
        sandbox.patch("Pod", name, {"metadata": {"labels": labels}}, "arrivals")

    sandbox.create(manifests.namespace("arrivals"))
    sandbox.create_many(manifests.pod(name, namespace="arrivals") for name in ("old", "a", "b"))
    label("old", chosen="yes")
    client, came = connect(sandbox.kubeconfig), []
    arrivals = Arrivals(client, Pod, came.append, print, selectors={"labelSelector": "chosen"})
    in_background(arrivals.run())
    sandbox.wait_for(lambda: arrivals.current)
    for name in ("old", "a", "a", "b"):
        label(name, chosen=str(time.time_ns()))

    sandbox.wait_for(lambda: came and came[-1].name == "b")
    assert [pod.name for pod in came] == ["a", "b"]


def test_an_error_event_in_a_good_stream_leads_to_a_relist(sandbox, proxy, follow):
    gap = Hold()

    async def from_long_ago(call):
        await gap.wait()
        call.query["resourceVersion"] = "1"
        return await call.relay(pieces=lambda chunk: [chunk] * (b'"ERROR"' in chunk))

    sandbox.restart_api_server()  # which forgets the history that watches start from
    watches = proxy.on("GET .*watch=", from_long_ago, times=1)
    informer, namespace, deleted = follow()
    sandbox.wait_for(lambda: watches.calls)
    sandbox.delete("Pod", "a", namespace)
    gap.release()

    sandbox.wait_for(lambda: deleted and informer.current, timeout=30)
    assert watches.calls[0].status == 200
    assert [pod.name for pod in informer.known.values()] == ["b"]


def test_an_event_may_be_megabytes_long_and_split_anywhere(sandbox, proxy, follow):
    def pieces(chunk):
        return [chunk[start : start + 1001] for start in range(0, len(chunk), 1001)]

    proxy.on("GET .*watch=", lambda call: call.relay(pieces))
    informer, namespace, _ = follow()
    sandbox.wait_for(lambda: informer.current)
    pod, text = manifests.pod("huge", namespace=namespace), "⛵" * 80_000
    pod["metadata"]["annotations"] = {"text": text}
    pod["spec"]["containers"][0]["args"] = ["<" * 500_000]  # each is six bytes in Go's JSON
    sandbox.create(pod)

    seen = sandbox.wait_for(lambda: informer.known.get(f"{namespace}/huge"))
    assert seen.annotations["text"] == text
    assert len(seen.json) > 3 * 10**6
