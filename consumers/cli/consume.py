"""`streamgda consume`"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from consumers.cli.kafka_options import (
    ConnectionOptions,
    StartOption,
    StateTopic,
    read_start,
    read_time,
)
from consumers.cli.options import AsJson, FieldOptions, LabelsTopic, ModelOptions, RuleOptions
from consumers.cli.registry import RegistryOptions
from consumers.errors import StoppedError
from consumers.worker.job import Job, state_topic_of
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from collections.abc import Mapping

    from streamgda.models.base import Model
    from streamgda.stream.partition import Partition
    from streamgda.stream.processor import Processor


def _topic(text: str, *flags: str) -> Any:
    return Option(*flags, help=text, metavar="TOPIC", rich_help_panel="Topics")


def _running(text: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, help=text, rich_help_panel="Running", **more)


def _seconds(text: str, least: float) -> Any:
    return _running(text, metavar="SECONDS", min=least, max=3600)


def _port(text: str) -> Any:
    return Option(help=text, metavar="PORT", min=1, max=65535, rich_help_panel="Monitoring")


@dataclass(frozen=True)
class JobOptions:
    topic: Annotated[list[str], _topic("The events. Repeatable.", "--topic")]
    group: Annotated[
        str, _running("Workers of one group share a model.", "--group", metavar="NAME")
    ]
    labels_topic: LabelsTopic = None
    state_topic: StateTopic = None
    predictions_topic: Annotated[str | None, _topic("Default: GROUP-predictions.")] = None
    dead_letter_topic: Annotated[str | None, _topic("Default: GROUP-dead-letters.")] = None
    start: StartOption = "earliest"
    skip_labels: Annotated[
        str | None, _running("Leave out the labels between two times.", metavar="FROM/TO")
    ] = None
    until_end: Annotated[bool, _running("Stop at the input's present end.", "--until-end")] = False
    learn_only: Annotated[bool, _running("Write no predictions.", "--learn-only")] = False
    predict_only: Annotated[
        bool, _running("Learn nothing. Needs --follow or --from-model.", "--predict-only")
    ] = False
    follow: Annotated[
        str | None, _running("Only predict, with this group's models.", metavar="GROUP")
    ] = None
    skip_gaps: Annotated[bool, _running("Go on if records were deleted unread.", "--skip-gaps")] = (
        False
    )
    checkpoint_interval: Annotated[float, _seconds("Between snapshots.", 0.05)] = 5.0
    session_timeout: Annotated[float, _seconds("Until a silent worker is replaced.", 1)] = 15.0
    status_interval: Annotated[float, _seconds("Between status lines.", 1)] = 30.0

    def build(self, model: ModelOptions, new_processor: Any) -> Job:
        predictions = self.predictions_topic or f"{self.group}-predictions"
        return Job(
            group=self.group,
            topics=list(dict.fromkeys(self.topic)),
            labels_topic=self.labels_topic,
            state_topic=self.state_topic or state_topic_of(self.follow or self.group),
            predictions_topic=None if self.learn_only else predictions,
            dead_letter_topic=self.dead_letter_topic or f"{self.group}-dead-letters",
            learn=not (self.predict_only or self.follow),
            follow=self.follow,
            new_processor=new_processor,
            start=read_start(self.start),
            skipped_labels=_read_range(self.skip_labels),
            model_digest=_digest(model),
            given_settings=[name for name, value in vars(model).items() if value is not None],
            skip_gaps=self.skip_gaps,
            until_end=self.until_end,
            checkpoint_interval=self.checkpoint_interval,
            session_timeout=self.session_timeout,
            status_interval=self.status_interval,
        )


def _read_range(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    first, _, last = text.partition("/")
    flag = "--skip-labels FROM/TO, on each side,"
    return read_time(flag, first), read_time(flag, last)


@dataclass(frozen=True)
class MonitorOptions:
    metrics_port: Annotated[int | None, _port("Serve /metrics for Prometheus.")] = None
    health_port: Annotated[int | None, _port("Serve /health. May be the same port.")] = None
    http_host: Annotated[
        str, Option(help="Where both listen.", metavar="ADDRESS", rich_help_panel="Monitoring")
    ] = "127.0.0.1"


def consume(
    kafka: ConnectionOptions,
    schemas: RegistryOptions,
    work: JobOptions,
    model: ModelOptions,
    field: FieldOptions,
    rule: RuleOptions,
    monitor: MonitorOptions,
    as_json: AsJson = False,
) -> None:
    """Predict each event of a topic, and learn each label exactly once."""

    def new_processor(models: "Mapping[str, Model]") -> "Processor":
        from streamgda.stream.processor import Processor

        fields = field.build(dict(models))
        return Processor(
            models, fields, rules, job.learn, job.labels_topic, schemas=registry, live=True
        )

    job, connection, rules = work.build(model, new_processor), kafka.build(), rule.build()
    registry = schemas.build()
    if job.follow and model != ModelOptions():
        raise SettingsError("--follow takes its models from that group: leave out model options")
    if not (job.learn or job.follow or model.from_model):
        raise SettingsError("--predict-only needs a model: give --follow GROUP or --from-model")

    from consumers.kafka.cluster import Cluster
    from consumers.worker import daemon
    from consumers.worker.monitoring import serve_http
    from consumers.worker.status import Status

    models = {} if job.follow else model.build(field.target)
    if models:
        trial = new_processor(models)  # so that a bad option is reported before Kafka is asked
        list(trial.flush(trial.new_partition()))
    status = Status(job.status_interval)
    with (
        serve_http(status, monitor.http_host, monitor.metrics_port, monitor.health_port),
        Cluster(connection) as cluster,
        suppress(StoppedError),  # the next worker reads those records again
    ):
        status.is_kafka_reachable = lambda: (
            not (registry is not None and registry.is_down) and cluster.is_reachable()
        )
        _show(daemon.run(job, cluster, models, status), as_json)


def _digest(model: ModelOptions) -> str | None:
    files = sorted(path.read_bytes() for path in model.from_model or ())
    return hashlib.sha256(b"".join(files)).hexdigest() if files else None


def _show(partitions: "list[Partition]", as_json: bool) -> None:
    from consumers.worker.status import totals
    from streamgda.stream.summary import summarise

    if as_json:
        drift = [alarm for partition in partitions for alarm in partition.monitor.alarms]
        print(json.dumps(summarise(*totals(partitions), drift)))
    else:
        from consumers.cli.terminal import show_scores

        show_scores(*totals(partitions))
