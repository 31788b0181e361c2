"""Checking the topics, and putting a worker together."""

from __future__ import annotations

import gc
import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from consumers.errors import DeniedError
from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster, Topic
from consumers.kafka.compacted import ensure_compacted
from consumers.signals import stop_requests
from consumers.state.export import open_group
from consumers.state.store import WritableStore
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


def run(job: Job, cluster: Cluster, models: Mapping[str, Model], status: Status) -> list[Partition]:
    """Run a worker until it is stopped or done, and return its group's partitions."""
    compile_kernels()  # first, or the group would wait for it
    topics = InputTopics([cluster.topic(name) for name in job.inputs], job.labels_topic)
    source = topics.widest
    with ExitStack() as stack:
        followed = None
        if job.follow:
            followed = stack.enter_context(open_group(cluster, job.follow, job.state_topic))
        state = _state_topic(job, cluster, source)
        dead_letters = cluster.ensure(job.dead_letter_topic, source.partitions)
        predictions = None
        if job.predictions_topic is not None:
            predictions = cluster.ensure(job.predictions_topic, source.partitions)
        written = [topic for topic in (state, dead_letters, predictions) if topic]
        size_limit = min(cluster.size_limit(topic.name) for topic in written)
        producer = open_producer(cluster.connection, size_limit, patient=True)
        stack.callback(producer.close)
        checkpointer: Checkpointer
        if state:
            store = WritableStore(cluster, state, job.group, producer, size_limit)
            stack.callback(store.close)
            checkpointer = SnapshotCheckpointer(job, store, topics, models)
        else:
            checkpointer = OffsetCheckpointer(job, cluster, topics, models, followed)
        keyed = {topic.name for topic in written if cluster.is_compacted(topic.name)}
        outputs = Outputs(producer, source, predictions, dead_letters, size_limit, keyed)
        stop = stack.enter_context(stop_requests())
        log.info(
            "joining the group %s; writing to %s", job.group, ", ".join(t.name for t in written)
        )
        worker = Worker(job, cluster, topics, checkpointer, outputs, status)
        cluster.patient = True
        gc.freeze()  # or each full collection stalls the loop, to search all that was imported
        partitions = worker.run(stop) or [checkpointer.processor.new_partition()]
    for partition in partitions:
        partition.configure(checkpointer.serving)
    return partitions


def _state_topic(job: Job, cluster: Cluster, source: Topic) -> Topic | None:
    if not job.learn:
        with suppress(DeniedError):
            # It is empty if this group was refused when it asked to learn.
            topic = cluster.find(state_topic_of(job.group))
            if topic and any(cluster.ends(topic.topic_partitions).values()):
                raise SettingsError(f"the group {job.group!r} learns: predict in another --group")
        return None
    return ensure_compacted(cluster, job.state_topic, 1 + source.partitions)
