"""A real, private Kubernetes cluster behind plain blocking calls."""

import asyncio
import builtins
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self, TypeVar

from scheduler.kube.client import Client
from scheduler.kube.credentials import load_credentials
from scheduler.kube.errors import RequestError
from scheduler.sandbox import tools
from scheduler.sandbox.api import Api, concurrently, ignoring
from scheduler.sandbox.berth import Berth
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.kubelet import Kubelet
from scheduler.sandbox.processes import Process, Workspace
from scheduler.sandbox.wipe import inventory, wipe
from scheduler.testing.builders import Manifest

T = TypeVar("T")

_START_SECONDS = 180


def wait_for(condition: Callable[[], T | None], what: str = "", timeout: float = 60) -> T:
    """Calls `condition` until it returns something true, and returns that."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        if waited > timeout:
            raise SandboxError(f"waited {timeout:g} s for {what or 'a condition'}")
        time.sleep(min(0.02 + waited / 20, 0.25))
    return result


class Sandbox:
    """etcd and kube-apiserver on loopback, as a context manager.

    A kind is named as `Pod`, or with its version as `events.k8s.io/v1/Event`. A request that the
    server refuses raises `ApiError`, which has its `status`.
    """

    def __init__(
        self,
        *,
        controllers: bool = False,
        kubelet: bool = False,
        version: str | None = None,
        api_server_flags: Sequence[str] = (),
        snapshot: Path | None = None,
    ) -> None:
        self._with_controllers, self._with_kubelet = controllers, kubelet
        self._api_server_flags = api_server_flags
        self._snapshot = snapshot
        self.started: builtins.list[Process] = []
        self.programs = tools.kubernetes(version)

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            self._workspace = exits.enter_context(closing(Workspace()))
            self._plane = plane = ControlPlane(self._workspace, self.programs)
            self.folder = self._workspace.folder
            self.server, self.port = plane.server, plane.port
            self.kubeconfig, self.kubectl_path = plane.kubeconfig, plane.kubectl
            self.etcd = plane.start_etcd(self._snapshot)
            self.api_server = plane.start_api_server(self._api_server_flags)

            self._start_loop(exits)
            self.client = Client(lambda: load_credentials(self.kubeconfig))
            self.run(self.client.__aenter__())
            exits.callback(lambda: self.run(self._disconnect()))
            self._api = Api(self.client)
            self._wait_for_api_server()
            self._own = set() if self._snapshot else set(self.run(inventory(self._api)))

            self._controllers = [plane.start_controllers()] if self._with_controllers else []
            if self._with_kubelet:
                asyncio.run_coroutine_threadsafe(Kubelet(self.client).run(), self._loop)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    # Objects

    def create(self, manifest: Manifest) -> Manifest:
        """Creates the object, with its status if the manifest has one."""
        return self.run(self._api.create(manifest))

    def create_many(self, manifests: Iterable[Manifest]) -> builtins.list[Manifest]:
        """Creates the objects concurrently, so in no fixed order."""
        return self.run(concurrently(self._api.create, manifests))

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest:
        return self.request("GET", self._path(kind, name, namespace))

    def exists(self, kind: str, name: str, namespace: str = "default") -> bool:
        with ignoring(404):
            return bool(self.get(kind, name, namespace))
        return False

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Manifest]:
        """The objects in one namespace or in all, narrowed by label and field selectors."""
        query = {"labelSelector": labels, "fieldSelector": fields}
        return self.run(self._api.list(self.run(self._api.resource(kind)), namespace, query))

    def patch(
        self,
        kind: str,
        name: str,
        changes: Manifest,
        namespace: str = "default",
        *,
        subresource: str = "",
    ) -> Manifest:
        """Applies a JSON merge patch."""
        return self.run(self._api.patch(self._path(kind, name, namespace, subresource), changes))

    def delete(self, kind: str, name: str, namespace: str = "default", *, grace: int = 0) -> None:
        self.request("DELETE", self._path(kind, name, namespace), {"gracePeriodSeconds": grace})

    def request(self, method: str, path: str, body: object = None) -> Manifest:
        return self.run(self._api.request(method, path, body))

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        command = [self.kubectl_path, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SandboxError(f"kubectl: {done.stderr.strip()}")
        return done.stdout

    def wipe(self) -> None:
        """Kills the programs that were started through it, and deletes all that was created."""
        while self.started:
            self.started.pop().kill()
        self.run(wipe(self._api, self._own))

    # Waiting

    wait_for = staticmethod(wait_for)

    def node_of(self, pod: str, namespace: str = "default") -> str | None:
        node: str | None = self.get("Pod", pod, namespace)["spec"].get("nodeName")
        return node

    def wait_until_bound(self, pod: str, namespace: str = "default", timeout: float = 60) -> str:
        """Returns the pod's node."""
        return wait_for(lambda: self.node_of(pod, namespace), f"pod {pod} to be bound", timeout)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine on the event loop that `client` belongs to."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    # Other identities

    def kubeconfig_for(
        self,
        user: str | None = None,
        *,
        service_account: str | None = None,
        namespace: str = "default",
        server: str | None = None,
    ) -> Path:
        """A new kubeconfig: for a user, an existing ServiceAccount or else the administrator.

        `server` is another address on loopback, such as that of a TCP proxy to `port`.
        """
        if service_account:
            path = self._path("ServiceAccount", service_account, namespace, "token")
            token = self.request("POST", path, {"spec": {}})["status"]["token"]
            return self._plane.write_kubeconfig({"token": token}, server)
        entry = self._plane.certificate_for(user) if user else None
        return self._plane.write_kubeconfig(entry, server)

    # Programs

    def start(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Starts any program, with KUBECONFIG set to this cluster's. It ends with the sandbox."""
        env = {"KUBECONFIG": str(self.kubeconfig), **(env or {})}
        self.started.append(self._workspace.start(name, command, env))
        return self.started[-1]

    def start_berth(
        self,
        *flags: str | Path,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Berth:
        """Starts `berth run` on a free port, and waits until it is ready."""
        berth = Berth.start(self._workspace, kubeconfig or self.kubeconfig, flags, env)
        self.started.append(berth)
        if wait:
            wait_for(berth.ready, "Berth to be ready", _START_SECONDS)
        return berth

    def start_kube_scheduler(
        self, config: Mapping[str, object] | None = None, *flags: str, verbosity: int = 0
    ) -> Process:
        """Starts the real kube-scheduler. `config` holds KubeSchedulerConfiguration fields."""
        process = self._plane.start_kube_scheduler(config or {}, [f"-v={verbosity}", *flags])
        self.started.append(process)
        return process

    def check(self) -> None:
        """Raises if any program has ended."""
        for process in (self.etcd, self.api_server, *self._controllers, *self.started):
            process.check()

    def restart_api_server(self) -> None:
        """Kills the API server if it still runs, and starts another on the same port and data."""
        self.api_server.kill()
        self.api_server = self._plane.start_api_server(self._api_server_flags)
        self._wait_for_api_server()

    def save(self, snapshot: Path) -> None:
        """Stops the cluster for good, and keeps its data for `Sandbox(snapshot=...)`."""
        self.api_server.kill()
        self.etcd.stop()
        shutil.move(self._plane.etcd_data, snapshot)

    def _path(self, kind: str, name: str, namespace: str, subresource: str = "") -> str:
        return self.run(self._api.resource(kind)).path(namespace, name, subresource)

    def _wait_for_api_server(self) -> None:
        def ready() -> bool:
            self.etcd.check()
            self.api_server.check()
            try:
                self.run(self.client.request("GET", "/readyz"))
                # These are made a moment after the server says that it is ready.
                for name in ("default", "kube-system", "kube-public", "kube-node-lease"):
                    self.request("GET", f"/api/v1/namespaces/{name}")
                self.request("GET", "/api/v1/namespaces/default/services/kubernetes")
            except RequestError:
                return False
            return True

        wait_for(ready, "the API server to start", _START_SECONDS)

    def _start_loop(self, exits: ExitStack) -> None:
        self._loop = exits.enter_context(closing(asyncio.new_event_loop()))
        thread = threading.Thread(target=self._loop.run_forever, name="sandbox", daemon=True)
        thread.start()
        exits.callback(thread.join)
        exits.callback(self._loop.call_soon_threadsafe, self._loop.stop)

    async def _disconnect(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.client.__aexit__()
