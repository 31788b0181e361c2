"""Making sure of a topic in which a record stays until another with its key replaces it."""

from __future__ import annotations

import contextlib
import logging

from consumers.errors import BrokerError, DeniedError, InvalidRecordError, StateError
from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster, Topic

_ESSENTIAL = {"cleanup.policy": "compact"}
# The active segment is never compacted and tombstones linger, and a restart reads both.
# So these only make restarts quicker. Hosted clusters forbid some of them.
TUNING = {
    "segment.bytes": str(16 << 20),
    "segment.ms": "60000",
    "delete.retention.ms": "120000",
    "min.cleanable.dirty.ratio": "0.1",
}

log = logging.getLogger(__name__)


def ensure_compacted(cluster: Cluster, name: str, partitions: int) -> Topic:
    try:
        topic = cluster.ensure(name, partitions, _ESSENTIAL | TUNING)
    except DeniedError:
        raise
    except BrokerError as refusal:
        topic = cluster.ensure(name, partitions, _ESSENTIAL)
        log.info("%s has the cluster's own segment settings, after: %s", name, refusal)
    configs = cluster.configs(name)
    policy = configs.get("cleanup.policy") or _probe_policy(cluster, name)
    if policy != "compact":
        raise StateError(
            f"the state topic {name} has cleanup.policy={policy}, and retention would delete "
            "the model: set it to exactly compact"
        )
    if int(configs.get("segment.ms", 0)) > 60 * int(TUNING["segment.ms"]):
        log.warning(
            "restarts slow down until %s is compacted: if the cluster allows it, set its "
            "segment.ms to %s",
            name,
            TUNING["segment.ms"],
        )
    return topic


def _probe_policy(cluster: Cluster, name: str) -> str:
    """Where the broker will not tell its settings: only a compacted topic insists on keys."""
    with contextlib.closing(open_producer(cluster.connection, 1024)) as producer:
        try:
            producer.send(name, 0, [(None, b"")])
            producer.flush()
        except InvalidRecordError:
            log.warning(
                "%s is compacted, but without DescribeConfigs on it there is no telling whether "
                "its cleanup.policy also has delete, which it must not",
                name,
            )
            return "compact"
    return "delete"
