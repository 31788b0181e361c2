"""What the user declared is kept: category types, codes, labels, free text and missing values."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamgda import LDA, NaiveBayes, replay
from streamgda.data.frames import read_frame
from streamgda.data.table import Table
from streamgda.data.values import ValueRule

CODES = ["10", "020", "NA", None]
FRAMES = {
    "pandas": pd.DataFrame({"store": pd.Categorical(CODES)}),
    "polars": pl.DataFrame({"store": pl.Series(CODES, dtype=pl.Categorical)}),
    "enum": pl.DataFrame({"store": pl.Series(CODES, dtype=pl.Enum(CODES[:3]))}),
    "arrow": pa.table({"store": pa.array(CODES).dictionary_encode()}),
}


def rows_of(columns, rule):
    table, reasons = Table.from_columns(columns, 4, rule)
    assert not reasons
    return table, [table.row(row) for row in range(4)]


@pytest.mark.parametrize("kind", FRAMES)
def test_a_category_type_makes_categories(kind):
    table, rows = rows_of(read_frame(FRAMES[kind]), ValueRule())
    assert [row.get("store") for row in rows] == CODES
    assert table.declared == Table.concat([table.take([0]), table]).declared == {"store"}


def test_a_model_of_format_1_reads_codes_as_it_learnt_them():
    table, rows = rows_of(read_frame(FRAMES["pandas"]), ValueRule(exact_codes=False))
    assert ([row.get("store") for row in rows], table.declared) == ([10, 20, None, None], set())
    rule = ValueRule(frozenset({"store"}), exact_codes=False)
    assert [rule.read("store", code) for code in CODES] == ["10", "20", None, None]
    assert [rule.label("store", code) for code in CODES] == [10, 20, None, None]


@pytest.mark.parametrize("saved", [False, True])
def test_whole_numbers_in_a_category_column_are_codes(tmp_path, saved):
    stores = np.tile([11, 12, 13, 14, 15, 16], 50)
    frame = pd.DataFrame({"store": pd.Categorical(stores), "label": stores % 3})
    frame.to_parquet(tmp_path / "stores")
    model = LDA()
    assert replay(tmp_path / "stores" if saved else frame, model, delay=3).accuracy > 0.95
    assert model.categories == {"store": ["11", "12", "13", "14", "15", "16"]}


def test_the_region_na_is_a_value_where_it_is_declared(tmp_path):
    (tmp_path / "sales").write_text("region,x,label\nNA,1,a\nEU,2,b\n,3,b\nNA,4,a\n")
    model = NaiveBayes(categorical=["region"])
    replay(tmp_path / "sales", model)
    assert model.categories == {"region": ["NA", "EU"]}


@pytest.mark.parametrize("code", [-999, -999.0, "-999"])
def test_a_missing_number_is_missing_in_any_spelling(code):
    rule = ValueRule(frozenset({"zone"}), missing=(code, "unknown", 0))
    spellings = [-999, -999.0, " -999.0", np.int16(-999), Decimal(-999), "Unknown"]
    assert {rule.read(name, value) for value in spellings for name in ("x", "zone")} == {None}
    assert rule.read("x", False) is False
    given = np.array([1, -999, 2, 3])
    for column in (given, given.astype(float), given.tolist(), given.astype(str)):
        assert rows_of({"x": column}, rule)[1] == [{"x": 1}, {}, {"x": 2}, {"x": 3}]
    assert given[1] == -999


def test_a_missing_fraction_is_found_in_single_precision():
    rule = ValueRule(missing=(-999.9, np.inf))
    column = np.array([-999.9, np.inf, 1, 2], np.float32)
    for values in (column, list(column)):
        assert rows_of({"x": values}, rule)[1] == [{}, {}, {"x": 1}, {"x": 2}]


def test_free_text_is_carried_as_written():
    _, rows = rows_of({"body": ["007", "NA", "", 12]}, ValueRule(text=frozenset({"body"})))
    assert [row.get("body") for row in rows] == ["007", "NA", None, "12"]


LABELS = ["1.1", "1.10", "01", "1"]


@pytest.mark.parametrize("declared", [True, False])
def test_labels_keep_their_spelling_if_declared_and_else_get_a_note(tmp_path, declared):
    rows = "".join(f"{n % 4 + n / 100},{LABELS[n % 4]}\n" for n in range(40))
    (tmp_path / "codes").write_text("x,code\n" + rows)
    model = LDA(categorical=["code"] if declared else None)
    notes = replay(tmp_path / "codes", model, target="code").notes
    assert [*map(str, model.classes)] == (LABELS if declared else ["1.1", "1"])
    assert any("'1.1' and '1.10'" in note for note in notes) != declared


def test_declared_labels_stay_apart_in_any_order():
    model = LDA(categorical=["label"])
    replay([{"x": 1, "label": label} for label in ("01", "1", 1, 1.0, "NA")], model)
    assert model.counts == {"01": 1, 1: 3, "NA": 1}
