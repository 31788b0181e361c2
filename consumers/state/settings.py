"""Which settings of a running group may change, and which models its workers keep."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from consumers.state.formats import Origin
from consumers.state.replicas import Replicas
from streamgda.models.base import Model
from streamgda.models.core.settings import MUTABLE

GRACE_SECONDS = 600  # for which a model is kept once no worker asks for it
FIELD_CHOICES = ("ignore", "only", "calendar")  # a field that is left out is merely missing

log = logging.getLogger(__name__)


def spell(value: Any) -> str:
    """One text for values that mean the same, whatever their order or type of number."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{k}: {spell(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{', '.join(sorted(map(spell, value)))}]" if value else "null"
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, ensure_ascii=False, default=str)


def origin_conflicts(stored: Origin, own: Origin, free: Collection[str]) -> Iterator[str]:
    for name, value in own.settings.items():
        if name not in free and stored.settings.get(name, value) != value:
            yield f"{name} was {stored.settings[name]} and is now {value}"
    for name, positions in own.starts.items():
        if stored.starts.get(name, positions).topic_id != positions.topic_id:
            yield f"the topic {name} was deleted and made again"
    if own.model_digest not in (None, stored.model_digest):
        yield "it did not start from the model in --from-model"
    # In version 1, --start skipped records instead of labels.
    if own.skipped_labels not in (None, stored.skipped_labels) and stored.version > 1:
        yield "it did not leave out that range of labels"


def _stored(replicas: Replicas) -> dict[str, Model]:
    return {name: part for r in replicas.values() for name, part in r.partition.models.items()}


def model_conflicts(replicas: Replicas, own: Mapping[str, Model]) -> Iterator[str]:
    stored = _stored(replicas)
    if replicas and not stored.keys() & own.keys():
        yield (
            f"models was {spell([*replicas.serving()])} and is now {spell([*own])} "
            "(add a --model beside the others, and drop those later)"
        )
    for name in stored.keys() & own.keys():
        before, now = stored[name].settings, own[name].settings
        for setting in sorted(now.keys() - MUTABLE):
            if (was := spell(before[setting])) != (value := spell(now[setting])):
                yield f"{setting} of {name} was {was} and is now {value}"


def continued(
    replicas: Replicas, own: Mapping[str, Model], fixed: Mapping[str, Any]
) -> dict[str, Model]:
    """The worker's models, made so that they merge with the group's, whenever those were made.

    `fixed` holds settings for those that the group has, in place of the worker's own.
    """
    models, stored = dict(own), _stored(replicas)
    for name, model in own.items():
        if name in stored and not model.samples:
            settings = {key: fixed.get(key, value) for key, value in model.settings.items()}
            models[name] = stored[name].clone(settings)
            models[name].metadata = model.metadata
        elif name not in stored:
            model.read_like(next(iter(stored.values())))
    return models


class KeptModels:
    """A worker learns its own models, and any that another worker has lately asked for.

    So during a rolling restart, a worker with the old command drops none that was just added.
    """

    def __init__(self, own: Mapping[str, Model]) -> None:
        self.own = own
        self._reading = {"missing": next(iter(own.values())).settings["missing"]}
        self.asked: dict[str, float] = {}  # when each of the others was last asked for
        self._others: dict[str, Model] = {}

    def update(self, replicas: Replicas) -> dict[str, Model]:
        now = time.time()
        for _, snapshot, partition, serving in replicas.values():
            for name in sorted(partition.models.keys() - self.own.keys()):
                asked = now if name in serving else snapshot.asked.get(name, 0)
                self.asked[name] = max(asked, self.asked.get(name, 0))
                if name not in self._others and now - asked < GRACE_SECONDS:
                    self._others[name] = partition.models[name].clone(self._reading)
                    log.warning(
                        "the group also has the model %s: it is deleted once no worker has "
                        "named it in --model for %d minutes",
                        name,
                        GRACE_SECONDS // 60,
                    )
        self.asked = {name: at for name, at in self.asked.items() if now - at < GRACE_SECONDS}
        self._others = {name: model for name, model in self._others.items() if name in self.asked}
        return {**self.own, **self._others}
