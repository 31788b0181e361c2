"""The one test behind the monitor: is something happening more or less often than it used to?

Counting yes-or-no questions makes the test the same for any distribution, and a wild value
counts once. All is done in blocks at fixed places, so batches can be cut anywhere.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.runtime.structs import AddressTable
from streamgda.kernels.tallies import BLOCK, Windows, slide_windows

SETTLING = 4  # blocks after a start or a change, before a reference begins
_WINDOWS = np.array([2, 4, 8, 16, 32])[:, None, None]  # blocks that are held against the reference
_LAG = 2  # blocks by which the reference trails
_POWERS = np.arange(3.0)  # of the counts that a reference sums
_LONGEST_EPOCH = 1024  # blocks between settings of the limits
# Blocks that a reference needs. They rise for a column that keeps changing, to see how it wanders.
_WAITS = np.array([8, 16, 16, 254, 510])
_GRIDS = np.array([1, 1, 1, 256, 512])  # and it begins anew where others do, to spare epochs
_MEMORY = 1024  # blocks in a reference, at which it is halved
_UNEVEN = 0.02  # a likeness of neighbouring events that chance does not give
_FALSE_ALARMS = 2e-7  # for each event, over all tests
_NAMING_MARGIN = 0.9  # once something has changed, this much less evidence names a column


class Finding(NamedTuple):
    evidence: NDArray[np.float64]  # (columns, questions) in standard errors; 0 where too little
    windows: NDArray[np.int64]  # (columns,) the fewest latest events that show the change
    before: NDArray[np.float64]  # (columns, questions) rates


class Rates:
    """Questions about some columns. A column's `patient` questions wait for a longer reference."""

    def __init__(self, patient: list[bool]) -> None:
        self.patient = patient
        self.block, self.epoch, self.suspected, self.z = 0, SETTLING, False, 0.0
        # Every array has the columns along its second axis.
        self.history = np.zeros((_WINDOWS.max(), 1, len(patient)), np.uint8)
        self.sums = np.zeros((3, 1, len(patient)))  # of 1, counts and squared counts, by block
        self.reference = np.zeros((1 + len(_WINDOWS), 1, len(patient)))  # rate, then test sizes
        self.limits = np.zeros((2 * len(_WINDOWS), 1, len(patient)), np.int16)  # low, then high
        self.schedule = np.array([[SETTLING], [0]])  # the reference's first block; recent changes
        self._set_limits()

    @property
    def starting(self) -> NDArray[np.bool_]:
        """The columns whose reference begins here, so that their questions may change."""
        return np.asarray(self.schedule[0] == self.block)

    def copy_columns(self, sources: NDArray[np.int64]) -> None:
        for name in ("history", "sums", "reference", "limits", "schedule"):
            setattr(self, name, getattr(self, name).take(sources, axis=1))

    def advance(self, counts: NDArray[np.uint8]) -> tuple[int, Finding | None]:
        """Take (blocks, columns, questions) up to a suspicion or an epoch. Say how many blocks.

        A suspicion is judged one block later, when changes that began together all show.
        """
        counts = counts[: 1 if self.suspected else self.epoch - self.block]
        series = np.concatenate([self.history, counts])
        low, high = self.limits.reshape(2, len(_WINDOWS), -1)
        _, totals, squares = self.sums.reshape(3, -1)
        sums = np.zeros_like(low)
        job = AddressTable(
            Windows,
            counts=series.reshape(len(series), -1),
            lows=low,
            highs=high,
            sums=sums,
            totals=totals,
            squares=squares,
        )
        crossing = slide_windows(job, _LAG)
        taken, judging = min(crossing + 1, len(counts)), self.suspected
        self.suspected = crossing < len(counts) and not judging
        self.history = series[taken : taken + len(self.history)].copy()
        self.sums[0] += taken
        self.block += taken
        finding = self._judge(sums.reshape(-1, *self.sums.shape[1:])) if judging else None
        if finding or self.block == self.epoch:
            self._begin_epoch()
        return taken, finding

    def _judge(self, counts: NDArray[np.int16]) -> Finding | None:
        rate, sizes, now = self.reference[0], self.reference[1:], counts / (_WINDOWS * BLOCK)
        normal = np.abs(now - rate) / np.sqrt(rate * (1 - rate))
        z = np.sqrt(sizes) * np.minimum(normal, np.abs(_angle(now) - _angle(rate)))
        z[z < self.z - _NAMING_MARGIN] = 0
        changed = z.any(axis=(0, 2))
        if not changed.any():
            return None
        self._restart(changed)
        windows = _WINDOWS.ravel()[z.any(axis=2).argmax(axis=0)] * BLOCK
        return Finding(z.max(axis=0), windows, rate.copy())

    def _restart(self, columns: NDArray[np.bool_]) -> None:
        changes = np.minimum(self.schedule[1, columns] + 1, len(_WAITS) - 1)
        start = self.block + SETTLING
        self.schedule[:, columns] = start + -start % _GRIDS[changes], changes

    def _begin_epoch(self) -> None:
        # The trailing blocks are from before a new reference, and are yet to be added.
        if (starting := self.starting).any():
            self.sums[:, starting] = [
                -(self.history[-_LAG:, starting] ** n).sum(0) for n in _POWERS
            ]
        full = self.sums[0, :, 0] >= _MEMORY
        self.sums[:, full] /= 2
        starts, changes = self.schedule
        changes[:] = np.maximum(changes - full, 0)
        # A short fault may end inside the new reference and spoil it, so it gets a second try.
        if (ready := starts + _WAITS[changes] + _LAG == self.block).any():
            retried = (changes[:, None] == 1) | ((changes[:, None] == 0) & ~np.array(self.patient))
            self._restart(ready & (retried & (_estimate(self.sums)[1] > _UNEVEN)).any(axis=1))
        # Limits are set often while the stream is young, and once a changed column is ready again.
        due = np.concatenate([starts, starts + _WAITS[changes] + _LAG])
        step = min(1 << self.block.bit_length() - 1, _LONGEST_EPOCH)
        self.epoch = int(due[due > self.block].min(initial=(self.block // step + 1) * step))
        self._set_limits()

    def _set_limits(self) -> None:
        """The wider of the normal and the arcsine limit, since each fails in one tail."""
        starts, changes = self.schedule[:, :, None]
        sums = self.sums * (starts < self.block)
        (blocks, total, _), (rate, alike) = sums, _estimate(sums)
        wait = _WAITS[changes]
        armed = blocks >= np.maximum(_WINDOWS, np.where(self.patient, wait, wait // 4))
        # Events in a row may be alike. A window is then worth fewer independent ones (Kish, 1965).
        sizes = armed / (alike + (1 / _WINDOWS + 1 / np.maximum(blocks, 1)) / BLOCK)
        tests = 2 * len(_WINDOWS) * max(8, int(np.sum((total > 0) & (total < blocks * BLOCK))))
        self.z = -NormalDist().inv_cdf(_FALSE_ALARMS * BLOCK / tests)
        reach = self.z / np.sqrt(np.maximum(sizes, 1e-9))
        normal, angle = reach * np.sqrt(rate * (1 - rate)), _angle(rate)
        low = np.minimum(rate - normal, np.sin(np.maximum(angle - reach, 0) / 2) ** 2)
        high = np.maximum(rate + normal, np.sin(np.minimum(angle + reach, np.pi) / 2) ** 2)
        low, high = (bound.clip(0, 1) * _WINDOWS * BLOCK for bound in (low, high))
        self.limits = np.concatenate([np.ceil(low), high]).astype(np.int16)
        self.reference = np.concatenate([rate[None], sizes])


def _estimate(sums: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each question's rate, and the correlation within blocks that is beyond chance."""
    blocks, total, squares = np.maximum(sums[0], 2), np.maximum(sums[1], 0), sums[2]
    rate = (total + 2) / (blocks * BLOCK + 4)
    excess = (squares - total**2 / blocks) / (blocks - 1) / (BLOCK * rate * (1 - rate)) - 1
    return rate, np.maximum(excess - 3 * np.sqrt(2 / blocks), 0) / (BLOCK - 1)


def _angle(rate: NDArray[np.float64]) -> NDArray[np.float64]:
    return 2 * np.arcsin(np.sqrt(rate))
