"""How many volumes each node has attached, and may attach, for each CSI driver."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from scheduler.cluster.columns import Floats, Mask, Memo
from scheduler.cluster.indexes import Buckets
from scheduler.cluster.node_table import NodeTable
from scheduler.objects.storage import CSINode
from scheduler.objects.volumes import Attachable


class Holdings:
    """The volumes that holders of one sort, pods or VolumeAttachments, keep on their nodes."""

    def __init__(self) -> None:
        self.by_holder: dict[str, tuple[str, Collection[Attachable]]] = {}
        self._counts: dict[Attachable, dict[str, int]] = {}

    def nodes(self, volume: Attachable) -> Mapping[str, int]:
        """How many hold the volume, on each node where any does."""
        return self._counts.get(volume, {})

    def change(self, volume: Attachable, node: str, sign: int) -> bool:
        """Count a holder in or out. Tells whether it is the node's first or last."""
        counts = self._counts.setdefault(volume, {})
        count = counts[node] = counts.get(node, 0) + sign
        if not count:
            del counts[node]
            if not counts:
                del self._counts[volume]
        return count == (sign > 0)


class VolumeSlots:
    def __init__(self, table: NodeTable, csi_nodes: Mapping[str, CSINode]) -> None:
        self.pods, self.attachments = Holdings(), Holdings()
        self.limited = Buckets[str, str]()  # driver -> the nodes on which it has a limit
        self.memo = Memo(4)  # for what depends on the holdings: emptied when storage changes
        self._table, self._csi_nodes = table, csi_nodes
        self._totals = Counter[tuple[str, str]]()  # by driver and node
        self._used = table.columns(self._build_used, 32)
        self._limits = table.columns(self._build_limits, 32)
        self._migrated = table.columns(self._build_migrated, 8)

    def used(self, driver: str) -> Floats:
        """The distinct volumes of each node's pods and attachments."""
        return self._used[driver]

    def limits(self, driver: str) -> Floats:
        return self._limits[driver]

    def migrated(self, plugin: str) -> Mask:
        """The nodes that hand an in-tree plugin's disks to its CSI driver."""
        return self._migrated[plugin]

    def hold(
        self, holdings: Holdings, holder: str, node: str, volumes: Collection[Attachable]
    ) -> None:
        """Replace what a holder holds."""
        old_node, old = holdings.by_holder.pop(holder, (node, ()))
        if volumes:
            holdings.by_holder[holder] = node, volumes
        if (old_node, old) != (node, volumes):
            self.memo.clear()
            for volume in old:
                self._change(holdings, volume, old_node, -1)
            for volume in volumes:
                self._change(holdings, volume, node, +1)

    def csi_node_changed(self, name: str, old: CSINode | None, new: CSINode | None) -> None:
        for driver in old.limits if old else ():
            self.limited.discard(driver, name)
        for driver in new.limits if new else ():
            self.limited.add(driver, name)
        if name in self._table.rows:
            self.fill_row(name)

    def fill_row(self, node: str) -> None:
        row = self._table.rows[node]
        for driver, column in self._used.items():
            column[row] = self._totals[driver, node]
        for driver, column in self._limits.items():
            column[row] = self._limit(driver, node)
        for plugin, column in self._migrated.items():
            column[row] = self._is_migrated(plugin, node)

    def _change(self, holdings: Holdings, volume: Attachable, node: str, sign: int) -> None:
        others = self.attachments if holdings is self.pods else self.pods
        if not holdings.change(volume, node, sign) or node in others.nodes(volume):
            return
        key = volume.driver, node
        total = self._totals[key] = self._totals[key] + sign
        if not total:
            del self._totals[key]
        if volume.driver in self._used and node in self._table.rows:
            self._used[volume.driver][self._table.rows[node]] = total

    def _limit(self, driver: str, node: str) -> float:
        csi_node = self._csi_nodes.get(node)
        return csi_node.limits.get(driver, np.inf) if csi_node else np.inf

    def _is_migrated(self, plugin: str, node: str) -> bool:
        return node in self._csi_nodes and plugin in self._csi_nodes[node].migrated_plugins

    def _build_used(self, driver: str) -> Floats:
        return np.array([self._totals[driver, n.name] for n in self._table.objects], np.float64)

    def _build_limits(self, driver: str) -> Floats:
        return np.array([self._limit(driver, n.name) for n in self._table.objects], np.float64)

    def _build_migrated(self, plugin: str) -> Mask:
        return np.array([self._is_migrated(plugin, n.name) for n in self._table.objects], bool)
