"""One stream of payments, as Confluent's own serializers write it in each format."""

import json
import secrets
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf import timestamp_pb2 as timestamp

from streamgda.events.blocks import Record

FORMATS = ["avro", "protobuf", "json"]
START = datetime(2026, 1, 1, tzinfo=UTC)


def payments(size):
    """The second half has one more field. Many values are zero, false or the first of an enum."""
    rng, found = np.random.default_rng(0), []
    for n in range(size):
        fraud = bool(rng.random() < 0.3)
        found.append(
            {
                "amount": Decimal(int(rng.normal(9000 if fraud else 3000, 1500))) / 100,
                "tries": int(rng.integers(3 if fraud else 2)),
                "channel": ["WEB", "SHOP"][int(rng.random() < (0.2 if fraud else 0.6))],
                "card": {"age": float(rng.integers(4)), "foreign": bool(rng.random() < 0.3)},
                "score": None if n % 4 else float(rng.integers(2)),
                "at": START + timedelta(minutes=n),
                "label": "fraud" if fraud else "fine",
            }
            | ({"items": int(rng.integers(3))} if 2 * n >= size else {})
        )
    return found


def _record(name, **fields):
    return {"type": "record", "name": name, "fields": [*map(_field, fields.items())]}


def _field(pair):
    return {"name": pair[0], "type": pair[1]}


def _avro(client, evolved):
    subject = secrets.token_hex(4)
    card = _record("shop.Card", age="double", foreign="boolean")
    client.register_schema(subject, Schema(json.dumps(card), "AVRO"))
    payment = _record(
        "shop.Payment",
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        tries="int",
        channel={"type": "enum", "name": "Channel", "symbols": ["WEB", "SHOP"]},
        card="shop.Card",
        score=["null", "double"],
        at={"type": "long", "logicalType": "timestamp-millis"},
        label="string",
        **({"items": "int"} if evolved else {}),
    )
    references = [SchemaReference("shop.Card", subject, 1)]
    return AvroSerializer(client, Schema(json.dumps(payment), "AVRO", references))


def _protobuf(client, evolved):
    card = """name: "shop/card.proto" package: "shop" syntax: "proto3" message_type {
        name: "Card" field { name: "age" number: 1 type: TYPE_DOUBLE }
        field { name: "foreign" number: 2 type: TYPE_BOOL } }"""
    payment = """name: "payment.proto" package: "shop" syntax: "proto3"
        dependency: "shop/card.proto" dependency: "google/protobuf/timestamp.proto"
        enum_type { name: "Channel"
            value { name: "WEB" number: 0 } value { name: "SHOP" number: 1 } }
        message_type { name: "Other" }
        message_type { name: "Payment" oneof_decl { name: "_score" }
            field { name: "amount" number: 1 type: TYPE_DOUBLE }
            field { name: "tries" number: 2 type: TYPE_INT32 }
            field { name: "channel" number: 3 type_name: ".shop.Channel" }
            field { name: "card" number: 4 type_name: ".shop.Card" }
            field { name: "score" number: 5 type: TYPE_DOUBLE proto3_optional: true oneof_index: 0 }
            field { name: "at" number: 6 type_name: ".google.protobuf.Timestamp" }
            field { name: "label" number: 7 type: TYPE_STRING }"""
    payment += 'field { name: "items" number: 8 type: TYPE_INT32 } }' if evolved else "}"
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp.DESCRIPTOR.serialized_pb)
    for text in (card, payment):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Payment"))
    serialize = ProtobufSerializer(message, client)
    return lambda it, context: serialize(message(**it | {"amount": float(it["amount"])}), context)


def _json(client, evolved):
    names = ["amount", "tries", *(["items"] if evolved else [])]
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment"}
    schema |= {"type": "object", "properties": {name: {"type": "number"} for name in names}}
    serialize = JSONSerializer(json.dumps(schema), client)
    return lambda it, context: serialize(as_json(it), context)


def as_json(payment):
    return payment | {"amount": float(payment["amount"]), "at": payment["at"].isoformat()}


def serialized(events, format, topic, url):
    """Records whose keys are Avro, and whose schema evolves with the events."""
    client = SchemaRegistryClient({"url": url})
    make = {"avro": _avro, "protobuf": _protobuf, "json": _json}[format]
    values = [make(client, evolved) for evolved in (False, True)]
    keys = AvroSerializer(client, json.dumps(_record("Key", payment="long")))
    for n, event in enumerate(events):
        key = keys({"payment": n}, SerializationContext(topic, MessageField.KEY))
        value = values["items" in event](event, SerializationContext(topic, MessageField.VALUE))
        yield Record(topic, 0, n, -1, key, value)
