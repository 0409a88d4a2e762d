"""A kubeconfig that cannot be used gets one line, which never quotes a secret."""

import json
import os
import sys

import pytest
import yaml

from scheduler.kube.credentials import CredentialsError, load_credentials

SECRET = "s3cr3t-t0ken"


def kubeconfig(cluster=None, user=None, **fields):
    cluster = {"server": "https://cluster.example:6443", **(cluster or {})}
    document = {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user or {"token": SECRET}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    return yaml.safe_dump(document | fields)


def plugin(*command):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": command[0], "args": list(command[1:])}}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config").write_bytes(text.encode())
        return load_credentials(tmp_path / "config")

    return load


BROKEN = {
    "empty": ("", "not a usable kubeconfig"),
    "a bare token": (SECRET, "not a usable kubeconfig"),
    "not YAML": (f"users:\n- token: '{SECRET}\n", "not valid YAML at line"),
    "no context": (kubeconfig(**{"current-context": ""}), "no current context"),
    "an unknown context": (kubeconfig(**{"current-context": "y"}), "no context 'y'"),
    "no such cluster": (kubeconfig(clusters=[]), "incomplete"),
    "no scheme": (kubeconfig({"server": "cluster.example:6443"}), "server must be"),
    "a bad port": (kubeconfig({"server": f"https://me:{SECRET}"}), "server must be"),
    "an open bracket": (kubeconfig({"server": "https://[::1"}), "server must be"),
    "a SOCKS proxy": (kubeconfig({"proxy-url": f"socks5://a:{SECRET}@b"}), "proxy must be"),
    "a missing file": (kubeconfig({"certificate-authority": "ca.crt"}), "ca.crt"),
    "not a certificate": (kubeconfig({"certificate-authority-data": "YWJj"}), "certificates"),
    "a wrapped token": (kubeconfig(user={"token": f"{SECRET}\n{SECRET}"}), "line break"),
    "a wrapped user": (kubeconfig(user={"token": SECRET, "as": "a\nb"}), "line break"),
    "no such plugin": (kubeconfig(user=plugin("no-such-plugin")), "exec plugin"),
    "a failing plugin": (
        kubeconfig(user=plugin(sys.executable, "-c", f"raise SystemExit('{SECRET}')")),
        "exec plugin",
    ),
}


@pytest.mark.parametrize(("text", "cause"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_one_names_its_fault(load, caplog, text, cause):
    with pytest.raises(CredentialsError, match=cause) as raised:
        load(text)
    assert SECRET not in str(raised.value) + caplog.text
    assert "\n" not in str(raised.value)


def test_one_saved_on_windows_is_read(load):
    credentials = load("\ufeff# mine\r\n" + kubeconfig().replace("\n", "\r\n"))
    assert credentials.authorization == f"Bearer {SECRET}"
    assert SECRET not in repr(credentials)


def test_an_exec_plugin_gives_the_token(load):
    reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    user = plugin("echo", json.dumps(reply | {"status": {"token": SECRET}}))
    assert load(kubeconfig(user=user)).authorization == f"Bearer {SECRET}"


@pytest.mark.parametrize("login", [{"token": SECRET}, {"username": "u", "password": SECRET}])
def test_a_login_of_the_users_own_overrules_an_exec_plugin(load, login):
    assert load(kubeconfig(user=login | plugin("no-such-plugin"))).authorization


@pytest.mark.parametrize(
    ("server", "exempt", "proxied"),
    [
        ("https://cluster.example", "", True),
        ("https://cluster.example", ".example", False),
        ("https://192.0.2.1", "192.0.2.0/24", False),
        ("https://127.0.0.1:6443", "", False),
        ("https://[::1]:6443", "", False),
    ],
)
def test_the_environments_proxy_is_used_unless_exempt(load, monkeypatch, server, exempt, proxied):
    for name, value in (("https_proxy", "http://proxy.example:3128"), ("no_proxy", exempt)):
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    proxy = load(kubeconfig({"server": server})).proxy
    assert proxy == ("http://proxy.example:3128" if proxied else None)


@pytest.mark.parametrize(
    ("name", "value", "server", "proxy"),
    [
        ("HTTPS_PROXY", "proxy.example:3128", "cluster.example", "http://proxy.example:3128"),
        ("HTTPS_PROXY", "socks5://proxy.example", "127.0.0.1", None),
        ("ALL_PROXY", "socks5://proxy.example", "cluster.example", None),
        ("HTTP_PROXY", "http://proxy.example", "cluster.example", None),
    ],
)
def test_the_environment_is_read_as_kubectl_reads_it(load, monkeypatch, name, value, server, proxy):
    for each in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(each)
    monkeypatch.setenv(name, value)
    assert load(kubeconfig({"server": f"https://{server}"})).proxy == proxy
