"""How many binds may be under way, whether the server is distant or some of them hang."""

import time

import pytest

from scheduler.kube.client import Client
from scheduler.objects.meta import Metadata
from scheduler.objects.pods import Pod
from scheduler.service.window import Window


def fill(window, namespace, batch=0):
    pods = []
    while not window.is_full:
        pods.append(Pod(Metadata(name=f"{batch}-{len(pods)}", namespace=namespace)))
        window.enter(pods[-1])
    return pods


def window_at(distance, qps=0):
    client = Client(None)
    client.quickest_reply = distance
    window = Window(client, qps, lambda: None)
    window.review(time.monotonic())
    return window


@pytest.mark.parametrize(("distance", "size"), [(0.001, 64), (0.04, 120), (1, 128)])
def test_it_widens_with_the_distance_to_the_server(distance, size):
    assert len(fill(window_at(distance), "web")) == size


def test_a_namespace_sits_out_only_while_its_binds_hang():
    window, later = window_at(0), time.monotonic() + 100
    hung = fill(window, "slow")
    window.review(later)
    assert not window.is_full
    assert window.closed_until("web", later) < later < window.closed_until("slow", later)

    for pod in hung:
        window.leave(pod)
    assert window.closed_until("slow", later + 2) < later + 2


def test_the_binds_that_hang_are_bounded_too():
    window, count = window_at(0), 0
    for batch in range(20):
        count += len(fill(window, f"slow-{batch}", batch))
        window.review(time.monotonic() + 100)
    assert (count, window.is_full) == (256 + 64, True)


def test_waiting_for_a_rate_limit_is_not_hanging():
    window = window_at(0, qps=5)
    fill(window, "web")
    window.review(time.monotonic() + 64 / 5)
    assert window.is_full
