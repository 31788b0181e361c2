"""Model files."""

import datetime
import json
import os
import struct
import zlib
from decimal import Decimal

import msgspec
import numpy as np
import pytest

from streamgda import LDA, QDA, load
from streamgda.errors import ModelFileError
from streamgda.models.catalogue import MODELS, from_bytes
from streamgda.models.core import storage
from tests.datasets import ROOT, as_dicts, clouds
from tests.models.support import all_models, assert_same_answers, one_feature, taught, with_gaps

SAMPLES = ROOT / "tests" / "samples"


@all_models
def test_a_loaded_model_goes_on_as_the_original_does(kind, tmp_path):
    matrix, labels = clouds(300, 4, 3)
    rows = [
        x | {"tag": "pq"[i % 2], "zone": i % 3}
        for i, x in enumerate(as_dicts(with_gaps(matrix, 0.2)))
    ]
    model = taught(kind(categorical=["zone"]), rows[:150], labels[:150].tolist())
    model.metadata["note"] = {"offsets": [1, 2]}
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (type(loaded), loaded.settings, loaded.metadata) == (
        kind,
        model.settings,
        model.metadata,
    )
    assert loaded.to_bytes() == model.to_bytes()
    for one in (model, loaded):
        taught(one, rows[150:], labels[150:].tolist())
    assert_same_answers(loaded, model, rows)


@all_models
def test_an_empty_model_is_saved(kind):
    assert one_feature(from_bytes(kind().to_bytes()), a=[1]).counts == {"a": 1}


def test_the_types_of_labels_and_names_survive():
    names = [7, "7", 2.5, True, b"b", ("t", (1, None)), 2**70, frozenset({3}), Decimal("1.10")]
    names += [np.int32(4), np.False_, np.str_("s"), np.float32(0.1), datetime.date(2020, 1, 2)]
    model = LDA(priors=dict.fromkeys(names, 1), categorical=[("c", 1)])
    for name in names:
        model.learn_one({name: 1.0, ("c", 1): 5}, name)
    loaded = from_bytes(model.to_bytes())
    assert repr((loaded.classes, loaded.features, loaded.categories, loaded.settings)) == repr(
        (names, names, {("c", 1): ["5"]}, model.settings)
    )


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", one_feature(LDA(), a=[1])
    model.save(path)

    def full(_):
        raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="no space"):
            one_feature(model, b=[2]).save(path)
    model.learn_one({"x": 3}, object())
    with pytest.raises(ModelFileError, match="plain data"):
        model.save(path)
    assert (load(path).classes, list(tmp_path.iterdir())) == (["a"], [path])


def test_every_cut_and_every_changed_byte_is_noticed():
    data = one_feature(QDA(), a=[1, 2], b=[4]).to_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(ModelFileError, match=r"damaged|newer"):
                from_bytes(damaged)


def sealed(document, version=storage.VERSION):
    body = msgspec.msgpack.encode(document)
    return storage.MARKER + struct.pack("<II", version, zlib.crc32(body)) + body


def test_a_newer_format_says_so(tmp_path):
    (tmp_path / "model").write_bytes(sealed({}, storage.VERSION + 1))
    with pytest.raises(ModelFileError, match=r"model: .*version 3.*upgrade"):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "os.system"},
        {"classes": ["a", "a"]},
        {"classes": ["a", "b", "c"]},
        {"numeric": list(range(99_999))},
        {"values": [[5, "v"]]},
        {"settings": {"alpha": -1}},
        {"classes": [["numpy", ["O", 1]], ["exec", "1"]]},
        {"arrays": {}},
    ],
)
def test_contents_that_do_not_fit_together_are_refused(change):
    data = one_feature(QDA(), a=[1, 2], b=[4]).to_bytes()
    document = msgspec.msgpack.decode(data[len(storage.MARKER) + 8 :])
    assert from_bytes(sealed(document)).classes == ["a", "b"]
    with pytest.raises(ModelFileError, match="damaged"):
        from_bytes(sealed(document | change))


@pytest.mark.parametrize(
    ("version", "name"), [(v, name) for v in (1, 2) for name in MODELS if (v, name) != (1, "mda")]
)
def test_stored_samples_open_whole(version, name):
    model = from_bytes((SAMPLES / f"model-v{version}-{name}.gda").read_bytes())
    expected = json.loads((SAMPLES / f"model-v{version}.json").read_text())[name]
    assert model.counts == pytest.approx(expected["counts"])
    for query, probabilities in expected["answers"]:
        assert model.predict_proba_one(query) == pytest.approx(
            probabilities, abs=1e-9 if version == 1 else 1e-6
        )


def test_a_textbook_model_that_was_singular_until_a_gap_loads_as_it_was():
    model = QDA(regularization=0)
    for x, y in [(0.0, "a"), (0.0, "a"), (1.0, "b"), (3.0, "b"), (None, "a"), (None, "a")]:
        model.predict_one({"x": x})
        model.learn_one({"x": x}, y)
    queries = [{"x": x} for x in np.geomspace(1e-4, 1e-1, 20)]
    assert_same_answers(from_bytes(model.to_bytes()), model, queries)
