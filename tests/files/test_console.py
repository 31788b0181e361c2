"""What `kafka-console-consumer` prints."""

import pytest

from streamgda import replay
from streamgda.events.blocks import Record
from tests.files.reading import read

VALUE = b'{"x": {"y": 1}, "note": "a:b, c|d", "label": "a"}'


@pytest.mark.parametrize("separator", ["\t", ":", ",", " | ", "-", " ", "::"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["k"], (0, 1, -1, b"k")),
        (["user:7"], (0, 1, -1, b"user:7")),
        (["null"], (0, 1, -1, None)),
        (['{"id": {"n": 7}, "m": 1}'], (0, 1, -1, b'{"id": {"n": 7}, "m": 1}')),
        (["CreateTime:5"], (0, 1, 5, None)),
        (["NO_HEADERS"], (0, 1, -1, None)),
        (["CreateTime:5", "Partition:2", "Offset:8", "NO_HEADERS", "k"], (2, 8, 5, b"k")),
    ],
)
def test_keys_and_positions_with_any_separator(save, separator, fields, expected):
    prefix = separator.join([*fields, ""]).encode()
    first, second = read(
        save(b"%b%b\n%bnull\n" % (prefix, VALUE, prefix.replace(b"7", b"8")))
    ).records
    assert first == Record("", *expected, VALUE)
    assert second.value is None


@pytest.mark.parametrize("separator", ["\t", ":", "|"])
@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("other", ["NO_HEADERS", "trace:t2,type:json"])
def test_headers_are_no_keys(save, separator, key, other):
    lines = [[first, key, VALUE.decode()] for first in ("trace:t1,type:json", other)]
    found = read(save("".join(separator.join(filter(None, line)) + "\n" for line in lines))).records
    assert [(r.key, r.value) for r in found] == [(key and key.encode(), VALUE)] * 2
    assert found[0].headers == [("trace", b"t1"), ("type", b"json")]


def test_one_header_that_never_changes_is_no_key(save):
    assert {r.key for r in read(save(b"type:json\t%b\n" % VALUE * 3)).records} == {None}


def test_the_tools_own_messages_are_bad_lines(save):
    lines = [b"k%d\t%b\n" % (n, VALUE) for n in range(5)]
    text = b"".join([b"Option --property is deprecated\n", *lines, b"Processed a total of 5\n"])
    outcome = replay(save(text))
    assert (outcome.learned, outcome.rejected) == (5, 2)


def test_a_table_with_json_in_its_last_column_is_a_table(save):
    assert read(save('label\textra\na\t{"x": 1}\nb\t{"x": 2}\n')).kind == "table"
