"""`produce` and `record`."""

import json

import pytest
from kafka.partitioner.default import murmur2

from consumers.tools import produce as player
from streamgda.events.blocks import Record
from streamgda.files.source import open_source
from tests.kafka.harness import (
    STREAMGDA,
    assert_learnt,
    label_of,
    labelled,
    run_command,
    sample_of,
    wait_until,
)


def recorded(kafka, *flags):
    path = kafka.folder / "recording.jsonl"
    kafka.succeed("record", "--topic", kafka.topic, "--output", path, *flags)
    with open_source(path) as source:
        return [record for records, _ in source.records() for record in records]


def content(records):
    return [(r.partition, r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in records]


def test_a_recording_plays_back_byte_for_byte(kafka):
    records = [
        Record("", 0, 0, 1000, b"k", '{"é": 1}'.encode(), [("trace", b"\x00\xff"), ("trace", b"")]),
        Record("", 1, 0, 2000, None, b"\x80\x00\n"),
        Record("", 0, 1, 3000, b"\xfe", None),
        Record("", 1, 1, 4000, None, None),
    ]
    kafka.create(2)
    kafka.send_records(records)
    assert content(recorded(kafka)) == content(records)
    copy = f"{kafka.topic}-copy"
    kafka.succeed("produce", kafka.folder / "recording.jsonl", "--topic", copy, "--partitions", 2)
    assert content(kafka.records(copy)) == content(records)


def test_ranges(kafka):
    kafka.send(labelled(10), times=range(1000, 11_000, 1000))
    for flags, offsets in [
        (["--count", 3], [0, 1, 2]),
        (["--start-offset", 4, "--end-offset", 6], [4, 5]),
        (["--start", "1970-01-01T00:00:03Z", "--end", "1970-01-01T00:00:06Z"], [2, 3, 4]),
        (["--start-offset", 8, "--count", 5], [8, 9]),
        (["--start", "latest"], []),
    ]:
        assert [record.offset for record in recorded(kafka, *flags)] == offsets


def test_waiting_for_new_records(kafka):
    kafka.send(labelled(2))
    path = kafka.folder / "live.jsonl"
    flags = ["--topic", kafka.topic, "--output", path, "--wait", "--count", 5]
    recorder = kafka.spawn([*STREAMGDA, "record", *kafka.flags, *flags])
    wait_until(lambda: len(list(kafka.folder.iterdir())) > 1, "the recorder to open its file")
    kafka.send(labelled(9))
    assert recorder.wait() == 0
    assert len(path.read_text().splitlines()) == 1 + 5


def test_keys_come_from_a_field_and_are_hashed_as_java_does(kafka):
    rows = kafka.folder / "rows.csv"
    ids = ["007", "9007199254740993", *map(str, range(20))]
    rows.write_text("id;x\n" + "".join(f"{name};1,5\n" for name in ids))
    kafka.succeed("produce", rows, "--topic", kafka.topic, "--key", "id", "--partitions", 3)
    records = kafka.records(kafka.topic)
    assert sorted(record.key.decode() for record in records) == sorted(ids)
    assert all(r.partition == (murmur2(r.key) & 0x7FFFFFFF) % 3 for r in records)
    assert {json.loads(record.value)["x"] for record in records} == {1.5}


def test_a_key_that_no_row_has_sends_nothing(kafka):
    rows = kafka.folder / "rows.csv"
    rows.write_text("id,x\n1,2\n")
    outcome = kafka.run("produce", rows, "--topic", kafka.topic, "--key", "user")
    assert outcome.failed
    assert "id, x" in outcome.err
    assert kafka.cluster.find(kafka.topic) is None


@pytest.mark.parametrize(
    ("speed", "rate", "sent_at"),
    [(1, None, [0, 4, 4, 10]), (2, None, [0, 2, 2, 5]), (None, 2, [0, 0.5, 1, 1.5])],
)
def test_pace(monkeypatch, speed, rate, sent_at):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(player, "time", clock := Clock())
    pace, times = player.Pace(speed, rate), []
    for timestamp in (50_000, 54_000, 53_000, 60_000):
        pace.wait_for(timestamp)
        times.append(clock.now)
    assert times == sent_at


def test_a_file_that_is_refused_late_sends_nothing(kafka):
    (rows := kafka.folder / "rows.csv").write_bytes(
        b"x,label\n" + b"1,abcdefgh\n" * 300_000 + b"2,\xe9\n"
    )
    assert "line 300002 is not UTF-8" in kafka.run("produce", rows, "--topic", kafka.topic).err
    assert kafka.size(kafka.topic) == 0


def test_replay_of_an_export_learns_no_record_twice(kafka):
    events, recording, saved = labelled(30), kafka.folder / "r.jsonl", kafka.folder / "on.gda"
    kafka.send([sample_of(events[0]), *events[1:10]])
    kafka.consume()
    kafka.export()
    kafka.send(events[10:20])
    replaying = [
        "replay",
        recording,
        "--from-model",
        kafka.folder / "exported.gda",
        "--save",
        saved,
    ]
    kafka.succeed("record", "--topic", kafka.topic, "--output", recording)
    assert "already learnt offset 1 " in run_command(*replaying).err
    kafka.succeed("record", "--topic", kafka.topic, "--output", recording, "--start-offset", 10)
    assert not run_command(*replaying).failed
    kafka.send([label_of(events[0]), *events[20:]])
    kafka.group += "-later"
    kafka.consume("--from-model", saved)
    assert_learnt(kafka.export(), events)


@pytest.mark.parametrize("wrong", [2, 5])
def test_one_wrong_timestamp_does_not_stall_the_pace(wrong):
    stamps = [10**15 if n == wrong else 1000 * n for n in range(6)]
    turns = [
        turn for _, turn in player._in_turn([[Record("t", 0, 0, at, None, b"") for at in stamps]])
    ]
    assert turns == [1000 * (n - (n == wrong)) for n in range(6)]
