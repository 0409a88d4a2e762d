"""The benchmarks run, at a size too small to say anything about speed."""

import asyncio
import json
import time
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from benchmarks import engine, features, objects, report, trial, workloads
from benchmarks.__main__ import main
from benchmarks.conditions import delaying_proxy, start_changes
from benchmarks.copies import store_running
from benchmarks.results import Run
from benchmarks.untuned import SCENARIOS, Scenario
from benchmarks.workloads import Size
from scheduler.sandbox import SandboxError
from scheduler.sandbox.api import Api
from scheduler.sandbox.manifests import apart_from, namespace


def test_every_runner_drains_the_backlog_and_is_reported(tmp_path):
    output = tmp_path / "runs.jsonl"
    output.write_text("{}\n")
    size = ["--nodes=12", "--pods=60", "--placed=20"]
    result = CliRunner().invoke(main, ["--workload=distant", *size, f"--json={output}"])
    assert result.exit_code == 0, result.output
    earlier, *runs = map(json.loads, output.read_text().splitlines())
    assert earlier == {}
    assert [(run["runner"], run["pods"]) for run in runs] == [(each, 60) for each in trial.RUNNERS]
    assert all(run["pods_per_second"] > 0 and run["peak_memory_mib"] > 0 for run in runs)
    assert all(runner in result.stdout for runner in trial.RUNNERS)


def test_a_runner_that_ignores_the_rules_gets_no_figures(tmp_path, monkeypatch):
    """The first pod goes where one that was there before must stay alone."""

    def crowded(size):
        yield from workloads.cluster("plain", size)
        yield objects.running(objects.pod("loner", "loner", **apart_from("web")), 0)

    monkeypatch.setitem(SCENARIOS, "crowded", Scenario(crowded))
    monkeypatch.setitem(trial.RUNNERS, "careless", trial.RUNNERS["writer"])
    with pytest.raises(SandboxError, match="default/loner must keep away from default/pod-0"):
        trial.Trial("crowded", Size(6, 6, 0), tmp_path, tmp_path).run("careless")


def test_a_stored_cluster_serves_the_workloads_with_the_same_objects(tmp_path, monkeypatch):
    monkeypatch.setattr(trial.Trial, "_create", lambda self: self._snapshot.mkdir())
    store = tmp_path / "store"
    store.mkdir()
    for workload, pods, stored in [("mixed", 5, 1), ("distant", 5, 1), ("mixed", 6, 2)]:
        trial.Trial(workload, Size(3, pods, 0), tmp_path, store)
        assert len(list(store.iterdir())) == stored


def comparable(pod):
    for field in ("uid", "resourceVersion", "creationTimestamp"):
        del pod["metadata"][field]
    for manager in pod["metadata"]["managedFields"]:
        del manager["time"]
    return pod


@pytest.mark.parametrize("unique", [False, True])
def test_copied_pods_are_what_the_api_server_would_have_stored(sandbox, unique):
    sandbox.create_many(each for each in workloads.prerequisites() if each["kind"] == "Namespace")
    pods = [workloads.placed_pod(i + j, 50, unique) for i in (0, 300, 90_000) for j in range(20)]
    sandbox.run(store_running(sandbox, pods))
    copied = sandbox.list("Pod")
    assert len({pod["metadata"]["uid"] for pod in copied}) == len(pods)
    for pod in copied:
        sandbox.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    sandbox.create_many(pods)
    assert list(map(comparable, copied)) == list(map(comparable, sandbox.list("Pod")))


def test_changes_reach_the_cluster(sandbox):
    size = Size(3, 0, 0)
    sandbox.create(namespace("team-0"))
    sandbox.create(workloads.placed_pod(0, size.nodes))
    changes = [next(SCENARIOS[name].changes(size)) for name in ("joining-nodes", "status-updates")]
    changing = sandbox.run(start_changes(Api(sandbox.client), changes, rate=100))
    sandbox.wait_for(changing.done)
    assert sandbox.exists("Node", "node-00003")
    (container,) = sandbox.get("Pod", "placed-0", "team-0")["status"]["containerStatuses"]
    assert container["restartCount"] == 1


