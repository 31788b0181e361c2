"""The errors of the Kafka commands. Each ends the command with its message on one line."""

from streamgda.errors import StreamGDAError


class BrokerError(StreamGDAError):
    """Kafka cannot be reached, or refuses a request."""


class StateError(StreamGDAError):
    """A group's stored state does not fit the settings or the topics. Nothing was changed."""


class OutOfRangeError(BrokerError):
    """The next offset to read is not in its partition."""


class UnavailableError(BrokerError):
    """Kafka did not answer, or cannot yet. The same request may succeed later."""


class DeniedError(BrokerError):
    """This user lacks a right."""


class InvalidRecordError(BrokerError):
    """The topic does not take such a record."""


class RegistryError(StreamGDAError):
    """The schema registry refuses a request. No record was given up for it."""


class StoppedError(StreamGDAError):
    """A signal came during a wait for the schema registry."""
