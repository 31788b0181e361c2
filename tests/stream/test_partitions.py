"""Several partitions behind shared serving models."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from streamgda import LDA, QDA, AdaptiveGDA
from streamgda.data.steps import NO_LABEL
from streamgda.errors import ModelFileError, SettingsError
from streamgda.events.fields import Fields
from streamgda.stream.labels.packing import repack, unpack
from streamgda.stream.partition import Partition, merge_parts
from streamgda.stream.processor import Processor, by_name
from tests.stream.streams import (
    Run,
    assert_same_chances,
    assert_same_model,
    labelled,
    record,
    records,
    run,
    samples,
    taught,
)

SAMPLES = Path(__file__).parent.parent / "samples"


def spread(model, pairs, count, size=10):
    """Deal batches out to partitions in turn."""
    processor = Processor(by_name([model]), Fields("label"))
    runs = [Run(processor, processor.new_partition(seeded=n == 0)) for n in range(count)]
    processor.serve([one.partition for one in runs])
    for turn, begin in enumerate(range(0, len(pairs), size)):
        runs[turn % count].feed(records(labelled(pairs[begin : begin + size])))
    return processor, runs


def test_a_part_learns_its_own_records_while_answers_use_all():
    pairs = samples(90)
    processor, runs = spread(QDA(), pairs, 3)
    assert_same_model(runs[1].model, taught(QDA(), pairs[10:20] + pairs[40:50] + pairs[70:80]))
    alone = run(labelled(pairs), QDA())
    assert_same_model(processor.models["qda"], alone.model)
    assert_same_model(merge_parts([one.partition for one in runs])["qda"], alone.model)
    assert_same_chances(*([p.probabilities for p in r.predictions[-10:]] for r in (runs[2], alone)))


def test_a_half_life_counts_the_whole_stream():
    pairs = samples(200)
    _, runs = spread(LDA(half_life=40), pairs, 4)
    merged = merge_parts([one.partition for one in runs])["lda"]
    expected = taught(LDA(half_life=40), pairs)
    assert merged.counts == pytest.approx(expected.counts)
    assert merged.means["a"] == pytest.approx(expected.means["a"])


def test_parts_of_workers_that_have_not_heard_of_each_other_both_count():
    parts = [run(labelled(samples(500, seed)), LDA(half_life=10)) for seed in (1, 2)]
    merged = merge_parts([one.partition for one in parts])["lda"]
    assert sum(merged.counts.values()) == pytest.approx(2 * sum(parts[0].model.counts.values()))


def test_a_starting_model_is_counted_once():
    _, runs = spread(taught(LDA(), samples(50)), samples(30, seed=1), 3)
    assert sum(merge_parts([one.partition for one in runs])["lda"].counts.values()) == 80


def test_an_adaptive_part_scores_its_members_on_what_was_served():
    processor, runs = spread(AdaptiveGDA(), samples(300), 2, size=300)
    assert runs[0].model is not processor.models["adaptive"]
    assert runs[0].model.weights == pytest.approx(processor.models["adaptive"].weights)


def test_predicting_only_scores_and_changes_nothing():
    model = taught(LDA(), samples(50))
    before = model.to_bytes()
    done = run(
        [*labelled(samples(20)), {"id": 1, "u": 0}, {"id": 1, "label": "a"}], model, learn=False
    )
    assert model.to_bytes() == before
    assert (done.counters.predicted, done.counters.learned) == (21, 0)
    assert done.partition.scores["lda"].scored == 20
    assert not done.partition.waiting


def test_a_version_is_the_number_of_samples_learnt():
    assert run([{"x": 1, "label": "a"}, {"x": 1}, {"x": 2, "label": "b"}, {"x": 1}]).versions == [
        0,
        1,
        1,
        2,
    ]


def test_damaged_state_gets_a_clear_error():
    partition = run(labelled(samples(5))).partition
    with pytest.raises(ModelFileError, match="damaged"):
        Partition.from_bytes(partition.to_bytes()[:-20])
    with pytest.raises(ModelFileError, match="damaged"):
        partition.waiting.restore([b"\x01"])


def test_models_in_one_pass_must_read_events_alike():
    with pytest.raises(SettingsError, match="same categorical"):
        Processor(by_name([LDA(), QDA(categorical=["zone"])]), Fields("label"))


def test_models_are_added_moved_and_dropped_while_samples_wait():
    pairs = samples(90)
    stream = [*labelled(pairs[:30]), *(record(x, n) for n, (x, _) in enumerate(pairs[30:]))]
    labels = records(record({"label": y}, n) for n, (_, y) in enumerate(pairs[30:]))
    unchanged = run(stream, AdaptiveGDA()).feed(labels)

    before = Processor(by_name([LDA(), AdaptiveGDA()]), Fields("label"))
    old = Run(before, before.new_partition(seeded=True)).feed(records(stream)).partition
    journal, _ = old.waiting.checkpoint()
    for wanted in (by_name([AdaptiveGDA(), QDA()]), by_name([QDA(), AdaptiveGDA(), LDA()])):
        partition = Partition.from_bytes(old.to_bytes())
        partition.waiting.restore([journal])
        partition.configure(wanted)
        old, (journal, whole) = partition, partition.waiting.checkpoint()
        assert whole
    after = Processor(wanted, Fields("label"))
    after.serve([partition])
    Run(after, partition).feed(labels)

    assert list(partition.models) == ["qda", "adaptive", "lda"]
    assert partition.models["adaptive"].weights == pytest.approx(unchanged.model.weights)
    expected = unchanged.partition.scores["adaptive"].log_loss
    assert partition.scores["adaptive"].log_loss == pytest.approx(expected)
    for model in (QDA(), LDA()):
        assert_same_model(partition.models[model.kind], taught(model, pairs[30:]))
        assert partition.scores[model.kind].scored == 0


def test_a_restored_part_takes_the_settings_that_may_change():
    pairs = samples(50)
    partition = run(labelled(pairs)).partition
    partition.configure(by_name([LDA(priors="uniform")]))
    assert_same_model(partition.models["lda"], taught(LDA(priors="uniform"), pairs))


def test_a_partition_of_format_1_goes_on_beside_a_new_one():
    """It has learnt 30 samples. Thirty more wait, and so do the labels "early" and "lost"."""
    stored = msgspec.msgpack.decode((SAMPLES / "partition-v1.msgpack").read_bytes())
    pairs, time, models = samples(60), 1_700_000_000_000, by_name([LDA(1.0), AdaptiveGDA()])
    partition = Partition.from_bytes(stored["state"])
    partition.waiting.restore(stored["journal"])
    partition.configure(models)
    processor = Processor(models, Fields("label"))
    old, new = Run(processor, partition), Run(processor, processor.new_partition())
    processor.serve([old.partition, new.partition])

    old.feed(records(record({"label": y}, n, time) for n, (_, y) in enumerate(pairs[30:])))
    losses = {name: score.log_loss for name, score in partition.scores.items()}
    assert losses == pytest.approx(stored["log_loss"])
    new.feed(records(labelled(pairs[:5])))
    later = [record({"u": 0}, time=time + 10**10)] * 30
    old.feed(records([record(pairs[0][0], "early", time), *later]))
    assert [(offset, kind) for offset, kind, _ in old.rejects] == [(61, "no_sample")]
    merged = merge_parts([old.partition, new.partition])
    expected = taught(LDA(), [*pairs, *pairs[:5], (pairs[0][0], "a")])
    for model in merged.values():
        assert model.counts == expected.counts
        assert model.means["a"] == pytest.approx(expected.means["a"])


def test_a_model_with_more_voters_takes_the_votes_that_wait():
    old, new = {"mix": 3, "majority": 0}, {"added": 1, "mix": 4, "majority": 0}
    packed = np.array([[1, 0, 0.1, 0.2, 0.3, 0.9, 0.8, 0.7]])
    moved = unpack(repack(packed, old, new), new)
    assert [best.item() for best, _ in moved.values()] == [NO_LABEL, 1, 0]
    assert moved["mix"][1].tolist() == [[[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0, 0]]]


def test_a_field_that_is_ignored_from_now_on_leaves_the_samples_that_wait():
    done = run([{"id": 1, "u": 1, "leak": 5}])
    later = Processor(done.partition.models, Fields("label", ignore=("leak",)))
    Run(later, done.partition).feed(records([{"id": 1, "label": "a"}]))
    assert (done.model.samples, done.model.features) == (1, ["u"])
