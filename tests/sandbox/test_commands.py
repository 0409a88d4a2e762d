"""`berth demo` and `berth sandbox`, as a user runs them."""

import re
import signal
import subprocess
import sys
from itertools import takewhile

import pytest
from click.testing import CliRunner

from scheduler.cli import main
from tests.examples.pages import ROOT

BERTH = [sys.executable, "-m", "scheduler"]
CHEAPEST = ROOT / "examples/plugins/cheapest.py"


def test_the_demo_shows_where_pods_went_and_why_one_is_pending():
    shown = subprocess.run([*BERTH, "demo"], capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    assert "\x1b" not in shown.stdout
    rows = [line for line in shown.stdout.splitlines() if re.match(r" +zone-. +node-", line)]
    assert len(rows) == 6
    assert "".join(rows).count("*") == 15
    assert "0/6 nodes are available: 6 Insufficient cpu." in " ".join(shown.stdout.split())


def test_the_sandbox_runs_the_commands_it_suggests_and_ends_on_ctrl_c(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\n"
        "kind: KubeSchedulerConfiguration\n"
        "profiles: [{schedulerName: first}, {schedulerName: second}]\n"
    )
    with subprocess.Popen(
        [*BERTH, "sandbox", "--nodes=2", f"--config={config}", f"--plugins={CHEAPEST}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as sandbox:
        try:
            lines = takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout)
            assert next(lines).startswith("Warning: the plugin Cheapest is loaded but not enabled")
            script = "".join(line for line in lines if line.startswith("  "))
            assert script.startswith("  export KUBECONFIG=")
            script += """
                kubectl run plain --image=nginx
                kubectl run other --image=nginx --overrides='{"spec":{"schedulerName":"second"}}'
                kubectl wait --for=condition=Ready --timeout=60s pod/web pod/plain pod/other
            """
            subprocess.run(["sh", "-ec", script], check=True)
        finally:
            sandbox.send_signal(signal.SIGINT)
    assert sandbox.returncode == 0


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"BERTH_KUBERNETES_VERSION": "1.7"}, "the sandbox has no Kubernetes '1.7': choose one of"),
        ({"XDG_CACHE_HOME": "/dev/null"}, "cannot install kubernetes-1."),
        ({}, "the sandbox needs an extra: in Berth's checkout, run pip install '.[sandbox]'"),
    ],
    ids=["unknown version", "no place to install", "no extra"],
)
def test_a_failed_install_is_one_line(env, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    result = CliRunner().invoke(main, ["demo"], env={"XDG_CACHE_HOME": str(tmp_path)} | env)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: {message}")
    assert result.stderr.count("\n") == 1
