"""What all API objects share."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec

T = TypeVar("T")


class Derived(Generic[T]):
    """`cached_property` without the lock that Python 3.11 takes, for what every pod needs."""

    def __init__(self, work_out: Callable[[Any], T]) -> None:
        self._work_out, self._name = work_out, work_out.__name__

    def __get__(self, item: object, kind: type | None = None) -> T:
        if item is None:
            return self  # type: ignore[return-value]
        value = item.__dict__[self._name] = self._work_out(item)
        return value


class Part(msgspec.Struct, frozen=True, rename="camel", gc=False, omit_defaults=True):
    """A piece of an API object. Parts form trees, so the cycle collector may ignore them."""


class OwnerReference(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    deletion_timestamp: str | None = None


class ApiObject(msgspec.Struct, frozen=True, rename="camel", dict=True, omit_defaults=True):
    """A whole object. Values derived from it are cached in its `__dict__`."""

    api_version: ClassVar[str] = "v1"
    plural: ClassVar[str]

    metadata: Metadata = Metadata()

    @classmethod
    def decode(cls, json: bytes | msgspec.Raw, keep_json: bool = False) -> Self:
        decoded: Self = _decoder(cls).decode(json)
        if keep_json or decoded.keeps_json():
            decoded.__dict__["json"] = bytes(json)
        return decoded

    @classmethod
    def collection_path(cls, namespace: str = "") -> str:
        root = "/api" if cls.api_version == "v1" else "/apis"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{cls.api_version}{scope}/{cls.plural}"

    def same_as(self, other: "ApiObject") -> bool:
        """Whether the typed fields differ in nothing but the version."""
        version = other.metadata.resource_version
        metadata = msgspec.structs.replace(self.metadata, resource_version=version)
        return msgspec.structs.replace(self, metadata=metadata) == other

    def keeps_json(self) -> bool:
        """Whether plugins and extenders may want the fields that are not typed."""
        return False

    @cached_property
    def json(self) -> bytes:
        """The object as it was received, or its typed fields where that was not kept."""
        return msgspec.json.encode(self)

    @cached_property
    def raw(self) -> dict[str, Any]:
        """`json` as plain dicts and lists."""
        return msgspec.json.decode(self.json, type=dict[str, Any])

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for an object of the whole cluster."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name

    @property
    def uid(self) -> str:
        """Objects written by hand have no UID; their key stands in."""
        return self.metadata.uid or self.key

    @property
    def path(self) -> str:
        return f"{self.collection_path(self.namespace)}/{self.name}"

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None


@cache
def _decoder(kind: type[ApiObject]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
