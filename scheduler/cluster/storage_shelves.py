"""The storage that one class has on offer, as columns: free volumes, or room for new ones."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.columns import Columns, Mask, Memo
from scheduler.cluster.indexes import Buckets
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.storage_places import Places
from scheduler.objects.nodes import Node
from scheduler.objects.storage import Demand, PersistentVolume, Reach

# A ticket is one number that names an offer and sorts by its size: the size's rank among all
# those on the shelf, then the offer's position. It is good until the shelf changes.
Tickets = NDArray[np.int64]
_POSITIONS = 2**32
NONE = np.int64(2**62)  # sorts after every ticket


class Offer(NamedTuple):
    key: str
    size: int
    place: int
    tags: frozenset[Hashable]


def tags_of(volume: PersistentVolume) -> frozenset[Hashable]:
    """All that a demand can ask about, beside the size."""
    labels = [
        ("label", key, each) for key, value in volume.labels.items() for each in (value, None)
    ]
    return frozenset([volume.form, *volume.spec.access_modes, *labels])


class Shelf:
    def __init__(self, table: NodeTable) -> None:
        self.offers: list[Offer] = []
        self._table = table
        self._positions: dict[str, int] = {}
        self._places = Places(table)
        self._sizes = np.empty(0, np.int64)  # in order of rank
        self._by_tag = Buckets[Hashable, str]()
        self._numbers = Columns(self._build_numbers, 3, lambda field: None)
        self._tagged = Columns(self._build_tagged, 32, lambda tag: None)
        self._answers = Memo(32)  # emptied by any change

    def add(self, key: str, size: int, reach: Reach, tags: frozenset[Hashable]) -> None:
        offer = Offer(key, size, self._places.acquire(reach), tags)
        position = self._positions[key] = len(self.offers)
        self.offers.append(offer)
        self._numbers.add_row()
        self._tagged.add_row()
        for field, column in list(self._numbers.items()):
            if field != "rank":
                column[position] = getattr(offer, field)
            elif size in self._sizes:
                column[position] = self._sizes.searchsorted(size)
            else:
                self._numbers.drop(field)
        for tag in tags:
            self._by_tag.add(tag, key)
            if tag in self._tagged:
                self._tagged[tag][position] = True
        self._answers.clear()

    def discard(self, key: str) -> None:
        position = self._positions.get(key)
        if position is None:
            return
        offer = self.offers[position]
        last = self.offers[position] = self.offers[-1]
        self._positions[last.key] = position
        del self.offers[-1], self._positions[key]
        self._numbers.remove_row(position)
        self._tagged.remove_row(position)
        self._places.release(offer.place)
        for tag in offer.tags:
            self._by_tag.discard(tag, key)
        self._answers.clear()

    def add_node(self, node: Node, row: int) -> None:
        self._places.add_node(node, row)
        self._answers.clear()

    def remove_node(self, row: int, moved_from: int) -> None:
        self._places.remove_node(row, moved_from)
        self._answers.clear()

    def largest(self) -> NDArray[np.int64]:
        """The size of the largest offer that each node can use; below zero if there is none."""

        def compute() -> NDArray[np.int64]:
            places, rows = self._places.pairs()
            by_place, by_row = np.full(len(self._places), -1), np.full(len(self._table), -1)
            np.maximum.at(by_place, self._numbers["place"], self._numbers["size"])
            np.maximum.at(by_row, rows, by_place.take(places))
            return by_row

        return self._answers.get(None, compute)

    def match(self, demands: tuple[Demand, ...]) -> list[Tickets]:
        """For each demand in turn, the smallest offer that is left for it on each node."""
        if not demands:
            return []

        def compute() -> list[Tickets]:
            taken = self.match(demands[:-1])
            return [*taken, self._smallest(demands[-1], taken)]

        return self._answers.get(demands, compute)

    def key_of(self, ticket: int) -> str:
        return self.offers[ticket % _POSITIONS].key

    def _smallest(self, demand: Demand, taken: list[Tickets]) -> Tickets:
        (places, rows), place_of = self._places.pairs(), self._numbers["place"]
        left = np.where(self._suitable(demand), self._tickets(), NONE)
        smallest = np.full(len(self._table), NONE)
        while True:
            by_place = np.full(len(self._places), NONE)
            np.minimum.at(by_place, place_of, left)
            offered = by_place.take(places)
            clashes = np.zeros(len(offered), bool)
            for earlier in taken:
                clashes |= offered == earlier.take(rows)
            clashes &= offered != NONE
            np.putmask(offered, clashes, NONE)
            np.minimum.at(smallest, rows, offered)
            if not clashes.any():
                return smallest
            # Some node has already taken a place's smallest, so look at each place's next.
            np.putmask(left, left == by_place.take(place_of), NONE)

    def _tickets(self) -> Tickets:
        tickets: Tickets = self._numbers["rank"] * _POSITIONS + np.arange(len(self.offers))
        return tickets

    def _suitable(self, demand: Demand) -> Mask:
        suitable: Mask = self._numbers["size"] >= demand.size
        for tag in (demand.form, *demand.access_modes):
            suitable &= self._tagged[tag]
        for each in demand.selector.requirements:
            values: Iterable[str | None] = each.values or [None]  # None: whatever the value
            listed = np.zeros(len(self.offers), bool)
            for value in values:
                listed |= self._tagged["label", each.key, value]
            suitable &= listed if each.operator in ("In", "Exists") else ~listed
        return suitable

    def _build_numbers(self, field: str) -> NDArray[np.int64]:
        if field == "rank":
            self._sizes, ranks = np.unique(self._numbers["size"], return_inverse=True)
            return ranks.astype(np.int64)
        return np.array([getattr(offer, field) for offer in self.offers], np.int64)

    def _build_tagged(self, tag: Hashable) -> Mask:
        mask = np.zeros(len(self.offers), bool)
        mask[[self._positions[key] for key in self._by_tag.get(tag, ())]] = True
        return mask


class Shelves(dict[str, Shelf]):
    """A shelf for each storage class that has something on offer."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table

    def add(
        self, class_name: str, key: str, size: int, reach: Reach, tags: frozenset[Hashable]
    ) -> None:
        if class_name not in self:
            self[class_name] = Shelf(self._table)
        self[class_name].add(key, size, reach, tags)

    def discard(self, class_name: str, key: str) -> None:
        if shelf := self.get(class_name):
            shelf.discard(key)
            if not shelf.offers:
                del self[class_name]
