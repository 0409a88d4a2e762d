"""Files as tools write them and as people save them."""

import json
from pathlib import Path

import pytest
import yaml

from scheduler.analysis import files as reading
from scheduler.testing import make_node, make_pod
from tests.allocation import traced_peak
from tests.analysis.asking import REQUIRED, answer, berth, make, summaries, where, workload

OBJECTS = [make_node("a"), make_pod("p", cpu=1)]
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
_BARE = [
    {key: value for key, value in o.items() if key not in ("apiVersion", "kind")} for o in OBJECTS
]

HELM = """---
# Source: app/templates/empty.yaml
---
apiVersion: v1
kind: Secret
metadata: {name: s}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: not-the-usual-job}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
spec:
  replicas:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      affinity:
        nodeAffinity:
      nodeSelector:
      tolerations:
      containers:
        - name: web
          resources:
            limits: {cpu: 0.5}
            requests:
---
apiVersion: v1
kind: Pod
metadata: {name: web-test, annotations: {"helm.sh/hook": test}}
spec: {containers: [{name: test}]}
"""


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(LIST).encode(),
        json.dumps(LIST, indent=4).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(LIST).encode("utf-16"),
        yaml.safe_dump(LIST).encode(),
        yaml.safe_dump_all(OBJECTS).encode("utf-16"),
        "\n".join(json.dumps(each, indent=2) for each in OBJECTS).encode(),
        "".join(
            json.dumps({"apiVersion": "v1", "kind": f"{each['kind']}List", "items": [bare]})
            for each, bare in zip(OBJECTS, _BARE, strict=True)
        ).encode(),
        b"{apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {cpu: 1, pods: 1}}}"
        b"\n---\n{apiVersion: v1, kind: Pod, metadata: {name: p, labels: null}}",
    ],
    ids=["json", "notepad", "powershell", "yaml", "documents", "jq", "raw lists", "by hand"],
)
def test_a_cluster_opens_in_any_form(tmp_path, content):
    (tmp_path / "cluster").write_bytes(content)

    assert where(answer("simulate", "--cluster", tmp_path / "cluster")) == {"p": "a"}


def test_helm_output_is_taken_as_it_comes(files):
    arguments = ["--cluster", files.write(make_node("a")), "-n", "shop", "-o", "json"]
    found = json.loads(berth("simulate", "-f", "-", *arguments, stdin=HELM).stdout)

    assert [each["workload"] for each in found["placed"]] == ["Deployment shop/web"]
    assert found["utilisation"][0]["after"] == 500
    assert found["skipped"] == {"Secret": 1, "Job": 1, "Helm test or delete hook": 1}


def test_a_folder_is_read_to_any_depth_but_for_hidden_and_other_files(files, tmp_path):
    for name in ("app/a.yaml", "app/sub/b.JSON", "app/.git/c.yaml", "app/d.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(make_pod(Path(name).stem)))
    found = answer("simulate", "--cluster", files.write(make_node("a")), "-f", tmp_path / "app")

    assert list(where(found)) == ["a", "b"]


_BAD_TERM = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "in"}]}]}


def _web(**pod):
    return workload("Deployment", "web", 1, **pod)


