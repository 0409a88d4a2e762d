"""The programs of a private Kubernetes control plane, and the kubeconfigs that reach it."""

import base64
import itertools
import json
import secrets
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from scheduler.kube.certificates import Authority
from scheduler.sandbox.processes import Process, Workspace, free_port

# etcd has no port, only sockets in the private folder. They are named relative to that folder,
# as etcd wants, which also keeps them within the length that a socket's path may have.
_ETCD = "unix://etcd:1"
_ETCD_PEER = "unix://etcd:2"

# Each of these leaves work for a controller, and controllers are optional here.
_ADMISSION_OFF = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"


class ControlPlane:
    """Starts programs without waiting for them."""

    def __init__(self, workspace: Workspace, programs: Path) -> None:
        self._workspace = workspace
        self._programs = programs
        self._authority = Authority()
        self._serial = itertools.count()
        self._token = secrets.token_urlsafe()
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.etcd_data = workspace.folder / "etcd"

        serving = self._authority.issue("kube-apiserver")
        self._write("ca.crt", self._authority.certificate)
        self._write("serving.crt", serving.certificate)
        self._write("serving.key", serving.key)
        self._write("accounts.key", self._authority.issue("service-accounts").key)
        self._write("tokens.csv", f"{self._token},admin,admin,system:masters\n".encode())
        self.kubeconfig = self.write_kubeconfig().rename(workspace.folder / "kubeconfig")
        self.kubectl = self._write_kubectl()

    def start_etcd(self, data: Path | None) -> Process:
        if data:
            shutil.copytree(data, self.etcd_data)
        return self._start(
            "etcd",
            f"--data-dir={self.etcd_data}",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
            f"--initial-advertise-peer-urls={_ETCD_PEER}",
            f"--initial-cluster=default={_ETCD_PEER}",
            f"--quota-backend-bytes={8 * 2**30}",
            "--snapshot-count=2000",  # It keeps that many writes in memory, and replays them.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
            "--logger=zap",
        )

    def start_api_server(self, flags: Sequence[str]) -> Process:
        return self._start(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--disable-admission-plugins={_ADMISSION_OFF}",
            "--allow-privileged",
            *flags,
        )

    def start_controllers(self) -> Process:
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=accounts.key",
            "--flex-volume-plugin-dir=flexvolume",  # It would create one under /usr.
        )

    def start_kube_scheduler(self, config: Mapping[str, object], flags: Sequence[str]) -> Process:
        connection = config.get("clientConnection", {})
        assert isinstance(connection, Mapping)
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **config,
            "clientConnection": {"kubeconfig": str(self.kubeconfig), **connection},
        }
        path = self._write(f"scheduler-{next(self._serial)}.json", json.dumps(document).encode())
        return self._start("kube-scheduler", f"--config={path}", "--secure-port=0", *flags)

    def certificate_for(self, user: str) -> dict[str, str]:
        """A kubeconfig's `user` entry that signs in with a new client certificate."""
        pair = self._authority.issue(user)
        return {
            "client-certificate-data": base64.b64encode(pair.certificate).decode(),
            "client-key-data": base64.b64encode(pair.key).decode(),
        }

    def write_kubeconfig(
        self, user: Mapping[str, str] | None = None, server: str | None = None
    ) -> Path:
        cluster = {
            "server": server or self.server,
            "certificate-authority-data": base64.b64encode(self._authority.certificate).decode(),
        }
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user or {"token": self._token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        return self._write(f"kubeconfig-{next(self._serial)}", json.dumps(document).encode())

    def _write_kubectl(self) -> Path:
        """A kubectl that knows only this cluster, and keeps its cache out of ~/.kube."""
        path = self._workspace.folder / "bin" / "kubectl"
        path.parent.mkdir()
        command = [
            "env",
            f"KUBECONFIG={self.kubeconfig}",
            f"KUBECACHEDIR={self._workspace.folder / 'kubectl-cache'}",
            str(self._programs / "kubectl"),
        ]
        path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        path.chmod(0o700)
        return path

    def _write(self, name: str, content: bytes) -> Path:
        path = self._workspace.folder / name
        path.touch(0o600)
        path.write_bytes(content)
        return path

    def _start(self, name: str, *flags: str) -> Process:
        command = [str(self._programs / name), *flags]
        # etcd 3.4 refuses to start on ARM unless it is told that this is meant.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
        return self._workspace.start(name, command, env, cwd=self._workspace.folder)
