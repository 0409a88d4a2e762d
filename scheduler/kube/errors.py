"""How a request can fail, and whether it may have taken effect all the same."""

import msgspec


class RequestError(Exception):
    status = 0  # the HTTP status, if there was a reply
    retry_after: int | None = None  # the seconds that the server asked us to wait

    @property
    def may_have_landed(self) -> bool:
        return False

    @property
    def is_passing(self) -> bool:
        """Whether the same request may well succeed later."""
        return self.status in (0, 401, 429) or self.status >= 500


class NotSent(RequestError):
    """The request never left this process."""


class NoReply(RequestError):
    """The request was sent, but no whole reply came."""

    @property
    def may_have_landed(self) -> bool:
        return True


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class ApiError(RequestError):
    """The server answered with an error."""

    def __init__(self, status: int, body: bytes, retry_after: str = "") -> None:
        try:
            message = msgspec.json.decode(body, type=Status).message
        except msgspec.DecodeError:
            message = ""  # a proxy's page, not the API server's Status
        super().__init__(message or f"HTTP {status}")
        self.status = status
        self.retry_after = int(retry_after) if retry_after.isdecimal() else None

    @property
    def may_have_landed(self) -> bool:
        return self.status >= 500
