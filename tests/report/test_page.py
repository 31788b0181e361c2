import random
from html.parser import HTMLParser

import pytest

from streamgda import LDA, QDA, AdaptiveGDA, replay
from streamgda.report.chart import Axis
from streamgda.report.page import write_report

ODD = ["<b>x</b>", '"><script>alert(1)</script>', "是"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def values(self, tag, attribute):
        return [
            found[attribute] for name, found in self.elements if name == tag and attribute in found
        ]


def events(labels, size=600):
    rng = random.Random(0)
    for _ in range(size):
        k = rng.randrange(len(labels))
        yield {"<i>a</i>": rng.gauss(k % 7, 0.5), "b": rng.gauss(k // 2, 0.5), "label": labels[k]}


@pytest.fixture
def report(tmp_path):
    def report(events, models):
        outcome = replay(events, models, history=True)
        write_report(outcome, tmp_path / "report.html")
        return outcome, Page(tmp_path / "report.html")

    return report


@pytest.mark.parametrize("labels", [ODD[:2], ODD + list(range(37))])
def test_the_page_has_every_picture_and_users_text_stays_text(report, labels):
    outcome, page = report(events(labels), [LDA(), AdaptiveGDA()])
    assert len(page.values("svg", "aria-label")) == 6
    assert {*map(str, labels), "<i>a</i>", f"{outcome.accuracy:.2%}"} <= set(page.texts)
    assert not {"b", "i", "script", "link", "img"} & {tag for tag, _ in page.elements}
    assert not [found for _, found in page.elements if {"src", "href"} & set(found)]
    assert "nan" not in "".join(
        page.values("polyline", "points") + page.values("polygon", "points")
    )


def test_the_confusion_matrix_counts_the_predictions(report):
    labelled = list(events(["a", "b"]))
    outcome, page = report(labelled, LDA())
    pairs = [(e["label"], p.label) for e, p in zip(labelled, outcome.predictions, strict=True)]
    assert [title.partition(" (")[0] for title in page.values("td", "title")] == [
        f"{true} predicted as {said}: {pairs.count((true, said))}" for true in "ab" for said in "ab"
    ]


def test_the_axes_are_drawn_without_an_lda(report):
    _, page = report(events(ODD), QDA())
    assert any(text.startswith("LD2") for text in page.texts)
    assert len(page.values("circle", "cx")) >= 600


def test_many_classes_are_cut_to_the_commonest(report):
    _, page = report(events([f"c{i}" for i in range(80)], 2000), LDA())
    assert "lda: the 60 commonest of 80 classes" in page.texts


def test_control_codes_are_spelled_out(report):
    _, page = report(events(["a\x1b[2J", "b\u202ec"]), LDA())
    assert {r"a\x1b[2J", r"b\u202ec"} <= set(page.texts)


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (list(events(["a"], 1)), "nothing to draw"),
        (list(events(["a"], 2)), "There are no axes"),
        ([{"plan": "ab"[i % 2], "label": i % 2} for i in range(30)], "There are no axes"),
        ([{"x": 1, "label": i % 2} for i in range(30)], "There are no axes"),
    ],
)
@pytest.mark.parametrize("model", [LDA, AdaptiveGDA])
def test_a_stream_with_little_to_show_says_so(report, stream, expected, model):
    assert expected in " ".join(report(stream, model())[1].texts)


@pytest.mark.parametrize(
    ("low", "high", "ticks"),
    [(0, 45312, range(0, 50000, 10000)), (0.7, 1, [0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1])],
)
def test_ticks_are_round(low, high, ticks):
    assert Axis("", low, high).ticks() == pytest.approx(list(ticks))


def test_the_rare_class_gets_thresholds_and_an_alarm_its_place_on_the_timeline(report):
    stream = list(events([ODD[0], *[ODD[1]] * 9], size=2000))
    for event in stream[1000:]:
        event["<i>a</i>"] = None
    outcome, page = report(stream, [LDA()])
    (alarm,) = outcome.drift
    assert f"Precision against recall: {ODD[0]}" in page.texts
    assert alarm.describe() in page.texts
    assert page.values("g", "class").count("flag") == 1
    assert outcome.history.labelled_by(alarm.event) == alarm.event
    start = page.texts.index("threshold") + 6
    threshold, alerts = page.texts[start : start + 2]
    chances = [p.probabilities.get(ODD[0], 0) for p in outcome.predictions]
    assert sum(p >= float(threshold) for p in chances) == pytest.approx(int(alerts), abs=1)
