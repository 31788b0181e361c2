import datetime
import gzip
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgda.data.values import ValueRule
from streamgda.events.blocks import Documents, Record
from streamgda.events.decoder import Decoder
from streamgda.events.fields import Fields
from streamgda.files.base import FileError
from streamgda.files.recording import write_recording
from streamgda.files.source import open_source
from tests.files.reading import read, records

ROWS = [{"x": i / 4, "on": i % 3 == 0, "label": "ab"[i % 2]} for i in range(100)]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
RECORDS = [
    Record("events", 0, 0, 1700000000000, b"a", '{"x": 1.5, "label": "是"}'.encode()),
    Record(
        "events", 3, 7, -1, b"\xff\x00", b"\x00\x00\x00\x00\x81{}", [("h", b"\xfe"), ("h", None)]
    ),
    Record("events", 0, 1, 1700000000002, None, None),
    Record("labels", 0, 0, 1700000000003, b"", b'line\r\nbreaks \xe2\x80\xa8 {"base64": ""}'),
]


def parquet(path, table, **options):
    pq.write_table(table, path, **options)
    return path


def test_json_lines_keep_their_numbers(save, small_blocks):
    path = save("\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n", 1))
    content = read(path)
    assert (content.rows, content.lines) == (ROWS, [1, *range(3, 102)])


@pytest.mark.parametrize(
    "odd",
    [
        '{"x": "?", "on": true, "label": "a"}',
        '{"x": 1}',
        '{"x": 1',
        "null",
        '{"x": {"y": 1}}',
        "{} {}",
    ],
)
def test_json_lines_that_differ_are_handed_over_untouched(save, odd):
    with open_source(save(JSON_LINES + odd)) as source:
        (block,) = source.blocks()
    assert isinstance(block, Documents)
    assert (block.values[-1], block.lines[-1]) == (odd.encode(), 101)


def test_true_and_one_stay_apart_in_json_lines(save):
    rows = read(save('{"x": true}\n{"x": 1}\n{"x": null}\n')).rows
    assert [type(row.get("x")) for row in rows] == [bool, float, type(None)]


def test_a_console_dump_keeps_tombstones_and_binary_values(save):
    values = [b"null", b'{"x": 1}', b"\xff\xfe", b'\0\0\0\0\x01{"x": 2}']
    assert [record.value for record in records(save(b"\n".join(values)))] == values


def test_a_kcat_dump_gives_its_records(save):
    position = '"topic":"t","partition":2,"tstype":"create","ts":5,"broker":1'
    content = read(
        save(
            b'{%s,"offset":8,"headers":["h","v"],"key":"k","payload":"{\\"x\\": 1}"}\n'
            b'{%s,"offset":9,"key":null,"payload":null}\n'
            b"%% Reached end of topic t [2] at offset 11\n"
            b'{%s,"offset":10,"key":null,"payload":"\\u0000\xff"}\n' % ((position.encode(),) * 3)
        )
    )
    assert content.records == [
        Record("t", 2, 8, 5, b"k", b'{"x": 1}', [("h", b"v")]),
        Record("t", 2, 9, 5, None, None, []),
        Record("t", 2, 10, 5, None, b"\0\xff", []),
    ]
    assert list(content.broken) == [3]


@pytest.mark.parametrize("name", ["topic.jsonl", "topic.jsonl.gz"])
def test_a_recording_keeps_every_byte(tmp_path, name):
    with write_recording(tmp_path / name, "events", "labels") as write:
        write(RECORDS[:1])
        write([])
        write(RECORDS[1:])
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")
    assert_is_the_recording(tmp_path / name)


def assert_is_the_recording(path):
    with open_source(path) as source:
        assert (source.kind, source.topic, source.labels_topic) == ("recording", "events", "labels")
    for found, record in zip(records(path), RECORDS, strict=True):
        assert found.headers == list(record.headers)
        found.headers = record.headers
        assert found == record


