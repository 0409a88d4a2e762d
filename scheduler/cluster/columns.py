"""Bounded caches of values worked out from the model.

When one is full, its oldest entry goes. Rebuilding a popular entry now and then costs less than
noting every use would.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
# Amounts and counts are whole numbers in float64, which is quick and cannot overflow.
Floats = NDArray[np.float64]

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Memo:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        results = self._results
        result: T = results.get(key, results)
        if result is results:  # stands for a miss, since None can be a result
            result = results[key] = compute()
            if len(results) > self._limit:
                del results[next(iter(results))]
        return result

    def clear(self) -> None:
        self._results.clear()


class Columns(dict[K, NDArray[Any]]):
    """Arrays with a value per node, each built on first use. The owner keeps them up to date."""

    def __init__(
        self, build: Callable[[K], NDArray[Any]], limit: int, on_drop: Callable[[K], object]
    ) -> None:
        self._build, self._limit, self._on_drop = build, limit, on_drop
        self._stores: dict[K, NDArray[Any]] = {}  # each column, with spare rows of zeros behind it

    def __missing__(self, key: K) -> NDArray[Any]:
        if len(self) >= self._limit:
            self.drop(next(iter(self)))
        column = self[key] = self._stores[key] = self._build(key)
        return column

    def drop(self, key: K) -> None:
        del self[key], self._stores[key]
        self._on_drop(key)

    def add_row(self) -> None:
        """Append a row of zeros."""
        for key, store in self._stores.items():
            size = len(self[key])
            if len(store) == size:
                spare = np.zeros(size // 8 + 8, store.dtype)
                store = self._stores[key] = np.concatenate([store, spare])
            self[key] = store[: size + 1]

    def remove_row(self, row: int) -> None:
        """Fill the gap with the last row, so that the rows in use stay contiguous."""
        for key, column in self.items():
            column[row] = column[-1]
            column[-1] = 0
            self[key] = column[:-1]


def any_of(mask: Mask) -> bool:
    """`mask.any()` in a fifth of the time."""
    return len(mask) > 0 and mask.item(mask.argmax())


def all_of(mask: Mask) -> bool:
    return len(mask) == 0 or mask.item(mask.argmin())


def extremes(values: Floats) -> tuple[float, float]:
    """The lowest and the highest, in half the time of `min` and `max`."""
    return values.item(values.argmin()), values.item(values.argmax())
