"""The models by name, and reading one back from a file."""

from __future__ import annotations

import os
from pathlib import Path

from streamgda.errors import ModelFileError
from streamgda.models import storage
from streamgda.models.adaptive import AdaptiveGDA
from streamgda.models.base import Model
from streamgda.models.lda import LDA
from streamgda.models.naive_bayes import NaiveBayes
from streamgda.models.qda import QDA

MODELS: dict[str, type[Model]] = {
    model.kind: model for model in (LDA, QDA, NaiveBayes, AdaptiveGDA)
}


def from_bytes(data: bytes) -> Model:
    """The model that `to_bytes` stored."""
    try:
        document = storage.decode(data)
        model = MODELS[document.kind](**storage.read_settings(document))
        model._learnt.restore(
            storage.read_names(document),
            lambda views: storage.read_arrays(document, views),
            document.notes,
        )
    except ModelFileError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(f"the model is damaged: {error!r}") from None
    model.metadata = document.metadata
    return model


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote. The file holds data only, so loading it runs no code."""
    with Path(path).open("rb") as file:
        start = file.read(len(storage.MARKER))  # so that a large file of another kind is not read
        try:
            return from_bytes(start + file.read() if start == storage.MARKER else start)
        except ModelFileError as error:
            raise ModelFileError(f"{path}: {error}") from None
