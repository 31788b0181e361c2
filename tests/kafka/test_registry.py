"""Avro, Protobuf and JSON Schema from a real registry; and a registry that fails."""

import base64
import contextlib
import json
import os
import signal
import ssl
import subprocess
import urllib.request
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from consumers.cli.registry import RegistryOptions
from consumers.errors import RegistryError, StoppedError
from consumers.kafka.registry import Registry
from consumers.signals import stop_requests
from streamgda import LDA, replay
from streamgda.events.blocks import Record
from streamgda.events.codecs.framing import frame
from tests.kafka.apicurio import running_registry
from tests.kafka.conftest import needing_kafka
from tests.kafka.harness import run_command, serving, wait_until
from tests.kafka.serializers import FORMATS, as_json, payments, serialized

EVENTS = payments(300)
SCHEMA = {"schema": json.dumps({"type": "record", "name": "R", "fields": []})}
NOT_FOUND = 404, {"error_code": 40403}


@pytest.fixture(scope="module")
def url():
    """STREAMGDA_REGISTRY_URL names one that runs already."""
    if given := os.environ.get("STREAMGDA_REGISTRY_URL"):
        yield given
        return
    with needing_kafka(), running_registry() as started:
        yield started


def assert_is_the_model(model):
    expected = LDA()
    for event in map(as_json, EVENTS):
        x = {k: v for k, v in event.items() if k not in ("card", "at", "label")}
        expected.learn_one(x | {f"card.{k}": v for k, v in event["card"].items()}, event["label"])
    assert (model.counts, model.categories) == (expected.counts, expected.categories)
    assert sorted(model.features) == sorted(expected.features)
    order = [model.features.index(name) for name in expected.features]
    for label, means in expected.means.items():
        np.testing.assert_allclose(model.means[label][order], means, rtol=1e-9)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_one_model_live_and_from_a_recording(kafka, url, format):
    unknown = Record("", 0, 0, -1, None, frame(2**30, b"\2"))
    kafka.send_records([*serialized(EVENTS, format, kafka.topic, url), unknown])
    flags = kafka.consume_flags("--until-end", "--schema-registry", url)
    assert kafka.succeed("consume", *flags).err.count("'at' is a timestamp") == 1
    assert_is_the_model(kafka.export())
    assert [it["id"] for it in kafka.documents(kafka.predictions)] == list(range(len(EVENTS)))
    assert [it["kind"] for it in kafka.documents(kafka.dead_letters)] == ["unknown_schema"]

    path, model = kafka.folder / "recording", LDA()
    kafka.succeed("record", "--topic", kafka.topic, "--output", path, "--schema-registry", url)
    assert [reject.kind for reject in replay(path, model).rejects] == ["unknown_schema"]
    assert_is_the_model(model)


@pytest.mark.parametrize("format", ["avro", "protobuf"])
@pytest.mark.parametrize("client", ["confluent"])
def test_a_recording_plays_into_another_registry(kafka, url, format):
    """Its ids are moved first to ones that this registry lacks, as another's would be."""
    kafka.send_records(serialized(EVENTS, format, kafka.topic, url))
    path, registry = kafka.folder / "recording", ["--schema-registry", url]
    kafka.succeed("record", "--topic", kafka.topic, "--output", path, *registry)
    header, *lines = map(json.loads, path.read_text().splitlines())
    for line in lines:
        line["schemas"] = {int(k) + 2**24: it for k, it in line.get("schemas", {}).items()}
        for part in ("key", "value"):
            it = line[part]
            data = it.encode() if isinstance(it, str) else base64.b64decode(it["base64"])
            line[part] = {"base64": base64.b64encode(b"\0\1" + data[2:]).decode()}
    path.write_text("".join(json.dumps(line) + "\n" for line in [header, *lines]))
    kafka.topic += "-copy"
    kafka.succeed("produce", path, "--topic", kafka.topic, *registry)
    kafka.consume(*registry)
    assert_is_the_model(kafka.export())
    with urllib.request.urlopen(f"{url}/subjects/{kafka.topic}-value/versions") as versions:
        assert json.load(versions) == [1, 2]


