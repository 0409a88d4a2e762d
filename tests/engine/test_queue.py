from scheduler.engine.plans import Drop
from scheduler.framework.statuses import PluginError
from scheduler.testing import MemoryCluster, make_node, make_pod
from tests.engine.plans import binds, reports


def test_higher_priority_first_then_in_order_of_arrival():
    pods = [make_pod("first"), make_pod("second"), make_pod("urgent", priority=1)]
    assert list(binds(MemoryCluster(make_node("n"), *pods).run())) == ["urgent", "first", "second"]


def test_a_seed_fixes_the_tie_break():
    def placements(seed):
        nodes, pods = (make_node(f"n{n}") for n in range(20)), (make_pod(f"p{n}") for n in range(9))
        return binds(MemoryCluster(*nodes, *pods, seed=seed).run())

    assert placements(1) == placements(1) != placements(2)


def test_backoff_doubles_up_to_its_limit():
    cluster = MemoryCluster(make_node("n"), make_pod("p"))
    (plan,), waits = cluster.run(), []
    for _ in range(6):
        failed_at = cluster.now
        cluster.engine.bind_failed(plan, PluginError("denied"), failed_at)
        while not (plans := cluster.run(1)):
            pass
        (plan,) = plans
        waits.append(cluster.now - failed_at)
    assert waits == [1, 2, 4, 8, 10, 10]


def test_freed_room_goes_to_a_waiting_pod_before_a_new_one():
    old = make_pod("old", cpu=4, node="n")
    cluster = MemoryCluster(make_node("n"), old, make_pod("waiting", cpu=4))
    cluster.run()
    cluster.apply(make_pod("new", cpu=4))
    cluster.delete(old)
    assert binds(cluster.run()) == {"waiting": "n"}


def test_freed_room_costs_one_attempt_for_each_pod_that_it_can_take():
    old = make_pod("old", cpu=4, node="n")
    waiting = [make_pod(f"p{n}", cpu=2, labels={"index": str(n % 50)}) for n in range(200)]
    cluster = MemoryCluster(make_node("n"), old, *waiting)
    cluster.run()
    cluster.delete(old)
    plans = cluster.run(5)
    assert (len(binds(plans)), len(plans)) == (2, 2)


def test_a_pod_is_woken_although_another_rule_has_become_its_obstacle():
    taints = [{"key": "joining", "effect": "NoSchedule"}]
    cluster = MemoryCluster(make_node("n", taints=taints), make_pod("p", cpu=4))
    cluster.run()
    rival = make_pod("rival", cpu=4, node="n")
    cluster.apply(rival, make_node("n"))
    assert not binds(cluster.run())
    cluster.delete(rival)
    assert binds(cluster.run()) == {"p": "n"}


def test_a_pod_that_is_being_deleted_is_dropped():
    going = make_pod("p", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    assert isinstance(MemoryCluster(make_node("n")).attempt(going), Drop)


def test_with_no_nodes_a_pod_waits_for_the_first():
    cluster = MemoryCluster(make_pod("p"))
    assert reports(cluster.run(600))["p"].message == "no nodes available to schedule pods"
    cluster.apply(make_node("n"))
    assert binds(cluster.run()) == {"p": "n"}


def test_the_first_node_changes_the_message_of_a_pod_that_does_not_fit_it():
    cluster = MemoryCluster(make_pod("p", cpu=9))
    cluster.run()
    cluster.apply(make_node("n"))
    assert "1 Insufficient cpu" in reports(cluster.run())["p"].message


def test_a_pod_that_cannot_be_read_does_not_stop_the_others():
    plans = MemoryCluster(make_node("n"), make_pod("odd", cpu="lots"), make_pod("p")).run(0)
    assert reports(plans)["odd"].reason == "SchedulerError"
    assert binds(plans) == {"p": "n"}
