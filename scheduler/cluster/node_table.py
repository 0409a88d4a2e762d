"""Nodes as rows, and what they are and offer as columns."""

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.columns import Columns, Floats, Mask, Memo, Rows, all_of
from scheduler.objects.nodes import Node

K = TypeVar("K", bound=Hashable)

# Whole numbers are exact in float64 below this. Counting a node as no larger (8 PiB) keeps
# every test of fit exact.
_LARGEST_ALLOCATABLE = 2**53 - 1
_TAINTS = " taints"  # interned like a label, under a key that no label can have


class Interned(NamedTuple):
    """One attribute of every node, as small codes. Code 0 means that the node has none."""

    codes: Rows
    values: dict[Any, int]
    present: Rows  # the codes that some node has
    on_all: bool  # whether every node has a value
    tells_apart: bool  # and no two share one, as with host names

    def decoded(self, convert: Callable[[Any], object], dtype: type) -> NDArray[Any]:
        """`convert` of each node's value, called once for each distinct value."""
        return np.fromiter(map(convert, self.values), dtype, len(self.values)).take(self.codes)

    def among(self, values: Iterable[str]) -> Mask:
        table = np.zeros(len(self.values), bool)
        table[[self.values[value] for value in values if value in self.values]] = True
        return table.take(self.codes)

    def totals(self, counts: Floats) -> Floats:
        """The counts summed by code. Nodes without a value share no domain, so code 0 gets 0."""
        codes, occupied = self.codes, (counts != 0.0).nonzero()[0]
        if not len(occupied):
            return np.zeros(len(self.values))
        if len(occupied) < len(counts) // 4:  # as for most applications; bincount is slow per row
            codes, counts = codes.take(occupied), counts.take(occupied)
        totals = np.bincount(codes, counts, len(self.values))
        totals[0] = 0.0
        return cast(Floats, totals)


class NodeTable:
    def __init__(self) -> None:
        self.objects: list[Node] = []
        self.rows: dict[str, int] = {}
        self.images: dict[str, dict[str, int]] = {}  # image name -> node name -> its size there
        self.memo = Memo(1024)  # for what depends on nodes alone: emptied when one changes
        self._values: dict[str, dict[Any, int]] = {}
        self._all_columns: list[Columns[Any]] = []
        self._allocatable = self.columns(self._build_allocatable, 128)
        self._codes = self.columns(self._build_codes, 256, self._values.pop)
        self._has_image = self.columns(self._build_has_image, 1024)
        # Every cycle asks these several times.
        self.all_offer = lru_cache(128)(self._all_offer)
        self.label = lru_cache(256)(self._label)

    def __len__(self) -> int:
        return len(self.objects)

    def get(self, name: str) -> Node | None:
        row = self.rows.get(name)
        return None if row is None else self.objects[row]

    def columns(
        self,
        build: Callable[[K], NDArray[Any]],
        limit: int,
        on_drop: Callable[[K], object] = lambda key: None,
    ) -> Columns[K]:
        """New columns whose rows follow this table's. Ask before the first node arrives."""
        self._all_columns.append(Columns(build, limit, on_drop))
        return self._all_columns[-1]

    def allocatable(self, resource: str) -> Floats:
        return self._allocatable[resource]

    def taints(self) -> Interned:
        return self.label(_TAINTS)

    def has_image(self, name: str) -> Mask:
        return self._has_image[name]

    def row_of_each(self, names: Iterable[str]) -> Rows:
        """With -1 for a name that is no known node's."""
        return np.fromiter(map(self.rows.get, names, repeat(-1)), np.intp)

    def rows_of(self, names: Iterable[str]) -> Rows:
        """The rows of those names that are known nodes."""
        rows = self.row_of_each(names)
        return rows[rows >= 0]

    def mask(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[self.rows_of(names)] = True
        return mask

    def put(self, node: Node) -> None:
        old = self.get(node.name)
        if old is None:
            self.rows[node.name] = len(self.objects)
            self.objects.append(node)
            for columns in self._all_columns:
                columns.add_row()
        row = self.rows[node.name]
        self.objects[row] = node
        if old and (old.spec, old.status, old.labels) == (node.spec, node.status, node.labels):
            return  # a heartbeat
        self._forget()
        for resource, column in self._allocatable.items():
            column[row] = _allocatable(node, resource)
        for key, column in list(self._codes.items()):
            column[row] = self._code(node, key)
            if len(self._values[key]) > 2 * len(self) + 64:
                self._codes.drop(key)  # most of its values belong to nodes that are gone
        self._index_images(node.name, old.image_sizes() if old else {}, node.image_sizes())

    def remove(self, name: str) -> None:
        row = self.rows[name]
        self._index_images(name, self.objects[row].image_sizes(), {})
        last = self.objects[row] = self.objects[-1]
        self.rows[last.name] = row
        del self.objects[-1], self.rows[name]
        for columns in self._all_columns:
            columns.remove_row(row)
        self._forget()

    def _index_images(self, node: str, old: dict[str, int], new: dict[str, int]) -> None:
        for name in old.keys() - new.keys():
            del self.images[name][node]
            if not self.images[name]:
                del self.images[name]
        for name, size in new.items():
            self.images.setdefault(name, {})[node] = size
        for name in old.keys() ^ new.keys():
            if name in self._has_image:
                self._has_image[name][self.rows[node]] = name in new

    def _forget(self) -> None:
        self.memo.clear()
        self.all_offer.cache_clear()
        self.label.cache_clear()

    def _all_offer(self, resource: str) -> bool:
        return all_of(self.allocatable(resource) > 0)

    def _label(self, key: str) -> Interned:
        codes = self._codes[key]
        present = np.bincount(codes).nonzero()[0]
        on_all = 0 not in present[:1]
        return Interned(
            codes, self._values[key], present, on_all, on_all and len(present) == len(codes)
        )

    def _build_allocatable(self, resource: str) -> Floats:
        return np.array([_allocatable(node, resource) for node in self.objects], np.float64)

    def _build_has_image(self, name: str) -> Mask:
        return self.mask(self.images.get(name, ()))

    def _build_codes(self, key: str) -> Rows:
        self._values[key] = {None: 0}
        return np.array([self._code(node, key) for node in self.objects], np.intp)

    def _code(self, node: Node, key: str) -> int:
        value = (node.spec.taints or None) if key == _TAINTS else node.metadata.labels.get(key)
        values = self._values[key]
        return values.setdefault(value, len(values))


def _allocatable(node: Node, resource: str) -> int:
    return min(node.allocatable.get(resource, 0), _LARGEST_ALLOCATABLE)
