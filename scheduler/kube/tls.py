"""TLS for the connections that Berth opens and accepts."""

import ssl
from functools import lru_cache
from typing import Any


class _RecordReader(ssl.SSLObject):
    def read(self, len: int = 1024, buffer: Any = None) -> Any:
        """The event loop asks for 256 KiB, but a read gives one TLS record of at most 16.

        Allocating that much and then shrinking it riddles the heap with holes, so memory creeps up.
        """
        return super().read(min(len, 2**14), buffer)


def server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sslobject_class = _RecordReader
    return context


@lru_cache(maxsize=8)
def tls_context(
    authority: str | None, certificate: str | None, key: str | None, verify: bool, _contents: object
) -> ssl.SSLContext:
    """One context while the files stay the same, since connections are pooled by context."""
    context = ssl.create_default_context(cafile=authority)
    context.sslobject_class = _RecordReader
    # Python 3.13 demands extensions that the CAs of older clusters lack. The chain and the host
    # name are still verified. Like Go, trust a listed certificate even if it is not a root.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key)
    return context
