"""Rival writers and the stored format, on the store alone."""

import contextlib
import random

import msgspec
import pytest

from consumers.errors import StateError
from consumers.kafka.clients import open_producer
from consumers.kafka.compacted import ensure_compacted
from consumers.state import formats
from consumers.state.store import Checkpoint, WritableStore

ORIGIN = formats.Origin(
    id="o", settings={}, starts={}, state_partitions=2, first_state=b"", model_digest=None
)


class Owner:
    """Stands for a worker whose state at offset n is the numbers below n, all of them waiting."""

    def __init__(self, store):
        self.store = store
        found = store.restore([0])[0]
        self.chain = found.chain
        self.offset = found.snapshot.offsets["t"] if found.snapshot else 0
        assert b"".join(found.waiting) == bytes(range(self.offset))

    def save(self, offset):
        whole = self.chain.needs_whole
        waiting = bytes(range(0 if whole else self.offset, offset))
        snapshot = formats.Snapshot(
            origin="o", offsets={"t": offset}, state=bytes(2500), waiting=[]
        )
        self.store.save([Checkpoint(self.chain, snapshot, waiting, whole)])
        self.offset = offset

    def prune(self):
        self.store.prune([self.chain])
        self.store._writer.flush()

    def checkpoint(self, offset):
        self.save(offset)
        self.prune()


@pytest.fixture
def new_store(kafka):
    topic = ensure_compacted(kafka.cluster, kafka.state, 2)
    with contextlib.ExitStack() as stack:
        producer = stack.enter_context(contextlib.closing(open_producer(kafka.connection, 10**6)))

        def make(group=kafka.group):
            store = WritableStore(kafka.cluster, topic, group, producer, size_limit=2000)
            stack.callback(store.close)
            store.catch_up()
            if not store.has_begun:
                store.begin(ORIGIN)
            assert store.origin.id == ORIGIN.id
            return store

        yield make


def live_keys(kafka):
    latest = {record.key: record.value for record in kafka.records(kafka.state)}
    return [key.decode().split("/")[1] for key, value in latest.items() if value is not None]


def test_a_topic_of_one_record_and_a_snapshot_at_offset_zero(kafka, new_store):
    first = Owner(new_store())
    assert kafka.size(kafka.state) == 1
    assert new_store().restore([0])[0].snapshot is None
    first.checkpoint(0)
    assert new_store().restore([0])[0].snapshot.offsets == {"t": 0}


def test_only_changes_are_written_and_only_the_newest_snapshot_stays(kafka, new_store):
    owner = Owner(new_store())
    for offset in (10, 20, 30):
        owner.checkpoint(offset)
    assert new_store().restore([0])[0].waiting == [bytes(range(n, n + 10)) for n in (0, 10, 20)]
    Owner(new_store()).checkpoint(40)
    assert sorted(live_keys(kafka)) == ["origin", "snapshot", "snapshot", "snapshot", "waiting"]


def test_an_evicted_writer_that_is_ahead_destroys_nothing(new_store):
    evicted = Owner(new_store())
    evicted.checkpoint(10)
    Owner(new_store()).checkpoint(20)  # deletes the piece that the next snapshot relies on
    evicted.checkpoint(30)
    assert Owner(new_store()).offset == 20
    evicted.checkpoint(40)
    assert Owner(new_store()).offset == 40


def test_any_order_of_rival_steps_leaves_a_snapshot(new_store):
    rng = random.Random(0)
    stores, observer = [new_store() for _ in range(3)], new_store()
    owners, unpruned, safe = [Owner(store) for store in stores], set(), 0
    for _ in range(30):
        n = rng.randrange(3)
        if n in unpruned:
            owners[n].prune()
            unpruned.remove(n)
            safe = safe if owners[n].chain.needs_whole else max(safe, owners[n].offset)
        elif rng.random() < 0.2:
            owners[n] = Owner(stores[n])
        else:
            owners[n].save(owners[n].offset + rng.randrange(8))
            unpruned.add(n)
        assert Owner(observer).offset >= safe
    assert safe > 0


def test_groups_can_share_a_topic(new_store):
    Owner(new_store("a")).checkpoint(10)
    Owner(new_store("a/b")).checkpoint(20)
    assert [Owner(new_store(group)).offset for group in ("a", "a/b")] == [10, 20]


def test_a_newer_or_damaged_format_is_refused():
    with pytest.raises(StateError, match="format 3"):
        formats.decode(msgspec.msgpack.encode({"version": 3, "other": 1}), formats.Snapshot)
    with pytest.raises(StateError, match="damaged"):
        formats.decode(formats.encode(ORIGIN)[:-3], formats.Origin)
