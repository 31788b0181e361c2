"""Changing a running group, rolling it back, and looking into it."""

import json

import pytest

from consumers.state import settings
from streamgda import load
from tests.kafka.harness import assert_learnt, label_of, labelled, sample_of, wait_until


def models(*names):
    return [flag for name in names for flag in ("--model", name)]


def inspect(kafka):
    return json.loads(kafka.succeed("inspect", "--group", kafka.group, "--json").out)


def test_settings_change_in_place(kafka):
    events = labelled(200)
    kafka.create(2)
    kafka.send(events[:100])
    kafka.consume("--model", "qda")
    changed = ["--model", "qda", "--regularization", 7, "--tails", 5]
    kafka.consume(*changed)
    assert (kafka.export().regularization, kafka.export().tails) == (7, 5)

    kafka.send([*events[100:], {"id": "far", "x0": 8.0, "x1": 8.0, "x2": 8.0}])
    priors = ["--prior", "a=1", "--prior", "b=1e-300", "--prior", "c=1e-300"]
    kafka.consume(*changed, *priors)
    answers = {p["id"]: p["label"] for p in kafka.documents(kafka.predictions)}
    assert answers["far"] == "a"
    assert_learnt(kafka.export(), events)


def test_decisions_and_missing_values_change_while_a_model_is_dropped(kafka):
    events = labelled(100, classes="ab")
    kafka.create(2)
    kafka.send(events)
    kafka.consume(*models("mda", "adaptive"))
    kafka.send([{"id": "unsure", "x0": -1, "x1": -1, "x2": 4.0}])
    kafka.consume(*models("mda"), "--missing", -1, "--threshold", "b=0.2")
    answers = {p["id"]: p["label"] for p in kafka.documents(kafka.predictions)}
    assert answers["unsure"] == "b"
    assert (kafka.export().thresholds, kafka.export().missing) == ({"b": 0.2}, [-1])


def test_settings_change_with_a_saved_model(kafka):
    events = labelled(100)
    kafka.send(events[:60])
    kafka.consume()
    kafka.export().save(path := kafka.folder / "start.gda")
    kafka.send(events[60:])
    kafka.group += "-next"
    assert "half_life shapes" in kafka.refusal("--from-model", path, "--half-life", 50)
    summary = kafka.consume("--from-model", path, "--alpha", 3, "--model", "nb")
    assert list(summary["models"]) == ["lda", "nb"]
    assert kafka.export().alpha == 3
    assert_learnt(kafka.export(), events)
    assert_learnt(kafka.export("--model", "nb"), events[60:])


def test_a_shadow_model_is_added_moved_to_the_front_and_dropped(kafka, monkeypatch):
    first, waiting, second, third = (labelled(60, seed) for seed in range(4))
    kafka.create(2)
    kafka.send([*first, *map(sample_of, waiting)])
    kafka.consume()

    def last_prediction(events, *names):
        kafka.send(events)
        assert list(kafka.consume(*models(*names))["models"]) == list(names)
        return {p["id"]: p for p in kafka.documents(kafka.predictions)}[events[-1]["id"]]

    answer = last_prediction([*map(label_of, waiting), *second], "lda", "qda")
    assert answer["probabilities"] == answer["models"]["lda"]["probabilities"]
    answer = last_prediction(third[:30], "qda", "lda")
    assert answer["probabilities"] == answer["models"]["qda"]["probabilities"]
    assert_learnt(kafka.export("--model", "lda"), first + waiting + second + third[:30])
    assert "models" not in last_prediction(third[30:], "qda")
    assert_learnt(kafka.export(), waiting + second + third)
    dropped = kafka.run("export", "--group", kafka.group, *models("lda"), "--output", "unwritten")
    assert "learns qda, and not lda" in dropped.err

    monkeypatch.setattr(settings, "GRACE_SECONDS", 0)
    kafka.consume(*models("qda"))
    kafka.consume(*models("qda", "lda"))
    assert kafka.export("--model", "lda").samples == 0


def test_old_and_new_workers_do_not_undo_each_other(kafka):
    batches = [labelled(80, seed) for seed in range(4)]
    changed = [*models("lda", "qda"), "--regularization", 2]
    kafka.create(2)

    def learn(batch):
        kafka.send(batch)
        kafka.wait_for_checkpoint(kafka.size(kafka.topic))

    old = kafka.worker()
    learn(batches[0])
    new = kafka.worker(*changed)
    old.wait_for("also has the model qda")
    learn(batches[1])
    new.stop()
    old.stop()
    old = kafka.worker()  # as after a crash, before its turn to be replaced
    learn(batches[2])
    new = kafka.worker(*changed)
    new.wait_for("reading partitions")
    old.stop()
    learn(batches[3])
    assert_learnt(kafka.export(), [event for batch in batches for event in batch])
    assert_learnt(kafka.export("--model", "qda"), [e for batch in batches[1:] for e in batch])
    assert kafka.export().regularization == 2


