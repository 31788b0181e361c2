"""Where the command would have a new group begin."""

import time
from dataclasses import dataclass

from consumers.kafka.connection import Start
from streamgda.errors import SettingsError

_CLOCK_SKEW = 60  # seconds


@dataclass(frozen=True)
class Beginning:
    start: Start
    skipped_labels: tuple[int, int] | None  # from one timestamp up to another
    model_digest: str | None  # of the starting models' files

    def __post_init__(self) -> None:
        if isinstance(self.start, int) and self.start > 1000 * (time.time() + _CLOCK_SKEW):
            raise SettingsError("--start is in the future: check its time zone, or use latest")
        if self.skipped_labels and self.skipped_labels[0] >= self.skipped_labels[1]:
            raise SettingsError("--skip-labels must end after it begins")
