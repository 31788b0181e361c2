"""What a worker is asked to do, beside its models and fields."""

from __future__ import annotations

from dataclasses import dataclass

from consumers.state.beginning import Beginning
from streamgda.errors import SettingsError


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
    beginning: Beginning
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
        if not self.group:
            raise SettingsError("--group needs a name")
        if not self.learn and self.predictions_topic is None:
            raise SettingsError("--learn-only does not go with --predict-only or --follow")
        if not self.learn and (self.labels_topic or self.beginning.skipped_labels):
            raise SettingsError(
                "a worker that only predicts takes no --labels-topic or --skip-labels"
            )
        if self.follow == self.group:
            raise SettingsError("a worker that follows a group needs a --group of its own")

    @property
    def inputs(self) -> list[str]:
        return self.topics if self.labels_topic is None else [*self.topics, self.labels_topic]
