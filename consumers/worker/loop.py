"""The daemon's loop: read, predict, learn, and checkpoint."""

from __future__ import annotations

import logging
import math
import threading
import time
from dataclasses import replace

from consumers.errors import OutOfRangeError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.cluster import Cluster
from consumers.worker.checkpoints import Checkpointer
from consumers.worker.inputs import Inputs
from consumers.worker.job import Job
from consumers.worker.outputs import Outputs
from consumers.worker.routing import withhold
from consumers.worker.status import Status
from consumers.worker.task import InputTopics, Task
from streamgda.events.blocks import Record
from streamgda.stream.partition import Partition

_FINISHING_SECONDS = 0.25  # between checkpoints, once only other workers have input left
_ADVICE_SECONDS = 10

log = logging.getLogger(__name__)


class Worker:
    """After any error it saves nothing, so the next worker reads the same records again."""

    def __init__(
        self,
        job: Job,
        cluster: Cluster,
        topics: InputTopics,
        checkpointer: Checkpointer,
        outputs: Outputs,
        status: Status,
    ) -> None:
        self._job, self._checkpointer = job, checkpointer
        self._outputs, self._status = outputs, status
        self._assignment: list[TopicPartition] | None = None
        self._offered: list[TopicPartition] | None = None  # by the group, and not yet taken
        self._grown = False  # whether the topics have gained partitions since the assignment
        self._checkpoint_time = time.monotonic()
        self._advice_time = time.monotonic() + _ADVICE_SECONDS
        self._goal = cluster.ends(topics.topic_partitions) if job.until_end else None
        self._inputs = Inputs(job, checkpointer.processor.rules, cluster, topics, self._rebalance)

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
            return self._checkpointer.everyone()
        finally:
            self._assignment = None
            self._inputs.close()

    @property
    def _partitions(self) -> dict[int, Partition]:
        return {number: task.partition for number, task in self._checkpointer.tasks.items()}

    def _step(self) -> bool:
        """Return whether the work is done."""
        try:
            self._inputs.poll()
        except OutOfRangeError:  # taking the same partitions again finds the cause
            self._take_again()
        assignment, self._offered = self._offered, None
        if assignment is not None:
            self._take(assignment)
        if self._assignment is None:
            return False
        for batches in self._inputs.batches():
            for task, records in batches:
                self._process(task, records)
            if self._checkpointer.outdated():
                break
        finished = self._goal is not None and not any(self._inputs.lags(self._goal).values())
        done = finished and self._checkpointer.others_reached(self._goal or {})
        interval = _FINISHING_SECONDS if finished else self._job.checkpoint_interval
        if done or time.monotonic() - self._checkpoint_time >= interval:
            self._checkpoint()
            self._commit()
            self._checkpointer.serve()
        if self._grown or self._checkpointer.outdated():
            self._take_again()
            return False
        if self._status.due():
            self._status.update(self._partitions, self._inputs.lags())
            if time.monotonic() > self._advice_time:
                self._advise()
        return done

    def _take(self, assignment: list[TopicPartition]) -> None:
        self._inputs.check_topics()
        self._checkpointer.restore(self._inputs.topics, self._inputs.numbers(assignment))
        self._inputs.start(self._checkpointer.tasks.values(), assignment)
        self._assignment, self._grown = assignment, False
        self._checkpointer.serve(force=True)
        self._commit()
        self._checkpoint_time = time.monotonic()
        self._status.assigned(self._partitions)

    def _rebalance(self, assignment: list[TopicPartition] | None) -> None:
        """Always give up first: a client may not announce an eviction that came during a join."""
        self._offered = None
        self._give_up()
        self._offered = assignment

    def _give_up(self) -> None:
        """Save first, so that the next owner has next to nothing to read again."""
        if self._assignment is not None:
            self._assignment = None
            self._checkpoint()
            self._checkpointer.tasks = {}
            self._inputs.stop()
            self._status.revoked()

    def _take_again(self) -> None:
        if (assignment := self._assignment) is not None:
            self._give_up()
            self._take(assignment)

    def _process(self, task: Task, records: list[Record]) -> None:
        processor, serving = self._checkpointer.processor, self._checkpointer.serving
        for decoded in processor.decode(records):
            events = task.without_skipped_labels(decoded)
            result = processor.process(events, task.partition, foreign=task.foreign(events))
            answers = {name: result.answers[name] for name in serving}
            result = replace(result, answers=answers, rejects=withhold(task, result.rejects))
            if not task.answered(events.records or ()):
                for reject in self._outputs.predict(result):
                    task.partition.counters.reject(reject.kind)
                    result.rejects.append(reject)
            self._outputs.reject(task.number, result.rejects)
            self._status.served(result)
        self._status.count(len(records))
        for note in processor.decoder.notes.untold():
            log.warning("%s", note)

    def _checkpoint(self) -> None:
        """Deliver every output, and only then store the state and offsets that led to it."""
        self._grown |= self._inputs.check_topics()
        self._inputs.advance()
        for number, rejects in self._checkpointer.reconcile().items():
            self._outputs.reject(number, rejects)
        self._outputs.flush()
        self._checkpointer.save()
        self._checkpoint_time = time.monotonic()
        self._status.checkpointed()

    def _commit(self) -> None:
        if tasks := self._checkpointer.tasks.values():
            self._inputs.member.commit({tp: task.offsets[tp] for task in tasks for tp in task.own})

    def _advise(self) -> None:
        """Point out the options that no event so far has borne out."""
        diagnosis = self._checkpointer.processor.diagnosis
        if not diagnosis.names:
            return
        self._advice_time = math.inf
        labels = sum(partition.counters.labels for partition in self._checkpointer.everyone())
        if self._job.learn and not labels:
            log.warning("nothing has been learnt yet: %s", diagnosis.no_target())
        for note in diagnosis.advice():
            log.warning("so far, %s", note)
