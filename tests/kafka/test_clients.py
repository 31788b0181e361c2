"""What must be the same through either client."""

from tests.kafka.harness import CLIENTS, Scene, labelled


def test_a_wrong_timestamp_does_not_move_a_time(kafka):
    times = [1000 * second for second in range(5000)]
    times[3] = times[4] = times[2500] = 10**15
    times[3750] = 1
    times[4000], times[4001] = times[4001], times[4000]
    kafka.send([b"x"] * len(times), times=times)
    (tp,) = kafka.cluster.topic(kafka.topic).topic_partitions
    for second, offset in [(2, 2), (100, 100), (2600, 2600), (4000, 4000), (9000, 5000)]:
        assert kafka.cluster.offsets_at([tp], 1000 * second) == {tp: offset}


def test_both_clients_tell_the_same_of_a_topic(broker, tmp_path):
    """A group stores its topics' ids, and may change clients."""
    with Scene(broker, tmp_path, CLIENTS[0]) as one, Scene(broker, tmp_path, CLIENTS[1]) as other:
        one.send(labelled(3), times=[1000, 2000, 3000])
        topic = one.cluster.topic(one.topic)
        assert topic.id
        assert other.cluster.topic(one.topic) == topic
        for cluster in (one.cluster, other.cluster):
            assert cluster.is_reachable()
            for when, offset in [("earliest", 0), ("latest", 3), (0, 0), (1001, 1), (4000, 3)]:
                assert cluster.offsets_at(topic.topic_partitions, when) == {(one.topic, 0): offset}
