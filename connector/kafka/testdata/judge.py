"""Writes and checks messages with Confluent's serializers, which use fastavro, jsonschema and protobuf.

judge.py write LANGUAGE URL TOPIC   prints messages in hex, one on each line
judge.py check LANGUAGE URL TOPIC   reads such lines, and fails unless they hold the same records
"""

import json
import sys
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.wrappers_pb2 import Int64Value

AVRO = {"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
    {"name": "unread", "type": {"type": "array", "items": ["null", "double", "string"]}},
    {"name": "count", "type": "long"},
    {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 25, "scale": 2}},
    {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "due", "type": {"type": "int", "logicalType": "date"}},
    {"name": "opens", "type": {"type": "int", "logicalType": "time-millis"}},
    {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "M"]}},
    {"name": "note", "type": ["null", "string"]},
    {"name": "fees", "type": {"type": "map", "values": "double"}},
    {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [{"name": "sku", "type": "bytes"}]}}},
]}
ORDERS = [
    {"id": UUID(int=1), "count": -2**63, "total": Decimal("-12345678901234567890123.45"), "due": date(1969, 12, 31), "opens": time(9, 30, 0, 5000),
     "placed": datetime(2026, 3, 14, 8, 30, 0, 123456, timezone.utc), "size": "M", "note": "Zürich 🌄", "fees": {"a": 0.1, "b": -2.0}, "lines": [{"sku": b"\xff"}]},
    {"id": UUID(int=2**127), "count": 0, "total": Decimal("0.01"), "due": date(2026, 3, 14), "opens": time(),
     "placed": datetime(1960, 1, 1, tzinfo=timezone.utc), "size": "S", "note": None, "fees": {}, "lines": []},
]
JSON = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Customer", "type": "object",
        "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}
CUSTOMERS = [{"id": 2**63 - 1, "name": "Zürich 🌄"}]
NUMBERS = [Int64Value(value=-2**63), Int64Value()]


def main(action: str, language: str, url: str, topic: str) -> None:
    registry, context = SchemaRegistryClient({"url": url}), SerializationContext(topic, MessageField.VALUE)
    by_topic = {"subject.name.strategy.type": "TOPIC"}
    write, read, written, wanted = {
        "avro": lambda: (AvroSerializer(registry, json.dumps(AVRO), conf=by_topic), AvroDeserializer(registry, conf=by_topic),
                         [o | {"unread": [None, 1.5, "x"]} for o in ORDERS], [o | {"currency": "EUR"} for o in ORDERS]),
        "json": lambda: (JSONSerializer(json.dumps(JSON), registry, conf=by_topic),
                         JSONDeserializer(None, schema_registry_client=registry, conf=by_topic), CUSTOMERS, CUSTOMERS),
        # With no registry, this deserializer takes the writer's schema to be its own.
        "protobuf": lambda: (ProtobufSerializer(Int64Value, registry, conf=by_topic), ProtobufDeserializer(Int64Value), NUMBERS, NUMBERS),
    }[language]()
    if action == "write":
        for record in written:
            print(write(record, context).hex())
    elif (got := [read(bytes.fromhex(line), context) for line in sys.stdin]) != wanted:
        sys.exit(f"got {got}\nwant {wanted}")


main(*sys.argv[1:])
