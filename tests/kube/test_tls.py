"""What holds for every port that serves TLS."""

import ssl
import tracemalloc

import pytest

from scheduler.controller.certificate import Certificate
from scheduler.kube import secure

PORTS = {
    "metrics": lambda: secure.tls(None, None),
    "webhook": lambda: Certificate(None, "berth", "default").tls,
}


@pytest.mark.parametrize("port", PORTS)
def test_a_read_allocates_no_more_than_a_record(port):
    connection = PORTS[port]().wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
    tracemalloc.start()
    try:
        with pytest.raises(ssl.SSLWantReadError):
            connection.read(2**18)  # as the event loop does
        assert tracemalloc.get_traced_memory()[1] < 2**17
    finally:
        tracemalloc.stop()