def test_a_stored_recording_opens():
    assert_is_the_recording(Path(__file__).parents[1] / "samples" / "recording-v1.jsonl")


def test_a_newer_recording_is_refused(save):
    with pytest.raises(FileError, match="format version 3"):
        read(save('{"format":"streamgda-recording","version":3}\n'))


def test_a_cut_off_recording_loses_only_its_last_line(tmp_path, save):
    with write_recording(tmp_path / "whole", "events") as write:
        write(RECORDS)
    content = read(save((tmp_path / "whole").read_bytes()[:-9]))
    assert (len(content.records), list(content.broken)) == (3, [5])


def test_a_record_with_an_impossible_time_is_a_bad_line(tmp_path):
    with write_recording(tmp_path / "whole", "events") as write:
        write([Record("events", 0, 0, 10**30, None, b"{}"), *RECORDS])
    assert list(read(tmp_path / "whole").broken) == [2]


def test_a_failed_recording_leaves_the_old_file(tmp_path, save):
    path = save("old")
    with pytest.raises(AttributeError), write_recording(path, "events") as write:
        write([*RECORDS, None])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_parquet_is_read_in_order_across_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr("streamgda.files.parquet._CELLS_IN_BLOCK", 1)
    rows = [row | {"x": i} for i, row in enumerate(ROWS * 30)]
    content = read(parquet(tmp_path / "[a]", pa.Table.from_pylist(rows), row_group_size=700))
    assert (content.rows, content.lines) == (rows, list(range(1, 3001)))


def test_parquet_types_read_as_their_json_would(tmp_path):
    table = pa.table(
        {
            "id": [2**62 + 1, None],
            "price": [Decimal("1.25"), None],
            "day": [datetime.date(2024, 1, 31), None],
            "wait": [datetime.timedelta(seconds=1.5), None],
            "plan": pa.array(["free", None]).dictionary_encode(),
            "raw": [b"text", None],
            "user": [{"age": 31, "tags": [0.5, 2.0]}, None],
            "nothing": pa.nulls(2),
        }
    )
    path = parquet(tmp_path / "types", table)
    expected = {"price": 1.25, "day": "2024-01-31", "wait": 1.5, "plan": "free", "raw": "text"}
    expected |= {"user.age": 31, "user.tags.0": 0.5, "user.tags.1": 2.0}
    with open_source(path) as source:
        [events] = Decoder(Fields("label"), ValueRule(frozenset({"day"})), None).decode(
            next(source.blocks())
        )
    assert [events.table.row(0), events.table.row(1), events.ids[0]] == [expected, {}, 2**62 + 1]
    expected = {k: v for k, v in expected.items() if "." not in k}
    expected["user"] = {"age": 31, "tags": [0.5, 2.0]}
    first = json.loads(records(path)[0].value)
    assert first == expected | {"id": 2**62 + 1, "price": "1.25", "nothing": None}


def test_parquet_codes_that_are_sometimes_numbers_are_text(tmp_path):
    table = pa.table({"doors": ["2", "4", "5more"] * 5, "size": ["1.5", "2", "n/a"] * 5})
    assert read(parquet(tmp_path / "cars", table)).categorical == ["doors"]


def test_damaged_parquet_is_named(tmp_path, save):
    whole = parquet(tmp_path / "whole", pa.Table.from_pylist(ROWS)).read_bytes()
    with pytest.raises(FileError, match="Parquet file is damaged"):
        read(save(whole[:-20]))


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
@pytest.mark.slow
def test_a_gzipped_pipe_is_read(tmp_path, kind):
    table = parquet(tmp_path / "table", pa.Table.from_pylist(ROWS)).read_bytes()
    script = "from tests.files.reading import read; c = read('-'); print(c.kind, len(c.rows))"
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=gzip.compress(table if kind == "parquet" else JSON_LINES.encode()),
        capture_output=True,
        cwd=Path(__file__).parents[2],
    )
    assert done.stdout.split() == [kind.encode(), b"100"], done.stderr
