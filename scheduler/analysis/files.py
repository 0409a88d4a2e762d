"""Manifests, `kubectl get` output and snapshots, as documents."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec

from scheduler.analysis.documents import Document, Dump, Progress
from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.kinds import KINDS, WORKLOAD_KINDS, kind_name
from scheduler.config.errors import quoted
from scheduler.objects.documents import DocumentError, parse_documents

MAX_JSON_BYTES = 4 * 2**30
MAX_YAML_BYTES = 256 * 2**20
STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")

# Nearly every item starts like this, which saves a pass over it to find its kind.
_PLAINLY_A_POD = re.compile(rb'\{\s*"apiVersion":\s*"v1",\s*"kind":\s*"Pod",')
_KIND = re.compile(r"[A-Z][-A-Za-z0-9]*")
_API_VERSION = re.compile(r"([-a-z0-9.]+/)?[-a-z0-9]+")


class _Heading(msgspec.Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    items: list[msgspec.Raw] | None = None


_headings = msgspec.json.Decoder(_Heading)
_values = msgspec.json.Decoder(msgspec.Raw)


def read_dump(names: Iterable[str], progress: Progress) -> Dump:
    dump = Dump(live=False)
    for done, document in enumerate(read_files(names)):
        dump.documents[document.kind].append(document)
        if not done % 1024:
            progress("Reading the cluster", done, 0)
    return dump


def read_files(names: Iterable[str]) -> Iterator[Document]:
    """Each name is a file, a folder that is searched to any depth, or `-`."""
    for name in names:
        if name == STDIN or not Path(name).is_dir():
            yield from _documents(name)
            continue
        if Path(name, "Chart.yaml").is_file():
            raise AnalysisError(f"{name} is a Helm chart: pipe `helm template` into `-f -`")
        paths = [each for each in Path(name).rglob("*") if _is_manifest(each, Path(name))]
        if not paths:
            raise AnalysisError(f"{name} holds no .yaml, .yml or .json file")
        for path in sorted(paths):
            yield from _documents(str(path), may_be_empty=True)


def _is_manifest(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in _SUFFIXES and path.is_file() and not hidden


def _documents(name: str, may_be_empty: bool = False) -> Iterator[Document]:
    shown = "standard input" if name == STDIN else name
    try:
        source = _read(name)
        # A large List is only ever split into items, never built as dicts.
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            heading = _headings.decode(source)
            return _unpacked(heading, msgspec.Raw(source), shown)
        values = _split(source)
        if not (values or may_be_empty):  # as when the command that was to write it failed
            raise DocumentError("it is empty")
    except OSError as error:
        raise AnalysisError(f"cannot read {shown}: {error.strerror}") from None
    except DocumentError as error:
        raise AnalysisError(f"{shown}: {error}") from None
    return (
        document
        for number, value in enumerate(values, 1)
        for document in _unpacked(None, value, f"{shown}, document {number}")
    )


def _read(name: str) -> bytes:
    too_large = DocumentError(f"the file is larger than {MAX_JSON_BYTES // 2**30} GiB")
    size = 0 if name == STDIN else Path(name).stat().st_size  # a pipe's is not known
    if size > MAX_JSON_BYTES:
        raise too_large
    parts, total = [], 0
    with nullcontext(sys.stdin.buffer) if name == STDIN else Path(name).open("rb") as file:
        # A read allocates all that it asks for, and a small machine cannot grant the limit.
        while part := file.read(max(size - total, 2**20)):
            parts.append(part)
            if (total := total + len(part)) > MAX_JSON_BYTES:
                raise too_large
    return b"".join(parts)


def _split(source: bytes) -> list[msgspec.Raw]:
    with suppress(msgspec.DecodeError, RecursionError):
        return _values.decode_lines(source)  # several JSON values in a row, as from jq
    documents = parse_documents(source, MAX_YAML_BYTES)
    try:
        return [msgspec.Raw(msgspec.json.encode(each)) for each in documents]
    except UnicodeError:
        raise DocumentError("the text holds an escape that stands for no character") from None


def _unpacked(heading: _Heading | None, json: msgspec.Raw, source: str) -> Iterator[Document]:
    heading = heading or _heading(json, source)
    kind = _kind(heading, source)
    if not heading.kind.endswith("List"):
        yield Document(kind, json, source)
        return
    # The items of a PodList, as the API server gives it, do not say what they are.
    shared = heading.kind != "List" and kind_name(heading.api_version, heading.kind[:-4])
    for position, item in enumerate(heading.items or ()):
        if shared or _PLAINLY_A_POD.match(item):
            yield Document(shared or "Pod", item, source, position)
            continue
        where = f"{source}, items[{position}]"
        inner = _heading(item, where)
        if inner.items:
            raise AnalysisError(f"{where}: a List inside a List is not supported")
        yield Document(_kind(inner, where), item, source, position)


def _heading(json: msgspec.Raw, where: str) -> _Heading:
    try:
        return _headings.decode(json)
    except (msgspec.DecodeError, UnicodeError):
        raise AnalysisError(f"{where}: expected a mapping with apiVersion and kind") from None


def _kind(heading: _Heading, where: str) -> str:
    if not (heading.kind and heading.api_version):
        raise AnalysisError(f"{where}: {'apiVersion' if heading.kind else 'kind'} is missing")
    name = kind_name(heading.api_version, heading.kind)
    if name not in KINDS and name not in WORKLOAD_KINDS:
        _check_unknown(heading, where)
    return name


def _check_unknown(heading: _Heading, where: str) -> None:
    """A kind that is passed over must not be a workload with a slip in its first two lines."""
    if not (_KIND.fullmatch(heading.kind) and _API_VERSION.fullmatch(heading.api_version)):
        given = f"{quoted(heading.api_version)} and {quoted(heading.kind)}"
        raise AnalysisError(f"{where}: {given} are not like apps/v1 and Deployment")
    if "." not in heading.api_version:  # a custom resource's group has a dot
        for known in WORKLOAD_KINDS:
            kind, _, group = known.partition(".")
            if heading.kind.lower() == kind.lower():
                version = f"{group}/v1".lstrip("/")
                raise AnalysisError(f"{where}: expected apiVersion {version} and kind {kind}")
