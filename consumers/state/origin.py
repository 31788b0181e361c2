"""Beginning a group, and checking that a worker fits the group that it joins."""

from __future__ import annotations

import json
import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from consumers.errors import StateError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.cluster import Cluster, Topic
from consumers.kafka.connection import Start
from consumers.state.formats import Origin
from consumers.state.store import Store
from streamgda.errors import SettingsError
from streamgda.models.base import Model
from streamgda.stream.positions import POSITIONS, Positions, stored_positions
from streamgda.stream.processor import Processor

ANEW = "To start anew, use another --group"

log = logging.getLogger(__name__)


def propose(
    cluster: Cluster,
    inputs: Sequence[Topic],
    state_partitions: int,
    start: Start,
    processor: Processor,
    model_digest: str | None,
) -> Origin:
    """The origin that this worker would give a new group."""
    resumed = _exported_positions(processor.models)
    if len(inputs) == 1 and inputs[0].name in resumed:
        for name in resumed.keys() - {inputs[0].name}:
            log.warning("the model's group also read %s: is --labels-topic missing?", name)
    for model in processor.models.values():
        processor.fields.store(model)
    settings = {
        "topic": inputs[0].name,
        "labels topic": inputs[1].name if inputs[1:] else None,
        "models": sorted(processor.models),
        **processor.fields.as_dict(),
    }
    for name, model in processor.models.items():
        settings |= {f"{setting} of {name}": value for setting, value in model.settings.items()}
    return Origin(
        id=secrets.token_hex(8),
        settings={name: _spell(value) for name, value in settings.items()},
        starts={t.name: _positions(cluster, t, start, resumed.get(t.name)) for t in inputs},
        state_partitions=state_partitions,
        first_state=processor.new_partition(seeded=True).to_bytes(),
        model_digest=model_digest,
    )


def _spell(value: Any) -> str:
    """One text for values that mean the same, whatever their order or type of number."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{k}: {_spell(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{', '.join(sorted(map(_spell, value)))}]" if value else "null"
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, ensure_ascii=False)


def _exported_positions(models: Mapping[str, Model]) -> dict[str, Positions]:
    first, *others = map(stored_positions, models.values())
    if any(other != first for other in others):
        raise SettingsError("the saved models were exported at different offsets")
    for model in models.values():
        model.metadata.pop(POSITIONS, None)
    return first


def _positions(
    cluster: Cluster, topic: Topic, start: Start, resumed: Positions | None
) -> Positions:
    """A model goes on from where it was exported, or from `start` if that is later."""
    found = cluster.offsets_at(topic.topic_partitions, start)
    offsets = [found[tp] for tp in topic.topic_partitions]
    if resumed and resumed.topic_id != topic.id:
        log.warning("the model's offsets are not used: they are of another topic %s", topic.name)
        resumed = None
    if not resumed:
        return Positions(topic.id, offsets, [[] for _ in offsets])
    beginnings = cluster.beginnings(topic.topic_partitions)
    exported = [resumed.of(tp.partition) for tp in topic.topic_partitions]
    if start == "earliest":  # not the beginning, or records that have expired would go unnoticed
        offsets = [0] * topic.partitions
    return Positions(
        topic.id,
        [max(offset, at) for offset, (at, _) in zip(offsets, exported, strict=True)],
        [
            [at for at in exported[p.partition][1] if at >= beginnings[p]]
            for p in topic.topic_partitions
        ],
    )


def settle(store: Store, committed: Mapping[TopicPartition, int], proposed: Origin) -> None:
    """Begin the group, or check it. Until something is saved, other settings may replace it."""
    store.catch_up()
    stored = store.origin()
    # Offsets are committed after a snapshot, so they were read before the store caught up.
    if stored is None and any(at for tp, at in committed.items() if tp.topic in proposed.starts):
        raise StateError(
            f"the group {store.group!r} has offsets, but its snapshot is gone from "
            f"{store.topic.name}. Check --state-topic. {ANEW}"
        )
    if stored is None or (not store.latest() and any(_misfits(stored, proposed))):
        store.begin(proposed)
    check_fit(store, proposed)


def check_fit(store: Store, own: Origin) -> Origin:
    stored = store.origin()
    assert stored
    if misfits := list(_misfits(stored, own)):
        raise StateError(
            f"the state of the group {store.group!r} does not fit: {'; '.join(misfits)}. "
            f"Nothing was changed. {ANEW}"
        )
    return stored


def _misfits(stored: Origin, own: Origin) -> Iterator[str]:
    for name, value in own.settings.items():
        if stored.settings.get(name, value) != value:
            yield f"{name} was {stored.settings[name]} and is now {value}"
    for name, positions in own.starts.items():
        if stored.starts.get(name, positions).topic_id != positions.topic_id:
            yield f"the topic {name} was deleted and made again"
    if own.model_digest not in (None, stored.model_digest):
        yield "it did not start from the model in --from-model"
