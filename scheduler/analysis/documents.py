"""Objects as they came from a file or a server, not yet decoded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.kinds import name_of
from scheduler.config.decoding import located
from scheduler.objects.meta import ApiObject
from scheduler.objects.quantities import nanos

T = TypeVar("T", bound=ApiObject)
S = TypeVar("S")
Manifest = dict[str, Any]
# Is told what long work is under way, how much is done, and out of how much (0 if unknown).
Progress = Callable[[str, int, int], None]

_RESOURCE_LISTS = {
    *("requests", "limits", "overhead", "allocatedResources", "allocatable", "capacity"),
    *("min", "max", "default", "defaultRequest", "maxLimitRequestRatio", "podFixed"),
    "minResources",
}
_FREE_FORM = {
    "metadata",
    "csi",
    "flexVolume",
    "parameters",
    "matchLabels",
    "nodeSelector",
    "selector",
}
_NOT_A_QUANTITY = "expected a quantity such as 500m, 2 or 1Gi"


class Document(msgspec.Struct, gc=False):
    kind: str  # see `kind_name`
    json: msgspec.Raw
    source: str  # the file and the document in it, or the server
    position: int | None = None  # in a List

    @property
    def plain_kind(self) -> str:
        return self.kind.partition(".")[0]

    @property
    def title(self) -> str:
        """Its kind, and its name if that can be read."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return (
                f"{self.plain_kind:.100} {msgspec.json.decode(self.json)['metadata']['name']:.100}"
            )
        return self.plain_kind[:100]

    def decode(self, kind: type[T]) -> T:
        try:
            return kind.decode(self.json)
        except msgspec.ValidationError:
            pass  # perhaps only over a null
        try:
            return kind.decode(msgspec.json.encode(self.manifest()))
        except msgspec.ValidationError as error:
            raise self.fault(*located(error)) from None

    def convert(self, part: object, kind: type[S], path: str) -> S:
        """A part of its manifest, which is at `path`."""
        try:
            return msgspec.convert(part, kind)
        except msgspec.ValidationError as error:
            where, cause = located(error)
            raise self.fault(path + where, cause) from None

    def manifest(self) -> Manifest:
        """Plain dicts and lists, without the nulls that templates leave and Go reads as unset."""
        try:
            manifest: Manifest = _without_nulls(msgspec.json.decode(self.json))
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise self.fault("", "nested too deeply, or with a value that is not JSON") from None
        return manifest

    def check_quantities(self) -> None:
        if path := next(_bad_quantities(self.manifest(), ""), None):
            raise self.fault(path, _NOT_A_QUANTITY)

    def fault(self, path: str, cause: str) -> AnalysisError:
        item = "" if self.position is None else f", items[{self.position}]"
        where = f"{self.source}{item} ({self.title})"
        return AnalysisError(": ".join(filter(None, [where, path.lstrip(".")[:300], cause])))


@dataclass
class Dump:
    """What was read of a cluster."""

    live: bool
    namespace: str = "default"  # the kubeconfig's
    documents: defaultdict[str, list[Document]] = field(default_factory=lambda: defaultdict(list))
    forbidden: list[type[ApiObject]] = field(default_factory=list)

    def decoded(self, kind: type[T]) -> list[T]:
        return [each.decode(kind) for each in self.documents[name_of(kind)]]


def copied(manifest: Manifest) -> Manifest:
    return msgspec.json.decode(msgspec.json.encode(manifest), type=Manifest)


def typed(kind: type[T], manifest: Manifest) -> T:
    return kind.decode(msgspec.json.encode(manifest))


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if type(value) is list:
        return [_without_nulls(each) for each in value if each is not None]
    return value


def _bad_quantities(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _bad_quantities(each, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, each in value.items():
            if key in _RESOURCE_LISTS and isinstance(each, dict):
                yield from (f"{path}.{key}.{name}" for name in each if not _is_quantity(each[name]))
            elif key in ("capacity", "maximumVolumeSize") and not _is_quantity(each):
                yield f"{path}.{key}"
            elif key not in _FREE_FORM:
                yield from _bad_quantities(each, f"{path}.{key}")


def _is_quantity(value: object) -> bool:
    try:
        return isinstance(value, str | int | float) and nanos(str(value)) >= 0
    except ValueError:
        return False