@pytest.mark.parametrize(
    ("manifest", "fault"),
    [
        (
            _web(memory="1GB"),
            "(Deployment web): spec.template.spec.containers[0].resources.requests.memory: "
            "expected a quantity",
        ),
        (_web(cpu=-1), "requests.cpu: expected a quantity"),
        (workload("Deployment", "web", "3"), "spec.replicas: expected a whole number, got text"),
        (workload("Deployment", "web", 10**9), "spec.replicas: expected a whole number <= 200000"),
        (_web(nodeSelector={"gpu": True}), "spec.template.spec.nodeSelector[...]: expected text"),
        (_web(nodeselector={}), "spec.nodeselector: unknown field; did you mean nodeSelector?"),
        (_web(containers=[{"resources": {"request": {}}}]), "did you mean requests?"),
        (_web(containers=[{"resources": {"limits": 5}}]), "resources.limits: expected a mapping"),
        (_web(containers=[]), "spec.template.spec.containers: expected a list of length >= 1"),
        (_web(topologySpreadConstraints=[{}]), "topologySpreadConstraints[0]: needs a topologyKey"),
        (make("apps/v1", "Deployment", "web"), "spec.template: missing the required field"),
        (make("v1", "Service", ""), "metadata.name: is missing"),
        (_web() | {"kind": "deployment"}, "are not like apps/v1 and Deployment"),
        (_web() | {"apiVersion": "extensions/v1beta1"}, "expected apiVersion apps/v1"),
        (_web(affinity={"nodeAffinity": {REQUIRED: _BAD_TERM}}), "an operator must be one of In,"),
        (make_pod("Web"), "metadata.name: may hold only a-z"),
        ({"kind": "Pod"}, "apiVersion is missing"),
        (["a list"], "expected a mapping with apiVersion and kind"),
    ],
)
def test_a_malformed_manifest_is_named_with_its_document_and_field(files, manifest, fault):
    path = files.write(make_pod("fine"), manifest)
    result = berth("simulate", "--cluster", files.write(make_node("a")), "-f", path)

    assert result.exit_code == 2
    assert result.stderr.startswith(f"Error: {path}, document 2")
    assert fault in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("item", "fault"),
    [
        (make_node("x", cpu="four"), "(Node x): status.capacity.cpu: expected a quantity"),
        (make_pod("x", cpu="1 core", node="a"), "(Pod x): spec.containers[0].resources.requests"),
        (make_pod("x", priority="high"), "(Pod x): spec.priority: expected a whole number"),
    ],
)
def test_a_malformed_item_of_a_cluster_is_named(tmp_path, item, fault):
    (tmp_path / "c.json").write_text(json.dumps(LIST | {"items": [*OBJECTS, item]}))
    result = berth("simulate", "--cluster", tmp_path / "c.json")

    assert result.exit_code == 2
    assert f"c.json, items[2] {fault}" in result.stderr


_POD_START = b'{"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "a"}, '


@pytest.mark.parametrize(
    "content",
    [
        b"[" * 100_000,
        _POD_START + b'"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        _POD_START + b'"spec": {"x": ' + b"[" * 5000 + b"]" * 5000 + b"}}",
    ],
    ids=["unclosed", "in a field that is skipped", "in a spec"],
)
def test_deep_nesting_is_refused(tmp_path, content):
    (tmp_path / "deep").write_bytes(content)
    result = berth("simulate", "--cluster", tmp_path / "deep")

    assert (result.exit_code, "nested" in result.stderr) == (2, True)


def test_a_pipe_whose_source_failed_does_not_pass_the_gate(files):
    result = berth("simulate", "--cluster", files.write(*OBJECTS), "-f", "-", stdin="")

    assert (result.exit_code, result.stderr) == (2, "Error: standard input: it is empty\n")


def test_a_file_that_is_too_large_or_missing_is_refused(files, monkeypatch):
    assert "cannot read nowhere" in berth("simulate", "--cluster", "nowhere").stderr
    monkeypatch.setattr(reading, "MAX_JSON_BYTES", 10)
    assert "larger than" in berth("simulate", "--cluster", files.write(*OBJECTS)).stderr
    assert "larger than" in berth("simulate", "--cluster", "-", stdin=json.dumps(LIST)).stderr


def test_a_small_file_takes_little_memory(files):
    with traced_peak() as peak:
        documents = list(reading.read_files([str(files.write(*OBJECTS))]))
        assert peak() < 2**25
    assert len(documents) == 2


def test_a_long_pipe_is_read_whole():
    padded = " " * 3 * 2**20 + json.dumps(LIST)

    assert "The pod fits" in berth("simulate", "--cluster", "-", stdin=padded).stdout


def test_the_snapshot_of_the_first_release_still_opens():
    """Never edit that file. If the format grows, add another beside it."""
    cluster = ["--cluster", Path(__file__).with_name("snapshot-0.1.json")]
    found = answer("explain", "pod", "large", *cluster)

    assert found["policy"] == "the installed Berth (ConfigMap default/berth)"
    assert summaries(found) == ["lower the CPU request from 6 to 3.9"]
    drain = answer("simulate", "--drain", "node-1", *cluster)
    assert [each["pod"] for each in drain["drain"]["blocked"]] == ["default/db-0"]


def test_a_chart_that_was_not_rendered_is_told_apart(files, tmp_path):
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: shop\n")
    result = berth("simulate", "--cluster", files.write(make_node("a")), "-f", tmp_path)

    assert (result.exit_code, "helm template" in result.stderr) == (2, True)
