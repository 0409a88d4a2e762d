"""Short-lived pods with ever-new labels and selectors must leave Berth's memory flat."""

import sys
import time
from statistics import median

import click
import psutil

from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.sandbox import Sandbox, manifests
from scheduler.sandbox.api import concurrently

_BATCH = 500
_JOB_SIZE = 5
_WARM_UP = 0.1  # of the run
_TOLERANCE = 0.1


def _pod(number):
    job = f"job-{number // _JOB_SIZE}"
    rules = [
        manifests.spread(job),
        manifests.apart_from(job),
        manifests.beside(job, ZONE, weight=10) | {"tolerations": [{"key": job}]},
        manifests.spread(job, HOSTNAME, "ScheduleAnyway"),
    ][number // _JOB_SIZE % 4]
    if number % 100 == 99:  # it stays pending until it is deleted
        rules = {"nodeSelector": {f"example.com/{job}": "yes"}}
    labels = {"app": job, f"example.com/{job}": str(number)}
    pod = manifests.pod(f"pod-{number}", memory=f"{10**6 + number}", labels=labels, **rules)
    pod["spec"]["containers"][0]["image"] = f"example.com/{job}"
    return pod


def _live_and_die(sandbox, numbers):
    def delete(number):
        path = f"/api/v1/namespaces/default/pods/pod-{number}"
        return sandbox.client.request("DELETE", path, {"gracePeriodSeconds": 0})

    def all_answered():
        sandbox.check()
        time.sleep(0.3)  # each look costs the API server a pass over all pods
        pending = sandbox.list("Pod", fields="spec.nodeName=")
        return all(
            "nodeSelector" in pod["spec"] and "conditions" in pod["status"] for pod in pending
        )

    sandbox.create_many(map(_pod, numbers))
    sandbox.wait_for(all_answered, "the pods to be bound or refused", 300)
    sandbox.run(concurrently(delete, numbers))


def _own_memory(process):
    """Without the pages of program files, which the kernel drops at will: that can hide a leak."""
    usage = process.memory_info()
    return usage.rss - getattr(usage, "shared", 0)


@click.command(context_settings={"show_default": True})
@click.option("--pods", type=click.IntRange(10 * _BATCH), default=200_000)
def main(pods):
    """Exits with 1 if memory grew by more than a tenth after the warm-up."""
    sizes = []
    with Sandbox(api_server_flags=["--event-ttl=1m", "--etcd-compaction-interval=1m"]) as sandbox:
        sandbox.create_many(manifests.zoned_nodes(100))
        berth = psutil.Process(sandbox.start_berth("--leader-elect=false").pid)
        for start in range(0, pods, _BATCH):
            _live_and_die(sandbox, range(start, start + _BATCH))
            sizes.append(_own_memory(berth) / 2**20)
            if len(sizes) % 10 == 0:
                click.echo(f"{start + _BATCH:8} pods {sizes[-1]:7.1f} MiB")
    warm = sizes[int(len(sizes) * _WARM_UP) :]
    first, most = median(warm[:5]), max(warm)
    click.echo(
        f"{first:.1f} MiB after the warm-up, then at most {most:.1f}: {most / first - 1:+.1%}"
    )
    sys.exit(most > first * (1 + _TOLERANCE))


if __name__ == "__main__":
    main()
