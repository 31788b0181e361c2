"""Logging in, and the rights that each command needs."""

import base64
import contextlib
import json
import os
import secrets
import ssl
import threading
import time
from urllib.parse import parse_qs

import pytest
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourcePatternFilter,
    ResourceType,
)

from consumers.kafka import oauth
from streamgda.errors import StreamGDAError
from tests.kafka.harness import labelled, run_command, serving, wait_until


@pytest.fixture
def kafka(own_kafka):
    return own_kafka


def secure(kafka):
    broker = kafka.broker
    return ["--bootstrap-servers", broker.secure_address, "--ssl-ca", broker.certificate]


def new_token(user, seconds=3600):
    """Unsigned, which is all that the test broker asks for."""
    claims = {"sub": user, "exp": time.time() + seconds, "jti": secrets.token_hex(8)}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


def everything_stored(kafka):
    return repr([record.value for record in kafka.records(kafka.state)])


def test_sasl_over_tls(kafka, monkeypatch):
    broker = kafka.broker
    login = [*secure(kafka), "--sasl-username", broker.username]
    (secret := kafka.folder / "secret").write_text(f"{broker.password}\n")
    (rows := kafka.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, labelled(20))))
    shown = [
        kafka.succeed(
            "produce", rows, "--topic", kafka.topic, *login, "--sasl-password-file", secret
        ).err
    ]

    def run(password, *flags):
        monkeypatch.setenv("STREAMGDA_SASL_PASSWORD", password)
        outcome = kafka.run("consume", *kafka.consume_flags("--until-end", *flags))
        shown.append(outcome.out + outcome.err)
        return outcome

    scram = ["--sasl-mechanism", "SCRAM-SHA-512", "--log-level", "debug"]
    assert not run(broker.password, *login, *scram).failed
    (refused,) = run(f"{broker.password}x", *login).err.splitlines()
    assert "refused the credentials of learner" in refused
    distrusting = [*login[:2], *login[4:], "--connect-timeout", 4]
    (untrusted,) = run(broker.password, *distrusting).err.splitlines()
    assert "certificate" in untrusted
    assert kafka.export(*login).samples == 20
    shown += [run_command("consume", "--help").out, everything_stored(kafka)]
    assert broker.password not in "".join(shown)


@pytest.mark.parametrize("client", ["kafka-python"])
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_a_refusal_that_arrives_together_with_the_hang_up(kafka, monkeypatch, mechanism):
    """As on a busy machine, where the broker has done both before the client gets to read."""
    receive = ssl.SSLSocket.recv

    def slowly(socket, size):
        if data := receive(socket, size):
            time.sleep(0.05)
        return data

    monkeypatch.setattr(ssl.SSLSocket, "recv", slowly)
    (secret := kafka.folder / "secret").write_text(new_token(kafka.broker.username, -60))
    login = ["--sasl-username", kafka.broker.username, "--sasl-password-file", secret]
    login = ["--oauth-token-file", secret] if mechanism == "OAUTHBEARER" else login
    assert "refused the" in kafka.refusal(*secure(kafka), *login, "--sasl-mechanism", mechanism)


def test_a_login_by_client_properties_implies_tls(kafka):
    prefix = "sasl" if kafka.client == "confluent" else "sasl.plain"
    login = [
        f"{prefix}.username={kafka.broker.username}",
        f"{prefix}.password={kafka.broker.password}",
    ]
    (config := kafka.folder / "login.toml").write_text(
        f"client-property = {[*login, 'sasl.mechanism=PLAIN']}"
    )
    kafka.send(labelled(5))
    assert kafka.consume(*secure(kafka), "--config", config)["learned"] == 5


@pytest.mark.parametrize("client", ["kafka-python"])
def test_a_plain_authority_is_trusted_where_python_is_strict(kafka, monkeypatch):
    lenient = ssl.create_default_context

    def as_from_python_3_13(**options):
        tls = lenient(**options)
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        return tls

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    monkeypatch.setenv("STREAMGDA_SASL_PASSWORD", kafka.broker.password)
    kafka.send(labelled(5))
    login = [*secure(kafka), "--sasl-username", kafka.broker.username]
    assert kafka.consume(*login)["learned"] == 5


