"""What became of a stream's events. The terminal, JSON, the report and Prometheus read this."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields


def _counter(text: str, routine: bool = False) -> int:
    """`text` follows the number in a sentence. A `routine` count is no news to a reader."""
    return field(default=0, metadata={"text": text, "routine": routine})


@dataclass
class Counters:
    events: int = _counter("events")
    predicted: int = _counter("predicted", routine=True)
    labels: int = _counter("usable events carried a label", routine=True)
    learned: int = _counter("learnt")
    rejected: int = _counter("rejected")
    tombstones: int = _counter("tombstones")
    unanswered: int = _counter("predicted before anything was learnt")
    anonymous: int = _counter("without a label or an id")
    joined: int = _counter("joined to a label by id")
    joined_across: int = _counter("of those labels came from another partition")
    early_labels: int = _counter("labels came before their sample")
    duplicate_labels: int = _counter("repeated labels")
    duplicate_samples: int = _counter("repeated samples")
    defaulted: int = _counter("given the default label")
    updates: int = _counter("changes to a row that brought no label")
    unmatched_labels: int = _counter("labels found no sample")
    skipped_labels: int = _counter("labels left out by a rollback")
    expired: int = _counter("waited too long for a label")
    evicted: int = _counter("pushed out of the waiting table")
    never_labelled: int = _counter("never got a label")
    reasons: dict[str, int] = field(default_factory=dict)  # rejects by kind

    def __add__(self, other: Counters) -> Counters:
        totals = {name: getattr(self, name) + getattr(other, name) for name in COUNTERS}
        return Counters(**totals, reasons=dict(Counter(self.reasons) + Counter(other.reasons)))

    def reject(self, kind: str, count: int = 1) -> None:
        self.rejected += count
        self.reasons[kind] = self.reasons.get(kind, 0) + count

    def describe(self) -> str:
        return ", ".join(
            f"{count:,} {about['text']}"
            for name, about in COUNTERS.items()
            if ((count := getattr(self, name)) and not about["routine"]) or name in _ALWAYS
        )


COUNTERS = {counter.name: counter.metadata for counter in fields(Counters) if counter.metadata}
_ALWAYS = ("events", "learned")
