"""The models by name, and reading one back from a file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from streamgda.errors import ModelFileError
from streamgda.kernels.runtime.library import load_kernels
from streamgda.models.adaptive import AdaptiveGDA
from streamgda.models.base import Model
from streamgda.models.core import growth, storage, version_1
from streamgda.models.core.schema import Names
from streamgda.models.core.state import ModelState
from streamgda.models.lda import LDA
from streamgda.models.mda import MDA
from streamgda.models.naive_bayes import NaiveBayes
from streamgda.models.qda import QDA

MODELS: dict[str, type[Model]] = {
    model.kind: model for model in (LDA, QDA, NaiveBayes, MDA, AdaptiveGDA)
}


def from_bytes(data: bytes) -> Model:
    """The model that `to_bytes` stored."""
    try:
        document = storage.decode(data)
        model = MODELS[document.kind](**storage.read_settings(document))
        members = document.members or version_1.ADAPTIVE  # a single model has its own
        state = model._new_state(model.settings, members, document.exact_codes)
        state.locked(_restore, document)
        model._state = model._carried(state, model.settings)
    except ModelFileError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(f"the model is damaged: {error!r}") from None
    model.metadata = document.metadata
    return model


def _restore(state: ModelState, document: storage.Document) -> None:
    names, gaussians = storage.read_names(document), state.recipe.gaussians
    if not document.members and state.recipe.has_factors:
        names.columns = list(range(len(names.numeric)))
    _check_columns(names, state.recipe.has_factors)

    def fill(views: dict[str, Any]) -> None:
        if document.members:
            storage.read_arrays(document.arrays, views)
            storage.check_components(state)
        else:
            version_1.read_arrays(document.arrays, views, gaussians)

    growth.restore(state, names, fill, document.notes)


def _check_columns(names: Names, has_factors: bool) -> None:
    numbers = sorted(source for source in names.columns if source >= 0)
    too_far = min(names.columns, default=0) < -len(names.values)
    if (
        too_far
        or numbers != list(range(len(names.numeric) * has_factors))
        or (names.columns and not has_factors)
    ):
        raise ValueError("the columns do not fit the features")


def compile_kernels() -> None:
    """Compile the models now, or load them from the cache, so that no later call waits."""
    load_kernels()


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote. The file holds data only, so loading it runs no code."""
    with Path(path).open("rb") as file:
        start = file.read(len(storage.MARKER))  # so that a large file of another kind is not read
        try:
            model = from_bytes(start + file.read() if start == storage.MARKER else start)
        except ModelFileError as error:
            raise ModelFileError(f"{path}: {error}") from None
    if isinstance(model, AdaptiveGDA):
        model.settle()
    return model
