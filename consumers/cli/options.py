"""Options that several commands share, in groups."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from streamgda.errors import SettingsError
from streamgda.stream.rules import Rules

if TYPE_CHECKING:
    from streamgda.events.fields import Fields
    from streamgda.models.base import Model

_READING = ("categorical", "text", "missing", "sparse")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each dataclass parameter of a command into one option for each of its fields."""
    flat: list[inspect.Parameter] = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        group: Any = parameter.annotation
        if callable(group) and is_dataclass(parameter.annotation):
            members = inspect.signature(group, eval_str=True).parameters
            groups[name] = group, list(members)
            flat += members.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, (group, members) in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members})
        command(**values)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    spread.__signature__ = signature  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return spread


def _model(text: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, help=text, rich_help_panel="Model", show_default=False, **more)


def _field(text: str, *flags: str, metavar: str = "NAME") -> Any:
    return Option(*flags, help=text, metavar=metavar, rich_help_panel="Fields", show_default=False)


def _rule(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Late labels and bounds", **more)


Cost = Annotated[
    list[str] | None,
    _model("A mistake's cost; others cost 1. Repeatable.", metavar="TRUE:PREDICTED=COST"),
]
Threshold = Annotated[
    list[str] | None,
    _model("Predict this label from this probability up. Repeatable.", metavar="LABEL=P"),
]


class Kind(StrEnum):
    LDA = "lda"
    QDA = "qda"
    NB = "nb"
    MDA = "mda"
    ADAPTIVE = "adaptive"


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[
        list[Kind] | None,
        _model("lda (default), qda, nb, mda or adaptive. Repeatable.", metavar="KIND"),
    ] = None
    from_model: Annotated[
        list[Path] | None, _model("Start from a saved model. Repeatable.", metavar="FILE")
    ] = None
    half_life: Annotated[float | None, _model("Samples after which one counts half.")] = None
    regularization: Annotated[
        str | None, _model("Pseudo-samples of a diagonal covariance. Default: auto.", metavar="N")
    ] = None
    alpha: Annotated[float | None, _model("Laplace's correction of counts. Default: 1.")] = None
    ddof: Annotated[int | None, _model("1 (default) divides by n - 1, and 0 by n.")] = None
    shrinkage: Annotated[float | None, _model("QDA: shrink toward the pooled covariance.")] = None
    tails: Annotated[float | None, _model("QDA: degrees of freedom of Student-t tails.")] = None
    components: Annotated[
        int | None, _model("MDA: the most components that all classes share (1024).")
    ] = None
    prior: Annotated[
        list[str] | None,
        _model("A class's fixed prior, repeatable; or uniform.", metavar="LABEL=P"),
    ] = None
    categorical: Annotated[
        list[str] | None, _model("A field whose numbers are codes. Repeatable.", metavar="NAME")
    ] = None
    text: Annotated[
        list[str] | None,
        _model("A field of free text, to count words. Repeatable.", metavar="NAME"),
    ] = None
    missing: Annotated[
        list[str] | None, _model("A value that means missing. Repeatable.", metavar="VALUE")
    ] = None
    outliers: Annotated[
        Literal["ignore", "keep"] | None, _model("What to do with wild values. Default: ignore.")
    ] = None
    cost: Cost = None
    threshold: Threshold = None
    sparse: Annotated[bool, _model("An absent field means zero, not missing.", "--sparse")] = False

    def build(self, target: str | None = None) -> "dict[str, Model]":
        from streamgda.models.catalogue import MODELS, load
        from streamgda.stream.processor import by_name

        saved = [load(path) for path in self.from_model or ()]
        settings = self._settings(self._label_reader(saved, target))
        kinds = list(dict.fromkeys(kind.value for kind in self.model or ()))
        held = [model.kind for model in saved]
        added = [kind for kind in kinds or held or ["lda"] if kind not in held]
        takes = {kind: inspect.signature(MODELS[kind]).parameters for kind in held + added}
        for name in settings:
            if not any(name in accepted for accepted in takes.values()):
                raise SettingsError(f"{_flag(name)} does not apply to {' or '.join(takes)}")
        for model in saved:
            _change_saved(model, settings)
        if saved:  # all models must read events alike
            settings |= {name: saved[0].settings[name] for name in _READING}
        models = saved + [
            MODELS[kind](**{name: value for name, value in settings.items() if name in takes[kind]})
            for kind in added
        ]
        for model in models[len(saved) :] if saved else ():
            model.read_like(saved[0])
        if set(held) <= set(kinds):
            models.sort(key=lambda model: kinds.index(model.kind) if kinds else 0)
        return by_name(models)

    def _label_reader(self, saved: "list[Model]", target: str | None) -> Callable[[str], Any]:
        """Labels in options are read as the events' labels will be."""
        from streamgda.data.values import ValueRule
        from streamgda.events.fields import Fields

        rule = saved[0].value_rule if saved else ValueRule(frozenset(self.categorical or ()))
        stored = Fields.stored(saved[0]) if saved else None
        name = target or (stored.target if stored else "")
        # A model from Python may have the class "1", which events call 1.
        own = {rule.label(name, it): it for m in saved for it in m.classes if isinstance(it, str)}
        return lambda text: own.get(label := rule.label(name, text), label)

    def _settings(self, label: Callable[[str], Any]) -> dict[str, Any]:
        """The settings that were given, by the names that the models use."""
        plain = ("half_life", "alpha", "ddof", "shrinkage", "tails", "components", "outliers")
        uniform = self.prior == ["uniform"]
        given = {name: getattr(self, name) for name in plain} | {
            "regularization": self.regularization and _number_or_text(self.regularization),
            "priors": "uniform"
            if uniform
            else _pairs(self.prior, "--prior", "LABEL=P, such as spam=0.1, or uniform", label),
            "thresholds": _pairs(
                self.threshold, "--threshold", "LABEL=P, such as fraud=0.1", label
            ),
            "costs": _pairs(
                self.cost,
                "--cost",
                "TRUE:PREDICTED=COST, such as fraud:fine=9",
                lambda it: _mistake(it, label),
            ),
            "categorical": sorted(set(self.categorical or ())) or None,
            "text": sorted(set(self.text or ())) or None,
            "missing": [*map(_number_or_text, sorted(set(self.missing or ())))] or None,
            "sparse": self.sparse or None,
        }
        return {name: value for name, value in given.items() if value is not None}


def _flag(name: str) -> str:
    singular = name.removesuffix("s") if name in ("priors", "costs", "thresholds") else name
    return f"--{singular.replace('_', '-')}"


def _number_or_text(text: str) -> float | str:
    from streamgda.data.values import read_number

    number = read_number(text)
    return text if number is None or not math.isfinite(number) else number


def _pairs(
    given: list[str] | None, flag: str, form: str, read_key: Callable[[str], Any]
) -> dict[Any, float] | None:
    pairs = {}
    for text in given or ():
        written, _, value = text.rpartition("=")
        key, number = read_key(written), _number_or_text(value)
        if key is None or isinstance(number, str):
            raise SettingsError(f"{flag} takes {form}; not {text!r}")
        pairs[key] = number
    return pairs or None


def _mistake(text: str, label: Callable[[str], Any]) -> tuple[Any, Any] | None:
    """TRUE:PREDICTED. A colon inside a label is written with a backslash before it."""
    pair = tuple(label(part.replace("\\:", ":")) for part in re.split(r"(?<!\\):", text))
    return pair if len(pair) == 2 and None not in pair else None


def _change_saved(model: "Model", settings: dict[str, Any]) -> None:
    from streamgda.models.core.settings import DECIDING, MUTABLE

    if not DECIDING.isdisjoint(settings):  # or a saved threshold would overrule new costs
        settings = dict.fromkeys(DECIDING) | settings
    for name in settings.keys() & model.settings.keys():
        stored, value = model.settings[name], settings[name]
        if name in MUTABLE:
            setattr(model, name, value)
        elif (set(stored or ()) != set(value)) if isinstance(value, list) else stored != value:
            raise SettingsError(
                f"{name} shapes a saved model's statistics: leave out {_flag(name)}"
            )


@dataclass(frozen=True)
class FieldOptions:
    target: Annotated[str | None, _field("The field that holds the label.", "--target")] = None
    id: Annotated[
        str | None, _field("Joins a label to its sample. Default: id, else the key.", "--id")
    ] = None
    weight: Annotated[str | None, _field("Holds each sample's weight.", "--weight")] = None
    time: Annotated[str | None, _field("Holds a time, which is no feature.", "--time")] = None
    root: Annotated[
        str | None, _field("Read below this object, such as payload.after.", metavar="PATH")
    ] = None
    only: Annotated[
        list[str] | None, _field("Use only these fields as features. Repeatable.", "--field")
    ] = None
    ignore: Annotated[list[str] | None, _field("Leave this field out. Repeatable.")] = None
    calendar: Annotated[
        list[str] | None, _field("Learn from this timestamp's hour and weekday. Repeatable.")
    ] = None

    def build(self, models: "dict[str, Model]") -> "Fields":
        """The options given, over those that the first model was saved with."""
        from streamgda.events.fields import Fields

        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in vars(self).items()
            if value is not None
        }
        if stored := Fields.stored(next(iter(models.values()))):
            return replace(stored, **given)
        if self.target is None:
            raise SettingsError("name the field that holds the label with --target")
        return Fields(**given)


@dataclass(frozen=True)
class RuleOptions:
    max_wait: Annotated[
        str, _rule("How long a sample waits for its label: 90s, 15m, 2h, 7d.", metavar="TIME")
    ] = f"{Rules.max_wait / _SECONDS['d']:g}d"
    max_waiting: Annotated[int, _rule("Samples that may wait in a partition.")] = Rules.max_waiting
    max_new_features: Annotated[
        int, _rule("Reject an event with more new features than this and than are known.")
    ] = Rules.max_new_features
    default_label: Annotated[
        str | None, _rule("The label of a sample whose wait ends without one.", metavar="LABEL")
    ] = None

    def build(self) -> Rules:
        if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", self.max_wait)):
            raise SettingsError(f"--max-wait takes a time such as 90s or 7d, not {self.max_wait!r}")
        wait = float(match[1]) * _SECONDS[match[2]]
        return Rules(wait, self.max_waiting, self.max_new_features, self.default_label)


LabelsTopic = Annotated[
    str | None, _rule("A topic of labels, joined to samples by id.", metavar="TOPIC")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
