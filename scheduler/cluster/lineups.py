"""Many pods read as arrays, for preemption, which weighs thousands of them for each preemptor."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from scheduler.cluster.columns import Floats, Rows
from scheduler.objects.pods import Pod

Measure = Callable[[Pod], float]

_MOST_COLUMNS = 16


class _Sheet:
    """Pods in numbered slots, and what has been measured of them. A slot never changes hands."""

    def __init__(self) -> None:
        self.pods: list[Pod] = []
        self._columns: dict[Hashable, Floats] = {}  # NaN where a pod has yet to be measured

    def measured(self, slots: Rows, key: Hashable, measure: Measure) -> Floats:
        column = self._columns.pop(key, np.empty(0))
        if len(column) < len(self.pods):
            column = np.concatenate([column, np.full(len(self.pods), np.nan)])
        self._columns[key] = column
        if len(self._columns) > _MOST_COLUMNS:
            del self._columns[next(iter(self._columns))]
        if len(unknown := slots[np.isnan(column.take(slots))]):
            column[unknown] = [measure(self.pods[slot]) for slot in unknown.tolist()]
        return column.take(slots)


class Lineup(Sequence[Pod]):
    """Some pods, in an order, as they were when it was made."""

    def __init__(self, sheet: _Sheet, slots: Rows) -> None:
        self.sheet, self.slots = sheet, slots

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return Lineup(self.sheet, self.slots[position])
        return self.sheet.pods[self.slots[position]]

    def __iter__(self) -> Iterator[Pod]:
        return map(self.sheet.pods.__getitem__, self.slots.tolist())

    def __add__(self, more: "Lineup") -> "Lineup":
        """No pod may have changed between the making of the two."""
        return Lineup(self.sheet, np.append(self.slots, more.slots))

    def at(self, positions: Rows) -> "Lineup":
        return Lineup(self.sheet, self.slots.take(positions))


class Lineups(dict[str, int]):
    """Makes lineups that share their measures. A pod gets its slot when it is first asked for."""

    def __init__(self, by_uid: Callable[[str], Pod]) -> None:
        self._by_uid = by_uid
        self._sheet = _Sheet()

    def __missing__(self, uid: str) -> int:
        self._sheet.pods.append(self._by_uid(uid))
        slot = self[uid] = len(self._sheet.pods) - 1
        return slot

    def of(self, uids: Iterable[str]) -> Lineup:
        return Lineup(self._sheet, np.fromiter(map(self.__getitem__, uids), np.intp))

    def forget(self, uid: str) -> None:
        """The pod has changed or gone. Once most slots are out of date, all start afresh."""
        if self.pop(uid, None) is not None and len(self._sheet.pods) > 2 * len(self) + 256:
            self._sheet = _Sheet()
            self.clear()


def measured(pods: Sequence[Pod], measure: Measure, key: Hashable = None) -> Floats:
    """A number for each pod. `key` stands for a `measure` that is made anew for each call."""
    if isinstance(pods, Lineup):
        return pods.sheet.measured(pods.slots, measure if key is None else key, measure)
    return np.fromiter(map(measure, pods), np.float64, len(pods))