def test_a_follower_takes_up_the_new_front_model(kafka):
    kafka.send(labelled(50))
    kafka.consume("--learn-only")
    answers, seeds = f"{kafka.group}-b-predictions", iter(range(1, 10_000))
    follower = kafka.worker("--group", f"{kafka.group}-b", "--follow", kafka.group)
    follower.wait_for("reading partitions")
    kafka.consume("--learn-only", *models("nb", "lda"))

    def has_heard():
        kafka.send(labelled(1, next(seeds)))
        return any(list(p.get("models", ())) == ["nb", "lda"] for p in kafka.documents(answers))

    wait_until(has_heard, "the new model")
    follower.stop()
    assert sorted(p["offset"] for p in kafka.documents(answers)) == [*range(kafka.size(answers))]


def test_a_field_is_ignored_from_now_on(kafka):
    events = labelled(300, features=4)
    kafka.send(events[:200])
    kafka.consume("--model", "nb")
    kafka.send([event | {"x0": -event["x0"]} for event in events[200:]])
    kafka.consume("--model", "nb", "--ignore", "x0")
    answers = kafka.documents(kafka.predictions)[200:]
    assert [p["label"] for p in answers] == [event["label"] for event in events[200:]]
    model, earlier = kafka.export(), [e["x0"] for e in events[:200] if e["label"] == "c"]
    assert model.means["c"][0] == pytest.approx(sum(earlier) / len(earlier))
    assert (model.samples, model.metadata["fields"]["ignore"]) == (300, ["x0"])


def test_a_group_that_has_learnt_nothing_takes_any_settings(kafka):
    events = labelled(40)
    kafka.create(2)
    kafka.send([{"id": event["id"], "payload": event} for event in events])
    worker = kafka.worker()
    kafka.wait_for_checkpoint(40)
    worker.stop()
    summary = kafka.consume("--root", "payload", "--model", "qda")
    assert (summary["events"], summary["learned"]) == (40, 40)
    assert_learnt(kafka.export(), events)
    assert "root was" in kafka.refusal("--model", "qda")


@pytest.mark.parametrize("in_place", [False, True])
def test_a_rollback_leaves_out_the_bad_labels_and_nothing_else(kafka, in_place):
    before, events = labelled(50, seed=1), labelled(1000)
    flags, answers = ["--labels-topic", kafka.labels, "--model", "qda"], kafka.predictions
    kafka.create(2, kafka.topic, kafka.labels)
    kafka.send(before, times=range(1, 51))
    kafka.consume(*flags)
    kafka.export().save(path := kafka.folder / "good.gda")
    kafka.send(map(sample_of, events), times=range(1000, 2000))
    bad = [label_of(event) | {"label": "wrong"} for event in events[100:200]]
    kafka.send(map(label_of, events[:100]), kafka.labels, times=range(2000, 2100))
    kafka.send(bad, kafka.labels, times=range(3000, 3100))
    kafka.send(map(label_of, events[150:]), kafka.labels, times=range(4000, 4850))
    kafka.consume(*flags)

    flags += ["--from-model", path]
    if in_place:
        flags += ["--skip-labels", "1970-01-01T00:00:03Z/1970-01-01T00:00:04Z"]
    else:
        flags += ["--start", "1970-01-01T00:00:04Z", "--predictions-topic", answers]
        kafka.group += "-2"
    for _ in range(2):  # the same command again changes nothing
        summary = kafka.consume(*flags)
        assert_learnt(kafka.export(), before + events[:100] * in_place + events[150:])
        assert (summary["skipped_labels"], summary["tombstones"]) == (200 - 100 * in_place, 0)
    kafka.send(labelled(1, seed=2))
    kafka.consume(*flags)
    assert kafka.size(answers) == (1051 if in_place else 2051)


def test_a_live_group_is_inspected(kafka):
    events = labelled(50)
    kafka.send([*events[:40], *map(sample_of, events[40:])])
    kafka.consume(*models("qda", "nb"), "--alpha", 2)
    kafka.send(labelled(5, seed=1))
    facts = inspect(kafka)
    assert (facts["model"], facts["samples"], facts["settings"]["alpha"]) == ("qda", 40, 2)
    assert (list(facts["models"]), facts["learned"]) == (["qda", "nb"], 40)
    assert facts["models"]["nb"]["recent_accuracy"] == facts["models"]["nb"]["accuracy"] > 0.8
    (partition,) = facts["partitions"]
    assert [partition[name] for name in ("offset", "lag", "waiting")] == [50, 5, 10]
    assert "nb: 40 samples" in kafka.succeed("inspect", "--group", kafka.group).out


def test_each_model_is_exported_or_none(kafka):
    kafka.send(labelled(20))
    kafka.consume(*models("lda", "adaptive"))
    one, other = kafka.folder / "one.gda", kafka.folder / "other.gda"
    flags = ["--group", kafka.group, *models("adaptive", "lda"), "--output", one]
    assert "one --output for each --model" in kafka.run("export", *flags).err
    assert not one.exists()
    kafka.succeed("export", *flags, "--output", other)
    assert (load(one).kind, load(other).kind) == ("adaptive", "lda")
    (config := kafka.folder / "worker.toml").write_text('model = ["lda", "adaptive"]')
    assert kafka.export("--config", config).kind == "lda"
