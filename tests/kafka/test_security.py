"""Logging in, and the rights that each command needs."""

import json
import os

from tests.kafka.harness import labelled, run_command


def test_sasl_over_tls(own_kafka, monkeypatch):
    kafka, broker = own_kafka, own_kafka.broker
    login = ["--bootstrap-servers", broker.secure_address, "--sasl-username", broker.username]
    secure = [*login, "--ssl-ca", broker.certificate]
    (secret := kafka.folder / "secret").write_text(f"{broker.password}\n")
    (rows := kafka.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, labelled(20))))
    produced = kafka.succeed(
        "produce", rows, "--topic", kafka.topic, *secure, "--sasl-password-file", secret
    )

    def consume(password, *flags):
        worker = kafka.worker(
            "--until-end", *flags, env=os.environ | {"STREAMGDA_SASL_PASSWORD": password}
        )
        return worker.wait(), worker.log

    code, log = consume(broker.password, *secure, "--sasl-mechanism", "SCRAM-SHA-512")
    assert code == 0
    code, refused = consume(f"{broker.password}x", *secure)
    assert (code, len(refused.splitlines())) == (1, 1)
    assert "refused the credentials" in refused
    code, untrusted = consume(broker.password, *login, "--connect-timeout", 3)
    assert (code, len(untrusted.splitlines())) == (1, 1)
    assert "certificate" in untrusted

    monkeypatch.setenv("STREAMGDA_SASL_PASSWORD", broker.password)
    assert kafka.export(*secure).samples == 20
    stored = b"".join(record.value or b"" for record in kafka.records(kafka.state))
    shown = [produced.err, log, refused, untrusted, run_command("consume", "--help").out]
    assert broker.password not in "".join([*shown, repr(stored)])
