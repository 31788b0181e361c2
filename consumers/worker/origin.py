"""Beginning a group, beginning it again, and checking that a worker fits it."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Collection, Mapping, Sequence

from consumers.errors import StateError
from consumers.kafka.cluster import Cluster, Topic
from consumers.kafka.connection import Start
from consumers.state.export import EXPORTED_FROM
from consumers.state.formats import Origin
from consumers.state.replicas import Replicas
from consumers.state.settings import (
    FIELD_CHOICES,
    continued,
    model_conflicts,
    origin_conflicts,
    spell,
)
from consumers.state.store import WritableStore
from consumers.worker.job import Job
from consumers.worker.survey import survey
from consumers.worker.task import InputTopics
from streamgda.errors import SettingsError
from streamgda.models.base import Model
from streamgda.stream.positions import POSITIONS, Positions, stored_positions

ANEW = "To start anew, use another --group"
_DEFAULTS_OF_VERSION_1 = {"regularization": 1.0}

log = logging.getLogger(__name__)


class Proposal:
    """The origin that this worker would give a new group, and how it fits the stored one."""

    def __init__(
        self, job: Job, store: WritableStore, topics: InputTopics, models: Mapping[str, Model]
    ) -> None:
        self._job, self._store, self._models = job, store, models
        self._tps, processor = topics.topic_partitions, job.new_processor(models)
        self._exported_from = {m.metadata.pop(EXPORTED_FROM, None) for m in models.values()}
        resumed, skipped = _exported_positions(models, topics.all), job.skipped_labels
        if resumed and isinstance(job.start, int):
            if skipped:
                raise SettingsError("with an exported model, give --start or --skip-labels")
            skipped = -1, job.start
        for model in models.values():
            processor.fields.store(model)
        inputs = job.topics if job.topics[1:] else job.topics[0]
        settings = {"topic": inputs, "labels topic": job.labels_topic} | processor.fields.as_dict()
        self.origin = Origin(
            id=secrets.token_hex(8),
            settings={name: spell(value) for name, value in settings.items()},
            starts={t.name: _positions(store.cluster, t, job.start, resumed) for t in topics.all},
            state_partitions=store.topic.partitions,
            first_state=processor.new_partition(seeded=True).to_bytes(),
            model_digest=job.model_digest,
            skipped_labels=skipped,
        )

    def settle(self) -> dict[str, Model]:
        """Begin the group if it is new, has learnt nothing or is rolled back. Else check it.

        Return the models to go on with.
        """
        job, store, own = self._job, self._store, self.origin
        committed = store.cluster.committed(job.group, self._tps)  # first: they follow a snapshot
        store.catch_up()
        if not store.has_begun and any(committed.values()):
            raise StateError(
                f"the group {store.group!r} has offsets, but its snapshot is gone from "
                f"{store.topic.name}. Check --state-topic. {ANEW}"
            )
        if not store.has_begun or self._replaces(store.origin, replicas := Replicas(store)):
            survey(job, store.cluster, self._models, {tp: own.start(tp) for tp in self._tps})
            store.begin(own)
            replicas = Replicas(store)
        elif job.start != "earliest":
            log.info("the group goes on from its own offsets: --start is for a new group")
        defaults = _DEFAULTS_OF_VERSION_1 if self.check(replicas).version == 1 else {}
        fixed = {name: value for name, value in defaults.items() if name not in job.given_settings}
        return continued(replicas, self._models, fixed)

    def _replaces(self, stored: Origin, replicas: Replicas) -> bool:
        own = self.origin
        same_topics = own.starts.keys() == stored.starts.keys()
        if own.skipped_labels and stored.id in self._exported_from and same_topics:
            log.warning("rolling the group back to the model in --from-model")
            own.answered = {number: r.snapshot.offsets for number, r in replicas.items()}
            return True
        learnt = any(replica.partition.counters.learned for replica in replicas.values())
        seeded = stored.answered or (stored.model_digest and not own.model_digest)
        if learnt or seeded or not self._conflicts(stored, replicas, free=()):
            return False
        log.warning("the group has learnt nothing, and begins again with the new settings")
        for name, positions in stored.starts.items() if self._job.start == "latest" else ():
            if name in own.starts and own.starts[name].topic_id == positions.topic_id:
                own.starts[name] = positions
        return True

    def check(self, replicas: Replicas) -> Origin:
        """The stored origin, if this worker may learn on from it."""
        stored = self._store.origin
        # In a sparse stream, a field that is left out would be learnt as zero.
        sparse = next(iter(self._models.values())).value_rule.sparse
        if conflicts := self._conflicts(stored, replicas, () if sparse else FIELD_CHOICES):
            raise StateError(
                f"the state of the group {self._store.group!r} does not fit: "
                f"{'; '.join(conflicts)}. Nothing was changed. {ANEW}"
            )
        return stored

    def _conflicts(self, stored: Origin, replicas: Replicas, free: Collection[str]) -> list[str]:
        return [
            *origin_conflicts(stored, self.origin, free),
            *model_conflicts(replicas, self._models),
        ]


def _exported_positions(
    models: Mapping[str, Model], topics: Sequence[Topic]
) -> dict[str, Positions]:
    """Those of the saved models that apply to these topics."""
    saved = [model for model in models.values() if model.samples or POSITIONS in model.metadata]
    first, *others = [*map(stored_positions, saved)] or [{}]
    if any(other != first for other in others):
        raise SettingsError("the saved models were exported at different offsets")
    for model in models.values():
        model.metadata.pop(POSITIONS, None)
    ids = {topic.name: topic.id for topic in topics}
    for name, positions in first.items():
        if name not in ids and ids.keys() & first.keys():
            log.warning("the model's group also read %s: is --labels-topic missing?", name)
        elif ids.get(name, positions.topic_id) != positions.topic_id:
            log.warning("the model's offsets are not used: they are of another topic %s", name)
    return {name: p for name, p in first.items() if name in ids and ids[name] == p.topic_id}


def _positions(
    cluster: Cluster, topic: Topic, start: Start, resumed: Mapping[str, Positions]
) -> Positions:
    """A model goes on from where it was exported, unless `start` is the topic's end."""
    tps = topic.topic_partitions
    found = cluster.offsets_at(tps, start)
    if topic.name not in resumed:
        return Positions(topic.id, [found[tp] for tp in tps], [[] for _ in tps])
    beginnings, positions = cluster.beginnings(tps), Positions(topic.id, [], [])
    for tp in tps:
        offset, waiting = resumed[topic.name].of(tp.partition)
        # With the default start, records that have expired since the export must be noticed.
        least = {"earliest": 0, "latest": found[tp]}.get(str(start), beginnings[tp])
        positions.offsets.append(max(offset, least))
        positions.waiting.append([at for at in waiting if at >= beginnings[tp]])
    return positions
