"""What holds for every port that serves TLS."""

import ssl

import pytest

from scheduler.controller.certificate import Certificate
from scheduler.kube import secure
from tests.allocation import traced_peak

PORTS = {
    "metrics": lambda: secure.tls(None, None),
    "webhook": lambda: Certificate(None, "berth", "default").tls,
}


@pytest.mark.parametrize("port", PORTS)
def test_a_read_allocates_no_more_than_a_record(port):
    connection = PORTS[port]().wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
    with traced_peak() as peak:
        with pytest.raises(ssl.SSLWantReadError):
            connection.read(2**18)  # as the event loop does
        assert peak() < 2**17