def test_the_proxy_delays_bytes_and_keeps_their_order():
    sent = b"".join(b"%d " % i for i in range(500_000))

    async def echo(reader, writer):
        writer.write(await reader.readexactly(len(sent)))
        writer.close()

    async def round_trip():
        async with (
            await asyncio.start_server(echo, "127.0.0.1", 0) as server,
            await delaying_proxy(server.sockets[0].getsockname()[1], 0.3) as proxy,
        ):
            reader, writer = await asyncio.open_connection(*proxy.sockets[0].getsockname())
            started = time.monotonic()
            writer.write(sent)
            assert await reader.read() == sent
            assert time.monotonic() - started >= 0.3
            writer.close()

    asyncio.run(round_trip())


@pytest.mark.parametrize("workload", engine.OFFLINE)
def test_the_engine_places_each_backlog(workload):
    size = Size(nodes=30, pods=50, placed=100)
    loaded = engine.loaded(workload, size)
    assert engine.drain(loaded, engine.changes_during(SCENARIOS[workload], size)) == 50
    assert len(loaded.cluster.nodes.rows) == (31 if workload == "joining-nodes" else 30)


def test_each_feature_gets_through_a_backlog():
    result = CliRunner().invoke(features.main, ["budgets", "--nodes=6", "--pods=8"])
    assert result.exit_code == 0, result.output
    name, *figures = result.stdout.splitlines()[1].split()
    assert (name, len(figures)) == ("budgets", 5)


def run(workload, runner, rate, nodes=5000):
    figures = trial.Figures(rate, 3000 / rate, 1000 / rate, 1, 1, 100)
    return Run(workload, runner, Size(nodes, 3000, 0), figures).to_json()


def test_the_report_gives_medians_and_their_geometric_mean(tmp_path):
    lines = [run("plain", runner, 100, nodes=100) for runner in (trial.PEER, "berth")]
    lines += [
        run("mixed", trial.PEER, 100),
        run("mixed", "berth", 800),
        "",
        run("claims", "berth", 1),
    ]
    lines += [run("plain", "berth", rate) for rate in (100, 200, 900)]
    lines += [run("plain", trial.PEER, 100), run("plain", "writer", 250)]
    (tmp_path / "runs").write_text("\r\n".join(lines), encoding="utf-8-sig")
    result = CliRunner().invoke(report.main, [f"{tmp_path}/runs", f"--svg={tmp_path}/chart.svg"])
    title, _, _, _, plain, mixed, mean, _, smaller, *_ = result.stdout.splitlines()
    assert (title, smaller) == ("### 5,000 nodes", "### 100 nodes")
    assert plain.startswith(
        "| `plain` | 3,000 | 100 | 200 | 250 | 2.0x | 80% | 10.0 | 5.00 | 50% |"
    )
    assert mixed.startswith("| `mixed` | 3,000 | 100 | 800 |  | 8.0x |  |")
    assert mean.replace("|", "").split() == ["Geometric", "mean", "4.0x", "25%"]
    assert "claims at 5,000 nodes is left out" in result.stderr
    bars = ElementTree.parse(tmp_path / "chart.svg").findall("{*}rect")[2:6]
    assert [float(bar.get("width")) for bar in bars] == pytest.approx(
        [31.25, 62.5, 31.25, 250], 0.01
    )


@pytest.mark.parametrize("line", ["pods/s", "[]", "{}", run("new", "berth", 1)])
def test_the_report_names_a_bad_line(tmp_path, line):
    (tmp_path / "runs").write_text(f"{run('plain', 'berth', 1)}\n{line}\n")
    result = CliRunner().invoke(report.main, [f"{tmp_path}/runs"])
    assert result.exit_code == 1
    assert "runs:2" in result.stderr
