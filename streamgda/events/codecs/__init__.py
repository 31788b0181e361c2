"""A codec turns the bytes of a key or value into a document: a mapping, or a single value."""

from collections.abc import Callable
from typing import Any, TypeAlias

Codec: TypeAlias = Callable[[bytes], Any]


class UnusableError(Exception):
    """An event cannot be read. Its arguments are the reject's kind and reason."""
