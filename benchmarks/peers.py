"""The classifiers that `AdaptiveGDA` is held against, each at its defaults.

A peer takes samples, and returns its progressive accuracy in percent and its CPU microseconds a
sample. A row with no prediction counts as wrong.
"""

import csv
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

from river import compose, forest, linear_model, preprocessing

from tests.datasets import ROOT

JARS = ROOT / ".cache" / "moa"


def progressive(model, samples, delay=0):
    """Predict each sample, and learn it `delay` samples later."""
    right, start = 0, time.process_time()
    for step, (x, y) in enumerate(samples):
        right += model.predict_one(x) == y
        if step >= delay:
            model.learn_one(*samples[step - delay])
    return 100 * right / len(samples), 1e6 * (time.process_time() - start) / len(samples)


def text_features(samples):
    return sorted({name for x, _ in samples for name, value in x.items() if isinstance(value, str)})


def nominal(samples):
    """The samples without their gaps, and with only text in a feature that has any."""
    text = set(text_features(samples))
    return [
        ({name: str(v) if name in text else v for name, v in x.items() if v is not None}, y)
        for x, y in samples
    ]


def one_hot(samples):
    """The samples as complete numeric rows: a column for each category, and means for gaps."""
    text, samples = text_features(samples), nominal(samples)
    numeric = sorted({name for x, _ in samples for name in x}.difference(text))
    blank = {name: fmean(x[name] for x, _ in samples if name in x) for name in numeric}
    rows = [
        dict((f"{name}={v}", 1.0) if name in text else (name, v) for name, v in x.items())
        for x, _ in samples
    ]
    blank = {name: blank.get(name, 0.0) for row in rows for name in row}
    return [(blank | row, y) for row, (_, y) in zip(rows, samples, strict=True)]


def river_forest(samples, delay=0):
    model = forest.ARFClassifier(seed=1, nominal_attributes=text_features(samples) or None)
    return progressive(model, nominal(samples), delay)


def mondrian_forest(samples):
    return progressive(forest.AMFClassifier(seed=1), one_hot(samples))


def regression(samples, delay=0):
    """Logistic regression on scaled features, or softmax regression for more than two classes."""
    classes, samples = list(dict.fromkeys(y for _, y in samples)), one_hot(samples)
    model = linear_model.SoftmaxRegression()
    if len(classes) == 2:
        model = linear_model.LogisticRegression()
        samples = [(x, y == classes[1]) for x, y in samples]
    return progressive(compose.Pipeline(preprocessing.StandardScaler(), model), samples, delay)


def fetch_moa():
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
    subprocess.run(
        ["mvn", "-B", "-q", "-f", Path(__file__).with_name("pom.xml"), *goal], check=True
    )


def moa(learner, samples):
    """Run one of MOA's learners in its own process. The time leaves out Java's start."""
    task = (
        f"EvaluatePrequential -l {learner} -s (ArffFileStream -f stream.arff)"
        f" -e BasicClassificationPerformanceEvaluator -f {len(samples)} -d scores.csv"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stream.arff").write_text(_arff(samples))
        command = ["java", "-cp", JARS / "*", "moa.DoTask", task]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        *_, scores = csv.DictReader(Path(folder, "scores.csv").read_text().splitlines())
    seconds = float(scores["evaluation time (cpu seconds)"])
    return float(scores["classifications correct (percent)"]), 1e6 * seconds / len(samples)


def _arff(samples):
    rows = [x | {"class": str(y)} for x, y in nominal(samples)]
    names = [*sorted({name for x, _ in samples for name in x}), "class"]
    codes = {name: {} for name in [*text_features(samples), "class"]}

    def cell(name, value):
        if value is None:
            return "?"
        if name in codes:
            return codes[name].setdefault(value, f"v{len(codes[name])}")
        return str(float(value))

    data = [",".join(cell(name, row.get(name)) for name in names) for row in rows]
    kinds = {name: "{" + ",".join(values.values()) + "}" for name, values in codes.items()}
    header = [f"@attribute a{i} {kinds.get(name, 'numeric')}" for i, name in enumerate(names)]
    return "\n".join(["@relation stream", *header, "@data", *data, ""])
