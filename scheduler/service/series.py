"""Counters and histograms without locks.

A pod touches some thirty series, all from one thread. prometheus_client's own take a lock for each
number and scan the buckets, which came to a tenth of the time per pod.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import inf

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Series:
    """`inc` is for a counter, `observe` for a histogram."""

    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def inc(self, amount: float = 1) -> None:
        self.total += amount

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Family(Collector):
    """A histogram if it has bounds, otherwise a counter."""

    def __init__(self, name: str, text: str, labels: list[str], bounds: Sequence[float]) -> None:
        self._name, self._text, self._labels, self._bounds = name, text, labels, bounds
        self._series: dict[tuple[str, ...], Series] = {}
        if not labels:
            self.series()

    def series(self, *values: object) -> Series:
        return self._series.setdefault(tuple(map(str, values)), Series(self._bounds))

    def collect(self) -> Iterator[Metric]:
        yield self._histogram() if self._bounds else self._counter()

    def _counter(self) -> Metric:
        family = CounterMetricFamily(self._name, self._text, labels=self._labels)
        for values, series in self._series.items():
            family.add_metric(values, series.total)
        return family

    def _histogram(self) -> Metric:
        family = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        bounds = list(map(floatToGoString, (*self._bounds, inf)))
        for values, series in self._series.items():
            buckets = list(zip(bounds, accumulate(series.counts), strict=True))
            family.add_metric(values, buckets, series.total)
        return family
