"""Checking the topics, and putting a worker together."""

from __future__ import annotations

import gc
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

from consumers.errors import DeniedError
from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster, Topic
from consumers.kafka.compacted import ensure_compacted
from consumers.signals import stop_requests
from consumers.state.blobs import BlobWriter
from consumers.state.store import Store
from consumers.worker.checkpoints import Checkpointer, OffsetCheckpointer, SnapshotCheckpointer
from consumers.worker.job import Job, state_topic_of
from consumers.worker.loop import Worker
from consumers.worker.outputs import Outputs
from consumers.worker.status import Status
from consumers.worker.task import InputTopics
from streamgda.errors import SettingsError
from streamgda.models.base import Model
from streamgda.models.catalogue import compile_kernels
from streamgda.stream.partition import Partition

log = logging.getLogger(__name__)


def run(
    job: Job, cluster: Cluster, models: Mapping[str, Model], status: Status, followed: Store | None
) -> list[Partition]:
    """Run a worker until it is stopped or done, and return its group's partitions."""
    compile_kernels()  # first, or the group would wait for it
    topics = InputTopics([cluster.topic(name) for name in job.inputs], job.labels_topic)
    source = topics.widest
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
            checkpointer = SnapshotCheckpointer(job, cluster, topics, models, store)
        else:
            checkpointer = OffsetCheckpointer(job, cluster, topics, models, followed)
        outputs = Outputs(producer, source, predictions, dead_letters, size_limit)
        stop = stack.enter_context(stop_requests())
        log.info(
            "joining the group %s; writing to %s", job.group, ", ".join(t.name for t in written)
        )
        worker = Worker(job, cluster, topics, checkpointer, outputs, status)
        cluster.patient = True
        stack.enter_context(_rare_collections())
        partitions = worker.run(stop) or [checkpointer.processor.new_partition()]
    for partition in partitions:
        partition.configure(checkpointer.serving)
    return partitions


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


def _state_topic(job: Job, cluster: Cluster, source: Topic) -> Topic | None:
    if not job.learn:
        with suppress(DeniedError):
            if cluster.find(state_topic_of(job.group)):
                raise SettingsError(f"the group {job.group!r} learns: predict in another --group")
        return None
    return ensure_compacted(cluster, job.state_topic, 1 + source.partitions)
