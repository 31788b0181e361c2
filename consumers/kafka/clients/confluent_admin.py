"""Questions to the cluster, on confluent-kafka."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import Any

import confluent_kafka
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, admin

from consumers.errors import BrokerError, DeniedError, UnavailableError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.clients.confluent import connect
from consumers.kafka.connection import Connection

_REQUEST_SECONDS = 10
_POLL_SECONDS = 0.1
_DENIALS = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED}
_UNSUPPORTED = {KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION}
# The client marks no answer as worth repeating. Any other than these may mend by itself.
_REFUSALS = _UNSUPPORTED | {
    KafkaError._INVALID_ARG,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
}


def _translated(error: Any) -> BrokerError:
    if error.code() in _DENIALS:
        return DeniedError(error.str())
    return (BrokerError if error.code() in _REFUSALS else UnavailableError)(error.str())


class Admin:
    def __init__(self, connection: Connection) -> None:
        failures: list[Any] = []
        self._client = connect(admin.AdminClient, connection, {"error_cb": failures.append})
        answer = self._client.describe_cluster(request_timeout=connection.timeout)
        refusals: list[Any] = []
        while not refusals and not futures.wait([answer], _POLL_SECONDS).done:
            self._client.poll(0)
            refusals = [e for e in failures if e.code() == KafkaError._AUTHENTICATION]
        if refusals or answer.exception():
            self.close()
            causes = refusals or [e for e in failures if e.code() != KafkaError._ALL_BROKERS_DOWN]
            raise connection.failure(causes[-1].str() if causes else None, bool(refusals))
        self._connection, self._failures = connection, failures

    def _wait(self, answers: Mapping[Any, Any], harmless: Any = ()) -> dict[Any, Any]:
        """Each answer by its key, but for those whose error is harmless."""
        futures.wait(answers.values())
        self._client.poll(0)  # or the client's errors and log lines pile up
        self._failures.clear()
        results = {}
        for key, answer in answers.items():
            try:
                results[key] = answer.result()
            except KafkaException as failure:
                if failure.args[0].code() not in harmless:
                    raise _translated(failure.args[0]) from None
        return results

    def describe(self, topic: str) -> tuple[str | None, int] | None:
        asked = self._client.describe_topics(
            TopicCollection([topic]), request_timeout=_REQUEST_SECONDS
        )
        if not (found := self._wait(asked, {KafkaError.UNKNOWN_TOPIC_OR_PART}).get(topic)):
            return None
        high, low = (
            found.topic_id.get_most_significant_bits(),
            found.topic_id.get_least_significant_bits(),
        )
        number = (high % 2**64) << 64 | low % 2**64
        return str(uuid.UUID(int=number)) if number else None, len(found.partitions)

    def create(self, topic: str, partitions: int, configs: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, partitions, config=dict(configs))  # type: ignore[attr-defined]
        asked = self._client.create_topics([wanted], request_timeout=_REQUEST_SECONDS)
        self._wait(asked, {KafkaError.TOPIC_ALREADY_EXISTS})

    def configs(self, topic: str) -> dict[str, str]:
        resource = admin.ConfigResource("topic", topic)  # type: ignore[attr-defined]
        asked = self._client.describe_configs([resource], request_timeout=_REQUEST_SECONDS)
        found = self._wait(asked, _DENIALS | _UNSUPPORTED).get(resource, {})
        return {name: entry.value for name, entry in found.items()}

    def offsets(self, tps: Sequence[TopicPartition], time: int) -> dict[TopicPartition, int]:
        asked = self._client.list_offsets(
            {confluent_kafka.TopicPartition(*tp): admin.OffsetSpec(time) for tp in tps},  # type: ignore
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=_REQUEST_SECONDS,
        )
        found = self._wait(asked)
        return {TopicPartition(tp.topic, tp.partition): at.offset for tp, at in found.items()}

    def committed(self, group: str, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        # Through a consumer: the admin client crashes the process if the coordinator has moved.
        settings = {"group.id": group, "enable.auto.commit": False}
        wanted = [confluent_kafka.TopicPartition(*tp) for tp in tps]
        with connect(confluent_kafka.Consumer, self._connection, settings) as consumer:
            try:
                found = consumer.committed(wanted, _REQUEST_SECONDS)
            except KafkaException as failure:
                notice = consumer.poll(0)  # a missing right shows only here
                raise _translated(failure.args[0] if notice is None else notice.error()) from None
        for tp in found:
            if tp.error:
                raise _translated(tp.error)
        return {TopicPartition(tp.topic, tp.partition): tp.offset for tp in found}

    def close(self) -> None:
        self._client.__exit__(None, None, None)
        del self._client  # it holds some of the process's 1,024 thread keys until it is freed
