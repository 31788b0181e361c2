"""The least that kafka-python can do: pass each record on. Tuned as the daemon's client is."""

import sys

from kafka import KafkaConsumer, KafkaProducer

servers, topic, output, count = sys.argv[1:]
shared = {"bootstrap_servers": servers, "metrics_enabled": False}
consumer = KafkaConsumer(group_id=output, auto_offset_reset="earliest", **shared)
producer = KafkaProducer(batch_size=256 << 10, linger_ms=2, **shared)
consumer.partitions_for_topic(topic)
consumer.subscribe([topic])
left = int(count)
while left > 0:
    for (_, partition), records in consumer.poll(1000, max_records=4000).items():
        for record in records:
            producer.send(output, record.value, record.key, partition=partition)
        left -= len(records)
producer.close()
consumer.close()
