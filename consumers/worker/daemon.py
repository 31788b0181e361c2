"""Checking the topics, and putting a worker together."""

from __future__ import annotations

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from consumers.errors import DeniedError
from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster, Topic
from consumers.kafka.compacted import ensure_compacted
from consumers.signals import stop_requests
from consumers.state.blobs import BlobWriter
from consumers.state.origin import propose, settle
from consumers.state.store import Store
from consumers.worker.checkpoints import Checkpointer, OffsetCheckpointer, SnapshotCheckpointer
from consumers.worker.job import Job, state_topic_of
from consumers.worker.loop import Worker
from consumers.worker.outputs import Outputs
from consumers.worker.status import Status
from streamgda.errors import SettingsError
from streamgda.stream.partition import Partition
from streamgda.stream.processor import Processor

log = logging.getLogger(__name__)


def run(
    job: Job,
    cluster: Cluster,
    processor: Processor,
    status: Status,
    followed: Store | None = None,
    model_digest: str | None = None,
) -> list[Partition]:
    """Run a worker until it is stopped or done, and return its group's partitions."""
    inputs = _inputs(job, cluster)
    source = inputs[0]
    state = _state_topic(job, cluster, source)
    dead_letters = cluster.ensure(job.dead_letter_topic, source.partitions)
    predictions = None
    if job.predictions_topic is not None:
        predictions = cluster.ensure(job.predictions_topic, source.partitions)
    written = [topic for topic in (state, dead_letters, predictions) if topic]
    size_limit = min(cluster.size_limit(topic.name) for topic in written)

    with ExitStack() as stack:
        producer = open_producer(cluster.connection, size_limit, patient=True)
        stack.callback(producer.close)
        checkpointer: Checkpointer
        if state:
            blobs = BlobWriter(producer, state.name, job.group, size_limit)
            store = stack.enter_context(closing(Store(cluster, state, job.group, blobs)))
            proposed = propose(
                cluster, inputs, state.partitions, job.start, processor, model_digest
            )
            settle(store, cluster.committed(job.group), proposed)
            if store.latest() and job.start != "earliest":
                log.info("the group goes on from its own offsets: --start is for a new group")
            checkpointer = SnapshotCheckpointer(job, cluster, store, processor, proposed)
        else:
            checkpointer = OffsetCheckpointer(job, cluster, followed, processor, source)
        outputs = Outputs(producer, source, predictions, dead_letters, size_limit)
        stop = stack.enter_context(stop_requests())
        log.info(
            "joining the group %s; writing to %s", job.group, ", ".join(t.name for t in written)
        )
        worker = Worker(job, cluster, inputs, processor, checkpointer, outputs, status)
        cluster.patient = True
        stack.enter_context(_rare_collections())
        return worker.run(stop)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A batch makes thousands of short-lived objects, and each full collection stalls the loop."""
    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()


def _inputs(job: Job, cluster: Cluster) -> Sequence[Topic]:
    topics = [cluster.topic(name) for name in job.inputs]
    if len({topic.partitions for topic in topics}) > 1:
        counts = " and ".join(f"{topic.name} has {topic.partitions}" for topic in topics)
        raise SettingsError(f"samples and labels need equally many partitions, but {counts}")
    return topics


def _state_topic(job: Job, cluster: Cluster, source: Topic) -> Topic | None:
    if not job.learn:
        with suppress(DeniedError):
            if cluster.find(state_topic_of(job.group)):
                raise SettingsError(f"the group {job.group!r} learns: predict in another --group")
        return None
    return ensure_compacted(cluster, job.state_topic, 1 + source.partitions)
