"""Whatever the watches and the binds do, the model stays exact and the promises hold."""

import os

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from scheduler.cluster.lineups import measured
from scheduler.cluster.model import Cluster
from scheduler.framework.victims import priority
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.testing import MemoryCluster, make_node, make_pod, make_term
from tests.engine.plans import binds
from tests.engine.world import KINDS, REQUIRED, World

node_names = st.sampled_from(["n0", "n1", "n2", "n3"])
pod_names = st.sampled_from([f"p{n}" for n in range(9)])
apps = st.sampled_from([{"app": "a"}, {"app": "b"}])
zones = st.sampled_from(["x", "y", None])
keys = st.sampled_from([HOSTNAME, ZONE])
kinds = st.sampled_from(KINDS)
terms = st.builds(make_term, apps, keys)
nodes = st.builds(make_node, node_names, cpu=st.integers(1, 4), zone=zones)


@st.composite
def pods(draw):
    spec = draw(
        st.one_of(
            st.just({}),
            st.just({"nodeSelector": {ZONE: "x"}}),
            terms.map(lambda term: {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}),
            terms.map(lambda term: {"affinity": {"podAffinity": {REQUIRED: [term]}}}),
            terms.map(
                lambda term: {
                    "topologySpreadConstraints": [
                        term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                    ]
                }
            ),
        )
    )
    pod = make_pod(
        draw(pod_names),
        cpu=draw(st.integers(0, 3)),
        labels=draw(apps),
        node=draw(st.sampled_from([None, None, None, "n0", "n1"])),
        priority=draw(st.sampled_from([0, 0, 1, 2])),
        **spec,
    )
    if draw(st.integers(0, 4)) == 4:
        pod["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
    return pod


class Scheduling(RuleBasedStateMachine):
    @initialize(first=st.lists(nodes, min_size=1, max_size=3), early=st.lists(pods(), max_size=6))
    def start(self, first, early):
        self.world = World()
        for manifest in first + early:
            self.world.create(manifest)
        self.world.restart()
        self.world.run(0)

    @rule(manifest=nodes | pods(), seen=st.booleans())
    def create_or_replace(self, manifest, seen):
        self.world.create(manifest)
        if seen:
            self.catch_up(manifest["kind"])

    @rule(name=node_names | pod_names)
    def delete(self, name):
        self.world.delete("Node" if name.startswith("n") else "Pod", name)

    @rule(name=node_names, cordoned=st.booleans())
    def cordon(self, name, cordoned):
        self.world.edit("Node", name, "spec", unschedulable=cordoned)

    @rule(name=node_names, zone=st.sampled_from(["x", "y"]))
    def move_node(self, name, zone):
        self.world.edit("Node", name, "metadata", labels={HOSTNAME: name, ZONE: zone})

    @rule(name=pod_names, labels=apps)
    def relabel_pod(self, name, labels):
        self.world.edit("Pod", name, "metadata", labels=labels)

    @rule(name=pod_names)
    def terminate(self, name):
        self.world.edit("Pod", name, "metadata", deletionTimestamp="2030-01-01T00:00:00Z")

    @rule(kind=kinds, twice=st.booleans())
    def deliver_one(self, kind, twice):
        self.world.deliver(kind, twice)

    @rule(kind=kinds)
    def catch_up(self, kind):
        for _ in list(self.world.events[kind]):
            self.world.deliver(kind)
        self.world.run(0)

    @rule(kind=kinds)
    def break_or_relist(self, kind):
        self.world.relist(kind) if kind in self.world.broken else self.world.broken.add(kind)

    @rule(seconds=st.sampled_from([0, 1, 5]))
    def run(self, seconds):
        self.world.run(seconds)

    # A bind whose reply is lost is one that lands, or fails, many steps later.
    @precondition(lambda self: self.world.in_flight)
    @rule(index=st.integers(0, 9), lands=st.booleans())
    def finish_bind(self, index, lands):
        self.world.finish_bind(index, lands)

    @rule()
    def lose_and_regain_the_lease(self):
        self.world.berth.engine.start_over(self.world.berth.now)

    @rule()
    def nothing_that_fits_is_left_waiting(self):
        self.world.settle()
        everything = [each for kind in KINDS for each in self.world.truth[kind].values()]
        profile = {"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
        assert binds(MemoryCluster(*everything, profile=profile).run()) == {}

    def teardown(self):
        """One change at a time, so that no other event can make up for a missed wake-up."""
        if not hasattr(self, "world"):
            return
        self.nothing_that_fits_is_left_waiting()
        pods = self.world.truth["Pod"]
        while placed := [name for name, pod in pods.items() if "nodeName" in pod["spec"]]:
            self.delete(placed[0])
            self.nothing_that_fits_is_left_waiting()

    @invariant()
    def the_model_equals_one_built_from_nothing(self):
        world, live = self.world, self.world.berth.engine.cluster
        expected = {}
        for pod in world.shown["Pod"].values():
            uid = pod["metadata"]["uid"]
            if node := pod["spec"].get("nodeName") or world.may_have_landed.get(uid):
                expected[uid] = node, pod["metadata"]["labels"]
        assert {uid: (p.node_name, p.labels) for uid, p in live.pods.by_uid.items()} == expected
        assert live.nodes.rows.keys() == world.shown["Node"].keys()

        fresh = Cluster()
        for item in [*live.nodes.objects, *live.pods.by_uid.values()]:
            fresh.put(item)
        assert live.pods.priorities == fresh.pods.priorities
        for what in list(live.pods._counts):
            np.testing.assert_array_equal(live.pods.counts(what), fresh.pods.counts(what))
        for resource in ("cpu", "pods", "nominal memory"):
            assert list(live.pods.requested(resource)) == list(fresh.pods.requested(resource))
            assert list(live.nodes.allocatable(resource)) == list(fresh.nodes.allocatable(resource))
        lineup, places = live.pods.lineup(live.nodes.rows)
        assert list(lineup) == [pod for name in live.nodes.rows for pod in live.pods.on(name)]
        assert [list(live.nodes.rows)[each] for each in places] == [p.node_name for p in lineup]
        assert list(measured(lineup, priority)) == [pod.priority for pod in lineup]
        for key in (HOSTNAME, ZONE):
            labels = live.nodes.label(key).decoded(lambda value: value, object)
            assert list(labels) == [node.labels.get(key) for node in live.nodes.objects]


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(
    max_examples=int(os.environ.get("BERTH_EXAMPLES", 200)),
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
