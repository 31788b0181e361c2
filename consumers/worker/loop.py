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
from consumers.worker.checkpoints import Checkpointer, Task
from consumers.worker.inputs import Inputs
from consumers.worker.job import Job
from consumers.worker.outputs import Outputs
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
        checkpointer: Checkpointer,
        outputs: Outputs,
        status: Status,
    ) -> None:
        self._job, self._processor, self._checkpointer = job, processor, checkpointer
        self._outputs, self._status = outputs, status
        self._tasks: dict[int, Task] = {}
        self._assignment: list[TopicPartition] | None = None
        self._checkpoint_time = time.monotonic()
        self._finish_time = math.inf
        self._advice_time = time.monotonic() + _ADVICE_SECONDS
        self._any_usable = False
        tps = [tp for topic in topics for tp in topic.topic_partitions]
        self._goal = cluster.ends(tps) if job.until_end else None
        self._inputs = Inputs(job, processor.rules, cluster, topics, self._give_up)

    def run(self, stop: threading.Event) -> list[Partition]:
        """Work until told to stop, and return the group's partitions as last seen."""
        try:
            while not stop.is_set() and not self._step():
                self._status.beat()
            if self._assignment is not None:
                self._checkpoint()
                self._commit()
                self._outputs.flush()
                self._status.update(self._partitions, self._inputs.lags())
                self._advise()
            return self._checkpointer.everyone(self._tasks)
        finally:
            self._assignment = None
            self._inputs.consumer.close()

    @property
    def _partitions(self) -> dict[int, Partition]:
        return {number: task.partition for number, task in self._tasks.items()}

    def _step(self) -> bool:
        """Return whether the work is done."""
        try:
            self._inputs.poll()
            assignment = self._inputs.consumer.take_assignment()
        except OutOfRangeError:  # taking the same partitions again finds the cause
            assignment = self._assignment
            self._give_up()
        if assignment is not None:
            self._take(assignment)
        if self._assignment is None:
            return False
        for task in self._tasks.values():
            for records in self._inputs.batches(task):
                self._process(task, records)
        finished = self._goal is not None and not any(self._inputs.lags(self._goal).values())
        interval = _FINISHING_SECONDS if finished else self._job.checkpoint_interval
        if time.monotonic() - self._checkpoint_time >= interval:
            if finished and self._group_finished():
                return True
            self._checkpoint()
            self._commit()
            self._checkpointer.serve(self._tasks)
        if self._status.due():
            self._status.update(self._partitions, self._inputs.lags())
            if time.monotonic() > self._advice_time:
                self._advise()
        return False

    def _take(self, assignment: list[TopicPartition]) -> None:
        self._inputs.check_topics()
        tasks = self._checkpointer.restore(self._inputs.numbers(assignment))
        self._inputs.start(tasks)
        self._tasks = {task.number: task for task in tasks}
        self._assignment = assignment
        self._checkpointer.serve(self._tasks, force=True)
        self._commit()
        self._checkpoint_time = time.monotonic()
        self._status.assigned(self._partitions)

    def _give_up(self) -> None:
        """Save first, so that the next owner has next to nothing to read again."""
        if self._assignment is not None:
            self._assignment = None
            self._checkpoint()
            self._tasks = {}
            self._inputs.stop()
            self._status.revoked()

    def _process(self, task: Task, records: list[Record]) -> None:
        for events in self._processor.decode(records):
            result = self._processor.process(events, task.partition)
            task.held_letters += self._outputs.predict(result)
            self._status.served(result)
        self._status.count(len(records))
        self._release_letters()

    def _release_letters(self) -> None:
        """Dead letters wait for one usable record, in case the whole topic is of another kind."""
        if not (self._any_usable and self._processor.version and self._job.learn):
            partitions = self._checkpointer.everyone(self._tasks)
            self._processor.check_usable(partitions, final=False)
            in_doubt = self._processor.diagnosis.labels_in_doubt(partitions)
            self._any_usable = any(map(_has_usable, partitions)) and not in_doubt
        if self._any_usable:
            for task in self._tasks.values():
                if task.held_letters:
                    self._outputs.reject(task.number, task.held_letters)
                    task.held_letters = []

    def _checkpoint(self) -> None:
        """Deliver every output, and only then store the state and offsets that led to it."""
        self._inputs.check_topics()
        self._release_letters()
        self._outputs.flush()
        moved = [
            task
            for task in self._tasks.values()
            if not task.held_letters and task.offsets != self._inputs.offsets(task)
        ]
        for task in moved:
            task.offsets, task.is_saved = self._inputs.offsets(task), True
        self._checkpointer.save(moved)
        self._checkpoint_time = time.monotonic()
        self._status.checkpointed()

    def _commit(self) -> None:
        saved = [task for task in self._tasks.values() if task.is_saved]
        if saved:
            self._inputs.consumer.commit({p: at for s in saved for p, at in s.offsets.items()})

    def _advise(self) -> None:
        """Point out the options that no event so far has borne out."""
        diagnosis = self._processor.diagnosis
        if not diagnosis.names:
            return
        self._advice_time = math.inf
        labels = sum(part.counters.labels for part in self._checkpointer.everyone(self._tasks))
        if self._job.learn and not labels:
            log.warning("nothing has been learnt yet: %s", diagnosis.no_target())
        for note in diagnosis.advice():
            log.warning("so far, %s", note)

    def _group_finished(self) -> bool:
        """Whether the other workers have read to the end too. Raises if it was all for nothing."""
        assert self._goal is not None
        others = [tp for tp in self._goal if tp.partition not in self._tasks]
        progress = self._checkpointer.progress(others) if others else {}
        finished = all(offset >= self._goal[tp] for tp, offset in progress.items())
        # Workers that hold nothing but dead letters save nothing, and would wait for each other.
        self._finish_time = min(self._finish_time, time.monotonic())
        patience = self._job.session_timeout + 2 * self._job.checkpoint_interval
        stuck = time.monotonic() - self._finish_time > patience and any(
            task.held_letters for task in self._tasks.values()
        )
        if finished or stuck:
            self._processor.check_usable(self._checkpointer.everyone(self._tasks), final=True)
        return finished


def _has_usable(partition: Partition) -> bool:
    counters = partition.counters
    return counters.events > counters.rejected + counters.tombstones