@pytest.mark.parametrize("client", ["confluent"])
def test_a_registry_that_is_down_is_waited_out(kafka, url):
    kafka.send_records(serialized(EVENTS, "avro", kafka.topic, url))
    gate = SimpleNamespace(open=False)

    def forward(request, _):
        if not gate.open:
            return 503, {}
        with urllib.request.urlopen(url + request.path) as answer:
            return 200, json.load(answer)

    with serving(forward) as address:
        stopped = kafka.worker("--schema-registry", f"http://{address}")
        stopped.wait_for("waiting for the registry")
        stopped.stop()
        worker = kafka.worker("--schema-registry", f"http://{address}")
        worker.wait_for("waiting for the registry")
        gate.open = True
        wait_until(lambda: kafka.committed() == len(EVENTS), "a checkpoint")
        worker.stop()
    assert_is_the_model(kafka.export())
    assert kafka.size(kafka.dead_letters) == 0


@contextlib.contextmanager
def asking(answers, **options):
    """A registry with these answers by path, and the requests that it got."""
    requests = []

    def answer(request, _):
        requests.append(request)
        return answers.get(request.path.partition("?")[0], answers.get(None, NOT_FOUND))

    with serving(answer) as address:
        yield Registry(f"http://{address}", **options), requests


def framed(ids):
    return [Record("t", 0, 0, 0, None, frame(schema_id, b"")) for schema_id in ids]


def test_unknown_ids_neither_flood_the_registry_nor_crowd_out_a_real_one():
    answers = {
        "/subjects/t-value/versions": (200, [1]),
        "/subjects/t-value/versions/1": (200, SCHEMA | {"id": 7}),
    }
    with asking(answers) as (registry, requests):
        registry.fetch(framed([*range(1000, 6000), *range(1000, 6000), 7]))
        assert list(registry) == ["7"]
        asked = len(requests)
        for _ in range(100):
            registry.fetch(framed([1000, 7]))
    assert len(requests) == asked < 30


def test_a_signal_from_before_the_outage_ends_the_wait():
    with asking({None: (503, {})}) as (registry, _), stop_requests():
        registry.patience = 5
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(StoppedError):
            registry.fetch(framed([1]))


def test_a_key_that_names_a_forbidden_schema_stops_nothing():
    with asking({"/schemas/ids/7": (200, SCHEMA), None: (403, {})}) as (registry, _):
        registry.fetch([Record("t", 0, 0, 0, (2**24).to_bytes(8), frame(7, b""))])
    assert list(registry) == ["7"]


def test_a_guid_in_a_header_is_looked_up():
    guid = "00000000-0000-0000-0000-000000000005"
    headers = [("__value_schema_id", b"\1" + (5).to_bytes(16))]
    with asking({f"/schemas/guids/{guid}": (200, SCHEMA)}) as (registry, _):
        registry.fetch([Record("t", 0, 0, 0, None, b"", headers)])
    assert list(registry) == [guid]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((401, {}), "password"),
        ((403, {}), "password"),
        ((404, "no page"), "URL"),
        ((200, "a page"), "URL"),
        ((302, {}), "URL"),
    ],
)
def test_a_refusal_stops_the_run_and_keeps_the_password(answer, words):
    with asking({None: answer}, login=("me", "hunter2")) as (registry, requests):
        with pytest.raises(RegistryError, match=words) as refusal:
            registry.fetch(framed([1]))
        assert (
            requests[0].headers["Authorization"]
            == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
        )
    assert "hunter2" not in str(refusal.value)


def test_a_login_in_the_url_is_refused_and_not_repeated(silent_address):
    flags = ["--bootstrap-servers", silent_address, "--topic", "t", "--output", "-"]
    outcome = run_command(
        "record", *flags, "--schema-registry", f"http://me:hunter2@{silent_address}"
    )
    assert "--schema-registry-username" in outcome.err
    assert "hunter2" not in outcome.err


def test_tls_checks_both_ends(tmp_path):
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -addext subjectAltName=IP:127.0.0.1"
    )
    command = ["openssl", *request.split(), "-keyout", key, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(lambda *_: (200, SCHEMA), tls) as address:
        options = RegistryOptions(f"https://{address}")
        with pytest.raises(RegistryError, match="certificate verify failed"):
            options.build().fetch(framed([1]))
        files = {"ca": pem, "certificate": pem, "key": key}
        registry = replace(options, **{f"schema_registry_{k}": v for k, v in files.items()}).build()
        registry.fetch(framed([1]))
    assert list(registry) == ["1"]
