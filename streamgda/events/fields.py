"""Which of an event's fields is the label, which the id, and which are features."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from streamgda.errors import SettingsError
from streamgda.models.core.metadata import read_metadata

if TYPE_CHECKING:
    from streamgda.models.base import Model

Role = Literal["target", "id", "weight", "time", "ignored", "feature"]
DEFAULT_ID = "id"
DEFAULT_WEIGHT = "{weight}"  # where an ARFF row's own weight is put


@dataclass(frozen=True)
class Fields:
    """Names are dotted paths below `root`. Choosing or ignoring one covers what is nested in it."""

    target: str
    id: str | None = None  # by default the field "id"; an event without it uses its record's key
    weight: str | None = None
    time: str | None = None
    root: str | None = None
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    calendar: tuple[str, ...] = ()  # timestamps whose hour and weekday are features

    def __post_init__(self) -> None:
        named = [name for name in (self.target, self.id, self.weight, self.time) if name]
        if not self.target:
            raise SettingsError("the target needs the name of a field")
        if len(set(named)) < len(named):
            raise SettingsError("target, id, weight and time must be different fields")

    @property
    def id_field(self) -> str | None:
        if self.id or DEFAULT_ID in (self.target, self.weight, self.time, *self.only):
            return self.id
        return DEFAULT_ID

    @property
    def calendar_features(self) -> list[str]:
        return [f"{name}.{part}" for name in self.calendar for part in ("hour", "weekday")]

    def role(self, name: str) -> Role:
        if name == self.target:
            return "target"
        if name == self.id_field:
            return "id"
        if name in (self.weight, DEFAULT_WEIGHT):
            return "weight"
        if name in self.calendar_features:
            return "feature"
        if _within(name, (self.time, *self.calendar)):
            return "time"
        if _within(name, self.ignore) or (self.only and not _within(name, self.only)):
            return "ignored"
        return "feature"

    def is_ignored(self, name: str) -> bool:
        return self.role(name) == "ignored"

    def absent(self, names: Collection[str], declared: Collection[Any] = ()) -> list[str]:
        """The fields that these options name, or that are `declared`, and `names` lacks."""
        wanted = [self.id, self.weight, self.time, *self.only, *self.ignore, *self.calendar]
        wanted += map(str, declared)
        return [w for w in wanted if w and not any(_within(name, (w,)) for name in names)]

    def spelled_as(self, names: Collection[str]) -> Fields:
        """These options in the letter case that a file uses."""

        def spell(wanted: Any) -> Any:
            if not wanted or wanted in names:
                return wanted
            alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
            return alike[0] if len(alike) == 1 else wanted

        return replace(
            self,
            target=spell(self.target),
            id=spell(self.id),
            weight=spell(self.weight),
            time=spell(self.time),
            only=tuple(map(spell, self.only)),
            ignore=tuple(map(spell, self.ignore)),
            calendar=tuple(map(spell, self.calendar)),
        )

    def as_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()}

    def store(self, model: Model) -> None:
        """Keep these options with a model, so that its file reads new events the same way."""
        model.metadata["fields"] = self.as_dict()

    @staticmethod
    def stored(model: Model) -> Fields | None:
        fields: Fields | None = read_metadata(model, "fields", Fields | None, "field options")
        return fields


def _within(name: str, parents: Collection[str | None]) -> bool:
    return any(name == parent or name.startswith(f"{parent}.") for parent in parents if parent)
