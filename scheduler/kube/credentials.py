"""Finding the cluster as kubectl does, or from inside a pod."""

import os
import re
import ssl
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies_environment

import yaml

from scheduler.kube.tls import tls_context

_LOOPBACK = "localhost,127.0.0.0/8,::1"
_STATIC_LOGINS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")


class CredentialsError(Exception):
    """No usable way to reach a cluster. The message is one line and holds no secret."""


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(default=None, repr=False)
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    namespace: str = "default"
    impersonation: tuple[tuple[str, str], ...] = ()  # headers
    expires_at: float | None = None  # in Unix time, if an exec plugin said so
    # Reads the same context again, whichever is the current one by then.
    reload: "Callable[[], Credentials] | None" = None

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        login = [("Authorization", self.authorization)] if self.authorization else []
        return [*login, *self.impersonation]


def load_credentials(
    kubeconfig: str | Path | None = None, context: str | None = None
) -> Credentials:
    """Read the credentials as they are now; call it again for a rotated token. It may block."""
    # The package takes half a second to import, so only the commands that connect pay for it.
    from kubernetes.client import Configuration
    from kubernetes.config import incluster_config
    from kubernetes.config.config_exception import ConfigException

    found: Any = Configuration()
    found.proxy = None  # so that it holds only the kubeconfig's
    named = kubeconfig or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser()
    files = [path for path in str(named).split(os.pathsep) if Path(path).expanduser().is_file()]
    details: dict[str, Any] = {}
    if files:
        details = _read_kubeconfig(files, context, found)
    elif not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
        try:
            incluster_config.load_incluster_config(found)  # type: ignore[no-untyped-call]
        except (ConfigException, OSError) as error:
            raise CredentialsError(f"cannot use the pod's service account: {error}") from None
    else:
        raise CredentialsError(
            f"no cluster found: there is no kubeconfig at {named}. "
            "Pass --kubeconfig, or start one with `berth sandbox`"
        )

    if not _is_web_address(found.host):
        raise CredentialsError("the cluster's server must be an http:// or https:// URL")
    proxy = found.proxy or _proxy_from_environment(found.host)
    if proxy and not _is_web_address(proxy):
        raise CredentialsError("the cluster's proxy must be an http:// or https:// URL")
    authorization = found.api_key.get("BearerToken", "").strip()
    if not authorization.isprintable():
        raise CredentialsError("the token holds a line break or another control character")
    try:
        paths = (found.ssl_ca_cert, found.cert_file, found.key_file)
        changed = tuple(Path(path).read_bytes() for path in paths if path)
        tls = tls_context(*paths, found.verify_ssl, changed)
    except OSError as error:
        raise CredentialsError(f"cannot load the cluster's certificates: {error}") from None
    return Credentials(
        # As with kubectl, a token overrules a login in the URL.
        server=re.sub("//[^/]*@", "//", found.host) if authorization else found.host,
        tls=tls,
        authorization=authorization or None,
        server_name=found.tls_server_name,
        proxy=proxy,
        **details,
    )


def _proxy_from_environment(server: str) -> str | None:
    """As Go finds it: never ALL_PROXY, never for loopback, and http:// may be left out."""
    from kubernetes.client.rest import should_bypass_proxies

    proxies = getproxies_environment()
    proxy = proxies.get(urlsplit(server).scheme)
    if not proxy or should_bypass_proxies(server, f"{proxies.get('no', '')},{_LOOPBACK}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _read_kubeconfig(files: list[str], context: str | None, into: Any) -> dict[str, Any]:
    """Fill in a client configuration, and return the fields that it has no place for."""
    from kubernetes.config import kube_config
    from kubernetes.config.config_exception import ConfigException

    library: Any = kube_config
    named = os.pathsep.join(files)
    # The library's and the parser's errors quote the file, tokens and all, so they stay here.
    try:
        merged = library.KubeConfigMerger(named)
        # kubectl takes the first file's current context, the library the last one's.
        current = (each.get("current-context") for each in merged.config_files.values())
        context = context or next(filter(None, current), None)
        if not context:
            raise CredentialsError(f"{named} has no current context: see `kubectl config -h`")
        if context not in [each["name"] for each in merged.config["contexts"].value]:
            raise CredentialsError(f"{named} has no context {context!r}")
        loader = library.KubeConfigLoader(merged.config, context, config_base_path=None)
        chosen = loader.current_context["context"]
        entry = merged.config["users"].get_with_name(chosen.get("user"), safe=True)
        user, expires_at = (entry and entry.value.get("user")) or {}, None
        if any(map(user.get, _STATIC_LOGINS)):  # as with kubectl, these overrule a plugin
            user.pop("exec", None)
        if "exec" in user:
            cluster = merged.config["clusters"].get_with_name(chosen["cluster"])["cluster"]
            expires_at = _run_exec_plugin(entry["user"], cluster)
        loader.load_and_set(into)
        return {
            "namespace": str(chosen.get("namespace") or "default"),
            "impersonation": _impersonation(user),
            "reload": partial(load_credentials, named, context),
            "expires_at": expires_at,
        }
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise CredentialsError(f"{named} is not valid YAML{line}") from None
    except OSError as error:
        raise CredentialsError(f"cannot read {error.filename}: {error.strerror}") from None
    except (
        ConfigException,
        yaml.YAMLError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as e:
        cause = str(e) if str(e).startswith("File does not exist") else "it is incomplete"
        raise CredentialsError(f"{named} is not a usable kubeconfig: {cause}") from None


def _run_exec_plugin(user: Any, cluster: Any) -> float | None:
    """Writes the plugin's answer into the user, in its place, and returns when that expires.

    The library would drop a certificate that comes with a token. If the plugin failed, it would
    log its output and go on without credentials.
    """
    from kubernetes.config.exec_provider import ExecProvider

    provider: Any = ExecProvider
    try:
        status = provider(user["exec"], Path(user.path).absolute().parent, cluster).run()
        if status.get("token"):
            user.value["token"] = status["token"]
        if status.get("clientCertificateData") or not status.get("token"):
            for part in ("certificate", "key"):
                pem = status[f"client{part.title()}Data"]
                user.value[f"client-{part}-data"] = b64encode(pem.encode())
        del user.value["exec"]
        expiry = status.get("expirationTimestamp")
        return datetime.fromisoformat(expiry).timestamp() if expiry else None
    except Exception:  # whatever it is, its text may quote the plugin's output
        raise CredentialsError(
            f"the exec plugin in {user.path} failed: `kubectl version` shows why"
        ) from None


def _impersonation(user: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    """The library ignores `as`, which would leave Berth with more rights than were meant."""
    named = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups")}
    for key, values in (user.get("as-user-extra") or {}).items():
        named[f"Extra-{quote(key, safe='')}"] = values
    headers = tuple(
        (f"Impersonate-{name}", str(value))
        for name, values in named.items()
        for value in values or ()
        if value
    )
    if not all(value.isprintable() for _, value in headers):
        raise CredentialsError("the user to act as holds a line break or another control character")
    return headers