class TokenEndpoint:
    """Grants short-lived tokens to one client."""

    client, secret = "streamgda", "s3cret+/:"

    def __init__(self, user, seconds):
        self.user, self.seconds, self.granted, self.is_down = user, seconds, [], False

    def __call__(self, request, body):
        expected = base64.b64encode(b"streamgda:s3cret%2B%2F%3A").decode()
        form = {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        if self.is_down:
            return 503, {}
        if (request.headers["Authorization"], parse_qs(body.decode())) != (
            f"Basic {expected}",
            form,
        ):
            return 401, {"error": "invalid_client", "echo": request.headers["Authorization"]}
        self.granted.append(new_token(self.user, self.seconds))
        return 200, {"access_token": self.granted[-1], "expires_in": self.seconds}


@contextlib.contextmanager
def repeating(action):
    """Now, and then in the background, however long the test itself is held up."""
    done = threading.Event()

    def repeat():
        while not done.wait(0.2):
            action()

    action()
    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_oauth_outlives_its_tokens(kafka):
    """One worker asks an endpoint for tokens, and the other reads a file that is replaced."""
    user, life, events = kafka.broker.username, 6, labelled(40)
    endpoint, file, written = TokenEndpoint(user, life), kafka.folder / "token", []

    def renew():
        written.append(new_token(user, life))
        file.with_suffix(".new").write_text(f"{written[-1]}\n")
        file.with_suffix(".new").replace(file)

    def wait_for_both(records):
        def done():
            assert all(worker.popen.poll() is None for worker in workers)
            return min(kafka.committed(group) for group in groups) >= records

        wait_until(done, "both checkpoints")

    flags = [*secure(kafka), "--log-level", "debug", "--oauth-extension", "cluster=one"]
    if kafka.client == "confluent":
        flags += ["--client-property", "debug=security,conf"]
    groups = [kafka.group, f"{kafka.group}-file"]
    kafka.send(events[:20])
    with repeating(renew), serving(endpoint) as address:
        asking = ["--oauth-token-url", f"http://{address}/token", "--oauth-scope", "kafka"]
        asking += ["--oauth-client-id", endpoint.client]
        environment = os.environ | {"STREAMGDA_OAUTH_CLIENT_SECRET": endpoint.secret}
        workers = [
            kafka.worker(*flags, *asking, env=environment),
            kafka.worker(*flags, "--group", groups[1], "--oauth-token-file", file),
        ]
        wait_for_both(20)
        time.sleep(life + 1)
        kafka.send(events[20:])
        wait_for_both(40)
        for worker in workers:
            worker.popen.terminate()
        assert [worker.wait() for worker in workers] == [0, 0]
    assert kafka.export().samples == 40
    file.write_text(stale := new_token(user, -60))
    refused = kafka.refusal(*secure(kafka), "--oauth-token-file", file)
    assert "refused the login" in refused
    shown = kafka.logs + refused + everything_stored(kafka)
    for token in (*endpoint.granted, *written, stale):
        assert token.split(".")[1] not in shown
    assert "s3cret" not in shown


def test_a_token_is_reused_and_stands_while_the_endpoint_is_down(monkeypatch):
    endpoint, now = TokenEndpoint("anyone", 100), [0.0]
    monkeypatch.setattr(oauth.time, "monotonic", lambda: now[0])

    def tokens(secret):
        url = f"http://{address}/token"
        return oauth.Tokens(oauth.from_endpoint(url, endpoint.client, secret, "kafka", None))

    with serving(endpoint) as address:
        with pytest.raises(StreamGDAError, match=r"401; check the client's id, secret and scope$"):
            tokens("wrong").current()
        source, seen = tokens(endpoint.secret), []
        for now[0], endpoint.is_down in [(0, False), (49, False), (51, True), (60, False)]:
            seen.append(source.current())
    first, second = endpoint.granted
    assert seen == [first, first, first, second]


@pytest.mark.parametrize("answer", [[], {"access_token": 7}, {"access_token": "hidden words"}])
def test_an_answer_with_no_usable_token_is_not_repeated(answer):
    with serving(lambda *_: (200, answer)) as address:
        fetch = oauth.from_endpoint(f"http://{address}", "me", "secret", None, None)
        with pytest.raises(StreamGDAError, match=r"no usable access_token$"):
            fetch()


def user_with(kafka, **rights):
    """The flags of a new user. Each right is given on these topics, or these (group,)s."""
    user = secrets.token_hex(4)
    acls = [
        ACL(
            f"User:{user}",
            "*",
            ACLOperation[operation.upper()],
            ACLPermissionType.ALLOW,
            ResourcePattern(ResourceType.TOPIC, name)
            if isinstance(name, str)
            else ResourcePattern(ResourceType.GROUP, *name),
        )
        for operation, names in rights.items()
        for name in names
    ]
    with kafka.admin() as admin:
        assert not admin.create_acls(acls)["failed"]
        anything = ResourcePatternFilter(ResourceType.ANY, None, ACLResourcePatternType.ANY)
        own = ACLFilter(f"User:{user}", "*", ACLOperation.ANY, ACLPermissionType.ANY, anything)
        wait_until(lambda: len(admin.describe_acls(own)[0]) == len(acls), "the broker to hear")
    (file := kafka.folder / user).write_text(new_token(user))
    return [*secure(kafka), "--oauth-token-file", file]


def test_each_command_runs_with_the_documented_rights(kafka):
    topic, state, group, folder = kafka.topic, kafka.state, kafka.group, kafka.folder
    outputs = [kafka.predictions, kafka.dead_letters]
    (rows := folder / "rows.jsonl").write_text("\n".join([*map(json.dumps, labelled(20))]))
    kafka.succeed(
        "produce", rows, "--topic", topic, *user_with(kafka, write=[topic], create=[topic])
    )
    recorder = user_with(kafka, read=[topic])
    kafka.succeed("record", "--topic", topic, "--output", folder / "saved.jsonl", *recorder)
    assert (folder / "saved.jsonl").read_text().count('"offset"') == 20

    kafka.send([b"junk"])
    rights = {"read": [topic, state, (group,)], "write": [*outputs, state]}
    assert f"create the topic {state!r}" in kafka.refusal(*user_with(kafka, **rights))
    learner = user_with(kafka, **rights, create=[*outputs, state], describe_configs=[state])
    assert kafka.consume(*learner)["learned"] == 20
    assert [kafka.size(output) for output in outputs] == [20, 1]

    assert kafka.export(*user_with(kafka, read=[state])).samples == 20
    kafka.succeed("inspect", "--group", group, *user_with(kafka, read=[state], describe=[topic]))

    def predict(name, flags, read=()):
        outputs = [f"{name}-predictions", f"{name}-dead-letters"]
        kafka.create(1, *outputs)
        user = user_with(kafka, read=[topic, (name,), *read], write=outputs)
        kafka.consume("--group", name, *flags, *user)
        assert kafka.size(outputs[0]) == 20

    predict(f"{group}-fixed", ["--predict-only", "--from-model", folder / "exported.gda"])
    predict(f"{group}-follower", ["--follow", group], read=[state])


def test_a_missing_right_is_named(kafka):
    topic, state, group = kafka.topic, kafka.state, (kafka.group,)
    outputs = [kafka.predictions, kafka.dead_letters]
    kafka.send(labelled(20))
    kafka.create(1, *outputs)
    kafka.create(1, state, cleanup_policy="compact")
    for read, write, named in [
        ([state, group], [*outputs, state], topic),
        ([topic, state], [*outputs, state], f"group {kafka.group!r}"),
        ([topic, state, group, outputs[0]], [outputs[1], state], outputs[0]),
    ]:
        refusal = kafka.refusal(*user_with(kafka, read=read, write=write))
        assert named in refusal
        assert "authoriz" in refusal.lower()


def test_compaction_is_checked_without_the_right_to_read_settings(kafka):
    unsafe = f"{kafka.state}-unsafe"
    states, outputs = [kafka.state, unsafe], [kafka.predictions, kafka.dead_letters]
    kafka.send(labelled(20))
    kafka.create(1, unsafe, *outputs)
    kafka.create(1, kafka.state, cleanup_policy="compact")
    user = user_with(kafka, read=[kafka.topic, *states, (kafka.group,)], write=[*outputs, *states])
    assert "cleanup.policy=delete" in kafka.refusal(*user, "--state-topic", unsafe)
    assert kafka.consume(*user)["learned"] == 20
