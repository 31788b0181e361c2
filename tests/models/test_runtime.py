"""Compiling once, the cache, the address table, and the kernels' own reading of rows."""

import os
import subprocess
import sys
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamgda import LDA, NaiveBayes
from streamgda.kernels import batches, rows
from streamgda.kernels.runtime.structs import AddressTable
from tests.datasets import ROOT

EVERY_WAY_IN = """
import sys, numpy as np, streamgda
from streamgda.models.catalogue import MODELS
for kind in MODELS.values():
    model = kind()
    model.learn_one([0.0, 1.0], 0)
    model.learn_many(np.random.rand(99, 2), np.arange(99) % 2)
    model.predict_one([0.0, None]), model.predict_proba_many(np.random.rand(99, 2))
    streamgda.replay([{"x": 1, "label": 0}, {"x": 2, "label": 1}], kind())
print("numba" in sys.modules)
"""
SMALL_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"


def run(code, cache, *arguments):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-B", "-c", code, *arguments]
    return subprocess.run(
        command, env=variables, cwd=ROOT, capture_output=True, text=True, check=True
    )


@pytest.mark.slow
def test_after_the_compile_command_nothing_compiles(tmp_path):
    run("from consumers.cli import main; main()", tmp_path, "compile")
    assert run(EVERY_WAY_IN, tmp_path).stdout == "False\n"


@pytest.mark.slow
def test_a_full_cache_folder_only_costs_time(tmp_path):
    assert run(SMALL_FILES + EVERY_WAY_IN, tmp_path).stdout == "True\n"
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    "out",
    [
        np.zeros((4, 3), np.float32),
        np.zeros((4, 3), order="F"),
        np.zeros((4, 6))[:, ::2],
        np.zeros((4, 2)),
        np.zeros(12),
        np.zeros((4, 3), ">f8"),
        np.frombuffer(bytes(96)).reshape(4, 3),
    ],
)
def test_the_address_table_refuses_an_array_that_a_kernel_would_misread(out):
    with pytest.raises(TypeError, match=r"Transposition\.out"):
        AddressTable(batches.Transposition, columns=np.ones((3, 4)), out=out)


@pytest.mark.skipif(not os.getenv("STREAMGDA_BOUNDS_CHECKS"), reason="bounds checks are off")
def test_bounds_checks_are_really_on():
    model = LDA()
    model.learn_one([1.0], "a")
    with pytest.raises(IndexError):
        rows.learn_loaded(model._state.arena, 10**6, 1, False)  # no such class


VALUES = [0, 1, -7, 2.5, 2**70, None, np.nan, np.float32(0.5), np.int64(3), np.float64(4), -5]
VALUES += [True, False, "a", " a", "b", "1", "?", "true", "-5"]
ROWS = st.dictionaries(st.sampled_from(["p", "q", "zone", 3]), st.sampled_from(VALUES))


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
@pytest.mark.parametrize("kind", [LDA, NaiveBayes])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(ROWS, st.integers(0, 2)), max_size=12), st.booleans())
def test_the_kernels_read_a_dict_as_the_value_rule_does(kind, samples, sparse):
    direct, by_rule = (kind(categorical=["zone"], missing=[-5], sparse=sparse) for _ in range(2))
    for x, y in samples * 3:
        other = MappingProxyType(x)  # which the kernels decline
        assert direct.predict_proba_one(x) == by_rule.predict_proba_one(other)
        assert direct.predict_one(x) == by_rule.predict_one(other)
        direct.learn_one(x, y)
        by_rule.learn_one(other, y)
    assert direct.to_bytes() == by_rule.to_bytes()


@pytest.mark.parametrize("fresh", [False, True])
def test_absent_keys_and_reused_addresses_mislead_no_kernel(fresh):
    rng, direct, by_rule = np.random.default_rng(0), NaiveBayes(), NaiveBayes()
    spell = (
        (lambda *parts: "".join(parts)) if fresh else (lambda *parts: sys.intern("".join(parts)))
    )
    for n in range(600):
        there = np.flatnonzero(rng.random(12) < 0.7)[:: -1 if n % 50 == 0 else 1].tolist()
        x = {
            spell("k", str(j)): spell("v", str(rng.integers(5))) if j % 2 else n / 7 for j in there
        }
        assert direct.predict_proba_one(x) == by_rule.predict_proba_one(MappingProxyType(x))
        direct.learn_one(x, n % 3)
        by_rule.learn_one(MappingProxyType(x), n % 3)
    assert direct.to_bytes() == by_rule.to_bytes()


def test_vectors_of_any_stride_and_type_are_read_as_they_are():
    matrix, model = np.arange(12.0).reshape(3, 4) ** 2, NaiveBayes()
    columns = [matrix[:, 0], matrix[::-1, 1], matrix[:, 2].astype(">f8"), matrix[:, 3].astype("i2")]
    for label, column in enumerate(columns):
        for _ in range(2):
            model.learn_one(column, label)
        assert model.means[label].tolist() == column.tolist()


def test_reading_rows_leaks_no_references():
    model, label, key = LDA(), "".join(["lab", "el"]), "".join(["k", "ey"])
    counts = []
    for _ in range(3):
        for n in range(50):
            x = {key: float(n), "".join(["ot", "her"]): 1.0} if n % 2 else {"other": 2.0, key: 1.0}
            model.learn_one(x, label)
            model.predict_one(x), model.predict_proba_one(x)
        counts.append((sys.getrefcount(label), sys.getrefcount(key)))
    assert counts[1] == counts[2]
