"""What users do during `make chaos`. It asks for a little more than the nodes can give."""

from collections import defaultdict, deque
from itertools import count

from scheduler.objects.nodes import ZONE
from scheduler.sandbox import manifests
from scheduler.sandbox.api import ignoring
from scheduler.sandbox.kubelet import RUN_SECONDS
from scheduler.sandbox.manifests import ZONES
from tests.endurance.history import GANG, GANG_SIZE

_NODES = 12
_PRIORITIES = {"low": -10, "high": 100}
_STARTING = [{"key": "example.com/starting", "effect": "NoSchedule"}]
# Each Deployment's largest size, and its pods.
_DEPLOYMENTS = {
    "web": (60, {"cpu": "250m", **manifests.spread("web")}),
    "filler": (80, {"cpu": "300m", "priorityClassName": "low"}),
    "cache": (16, {"cpu": "500m", "memory": "6Gi", **manifests.apart_from("cache")}),
    "quorum": (4, {"cpu": "200m", **manifests.apart_from("quorum", ZONE)}),
    "zonal": (24, {"cpu": "400m", "nodeSelector": {ZONE: ZONES[0]}}),
    "urgent": (10, {"cpu": "1500m", "priorityClassName": "high"}),
}


class Workload:
    def __init__(self, sandbox, rng):
        self._sandbox, self._rng, self._serial = sandbox, rng, count()
        self._kept = defaultdict(deque)
        # Each step and its weight. A new kind of work is one more method here.
        self._steps = {self.scale: 8, self.job: 4, self.volume: 2, self.gang: 1, self.node: 1}

    def set_up(self):
        create = self._sandbox.create
        for name, value in _PRIORITIES.items():
            create(_object("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
        waits = {"provisioner": "kubernetes.io/no-provisioner"}
        waits["volumeBindingMode"] = "WaitForFirstConsumer"
        create(_object("storage.k8s.io/v1", "StorageClass", "local", **waits))
        for _ in range(_NODES):
            self.node()
        for name, (most, options) in _DEPLOYMENTS.items():
            create(manifests.deployment(name, most // 2, **options))

    def step(self):
        self._rng.choices(list(self._steps), list(self._steps.values()))[0]()

    def burst(self):
        """Frees much room and asks for it again, so that a fault meets binds under way."""
        name = self._new("burst", keep=1)
        pods = (manifests.pod(f"{name}-{i}", cpu="200m", labels={"name": name}) for i in range(60))
        self._sandbox.create_many(pods)

    def scale(self):
        name = self._rng.choice(list(_DEPLOYMENTS))
        replicas = self._rng.randint(0, _DEPLOYMENTS[name][0])
        self._sandbox.patch("Deployment", name, {"spec": {"replicas": replicas}})

    def job(self):
        name, size = self._new("job", "Job", keep=6), self._rng.randint(1, 6)
        pod = manifests.pod(name, cpu="400m", restartPolicy="Never")
        metadata = {"labels": {"name": name}, "annotations": {RUN_SECONDS: "2"}}
        template = {"metadata": metadata, "spec": pod["spec"]}
        spec = {"parallelism": size, "completions": 2 * size, "template": template}
        self._sandbox.create(_object("batch/v1", "Job", name, spec=spec))

    def volume(self):
        self._pod_with_volume([self._rng.choice(ZONES)], cpu="300m")

    def probe(self):
        """The name of a new pod that fits anywhere, and needs the volume controller too."""
        return self._pod_with_volume(ZONES, cpu="0", memory="0")

    def _pod_with_volume(self, zones, **size):
        name = self._new("volume", "Pod", "PersistentVolumeClaim", "PersistentVolume", keep=8)
        zone = {"key": ZONE, "operator": "In", "values": zones}
        shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
        disk = {
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/mnt/disk"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        }
        claim = {
            "resources": {"requests": {"storage": "1Gi"}},
            "selector": {"matchLabels": {"name": name}},
        }
        mount = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
        self._sandbox.create(_object("v1", "PersistentVolume", name, spec=shared | disk))
        self._sandbox.create(_object("v1", "PersistentVolumeClaim", name, spec=shared | claim))
        self._sandbox.create(manifests.pod(name, volumes=[mount], **size))
        return name

    def gang(self):
        name, size = self._new("gang", keep=2), self._rng.randint(2, 6)
        labels = {GANG: name, "name": name}
        members = [manifests.pod(f"{name}-{i}", cpu="1", labels=labels) for i in range(size)]
        for member in members:
            member["metadata"]["annotations"] = {GANG_SIZE: str(size)}
        self._sandbox.create_many(members)

    def withdraw_waiting_gangs(self):
        """Room may be kept for one, which no record would show. A partly bound one stays."""
        for name in self._kept["gang"]:
            if not self._sandbox.list("Pod", labels=f"name={name}", fields="spec.nodeName!="):
                delete_pods(self._sandbox, f"name={name}")

    def node(self):
        """One joins, tainted at first, and the oldest goes without warning."""
        name = self._new("node", "Node", keep=_NODES)
        self._sandbox.create(manifests.node(name, zone=self._rng.choice(ZONES), taints=_STARTING))
        self._sandbox.patch("Node", name, {"spec": {"taints": None}})

    def _new(self, family, *kinds, keep):
        """A new name. The family's oldest objects go, to make way."""
        kept = self._kept[family]
        while len(kept) >= keep:
            delete_pods(self._sandbox, f"name={kept[0]}")
            for kind in kinds:
                with ignoring(404):
                    self._sandbox.delete(kind, kept[0])
            kept.popleft()
        kept.append(f"{family}-{next(self._serial)}")
        return kept[-1]


def delete_pods(sandbox, labels):
    path, options = "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0}
    sandbox.run(sandbox.client.request("DELETE", path, options, query={"labelSelector": labels}))


def _object(api_version, kind, name, **fields):
    metadata = {"name": name, "labels": {"name": name}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
