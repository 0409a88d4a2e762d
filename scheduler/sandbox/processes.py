"""Child processes that cannot outlive their owner."""

import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from scheduler.sandbox.errors import SandboxError

# Waits for its input to close, which the kernel sees to however the owner ends. It then kills the
# children's process group and removes the folder. The second rm takes a dying child's last write.
_WATCHDOG = (
    """trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$2"; rm -rf "$1" || rm -rf "$1" """
)


def free_port() -> int:
    """A loopback port that nothing listens on, for a server that sets SO_REUSEADDR.

    A closed connection lingers on it, so the kernel gives it to nobody else while that starts.
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as probe,
        socket.create_connection(probe.getsockname()),
    ):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


class Process:
    """A running program. Its output and errors go to the file `log_path`."""

    def __init__(self, name: str, popen: subprocess.Popen[bytes], log_path: Path) -> None:
        self.name = name
        self.popen = popen
        self.pid = popen.pid
        self.log_path = log_path

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def check(self) -> None:
        """Raises with the program's last words if it has ended."""
        if (code := self.popen.poll()) is not None:
            last_line = self.log().strip().rpartition("\n")[2]
            raise SandboxError(f"{self.name} ended with status {code}: {last_line}")

    def pause(self) -> None:
        self.popen.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.popen.send_signal(signal.SIGCONT)

    def wait(self, timeout: float = 60) -> int:
        return self.popen.wait(timeout)

    def stop(self) -> int:
        """Asks the program to end, and returns its exit status."""
        self.popen.terminate()
        self.resume()
        return self.wait()

    def kill(self) -> None:
        self.popen.kill()
        self.wait()


class Workspace:
    """A private folder and the programs that run in it. Both end with this process."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="berth-"))
        self._processes: list[Process] = []
        self._group = _shell("read -r _")  # only founds the process group that children join
        self._watchdog = _shell(_WATCHDOG, self.folder, str(self._group.pid))

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        log_path = self.folder / f"{name}-{len(self._processes)}.log"
        with log_path.open("wb") as log:
            popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                process_group=self._group.pid,
            )
        self._processes.append(Process(name, popen, log_path))
        return self._processes[-1]

    def close(self) -> None:
        for process in reversed(self._processes):
            process.kill()
        self._watchdog.communicate()
        self._group.communicate()


def _shell(script: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
    """Starts it in a process group of its own, with an input that closes when this process ends."""
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "berth-sandbox", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
