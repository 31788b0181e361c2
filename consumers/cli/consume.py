"""`streamgda consume`"""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from consumers.cli.options import AsJson, FieldOptions, LabelsTopic, ModelOptions, RuleOptions
from consumers.cli.settings import ConnectionOptions, StartOption, StateTopic, read_start
from consumers.worker.job import Job, state_topic_of
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from streamgda.stream.partition import Partition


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
    topic: Annotated[str, _topic("The events.", "--topic")]
    group: Annotated[
        str, _running("Workers of one group share a model.", "--group", metavar="NAME")
    ]
    labels_topic: LabelsTopic = None
    state_topic: StateTopic = None
    predictions_topic: Annotated[str | None, _topic("Default: GROUP-predictions.")] = None
    dead_letter_topic: Annotated[str | None, _topic("Default: GROUP-dead-letters.")] = None
    start: StartOption = "earliest"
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

    def build(self) -> Job:
        predictions = self.predictions_topic or f"{self.group}-predictions"
        return Job(
            group=self.group,
            topic=self.topic,
            labels_topic=self.labels_topic,
            state_topic=self.state_topic or state_topic_of(self.follow or self.group),
            predictions_topic=None if self.learn_only else predictions,
            dead_letter_topic=self.dead_letter_topic or f"{self.group}-dead-letters",
            learn=not (self.predict_only or self.follow),
            follow=self.follow,
            start=read_start(self.start),
            skip_gaps=self.skip_gaps,
            until_end=self.until_end,
            checkpoint_interval=self.checkpoint_interval,
            session_timeout=self.session_timeout,
            status_interval=self.status_interval,
        )


@dataclass(frozen=True)
class MonitorOptions:
    metrics_port: Annotated[int | None, _port("Serve /metrics for Prometheus.")] = None
    health_port: Annotated[int | None, _port("Serve /health. May be the same port.")] = None
    http_host: Annotated[
        str, Option(help="Where both listen.", metavar="ADDRESS", rich_help_panel="Monitoring")
    ] = "127.0.0.1"


def consume(
    kafka: ConnectionOptions,
    work: JobOptions,
    model: ModelOptions,
    field: FieldOptions,
    rule: RuleOptions,
    monitor: MonitorOptions,
    as_json: AsJson = False,
) -> None:
    """Predict each event of a topic, and learn each label exactly once."""
    job, connection, rules = work.build(), kafka.build(), rule.build()
    if job.follow and model != ModelOptions():
        raise SettingsError("--follow takes its models from that group: leave out model options")
    if not (job.learn or job.follow or model.from_model):
        raise SettingsError("--predict-only needs a model: give --follow GROUP or --from-model")

    from consumers.kafka.cluster import Cluster
    from consumers.state.export import open_group
    from consumers.worker import daemon
    from consumers.worker.monitoring import serve_http
    from consumers.worker.status import Status
    from streamgda.stream.partition import Partition
    from streamgda.stream.processor import Processor

    models = {} if job.follow else model.build()
    fields = field.build(models) if models else None
    status = Status(job.status_interval)
    with ExitStack() as stack:
        stack.enter_context(
            serve_http(status, monitor.http_host, monitor.metrics_port, monitor.health_port)
        )
        cluster = stack.enter_context(Cluster(connection))
        status.is_kafka_reachable = cluster.is_reachable
        followed = None
        if job.follow:
            followed, origin = stack.enter_context(open_group(cluster, job.follow, job.state_topic))
            models = Partition.from_bytes(origin.first_state).models
        fields = fields or field.build(models)
        processor = Processor(models, fields, rules, job.learn, job.labels_topic)
        partitions = daemon.run(job, cluster, processor, status, followed, _digest(model))
    _show(partitions or [processor.new_partition()], as_json)


def _digest(model: ModelOptions) -> str | None:
    files = sorted(path.read_bytes() for path in model.from_model or ())
    return hashlib.sha256(b"".join(files)).hexdigest() if files else None


def _show(partitions: "list[Partition]", as_json: bool) -> None:
    from consumers.cli.terminal import show_scores
    from consumers.worker.status import totals
    from streamgda.stream.summary import summarise

    if as_json:
        drift = [alarm for partition in partitions for alarm in partition.monitor.alarms]
        print(json.dumps(summarise(*totals(partitions), drift)))
    else:
        show_scores(*totals(partitions))
