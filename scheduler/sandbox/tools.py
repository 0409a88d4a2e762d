"""Real Kubernetes programs from conda-forge, installed once into a per-user cache."""

import asyncio
import fcntl
import os
from pathlib import Path

from scheduler.sandbox.errors import SandboxError

KUBERNETES_VERSIONS = ("1.30", "1.31", "1.32", "1.33", "1.34")


def kubernetes(version: str | None = None) -> Path:
    """The folder with etcd, kubectl, kube-apiserver, kube-controller-manager and kube-scheduler."""
    version = version or os.environ.get("BERTH_KUBERNETES_VERSION") or KUBERNETES_VERSIONS[-1]
    if version not in KUBERNETES_VERSIONS:
        choices = ", ".join(KUBERNETES_VERSIONS)
        raise SandboxError(f"the sandbox has no Kubernetes {version!r}: choose one of {choices}")
    packages = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]
    return _install(f"kubernetes-{version}", packages)


def helm(major: int = 4) -> Path:
    """The path of helm 3 or helm 4."""
    return _install(f"helm-{major}", [f"kubernetes-helm {major}.*"]) / "helm"


def prometheus() -> Path:
    """The folder with prometheus."""
    return _install("prometheus", ["prometheus"])


def _install(name: str, packages: list[str]) -> Path:
    """Returns the packages' bin folder. Only the first call needs the network."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "berth"
    prefix = cache / name
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / "install.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():  # Another process may have got here first.
                    asyncio.run(_download(packages, prefix))
                    complete.touch()
        except ModuleNotFoundError as error:
            advice = "in Berth's checkout, run pip install '.[sandbox]'"
            raise SandboxError(f"the sandbox needs an extra: {advice}") from error
        except Exception as error:  # rattler's errors share no other base class.
            cause = " ".join(str(error).split())
            raise SandboxError(f"cannot install {name} from conda-forge: {cause}") from error
    return prefix / "bin"


async def _download(packages: list[str], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
