"""Topics, commands and workers on a real broker, for tests and benchmarks."""

import contextlib
import gc
import io
import json
import secrets
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from consumers import cli
from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster
from consumers.kafka.connection import Connection
from consumers.state.export import open_group
from consumers.tools.record import Span, read_span
from streamgda import load

CLIENTS = ["kafka-python", "confluent"]
ROOT = Path(__file__).resolve().parents[2]
STREAMGDA = [sys.executable, "-X", "faulthandler", "-c", "from consumers.cli import main; main()"]
SOON_REPLACED = ["--session-timeout", 3]  # for a worker that is to be killed or frozen
PATIENCE = 120  # seconds; only a test that fails waits this long


def wait_until(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def serving(answer, tls=None):
    """HTTP on loopback. `answer(request, body)` gives a status and a JSON document."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, document = answer(self, body)
            self.send_response(status)
            self.send_header("Content-Length", len(text := json.dumps(document).encode()))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_DELETE = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def labelled(size, seed=0, classes="abc", features=3):
    """Events with ids, from well separated classes."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(classes), size).tolist()
    centres = np.array([[4.0 * (ord(label) - ord("a"))] for label in labels])
    rows = (rng.normal(size=(size, features)) + centres).round(6).tolist()
    return [
        {"id": f"{seed}-{n}", **{f"x{i}": x for i, x in enumerate(row)}, "label": label}
        for n, (row, label) in enumerate(zip(rows, labels, strict=True))
    ]


def sample_of(event):
    return {name: value for name, value in event.items() if name != "label"}


def label_of(event):
    return {"id": event["id"], "label": event["label"]}


def assert_learnt(model, events):
    """Against a two-pass computation. Covariances are checked per class, as QDA has them."""
    assert model.counts == {
        label: sum(e["label"] == label for e in events) for label in {e["label"] for e in events}
    }
    for label in model.classes:
        rows = np.array([[e[f] for f in model.features] for e in events if e["label"] == label])
        np.testing.assert_allclose(model.means[label], rows.mean(axis=0), rtol=0, atol=1e-9)
        if model.kind == "qda":
            np.testing.assert_allclose(model.covariances[label], np.cov(rows.T), rtol=0, atol=1e-9)


class Outcome(NamedTuple):
    failed: bool
    out: str
    err: str


def run_command(*arguments):
    """Run `streamgda` in this process, which saves its start-up time."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["streamgda", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as stopped:
            code = stopped.code
        finally:
            gc.unfreeze()  # a command takes its process to be ending
    message = f"{code}\n" if isinstance(code, str) else ""
    return Outcome(bool(code), out.getvalue(), err.getvalue() + message)


class Process:
    """A command in the background."""

    def __init__(self, command, log, cwd=ROOT, **options):
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                [*map(str, command)], stdout=file, stderr=file, cwd=cwd, **options
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        def seen():
            running = self.popen.poll() is None
            found = self.log.count(text) >= times
            assert found or running, f"exit code {self.popen.returncode}: {self.log}"
            return found

        wait_until(seen, repr(text))

    def megabytes(self):
        resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.popen.pid)])
        return int(resident) * 1024 / 1e6

    def wait(self):
        return self.popen.wait(PATIENCE)

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        assert self.wait() == 0, self.log

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Scene:
    """A topic and a group that no other test uses. Later flags override the defaults."""

    def __init__(self, broker, folder, client):
        self.broker, self.folder, self.client = broker, folder, client
        name = secrets.token_hex(4)
        self.topic, self.labels, self.group = f"{name}-events", f"{name}-labels", name
        self.state, self.predictions = f"{name}-state", f"{name}-predictions"
        self.dead_letters = f"{name}-dead-letters"
        self.connection = Connection(broker.address, client, timeout=PATIENCE)
        self.flags = ["--bootstrap-servers", broker.address, "--client", client]
        self.flags += ["--connect-timeout", PATIENCE]
        self._processes = []

    def __enter__(self):
        self.cluster = Cluster(self.connection)
        return self

    @property
    def logs(self):
        return "\n".join(process.log for process in self._processes)

    def __exit__(self, failure, *_):
        for process in self._processes:
            process.kill()
        if failure:
            print(self.logs)
        self.cluster.__exit__()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.broker.address.split(","))

    def create(self, partitions=1, *topics, **configs):
        for topic in topics or [self.topic]:
            self.cluster.ensure(
                topic, partitions, {k.replace("_", "."): v for k, v in configs.items()}
            )

    def send(self, events, topic=None, partition=None, times=None, keys=None):
        """Dicts go as JSON and are by default keyed by their id. Bytes and None go as they are."""
        topic = topic or self.topic
        self.create(1, topic)
        events = list(events)  # confluent-kafka sends faster, but takes half a second to begin
        quickest = replace(self.connection, client=CLIENTS[len(events) > 10_000])
        with contextlib.closing(open_producer(quickest, 1_000_000)) as producer:
            for n, event in enumerate(events):
                key, value = b"raw", event
                if isinstance(event, dict):
                    key, value = str(event.get("id", n)).encode(), json.dumps(event).encode()
                key = key if keys is None else keys[n]
                time_ms = -1 if times is None else times[n]
                producer.send(topic, partition, [(key, value)], timestamp=time_ms)
            producer.flush()

    def send_records(self, records):
        """As they are, each to its own partition of the scene's topic."""
        self.create()
        with contextlib.closing(open_producer(self.connection, 1_000_000)) as producer:
            for it in records:
                pair = it.key, it.value
                producer.send(self.topic, it.partition, [pair], [it.headers], it.timestamp)
            producer.flush()

    def records(self, topic):
        tps = self.cluster.topic(topic).topic_partitions
        batches = read_span(self.cluster, tps, Span(), threading.Event())
        return [record for batch in batches for record in batch]

    def documents(self, topic):
        return [json.loads(record.value) for record in self.records(topic)]

    def size(self, topic):
        found = self.cluster.find(topic)
        return sum(self.cluster.ends(found.topic_partitions).values()) if found else 0

    def committed(self, group=None):
        def ask():
            with contextlib.suppress(KafkaError), self.admin() as admin:
                return admin.list_group_offsets({group or self.group: None})

        (offsets,) = wait_until(ask, "the group's offsets").values()
        return sum(at.offset for at in offsets.values())

    def wait_for_checkpoint(self, records, group=None):
        wait_until(lambda: self.committed(group) >= records, f"a checkpoint at {records}")

    def open_state(self):
        return open_group(self.cluster, self.group, self.state)

    def run(self, command, *flags):
        return run_command(command, *self.flags, *flags)

    def succeed(self, command, *flags):
        outcome = self.run(command, *flags)
        assert not outcome.failed, outcome.err
        return outcome

    def consume_flags(self, *flags):
        return ["--topic", self.topic, "--group", self.group, "--target", "label", *flags]

    def consume(self, *flags):
        """Read to the end, and return the summary."""
        outcome = self.succeed("consume", *self.consume_flags("--until-end", "--json", *flags))
        return json.loads(outcome.out)

    def refusal(self, *flags):
        """The one line with which `consume` stops."""
        outcome = self.run("consume", *self.consume_flags("--until-end", *flags))
        assert outcome.failed
        assert sum(line.startswith("error: ") for line in outcome.err.splitlines()) == 1
        return outcome.err.splitlines()[-1]

    def export(self, *flags):
        path = self.folder / "exported.gda"
        self.succeed("export", "--group", self.group, "--output", path, *flags)
        return load(path)

    def spawn(self, command, **options):
        log = self.folder / f"process-{len(self._processes)}.log"
        self._processes.append(Process(command, log, **options))
        return self._processes[-1]

    def worker(self, *flags, program=STREAMGDA, **options):
        flags = self.consume_flags("--checkpoint-interval", 0.3, *flags)
        return self.spawn([*program, "consume", *self.flags, *flags], **options)
