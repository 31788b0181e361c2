"""Values and keys that have a schema: a registry's, or Kafka Connect's own."""

import base64
import io
import json
import uuid
from decimal import Decimal
from pathlib import Path

import fastavro
import pytest

from streamgda import LDA, replay
from streamgda.data.values import ValueRule
from streamgda.events.blocks import Record
from streamgda.events.codecs import Reference, RegisteredSchema, Schemas
from streamgda.events.codecs.framing import frame
from streamgda.events.decoder import Decoder
from streamgda.events.events import DELETE, INSERT, LABEL, SAMPLE, TOMBSTONE, UPDATE
from streamgda.events.fields import Fields
from tests.datasets import DATA
from tests.stream.streams import record, records

DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
MICROS = "io.debezium.time.MicroTimestamp"
VARIABLE = "io.debezium.data.VariableScaleDecimal"


def decode(values, schemas=None, fields=None, labels_topic=None):
    found = None if schemas is None else Schemas({str(k): it for k, it in schemas.items()})
    decoder = Decoder(fields or Fields("label"), ValueRule(), labels_topic, found)
    [events] = decoder.decode(records(values))
    return events


def rows(events):
    return [events.problems.get(n) or events.table.row(n) for n in range(len(events))]


def avro(schema, value):
    fastavro.schemaless_writer(out := io.BytesIO(), schema, value)
    return RegisteredSchema("AVRO", json.dumps(schema)), out.getvalue()


def struct(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": k, "type": t} for k, t in fields.items()],
    }


def test_avro_unions_collections_and_logical_types():
    variable = struct("V", scale="int", value="bytes") | {"connect.name": VARIABLE}
    schema = struct(
        "R",
        either=["null", "string", struct("Point", x="int")],
        list={"type": "array", "items": "float"},
        map={"type": "map", "values": "long"},
        id={"type": "string", "logicalType": "uuid"},
        day={"type": "int", "logicalType": "date"},
        seen={"type": "long", "connect.name": MICROS},
        price=variable,
        fee="V",
    )
    value = {"either": {"x": 3}, "list": [0.5], "map": {"k": 2}, "id": uuid.UUID(int=9), "day": 5}
    value |= {
        "seen": 7,
        "price": {"scale": 1, "value": b"\xff"},
        "fee": {"scale": 0, "value": b"\2"},
    }
    registered, body = avro(schema, value)
    events = decode([frame(1, body)], {1: registered})
    assert rows(events) == [{"either.x": 3, "list.0": 0.5, "map.k": 2, "price": -0.1, "fee": 2}]
    assert str(events.ids[0]) == str(uuid.UUID(int=9))


def test_what_does_not_fit_its_schema_spoils_no_other_record():
    good, body = avro(struct("R", x="double", s="string"), {"x": 1.5, "s": "a"})
    schemas = {1: good, 2: RegisteredSchema("AVRO", "{"), 3: RegisteredSchema("PROTOBUF", "mess{")}
    values = [frame(1, body[:-1]), frame(1, body + b"!"), *(frame(n, body) for n in (2, 3, 4, 1))]
    *bad, last = rows(decode(values, schemas))
    kinds = [problem.kind for problem in bad]
    assert kinds == ["bad_encoding"] * 2 + ["bad_schema"] * 2 + ["unknown_schema"]
    assert last == {"x": 1.5, "s": "a"}


def test_an_id_in_a_header_serves_for_values_and_keys():
    (of_value, value), (of_key, key) = avro(struct("R", x="int"), {"x": 0}), avro("string", "k")
    guid = uuid.UUID(int=3)
    headers = [("__value_schema_id", b"\1" + guid.bytes), ("__key_schema_id", frame(2, b""))]
    sent = Record("t", 0, 0, 0, key, value, headers)
    events = decode([sent], {guid: of_value, 2: of_key})
    assert (rows(events), list(events.ids)) == ([{"x": 0}], ["k"])
    [problem] = rows(decode([sent]))
    assert str(guid) in problem.reason
    assert "--schema-registry" in problem.reason


def test_a_binary_key_that_only_looks_framed_is_an_id_like_any_other():
    sent = Record("t", 0, 0, 0, (7).to_bytes(8), b'{"x": 1}')
    assert list(decode([sent], {}).ids) == ["\0" * 7 + "\7"]


@pytest.mark.slow
def test_protobuf_text_with_references_and_well_known_types():
    shared = RegisteredSchema("PROTOBUF", 'syntax = "proto3"; enum Plan { FREE = 0; PAID = 1; }')
    text = """syntax = "proto3"; package a.b;
        import "plan.proto"; import "google/protobuf/wrappers.proto";
        import "confluent/type/decimal.proto"; import "confluent/meta.proto";
        message First {}
        message Outer { message Inner {
            int32 zero = 1; optional int32 unset = 2; optional int32 set = 3; Plan plan = 4;
            confluent.type.Decimal price = 5 [(confluent.field_meta) = { doc: "in euros" }];
            google.protobuf.Int32Value boxed = 6; repeated Plan earlier = 7;
            map<string, int32> counts = 8; Inner next = 9;
        } }"""
    schema = RegisteredSchema("PROTOBUF", text, (Reference("plan.proto", "plan", shared),))
    indexes = b"\4\2\0"
    body = bytes.fromhex("1800 2a05 0a017b 1802 3200 3a02 0109 4205 0a016b 1004")
    assert rows(decode([frame(1, indexes + body)], {1: schema})) == [
        {"zero": 0, "set": 0, "plan": "FREE", "price": 1.23, "boxed": 0, "counts.k": 4}
        | {"earlier.0": "PAID", "earlier.1": "#9"}
    ]


def unscaled(number):
    return base64.b64encode(int(Decimal(number) * 100).to_bytes(3, signed=True)).decode()


