"""Apache Kafka on loopback, for tests, benchmarks and the demo.

It runs from Apache's jars where Java and Maven exist, and otherwise in a container.
STREAMGDA_BROKER=jars or STREAMGDA_BROKER=docker settles the choice.

    python -m tests.kafka.broker --port 19092
"""

import argparse
import contextlib
import fcntl
import hashlib
import os
import re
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
IMAGE_JARS = "/opt/kafka/libs"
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


def has_java():
    """Java 17 or newer. macOS has a `java` command even when no Java is installed."""
    if not shutil.which("java"):
        return False
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return bool(version) and int(version[1]) >= 17


def find_jars():
    """The folder of Apache's jars, fetched on first use; or None, to use a container."""
    choice = os.environ.get("STREAMGDA_BROKER")
    if choice and choice not in ("jars", "docker"):
        raise ValueError(f"STREAMGDA_BROKER takes jars or docker, not {choice!r}")
    jars = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if choice == "docker" or not (has_java() and (jars.is_dir() or shutil.which("mvn"))):
        if choice == "jars":
            raise NoBroker("STREAMGDA_BROKER=jars needs Java 17 and Maven")
        return None
    if not jars.is_dir():
        _fetch(jars)
    return jars


@contextlib.contextmanager
def maven_folder():
    """A scratch folder in the cache. Tests run side by side, and only one may use Maven."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(folder)


def _fetch(jars):
    with maven_folder() as folder:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder / 'jars'}"]
        maven = subprocess.run(["mvn", "-B", "-q", "-f", POM, *goal], capture_output=True)
        if maven.returncode:
            raise NoBroker(f"Maven could not fetch Kafka: {maven.stdout.decode()[-500:]}")
        if not jars.is_dir():
            (folder / "jars").rename(jars)


def _new_container():
    from docker.errors import DockerException
    from testcontainers.core.config import testcontainers_config
    from testcontainers.core.container import DockerContainer

    testcontainers_config.ryuk_disabled = True  # the reaper would listen on every interface
    try:
        return DockerContainer(IMAGE, user=str(os.getuid()), entrypoint=["sh", "-c"])
    except DockerException as error:
        raise NoBroker(f"Kafka needs Java 17 and Maven, or a Docker engine: {error}") from None


class Node:
    """One server, which is both broker and controller."""

    def __init__(self, number, folder, jars, port=None):
        spare, self.secure_port, self.controller_port = free_ports(3)
        self.number, self.port, self._jars = number, port or spare, jars
        self.folder = folder / f"node-{number}"
        self.folder.mkdir()
        self._process = self._container = None

    def start(self, megabytes, format_flags):
        java = (
            f"java -Xmx{megabytes}m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn "
            f"-cp {shlex.quote(f'{self._jars or IMAGE_JARS}/*')}"
        )
        prepare = f"kafka.tools.StorageTool format -t {CLUSTER_ID} {shlex.join(format_flags)}"
        script = (
            f"cd {shlex.quote(str(self.folder))} && exec >>broker.log 2>&1 && "
            f"(test -d data || {java} {prepare} -c server.properties) && "
            f"exec {java} kafka.Kafka server.properties"
        )
        if self._jars:
            self._process = subprocess.Popen(["sh", "-c", script])
            return
        self._container = _new_container().with_command([script])
        self._container.with_volume_mapping(str(self.folder), str(self.folder), "rw")
        # `with_bind_ports` takes no address, and would publish on every interface.
        self._container.ports = {str(p): ("127.0.0.1", p) for p in (self.port, self.secure_port)}
        self._container.start()

    def wait(self):
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if time.monotonic() > deadline or self._has_ended():
                log = (self.folder / "broker.log").read_text()
                raise RuntimeError(f"Kafka did not start:\n{log[-3000:]}")
            time.sleep(0.2)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._container:
            self._container.stop()
        self._process = self._container = None

    def _has_ended(self):
        if self._process:
            return self._process.poll() is not None
        self._container.reload()
        return self._container.status == "exited"

    def _answers(self):
        try:
            socket.create_connection(("127.0.0.1", self.port), 1).close()
            address = f"127.0.0.1:{self.port}"
            with KafkaAdminClient(bootstrap_servers=address, bootstrap_timeout_ms=2000):
                return True
        except (OSError, KafkaError):
            return False


class Broker:
    """A cluster that keeps its data and its ports across `stop` and `start`.

    With `secure`, a second listener speaks SASL over TLS, and an authorizer guards it. There
    `username` may do anything, and the subject of an unsigned OAuth token only what ACLs allow.
    """

    username = "learner"

    def __init__(self, port=None, secure=False, nodes=1):
        self._jars, self._secure = find_jars(), secure
        if not self._jars and nodes > 1:
            raise NoBroker("a cluster of several brokers needs Java 17 and Maven")
        if not self._jars:
            _new_container().stop()  # does an engine answer?
        self._folder = Path(tempfile.mkdtemp(prefix="streamgda-kafka-"))
        self.nodes = [Node(n + 1, self._folder, self._jars, port) for n in range(nodes)]
        self.address = ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)
        self.secure_address = f"127.0.0.1:{self.nodes[0].secure_port}"
        self.certificate = self._folder / "authority.pem"
        self.password = secrets.token_hex(12)

    def __enter__(self):
        try:
            for node in self.nodes:
                settings = self._settings(node) | (self._security(node) if self._secure else {})
                lines = "".join(f"{name}={value}\n" for name, value in settings.items())
                (node.folder / "server.properties").write_text(lines)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self, *nodes):
        """Start these nodes, or all, and wait until they answer."""
        scram = ["-S", f"SCRAM-SHA-512=[name={self.username},password={self.password}]"]
        for node in nodes or self.nodes:
            node.start(768 if len(self.nodes) == 1 else 384, scram if self._secure else [])
        for node in nodes or self.nodes:
            node.wait()

    def stop(self, *nodes):
        """Kill these nodes, or all, with no clean shutdown."""
        for node in nodes or self.nodes:
            node.kill()

    def _settings(self, node):
        ports = {"PLAINTEXT": node.port} | ({"SASL_SSL": node.secure_port} if self._secure else {})
        copies = len(self.nodes)

        def listeners(host):
            named = [f"{name}://{host}:{port}" for name, port in ports.items()]
            return ",".join([*named, f"CONTROLLER://127.0.0.1:{node.controller_port}"])

        return {
            "process.roles": "broker,controller",
            "node.id": node.number,
            "log.dirs": node.folder / "data",
            # A container is reached through its own interface, which only loopback is mapped to.
            "listeners": listeners("127.0.0.1" if self._jars else "0.0.0.0"),
            "advertised.listeners": listeners("127.0.0.1"),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(
                f"{voter.number}@127.0.0.1:{voter.controller_port}" for voter in self.nodes
            ),
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "default.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "share.coordinator.state.topic.replication.factor": copies,
            "share.coordinator.state.topic.min.isr": 1,
            "broker.heartbeat.interval.ms": 1000,
            "broker.session.timeout.ms": 5000,  # until another broker leads in a dead one's place
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.retention.ms": -1,  # recordings carry old timestamps
            "log.message.timestamp.after.max.ms": 2**63 - 1,  # as brokers before 4.0 have it
        }

    def _security(self, node):
        modules = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._make_certificates(node.folder),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{self.username}",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{modules}.scram.ScramLoginModule required;"
            ),
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                f"{modules}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            # A connection then ends when its token does, unless the client logs in again.
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        }

    def _make_certificates(self, folder):
        """A private authority as plain `openssl req -x509` makes it, which has no key usage."""

        def openssl(command, *more):
            subprocess.run(
                ["openssl", *command.split(), *more], cwd=folder, check=True, capture_output=True
            )

        request = "req -newkey rsa:2048 -nodes"
        openssl(f"{request} -x509 -days 2 -subj /CN=tests -keyout ca.key -out", self.certificate)
        openssl(f"{request} -subj /CN=127.0.0.1 -keyout key.pem -out request.pem")
        (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
        signing = "x509 -req -in request.pem -days 2 -extfile names -set_serial 1 -CAkey ca.key"
        openssl(f"{signing} -out signed.pem -CA", self.certificate)
        store = folder / "store.pem"
        store.write_text((folder / "key.pem").read_text() + (folder / "signed.pem").read_text())
        return store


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
