"""The daemon's loop: read, predict, learn, and checkpoint."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Sequence

from consumers.errors import OutOfRangeError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.cluster import Cluster, Topic
from consumers.worker.intake import Intake
from consumers.worker.job import Job
from consumers.worker.outputs import Outputs
from consumers.worker.roles import Role, Share
from consumers.worker.status import Status
from streamgda.events.blocks import Record
from streamgda.stream.partition import Partition
from streamgda.stream.processor import Processor

_FINISHING_SECONDS = 0.25  # between checkpoints, once only other workers have input left
_ADVICE_SECONDS = 10

log = logging.getLogger(__name__)


class Worker:
    """After any error it saves nothing, so the next worker reads the same records again."""

    def __init__(
        self,
        job: Job,
        cluster: Cluster,
        topics: Sequence[Topic],
        processor: Processor,
        role: Role,
        outputs: Outputs,
        status: Status,
    ) -> None:
        self._job, self._processor, self._role = job, processor, role
        self._outputs, self._status = outputs, status
        self._shares: dict[int, Share] = {}
        self._assignment: list[TopicPartition] | None = None
        self._checkpoint_time = time.monotonic()
        self._finish_time = math.inf
        self._advice_time = time.monotonic() + _ADVICE_SECONDS
        self._any_usable = False
        tps = [tp for topic in topics for tp in topic.topic_partitions]
        self._goal = cluster.ends(tps) if job.until_end else None
        self._intake = Intake(job, processor.rules, cluster, topics, self._give_up)

    def run(self, stop: threading.Event) -> list[Partition]:
        """Work until told to stop, and return the group's partitions as last seen."""
        try:
            while not stop.is_set() and not self._step():
                self._status.beat()
            if self._assignment is not None:
                self._checkpoint()
                self._commit()
                self._outputs.flush()
                self._status.update(self._shares, self._intake.lags())
                self._advise()
            return self._role.everyone(self._shares)
        finally:
            self._assignment = None
            self._intake.consumer.close()

    def _step(self) -> bool:
        """Return whether the work is done."""
        try:
            self._intake.poll()
            assignment = self._intake.consumer.take_assignment()
        except OutOfRangeError:  # taking the same partitions again finds the cause
            assignment = self._assignment
            self._give_up()
        if assignment is not None:
            self._take(assignment)
        if self._assignment is None:
            return False
        for share in self._shares.values():
            for records in self._intake.batches(share):
                self._process(share, records)
        finished = self._goal is not None and not any(self._intake.lags(self._goal).values())
        interval = _FINISHING_SECONDS if finished else self._job.checkpoint_interval
        if time.monotonic() - self._checkpoint_time >= interval:
            if finished and self._group_finished():
                return True
            self._checkpoint()
            self._commit()
            self._role.serve(self._shares)
        if self._status.due():
            self._status.update(self._shares, self._intake.lags())
            if time.monotonic() > self._advice_time:
                self._advise()
        return False

    def _take(self, assignment: list[TopicPartition]) -> None:
        self._intake.check_topics()
        shares = self._role.restore(self._intake.numbers(assignment))
        self._intake.start(shares)
        self._shares = {share.number: share for share in shares}
        self._assignment = assignment
        self._role.serve(self._shares, force=True)
        self._commit()
        self._checkpoint_time = time.monotonic()
        self._status.assigned(self._shares)

    def _give_up(self) -> None:
        """Save first, so that the next owner has next to nothing to read again."""
        if self._assignment is not None:
            self._assignment = None
            self._checkpoint()
            self._shares = {}
            self._intake.stop()
            self._status.update({}, {})

    def _process(self, share: Share, records: list[Record]) -> None:
        for events in self._processor.decode(records):
            result = self._processor.process(events, share.partition)
            share.held_letters += self._outputs.predict(result)
        self._status.count(len(records))
        self._release_letters()

    def _release_letters(self) -> None:
        """Dead letters wait for one usable record, in case the whole topic is of another kind."""
        if not (self._any_usable and self._processor.version and self._job.learn):
            partitions = self._role.everyone(self._shares)
            self._processor.check_usable(partitions, final=False)
            in_doubt = self._processor.diagnosis.labels_in_doubt(partitions)
            self._any_usable = any(map(_has_usable, partitions)) and not in_doubt
        if self._any_usable:
            for share in self._shares.values():
                if share.held_letters:
                    self._outputs.reject(share.number, share.held_letters)
                    share.held_letters = []

    def _checkpoint(self) -> None:
        """Deliver every output, and only then store the state and offsets that led to it."""
        self._intake.check_topics()
        self._release_letters()
        self._outputs.flush()
        moved = [
            share
            for share in self._shares.values()
            if not share.held_letters and share.offsets != self._intake.offsets(share)
        ]
        for share in moved:
            share.offsets, share.is_saved = self._intake.offsets(share), True
        self._role.save(moved)
        self._checkpoint_time = time.monotonic()
        self._status.checkpointed()

    def _commit(self) -> None:
        saved = [share for share in self._shares.values() if share.is_saved]
        if saved:
            self._intake.consumer.commit({p: at for s in saved for p, at in s.offsets.items()})

    def _advise(self) -> None:
        """Point out the options that no event so far has borne out."""
        diagnosis = self._processor.diagnosis
        if not diagnosis.names:
            return
        self._advice_time = math.inf
        labels = sum(part.counters.labels for part in self._role.everyone(self._shares))
        if self._job.learn and not labels:
            log.warning("nothing has been learnt yet: %s", diagnosis.no_target())
        for note in diagnosis.advice():
            log.warning("so far, %s", note)

    def _group_finished(self) -> bool:
        """Whether the other workers have read to the end too. Raises if it was all for nothing."""
        assert self._goal is not None
        others = [tp for tp in self._goal if tp.partition not in self._shares]
        progress = self._role.progress(others) if others else {}
        finished = all(offset >= self._goal[tp] for tp, offset in progress.items())
        # Workers that hold nothing but dead letters save nothing, and would wait for each other.
        self._finish_time = min(self._finish_time, time.monotonic())
        patience = self._job.session_timeout + 2 * self._job.checkpoint_interval
        stuck = time.monotonic() - self._finish_time > patience and any(
            share.held_letters for share in self._shares.values()
        )
        if finished or stuck:
            self._processor.check_usable(self._role.everyone(self._shares), final=True)
        return finished


def _has_usable(partition: Partition) -> bool:
    counters = partition.counters
    return counters.events > counters.rejected + counters.tombstones
