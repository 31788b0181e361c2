"""Reading a group's state from outside the group."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import msgspec

from consumers.errors import StateError
from consumers.kafka.cluster import Cluster
from consumers.state.formats import Origin
from consumers.state.store import Store
from streamgda.models.base import Model
from streamgda.stream.partition import Partition, merge_parts
from streamgda.stream.positions import POSITIONS, Positions
from streamgda.stream.waiting import Waiting


@contextlib.contextmanager
def open_group(cluster: Cluster, group: str, state_topic: str) -> Iterator[tuple[Store, Origin]]:
    absent = f"the group {group!r} has no state in the topic {state_topic}"
    topic = cluster.find(state_topic)
    if topic is None:
        raise StateError(f"{absent}, which does not exist. Check the group and --state-topic")
    with contextlib.closing(Store(cluster, topic, group)) as store:
        store.catch_up()
        origin = store.origin()
        if origin is None:
            raise StateError(absent)
        yield store, origin


def export_models(store: Store, origin: Origin) -> dict[str, Model]:
    """All partitions merged, with the positions from which a new group would go on."""
    count = max(
        1 + max(store.latest(), default=0), *(len(p.offsets) for p in origin.starts.values())
    )
    positions = {topic: Positions(p.topic_id, [], []) for topic, p in origin.starts.items()}
    states = {0: origin.first_state}
    for number, found in store.restore(range(count)).items():
        offsets = origin.offsets(number)
        if found.snapshot:
            states[number], offsets = found.snapshot.state, found.snapshot.offsets
        table = Waiting()
        table.restore(found.waiting)
        for topic, exported in positions.items():
            waiting = [offset for name, offset in table.positions() if name == topic]
            # The group may not have got past the offsets of its own starting model yet.
            start, again = origin.starts[topic].of(number)
            unread = [offset for offset in again if offset >= offsets[topic]]
            exported.offsets.append(max(start, offsets[topic]))
            exported.waiting.append(sorted(waiting + unread))
    models = merge_parts([Partition.from_bytes(state) for state in states.values()])
    for model in models.values():
        model.metadata[POSITIONS] = msgspec.to_builtins(positions)
    return models
