"""Nodes, pods and volumes of the size that they have in real clusters."""

from typing import Any

from scheduler.objects.nodes import ZONE
from scheduler.sandbox import manifests
from scheduler.sandbox.manifests import ZONES
from scheduler.testing.builders import Manifest

RACK = "example.com/rack"
RACKS = 50
DRIVER = "disk.csi.example.com"


def node_name(index: int) -> str:
    return f"node-{index:05}"


def node(index: int) -> Manifest:
    labels = {
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "standard-32",
        "topology.kubernetes.io/region": "region-1",
        "example.com/pool": f"pool-{index % 4}",
        RACK: f"rack-{index % RACKS}",
    }
    zone = ZONES[index % len(ZONES)]
    manifest = manifests.node(node_name(index), cpu="32", memory="128Gi", zone=zone, labels=labels)
    manifest["status"]["images"] = images(index, 10)
    return manifest


def images(node_index: int, count: int) -> list[Manifest]:
    apps = (f"app-{(node_index + 300 // count * i) % 300}" for i in range(count))
    return [{"names": [_image(app)], "sizeBytes": 200_000_000} for app in apps]


def pod(name: str, app: str, **options: Any) -> Manifest:
    """The API server adds managedFields, which about doubles it. Keywords go to `manifests.pod`."""
    labels = {"app": app, "app.kubernetes.io/part-of": "shop", "pod-template-hash": "7d4b9c6f58"}
    manifest = manifests.pod(name, labels=labels, **options)
    manifest["metadata"]["annotations"] = {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": "8080",
        "checksum/config": "9f86d081884c7d65" * 4,
    }
    manifest["spec"]["serviceAccountName"] = "default"
    manifest["spec"]["volumes"] = [
        {"name": "config", "configMap": {"name": app}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
    ]
    manifest["spec"]["containers"][0] |= {
        "image": _image(app),
        "args": ["serve", "--config=/etc/app/config.yaml"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": f"SETTING_{i}", "value": f"value-of-setting-{i}"} for i in range(12)],
        "livenessProbe": {"httpGet": {"path": "/livez", "port": "http"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "securityContext": {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/app"},
            {"name": "token", "mountPath": "/var/run/secrets/app", "readOnly": True},
        ],
    }
    return manifest


def pod_with_claim(name: str, claim: str) -> Manifest:
    manifest = pod(name, "database")
    source = {"name": "data", "persistentVolumeClaim": {"claimName": claim}}
    manifest["spec"]["volumes"].append(source)
    return manifest


def running(manifest: Manifest, node_index: int) -> Manifest:
    """The pod as it is once it runs on that node."""
    since = "2025-01-01T00:00:00Z"
    container = manifest["spec"]["containers"][0]
    status = {
        "phase": "Running",
        "startTime": since,
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": since}
            for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "containerID": f"containerd://{'5e884898da280471' * 4}",
                "ready": True,
                "state": {"running": {"startedAt": since}},
            }
        ],
    }
    spec = manifest["spec"] | {"nodeName": node_name(node_index)}
    return manifest | {"spec": spec, "status": status}


def csi_node(index: int) -> Manifest:
    driver = {"name": DRIVER, "nodeID": node_name(index), "allocatable": {"count": 100}}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": node_name(index)},
        "spec": {"drivers": [driver]},
    }


def bound_claim(name: str, domain: str, topology: str = ZONE) -> list[Manifest]:
    """A claim, and the disk in that zone, or other domain, to which it is bound."""
    size, modes = {"storage": "10Gi"}, ["ReadWriteOnce"]
    reach = {"matchExpressions": [{"key": topology, "operator": "In", "values": [domain]}]}
    volume = {
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "accessModes": modes,
            "capacity": size,
            "claimRef": {"namespace": "default", "name": name},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [reach]}},
        },
    }
    claim = {
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name,
            "namespace": "default",
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        },
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
    }
    return [{"apiVersion": "v1", "status": {"phase": "Bound"}, **each} for each in (volume, claim)]


def _image(app: str) -> str:
    return f"registry.example.com/shop/{app}:1.4.2"
