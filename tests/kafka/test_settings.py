"""Flags, the environment, the settings file and the log."""

import pytest

from tests.kafka.harness import labelled, run_command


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
        ("topic = ['a', 'b']", "takes one value"),
        ("topic = hunter2", "not TOML"),
        ("checkpoint-interval = -1", "checkpoint-interval"),
        ("start = 'soon'", "--start"),
        ("predict-only = true", "--follow"),
        ("sasl-username = 'me'", "STREAMGDA_SASL_PASSWORD"),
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
