"""Made-up streams, and a way to run them in batches of any size."""

import csv
import json
from dataclasses import dataclass, field

import numpy as np
from numpy.testing import assert_allclose

from streamgda import LDA
from streamgda.events.blocks import Record
from streamgda.events.fields import Fields
from streamgda.stream.partition import Partition
from streamgda.stream.processor import Processor, by_name


def samples(size, seed=0, gaps=0.0):
    """Three classes, two numbers and a category. The classes change places half-way."""
    rng = np.random.default_rng(seed)
    found = []
    for step in range(size):
        k = int(rng.integers(3))
        x = {"u": rng.normal(2 * k), "v": rng.normal(-k), "plan": f"p{(k + rng.integers(2)) % 3}"}
        x = {name: value for name, value in x.items() if name == "u" or rng.random() >= gaps}
        found.append((x, "abc"[(k + (2 * step > size)) % 3]))
    return found


def labelled(pairs):
    return [{**x, "label": y} for x, y in pairs]


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def record(value, key=None, time=0, topic="events"):
    data = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    return Record(topic, 0, 0, time, None if key is None else str(key).encode(), data)


def change(op, key, time=0, **row):
    source = {"connector": "postgresql", "ts_ms": time}
    payload = {"before": None, "after": {"number": key, **row}, "op": op, "source": source}
    return record(payload, f'{{"number": {key}}}', time)


def records(values):
    made = [value if isinstance(value, Record) else record(value) for value in values]
    for offset, one in enumerate(made):
        one.offset = offset
    return made


@dataclass
class Run:
    processor: Processor
    partition: object
    predictions: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    letters: list = field(default_factory=list)
    versions: list = field(default_factory=list)

    @property
    def model(self):
        return next(iter(self.partition.models.values()))

    @property
    def counters(self):
        return self.partition.counters

    def feed(self, block, size=10**9):
        for start in range(0, len(block), size):
            for events in self.processor.decode(block[start : start + size]):
                result = self.processor.process(events, self.partition)
                self.predictions += result.predictions()
                self.rejects += [(r.position.offset, r.kind, r.reason) for r in result.rejects]
                self.letters += [reject.record for reject in result.rejects]
                self.versions += result.versions.tolist()
        return self


def start(model=None, fields=None, **options):
    processor = Processor(by_name([model or LDA()]), fields or Fields("label"), **options)
    return Run(processor, processor.new_partition(seeded=True))


def run(values, model=None, fields=None, size=10**9, **options):
    return start(model, fields, **options).feed(records(values), size)


def taught(model, pairs):
    for x, y in pairs:
        model.learn_one(x, y)
    return model


def assert_same_model(one, other):
    assert one.counts.keys() == other.counts.keys()
    assert sorted(one.features) == sorted(other.features)
    order = [other.features.index(name) for name in one.features]
    for label, count in one.counts.items():
        assert_allclose(count, other.counts[label], rtol=1e-9)
        assert_allclose(one.means[label], other.means[label][order], rtol=1e-9, atol=1e-12)
    probes = [x for x, _ in samples(5, seed=99)]
    assert_same_chances(map(one.predict_proba_one, probes), map(other.predict_proba_one, probes))


def assert_same_chances(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.keys() == other.keys()
        assert all(abs(one[label] - other[label]) < 1e-7 for label in one), (one, other)


def restarted(done, journal):
    piece, whole = done.partition.waiting.checkpoint()
    journal[:] = [piece] if whole else [*journal, piece]
    done.partition = Partition.from_bytes(done.partition.to_bytes())
    done.partition.waiting.restore(journal)
    done.processor.serve([done.partition])
