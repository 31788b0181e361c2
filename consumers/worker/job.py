"""What a worker is asked to do."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from consumers.kafka.connection import Start
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from streamgda.models.base import Model
    from streamgda.stream.processor import Processor

_CLOCK_SKEW = 60  # seconds


def state_topic_of(group: str) -> str:
    return f"{group}-state"


@dataclass(frozen=True)
class Job:
    group: str
    topics: list[str]
    labels_topic: str | None
    state_topic: str  # the followed group's, when `follow` is set
    predictions_topic: str | None  # None is learn-only
    dead_letter_topic: str
    learn: bool
    follow: str | None
    new_processor: Callable[[Mapping[str, Model]], Processor]
    start: Start
    skipped_labels: tuple[int, int] | None  # from one timestamp up to another
    model_digest: str | None  # of the files in --from-model
    given_settings: list[str]  # the model options that are not left to their defaults
    skip_gaps: bool
    until_end: bool
    checkpoint_interval: float
    session_timeout: float
    status_interval: float

    def __post_init__(self) -> None:
        named = [*self.inputs, self.state_topic, self.predictions_topic, self.dead_letter_topic]
        for name in named:
            if name is not None and named.count(name) > 1:
                raise SettingsError(f"the topic {name!r} is named for two purposes")
        if isinstance(self.start, int) and self.start > 1000 * (time.time() + _CLOCK_SKEW):
            raise SettingsError("--start is in the future: check its time zone, or use latest")
        if self.skipped_labels and self.skipped_labels[0] >= self.skipped_labels[1]:
            raise SettingsError("--skip-labels must end after it begins")
        if not self.group:
            raise SettingsError("--group needs a name")
        if not self.learn and self.predictions_topic is None:
            raise SettingsError("--learn-only does not go with --predict-only or --follow")
        if not self.learn and (self.labels_topic or self.skipped_labels):
            raise SettingsError("--labels-topic and --skip-labels are for a worker that learns")
        if self.follow == self.group:
            raise SettingsError("a worker that follows a group needs a --group of its own")

    @property
    def inputs(self) -> list[str]:
        return self.topics if self.labels_topic is None else [*self.topics, self.labels_topic]
