"""What a user would look at to see how a pod is doing."""

import json


def condition(sandbox, pod, kind="PodScheduled"):
    conditions = sandbox.get("Pod", pod)["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), None)


def refusal(sandbox, pod):
    """Waits for the pod to be refused. Returns the reason and the message."""
    found = sandbox.wait_for(lambda: condition(sandbox, pod), f"{pod} to be refused")
    assert found["status"] == "False"
    return found["reason"], found["message"]


def events(sandbox, pod, reason):
    uid = sandbox.get("Pod", pod)["metadata"]["uid"]
    listed = sandbox.list("events.k8s.io/v1/Event", "default", fields=f"regarding.uid={uid}")
    return [each for each in listed if each["reason"] == reason]


def story(berth, pod):
    """The lines of Berth's log that are about the pod."""
    *whole, _being_written = berth.log().split("\n")
    lines = map(json.loads, whole)
    return [line for line in lines if line.get("pod") == f"default/{pod}"]