def test_json_schema_from_connect_has_its_decimals_read():
    price = {"title": DECIMAL["name"], "connect.parameters": DECIMAL["parameters"]}
    text = json.dumps({"properties": {"price": {"oneOf": [{"type": "null"}, price]}}})
    body = json.dumps({"price": unscaled("-2.50")}).encode()
    assert rows(decode([frame(1, body)], {1: RegisteredSchema("JSON", text)})) == [{"price": -2.5}]


def enveloped(payload, *fields):
    return {"schema": {"type": "struct", "fields": list(fields)}, "payload": payload}


ROW = [{"field": "amount"} | DECIMAL, {"field": "seen", "name": MICROS}]


def change(op, number, amount="1.00", schemas=True, **more):
    row = {"number": number, "amount": unscaled(amount), "seen": 5, **more}
    payload = {"before": row if op == "d" else None, "after": None if op == "d" else row}
    payload |= {"op": op, "source": {"connector": "postgresql", "ts_ms": 1}}
    parts = [{"field": name, "fields": ROW} for name in ("before", "after")]
    value, key = enveloped(payload, *parts), enveloped({"number": number})
    return record(value if schemas else payload, json.dumps(key if schemas else key["payload"]))


@pytest.mark.parametrize("root", [None, "payload"])
def test_connect_decimals_and_times_are_read_by_the_schema(root):
    values = [enveloped({"amount": it, "seen": 5}, *ROW) for it in (unscaled("578.10"), 2.5, "?!")]
    good, numeric, bad = rows(decode(values, fields=Fields("label", root=root)))
    assert (good, numeric, bad.kind) == ({"amount": 578.1}, {"amount": 2.5}, "bad_encoding")


def test_a_target_named_through_its_envelope_keeps_the_names_whole():
    events = decode([enveloped({"x": 1, "label": "a"})], fields=Fields("payload.label"))
    assert (events.classes, events.table.row(0)["payload.x"]) == (["a"], 1)


@pytest.mark.parametrize("root", [None, "payload.after"])
def test_change_events_are_marked_and_keyed_by_their_row(root):
    values = [change("r", 7), change("u", 7, label="a"), change("d", 7), record(None)]
    events = decode(values, fields=Fields("label", root=root))
    assert list(events.changes[:3]) == [INSERT, UPDATE, DELETE]
    assert list(events.kinds) == [SAMPLE, LABEL, TOMBSTONE, TOMBSTONE]
    assert (list(events.ids), rows(events)[0]) == ([7, 7, 7, None], {"amount": 1})


def test_debezium_in_avro_is_read_as_in_json():
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    row = struct("Row", number="int", amount=amount, seen={"type": "long", "connect.name": MICROS})
    source = struct("Source", connector="string", ts_ms="long")
    schema = struct(
        "Envelope", before=["null", row], after=["null", "Row"], source=source, op="string"
    )
    value = {"before": None, "after": {"number": 7, "amount": Decimal("1.50"), "seen": 5}}
    of_value, body = avro(schema, value | {"op": "u", "source": {"connector": "mysql", "ts_ms": 1}})
    of_key, key = avro(struct("Key", number="int"), {"number": 7})
    events = decode([Record("t", 0, 0, 0, frame(2, key), frame(1, body))], {1: of_value, 2: of_key})
    assert (rows(events), list(events.ids), list(events.changes)) == (
        [{"amount": 1.5}],
        [7],
        [UPDATE],
    )


def test_decimals_with_no_schema_get_advice():
    values = [
        change("c", n, f"{n * 37.31:.2f}", schemas=False, label="ab"[n % 2]) for n in range(30)
    ]
    [note] = [note for note in replay(records(values)).notes if "base64" in note]
    assert "'amount'" in note
    assert "decimal.handling.mode" in note


def test_words_of_four_letters_get_no_such_advice():
    words = [
        "Oslo",
        "Rome",
        "Bern",
        "Riga",
        "Kyiv",
        "Lima",
        "Doha",
        "Baku",
        "Apia",
        "Suva",
        "Lome",
        "Male",
        "Dili",
        "Nuuk",
    ]
    assert not replay([{"city": city, "label": "a"} for city in words * 3]).notes


@pytest.mark.parametrize(
    ("value", "label"),
    [(b"fraud", "fraud"), (b"not fraud\r\n", "not fraud"), (b'"fraud"', "fraud"), (b"1", 1)],
)
def test_a_label_may_be_plain_text(value, label):
    events = decode([record(value, key=7, topic="labels")], labels_topic="labels")
    assert (list(events.kinds), events.classes, list(events.ids)) == ([LABEL], [label], ["7"])


@pytest.mark.parametrize("value", [b'{"label": "fra', b"\xff\xfe", b"a\1b", b"", b"x" * 2000])
def test_junk_is_no_plain_label(value):
    [problem] = rows(decode([record(value, key=7, topic="labels")], labels_topic="labels"))
    assert problem.kind == "not_json"


def test_a_stored_recording_brings_its_schemas():
    model = LDA()
    replay(Path(__file__).parents[1] / "samples" / "recording-v2.jsonl", model)
    assert {label: means.tolist() for label, means in model.means.items()} == {"a": [1.5], "b": [4]}


def test_debeziums_own_recording_is_learnt_once_a_row():
    model = LDA()
    if not (path := DATA / "failing" / "dumps" / "debezium.jsonl.gz").exists():
        pytest.skip("the recording is not in the folder that STREAMGDA_DATA names")
    done = replay(path, model)
    assert (done.learned, done.rejected, sorted(model.features)) == (1100, 0, ["amount", "n"])
    assert done.accuracy > 0.99
    assert model.categories == {"status": ["new"]}
