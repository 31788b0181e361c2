"""Reading what a replay or a group has kept in a model's `metadata`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec

from streamgda.errors import ModelFileError

if TYPE_CHECKING:
    from streamgda.models.base import Model


def read_metadata(model: Model, key: str, kind: Any, what: str, default: Any = None) -> Any:
    """The entry as a `kind`. `what` names it, in the plural, if it is damaged."""
    try:
        return msgspec.convert(model.metadata.get(key, default), kind)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"the model's {what} are damaged: {error}") from None
