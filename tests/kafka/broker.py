"""A one-node Apache Kafka on loopback, for tests, benchmarks and the demo.

It runs in a container where a Docker engine answers, and otherwise from Apache's jars, which Maven
fetches once. STREAMGDA_BROKER=docker or STREAMGDA_BROKER=jars settles the choice.

    python -m tests.kafka.broker --port 19092
"""

import argparse
import contextlib
import hashlib
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

IMAGE = "apache/kafka:4.1.0"
POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).resolve().parents[2] / ".cache"
CLUSTER_ID = "c3RyZWFtZ2RhLWJyb2tlcg"
START_SECONDS = 180


class NoBroker(Exception):
    """This machine has no way to run Kafka."""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.socket()) for _ in range(count)]
        for one in held:
            one.bind(("127.0.0.1", 0))
        return [one.getsockname()[1] for one in held]


def use_docker():
    if choice := os.environ.get("STREAMGDA_BROKER"):
        return choice == "docker"
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def fetch_jars():
    if not shutil.which("java"):
        raise NoBroker("Kafka needs a Docker engine, or Java 17 and Maven; found no engine or Java")
    jars = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if jars.is_dir():
        return jars
    if not shutil.which("mvn"):
        raise NoBroker("Kafka needs a Docker engine, or Maven to fetch its jars; found neither")
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        partial = Path(folder, "jars")
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        maven = subprocess.run(["mvn", "-B", "-q", "-f", POM, *goal], capture_output=True)
        if maven.returncode:
            raise NoBroker(f"Maven could not fetch Kafka: {maven.stdout.decode()[-500:]}")
        if not jars.is_dir():
            partial.rename(jars)
    return jars


class Broker:
    """Keeps its data and its ports across `stop` and `start`.

    With `secure`, a second listener speaks SASL over TLS.
    """

    username = "learner"

    def __init__(self, port=None, secure=False):
        self._jars = None if use_docker() else fetch_jars()
        spare, self._secure_port, self._controller_port = free_ports(3)
        self._port = port or spare
        self._secure = secure
        self._folder = Path(tempfile.mkdtemp(prefix="streamgda-kafka-"))
        self._process = self._container = None
        self.address = f"127.0.0.1:{self._port}"
        self.secure_address = f"127.0.0.1:{self._secure_port}"
        self.certificate = self._folder / "certificate.pem"
        self.password = secrets.token_hex(12)

    def __enter__(self):
        try:
            settings = self._settings() | (self._security() if self._secure else {})
            lines = "".join(f"{name}={value}\n" for name, value in settings.items())
            (self._folder / "server.properties").write_text(lines)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        if self._jars:
            self._process = subprocess.Popen(["sh", "-c", self._script(self._jars)])
        else:
            self._container = self._start_container()
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if time.monotonic() > deadline or (self._process and self._process.poll() is not None):
                log = (self._folder / "broker.log").read_text()
                raise RuntimeError(f"Kafka did not start:\n{log[-3000:]}")
            time.sleep(0.2)

    def stop(self):
        """Kill the broker, with no clean shutdown."""
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._container:
            self._container.stop()
        self._process = self._container = None

    def _answers(self):
        try:
            socket.create_connection(("127.0.0.1", self._port), 1).close()
            with KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=2000):
                return True
        except (OSError, KafkaError):
            return False

    def _script(self, jars):
        java = (
            "java -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "
            f"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp {shlex.quote(f'{jars}/*')}"
        )
        prepare = f"kafka.tools.StorageTool format --standalone -t {CLUSTER_ID}"
        if self._secure:
            prepare += f" -S 'SCRAM-SHA-512=[name={self.username},password={self.password}]'"
        return (
            f"cd {shlex.quote(str(self._folder))} && exec >>broker.log 2>&1 && "
            f"(test -d data || {java} {prepare} -c server.properties) && "
            f"exec {java} kafka.Kafka server.properties"
        )

    def _start_container(self):
        from testcontainers.core.config import testcontainers_config
        from testcontainers.core.container import DockerContainer

        testcontainers_config.ryuk_disabled = True  # the reaper would listen on every interface
        container = DockerContainer(IMAGE, user=str(os.getuid()), entrypoint=["sh", "-c"])
        container.with_command([self._script("/opt/kafka/libs")])
        container.with_volume_mapping(str(self._folder), str(self._folder), "rw")
        for port in (self._port, self._secure_port):
            container.with_bind_ports(port, ("127.0.0.1", port))
        return container.start()

    def _settings(self):
        ports = {"PLAINTEXT": self._port}
        if self._secure:
            ports["SASL_SSL"] = self._secure_port
        # A container is reached through its own interface, which only loopback is mapped to.
        host = "127.0.0.1" if self._jars else "0.0.0.0"
        controller = f"127.0.0.1:{self._controller_port}"

        def listeners(host):
            named = [f"{name}://{host}:{port}" for name, port in ports.items()]
            return ",".join([*named, f"CONTROLLER://{controller}"])

        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self._folder / "data",
            "listeners": listeners(host),
            "advertised.listeners": listeners("127.0.0.1"),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": controller,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.retention.ms": -1,  # recordings carry old timestamps
        }

    def _security(self):
        key, store = self._folder / "key.pem", self._folder / "store.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", key, "-out", self.certificate]
        subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
        store.write_text(key.read_text() + self.certificate.read_text())
        modules = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{modules}.scram.ScramLoginModule required;"
            ),
        }


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka until interrupted.")
    parser.add_argument("--port", type=int, default=19092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with socket.create_server(("127.0.0.1", port)):
            pass  # else another broker on that port would answer for this one
        with Broker(port) as broker:
            print(f"ready on {broker.address}", flush=True)
            signal.pause()
    except (NoBroker, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
