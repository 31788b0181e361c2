"""How the test broker is chosen, and its container path as far as it goes without an engine."""

import json
import subprocess
from pathlib import Path

import pytest
from testcontainers.core.config import testcontainers_config

from tests.kafka import broker
from tests.kafka.conftest import needing_kafka
from tests.kafka.harness import Scene, serving


@pytest.fixture
def use_engine(monkeypatch, tmp_path):
    """Point testcontainers at an address, whatever this machine's own Docker settings are."""
    monkeypatch.setattr(testcontainers_config, "tc_properties", {})
    monkeypatch.setattr(testcontainers_config, "_docker_auth_config", None)
    monkeypatch.delenv("DOCKER_TLS_VERIFY", raising=False)
    monkeypatch.delenv("DOCKER_CERT_PATH", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda address: monkeypatch.setenv("DOCKER_HOST", f"tcp://{address}")


class Engine:
    """The few calls of Docker's API that are used. A container is its command, run on the jars."""

    def __init__(self, jars):
        self.jars, self.created, self.process = jars, None, None

    def __call__(self, request, body):
        path = request.path.partition("?")[0]
        if path.endswith("/containers/create"):
            self.created = json.loads(body)
        elif path.endswith("/start"):
            (bind,) = self.created["HostConfig"]["Binds"]
            settings = Path(bind.split(":")[0], "server.properties")
            settings.write_text(settings.read_text().replace("0.0.0.0", "127.0.0.1"))
            (script,) = self.created["Cmd"]
            script = script.replace(broker.IMAGE_JARS, str(self.jars))
            self.process = subprocess.Popen([*self.created["Entrypoint"], script])
        elif request.command == "DELETE":
            self.process.kill()
            self.process.wait()
        ended = self.process and self.process.poll() is not None
        state = {"Status": "exited" if ended else "running"}
        return 200, {"ApiVersion": "1.45", "Id": "0" * 64, "State": state}


@pytest.mark.kafka
def test_the_container_runs_kafka_and_publishes_it_on_loopback(use_engine, monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMGDA_BROKER", "jars")
    with needing_kafka():
        engine = Engine(broker.find_jars())
    monkeypatch.setenv("STREAMGDA_BROKER", "docker")
    with serving(engine) as address:
        use_engine(address)
        with broker.Broker() as running, Scene(running, tmp_path, "confluent") as kafka:
            kafka.send([b"hello"])
            assert [record.value for record in kafka.records(kafka.topic)] == [b"hello"]
    (node,) = running.nodes
    assert engine.created["Image"].endswith(broker.IMAGE)
    assert engine.created["HostConfig"]["PortBindings"] == {
        f"{port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]
        for port in (node.port, node.secure_port)
    }
    assert engine.process.poll() is not None


def test_jars_come_first_where_java_and_maven_exist(monkeypatch, tmp_path):
    monkeypatch.delenv("STREAMGDA_BROKER", raising=False)
    monkeypatch.setattr(broker, "CACHE", tmp_path)
    monkeypatch.setattr(broker, "_fetch", Path.mkdir)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)

    install("java", "echo 'openjdk version \"21.0.1\"' >&2")
    assert broker.find_jars() is None
    install("mvn", "")
    assert broker.find_jars().parent == tmp_path
    for banner in ("Unable to locate a Java Runtime", 'java version "1.8.0"'):
        install("java", f"echo '{banner}' >&2")
        assert broker.find_jars() is None
    monkeypatch.setenv("STREAMGDA_BROKER", "jars")
    with pytest.raises(broker.NoBroker, match="Java 17"):
        broker.find_jars()


def test_an_engine_that_does_not_answer(use_engine, silent_address, monkeypatch):
    monkeypatch.setenv("STREAMGDA_BROKER", "docker")
    use_engine(silent_address)
    with pytest.raises(broker.NoBroker, match="or a Docker engine"):
        broker.Broker()
