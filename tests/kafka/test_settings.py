"""Flags, the environment, the settings file and the log."""

import json

import pytest

from consumers.kafka import compacted
from tests.kafka.harness import STREAMGDA, labelled, run_command


def test_flags_beat_the_environment_which_beats_the_file(kafka, monkeypatch):
    kafka.send(labelled(20))
    config = kafka.folder / "worker.toml"
    config.write_text(
        f'bootstrap-servers = "{kafka.broker.address}"\nclient = "{kafka.client}"\n'
        f'topic = "{kafka.topic}"\ngroup = "{kafka.group}"\ntarget = "x0"\nuntil_end = true\n'
        'model = "nb"\nfield = ["x0", "x1"]\nhalf-life = 1\nalpha = 3\n'
    )
    monkeypatch.setenv("STREAMGDA_TARGET", "label")
    monkeypatch.setenv("STREAMGDA_HALF_LIFE", "2")
    assert not run_command("consume", "--config", config, "--half-life", 30).failed
    assert not run_command("export", "--config", config, "--output", kafka.folder / "m").failed
    model = kafka.export()
    assert (model.kind, model.features, model.half_life, model.alpha) == ("nb", ["x0", "x1"], 30, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topci = 'a'", "no setting 'topci'"),
        ("sasl-password = 'hunter2'", "sasl-password-file"),
        ("group = ['a', 'b']", "takes one value"),
        ("topic = hunter2", "not TOML"),
        ("checkpoint-interval = -1", "checkpoint-interval"),
        ("start = 'soon'", "--start"),
        ("predict-only = true", "--follow"),
        ("sasl-username = 'me'", "STREAMGDA_SASL_PASSWORD"),
        ("sasl-mechanism = 'OAUTHBEARER'", "--oauth-token-file"),
        ("oauth-client-id = 'me'", "STREAMGDA_OAUTH_CLIENT_SECRET"),
        ("oauth-client-secret = 'hunter2'", "oauth-client-secret-file"),
        ("client-property = ['hunter2']", "NAME=VALUE"),
        ("client-property = ['enable_auto_commit=true']", "cannot set enable.auto.commit"),
    ],
)
def test_bad_settings_are_refused_before_connecting(tmp_path, silent_address, text, message):
    (config := tmp_path / "worker.toml").write_text(text)
    flags = ["--bootstrap-servers", silent_address, "--topic", "t", "--group", "g", "--target", "y"]
    outcome = run_command("consume", "--config", config, *flags)
    assert outcome.failed
    assert message in outcome.err
    assert "hunter2" not in outcome.err


def test_an_unreachable_broker(kafka, silent_address):
    flags = ["--bootstrap-servers", silent_address, "--connect-timeout", 0.5]
    worker = kafka.worker(*flags)
    assert worker.wait() == 1
    (line,) = worker.log.splitlines()
    assert f"cannot reach Kafka at {silent_address}" in line


def test_client_properties_reach_the_client(kafka):
    kafka.send(labelled(5))
    properties = ["client.id=fraud-7", "linger.ms=1", "check_crcs=false"]
    worker = kafka.worker(*(f"--client-property={text}" for text in properties))
    kafka.wait_for_checkpoint(5)
    with kafka.admin() as admin:
        members = admin.describe_groups([kafka.group])[kafka.group]["members"]
    assert [member["client_id"] for member in members] == ["fraud-7"]
    worker.stop()
    assert "no.such.thing" in kafka.refusal("--client-property", "no.such.thing=1")
    assert "check.crcs" in kafka.refusal("--client-property", "check.crcs=perhaps")


def test_a_long_session_timeout(kafka):
    kafka.send(labelled(5))
    assert kafka.consume("--session-timeout", 400)["learned"] == 5


def test_a_cluster_that_forbids_the_state_topics_tuning(kafka, monkeypatch):
    monkeypatch.setitem(compacted.TUNING, "segment.bytes", "1")
    kafka.send(labelled(5))
    assert kafka.consume()["learned"] == 5
    assert kafka.cluster.configs(kafka.state)["cleanup.policy"] == "compact"


def test_json_logs_and_only_the_chosen_client(kafka):
    kafka.send(labelled(5))
    other = "kafka" if kafka.client == "confluent" else "confluent_kafka"
    program = [*STREAMGDA[:-1], f"import sys; sys.modules['{other}'] = None; {STREAMGDA[-1]}"]
    worker = kafka.worker("--until-end", "--json", "--log-format", "json", program=program)
    assert worker.wait() == 0
    *entries, summary = map(json.loads, worker.log.splitlines())
    assert summary["learned"] == 5
    assert {tuple(entry) for entry in entries} == {("time", "level", "logger", "message")}
    assert "info" in {entry["level"] for entry in entries}
    quiet = kafka.consume_flags("--until-end", "--log-level", "warning", "--log-format", "json")
    assert kafka.succeed("consume", *quiet).err == ""
    outcome = kafka.run("consume", *quiet, "--labels-topic", kafka.labels)
    assert outcome.failed
    assert json.loads(outcome.err)["level"] == "error"
    assert "does not exist" in json.loads(outcome.err)["message"]
