"""Questions to the cluster, on kafka-python."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import kafka
from kafka import IsolationLevel, KafkaAdminClient, errors
from kafka.admin import ConfigResource
from kafka.net.connection import KafkaConnection

from consumers.errors import BrokerError, DeniedError, UnavailableError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.clients.kafka_python import connect
from consumers.kafka.connection import Connection

_RETRY_SECONDS = 0.1
_REFUSALS = errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError
_TIMEOUTS = errors.KafkaTimeoutError, errors.RequestTimedOutError, errors.Cancelled


class _LastFailure(logging.Handler):
    """The client reports a failed connection as a timeout, and only logs the cause.

    A broker hangs up as soon as it has refused a login, and the client drops an answer that it
    reads together with the stream's end. So hang-ups in mid-login are a refusal too.
    """

    cause: object = None
    refused = False
    _hang_ups = 0

    def emit(self, record: logging.LogRecord) -> None:
        arguments = record.args if isinstance(record.args, tuple) else ()
        error = next((one for one in arguments if isinstance(one, Exception)), None)
        if self.refused or error is None or isinstance(error, _TIMEOUTS):
            return
        self.cause, self.refused = error, isinstance(error, _REFUSALS)
        if "disconnected" in str(error) and _was_logging_in(arguments[0]):
            self._hang_ups += 1
            if self._hang_ups > 1:  # one could be a broker that is shutting down
                self.cause, self.refused = "it hung up in the middle of each attempt", True


def _was_logging_in(link: object) -> bool:
    """The broker had told its version, which leaves only the login."""
    if not isinstance(link, KafkaConnection):
        return False
    return bool(link.sasl_enabled and link.broker_version and link.init_future.failed())


def _log_in(connection: Connection) -> Any:
    """In attempts of growing length: within one, the client repeats even a refused login."""
    failure, client_log = _LastFailure(), logging.getLogger("kafka.net")
    deadline, attempt = time.monotonic() + connection.timeout, 1.0
    client_log.addHandler(failure)
    try:
        while (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(errors.KafkaError):
                patience = {"bootstrap_timeout_ms": min(attempt, left) * 1000}
                return connect(KafkaAdminClient, connection, patience)
            if failure.refused:
                break
            time.sleep(_RETRY_SECONDS)
            attempt *= 2
    finally:
        client_log.removeHandler(failure)
    raise connection.failure(failure.cause, failure.refused)


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (errors.RetriableError, errors.UnknownBrokerIdError) as error:
        raise UnavailableError(str(error)) from None
    except errors.AuthorizationError as error:
        raise DeniedError(str(error)) from None
    except errors.KafkaError as error:
        raise BrokerError(str(error)) from None


class Admin:
    def __init__(self, connection: Connection) -> None:
        self._client = _log_in(connection)

    @_translated()
    def describe(self, topic: str) -> tuple[str | None, int] | None:
        (found,) = self._client.describe_topics([topic])
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error
        return found.get("topic_id"), len(found["partitions"])

    @_translated()
    def create(self, topic: str, partitions: int, configs: Mapping[str, str]) -> None:
        wanted = {topic: {"num_partitions": partitions, "configs": configs}}
        (result,) = self._client.create_topics(wanted, raise_errors=False)["topics"]
        error = errors.for_code(result["error_code"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise error(result["error_message"])

    @_translated()
    def configs(self, topic: str) -> dict[str, str]:
        # The client drops the error, so a missing right looks like a topic that is still new.
        resource = [ConfigResource("TOPIC", topic)]
        with contextlib.suppress(errors.UnsupportedVersionError):
            for _ in range(3):
                found = self._client.describe_configs(resource, config_filter="all")["topic"][topic]
                if found:
                    return {name: entry["value"] for name, entry in found.items()}
                time.sleep(_RETRY_SECONDS)
        return {}

    @_translated()
    def offsets(self, tps: Sequence[TopicPartition], time: int) -> dict[TopicPartition, int]:
        wanted = {kafka.TopicPartition(*tp): time for tp in tps}
        found = self._client.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED)
        return {TopicPartition(*tp): at.offset for tp, at in found.items()}

    @_translated()
    def committed(self, group: str, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        found = self._client.list_group_offsets({group: None})[group]
        return {TopicPartition(*tp): at.offset for tp, at in found.items() if tp in tps}

    def close(self) -> None:
        self._client.close()
