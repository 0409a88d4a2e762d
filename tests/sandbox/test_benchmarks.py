"""The benchmarks run, at a size too small to say anything about speed."""

import json

import pytest
from click.testing import CliRunner

from benchmarks import engine, trial
from benchmarks.__main__ import main
from benchmarks.workloads import WORKLOADS, Size
from scheduler.sandbox import SandboxError


def test_every_runner_drains_the_backlog_and_is_reported(tmp_path):
    output = tmp_path / "runs.jsonl"
    size = ["--nodes=12", "--pods=60", "--placed=20"]
    result = CliRunner().invoke(main, ["--workload=unique", *size, f"--json={output}"])
    assert result.exit_code == 0, result.output
    runs = [json.loads(line) for line in output.read_text().splitlines()]
    assert [(run["runner"], run["pods"]) for run in runs] == [(each, 60) for each in trial.RUNNERS]
    assert all(run["pods_per_second"] > 0 and run["peak_memory_mib"] > 0 for run in runs)
    assert all(runner in result.stdout for runner in trial.RUNNERS)


def test_a_runner_that_ignores_the_rules_gets_no_figures(tmp_path, monkeypatch):
    monkeypatch.setitem(trial.RUNNERS, "careless", trial.RUNNERS["writer"])
    with pytest.raises(SandboxError, match="not beside the pods it needs"):
        trial.Trial("affinity", Size(6, 6, 0), tmp_path, tmp_path).run("careless")


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_engine_places_each_backlog(workload):
    assert engine.drain(engine.loaded(workload, Size(nodes=30, pods=50, placed=100))) == 50
