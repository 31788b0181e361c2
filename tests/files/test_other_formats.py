"""ARFF, libsvm, workbooks, JSON arrays and archives."""

import bz2
import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import zstandard
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

from streamgda import LDA, replay
from streamgda.errors import StreamGDAError
from streamgda.files.base import FileError
from streamgda.files.source import open_source
from tests.files.reading import read, records


def frame(size):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=size)
    numbers = (rng.normal(size=(size, 3)) + labels[:, None]).round(3) * (
        rng.random((size, 3)) < 0.7
    )
    return pd.DataFrame(numbers + 0.0, columns=["1", "2", "3"]).assign(label=labels)


def zipped(*members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return out.getvalue()


def workbook(**sheets):
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def as_csv(data, **options):
    return data.to_csv(index=False, **options).encode()


def as_arff(data, row):
    head = "@relation r\n" + "".join(f"@attribute {n} numeric\n" for n in "123")
    body = "".join(row(values) + "\n" for values in data.itertuples(index=False))
    return f"{head}@attribute label {{0,1,2}}\n@data\n{body}"


def as_libsvm(data):
    out = io.BytesIO()
    dump_svmlight_file(data.iloc[:, :3], data.label, out, zero_based=False, comment="made up")
    return out.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=1),
    "zstd": zstandard.compress,
    "zip": lambda data: zipped(("d/", b""), ("d/rows.csv", data), ("__MACOSX/._rows.csv", b"x")),
}
WRITERS = {
    "csv": as_csv,
    "spaces": lambda data: as_csv(data, sep=" "),
    "row names": lambda data: data.to_csv(index_label=False),
    "json lines": lambda data: data.to_json(orient="records", lines=True),
    "json array": lambda data: data.to_json(orient="records"),
    "indented json": lambda data: data.to_json(orient="records", indent=2),
    "console": lambda data: "".join(
        f"k{n}:{json.dumps(row)}\n" for n, row in enumerate(data.to_dict("records"))
    ),
    "arff": lambda data: as_arff(data, lambda row: ",".join(map(str, row))),
    "sparse arff": lambda data: as_arff(
        data, lambda row: "{" + ", ".join(f"{i} {v}" for i, v in enumerate(row) if v) + "}"
    ),
    "libsvm": as_libsvm,
    **{name: lambda data, pack=pack: pack(as_csv(data)) for name, pack in PACKERS.items()},
    "parquet": lambda data: data.to_parquet(),
    "zipped parquet": lambda data: zipped(("a", data.to_parquet())),
    "excel": lambda data: workbook(data=[[*data], *data.itertuples(index=False)]),
}


@pytest.mark.parametrize("way", WRITERS)
@pytest.mark.slow
def test_every_format_gives_one_model_and_so_do_its_records(save, small_blocks, way):
    data, expected = frame(200), LDA()
    expected.learn_many(data.iloc[:, :3], data.label)
    path = save(WRITERS[way](data))
    for source in (path, records(path)):
        model = LDA(sparse=way == "libsvm" and source is not path)
        assert replay(source, model).learned == 200
        assert sorted(model.features) == ["1", "2", "3"]
        for x in data.iloc[:20, :3].to_dict("records"):
            assert model.predict_proba_one(x) == pytest.approx(expected.predict_proba_one(x))


@pytest.mark.slow
@pytest.mark.parametrize("way", [way for way in WRITERS if "parquet" not in way])
def test_ten_times_the_rows_take_flat_memory(save, monkeypatch, way):
    """Python's and NumPy's memory, which is all that outlives a block."""
    monkeypatch.setattr("streamgda.files.lines.BLOCK_SIZE", 8000)
    monkeypatch.setattr("streamgda.files.archives._TRIAL_SIZE", 8000)
    monkeypatch.setattr("streamgda.files.excel._CELLS_IN_BLOCK", 2000)
    peaks = []
    for size in (10, 1500, 15_000):
        path = save(WRITERS[way](frame(size)))
        tracemalloc.start()
        with open_source(path) as source:
            assert sum(len(getattr(block, "lines", block)) for block in source.blocks()) == size
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # openpyxl keeps an empty element for each row, of which a sheet has at most a million.
    assert peaks[2] < 1.5 * peaks[1] + (100 * size if way == "excel" else 0)


@pytest.mark.parametrize("way", PACKERS)
@pytest.mark.slow
def test_an_archive_that_expands_without_end_is_refused_before_a_row(save, monkeypatch, way):
    monkeypatch.setattr("streamgda.files.archives.MOST_BYTES", 5 << 20)
    path = save(PACKERS[way](b"x,label\n" + b"1,a\n" * (1 << 21)))
    with pytest.raises(FileError, match="expands past the limit"), open_source(path):
        pass


@pytest.mark.parametrize("way", [*PACKERS, "excel", "json array"])
def test_a_cut_off_file_is_refused(save, way):
    whole = WRITERS[way](frame(50))
    for cut in (whole[:-1], whole[: len(whole) // 2]):
        with pytest.raises(FileError, match=r"damaged|cut off"):
            read(save(cut))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["zip", "zstd", "excel"])
def test_archives_are_read_from_a_pipe(way):
    script = "from tests.files.reading import read; print(len(read('-').rows))"
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    assert subprocess.check_output(command, input=WRITERS[way](frame(9)), cwd=root) == b"9\n"


def tarred():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("rows.csv"))
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(("a.csv", "x"), ("b.csv", "x")), "one file, but holds a.csv, b.csv"),
        (zipped(("a.zip", zipped(("a.csv", "x")))), "nested archives"),
        (zipped(("mimetype", ""), ("content.xml", "")), "OpenDocument"),
        (tarred(), "a tar archive"),
        (b"\xd0\xcf\x11\xe0\xa1", "old or encrypted Excel"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\x80\x04\x95\x01\x00", "binary data"),
        ('<?xml version="1.0"?>\n<rows/>', "XML or HTML"),
        ("{'x': 1, 'label': 'a'}\n", "json.dumps"),
        ("- x: 1\n  label: a\n- x: 2\n", "YAML"),
        ("-- a dump\nINSERT INTO t VALUES (1, 'a');\n", "SQL"),
        ("| x | label |\n|---|---|\n| 1 | a |\n", "Markdown"),
        ("Dear all,\nthe pump broke, again, at noon.\nPlease call me soon\nBye\n", "free text"),
        ("@relation r\n@attribute x relational\n@data\n", "line 2 is not @data"),
        ("@relation r\n@attribute x real\n", "does not end in a line @data"),
        ('[{"x": 1}, {"x" 2}]', "element 2 of the JSON is damaged"),
    ],
)
def test_a_file_in_no_known_format_is_named_for_what_it_is(save, content, message):
    with pytest.raises(FileError, match=message):
        read(save(content), "label")


def test_json_elements_are_numbered_and_may_hold_nan(save, small_blocks):
    rows = [{"x": [n, float("nan")][n % 5 == 0], "y": n, "label": "是]"} for n in range(40)]
    text = json.dumps([*rows, 1234567, *rows], ensure_ascii=False)
    outcome = replay(save(text))
    assert (outcome.learned, [reject.position.line for reject in outcome.rejects]) == (80, [41])
    assert replay(save("\n".join(json.dumps(row, indent=1) for row in rows))).learned == 40


WEKA = r"""% a comment, with 'quotes
@RELATION 'pumps: -C 1'

@ATTRIBUTE 'flow rate'	REAL % litres
@attribute zone {1, 01, NA, 'far, far away', '?'}
@attribute note string
@attribute class{ok,fault}

@DATA
1.5,1,'it\'s 50%\nnow',ok
?, 01, plain, fault  % checked
% between rows

2	NA	"x y"	ok,
3,'far, far away',?,fault
1,2
{0 4, 1 '?', 3 fault}
{}
{9 1}
{0 1, 3
"""


def test_arff_as_weka_and_moa_write_it(save):
    content = read(save(WEKA.replace("\n", "\r\n")))
    assert content.rows == [
        {"flow rate": 1.5, "zone": "1", "note": "it's 50%\nnow", "class": "ok"},
        {"zone": "01", "note": "plain", "class": "fault"},
        {"flow rate": 2, "zone": "NA", "note": "x y", "class": "ok"},
        {"flow rate": 3, "zone": "far, far away", "class": "fault"},
        {"flow rate": 4, "zone": "?", "class": "fault"},
        {"flow rate": 0, "zone": "1", "class": "ok"},
    ]
    assert (content.lines, list(content.broken)) == ([10, 11, 14, 15, 17, 18], [16, 19, 20])


def test_arff_is_read_as_scipy_reads_it(save, small_blocks):
    rng = random.Random(0)
    head = "@relation r\n@attribute x numeric\n@attribute c {p,'q r'}\n@data\n"
    cells = [(rng.choice(["?", rng.gauss(0, 1e9)]), rng.choice(["p", "'q r'"])) for _ in range(99)]
    path = save(head + "1,'q r'\n" + "".join(f"{x},{c}\n" for x, c in cells))
    expected = [{"c": c.decode()} | ({"x": x} if x == x else {}) for x, c in arff.loadarff(path)[0]]
    assert read(path).rows == expected


def test_nominal_numbers_are_categories_and_the_last_attribute_is_the_target(save):
    head = "@relation r\n@attribute zone {1,2,3}\n@attribute kind {a,b}\n@data\n"
    model, path = LDA(), save(head + "1,a\n2,b\n3,a\n" * 20)
    assert replay(path, model).fields.target == "kind"
    assert [model.predict_one({"zone": zone}) for zone in (1, 2, 3)] == ["a", "b", "a"]
    assert replay(path, target="zone").models["lda"].classes == [1, 2, 3]


def test_libsvm_has_comments_queries_and_bad_lines(save):
    content = read(
        save("# top\n+1 qid:3 2:1e-3 10:2 # why\n-1\n\n1 2:x\n2:1 3:1\n-1\t2:4\n1 2:1\n")
    )
    assert [list(row.values()) for row in content.rows[:3]] == [
        [1e-3, 2, 1],
        [0, 0, -1],
        [4, 0, -1],
    ]
    assert (content.lines, list(content.broken)) == ([2, 3, 7, 8], [5, 6])


def test_a_libsvm_feature_that_comes_late_was_zero_before(save, small_blocks, monkeypatch):
    monkeypatch.setattr("streamgda.files.libsvm.MAX_CELLS", 8)
    model = LDA()
    replay(save("1 1:1\n2 1:2\n" * 49 + "1 2:50\n2 1:2\n"), model)
    assert model.means[1].tolist() == pytest.approx([0.98, 1])


def test_a_model_that_is_not_sparse_gets_libsvms_zeros(save):
    model = LDA()
    replay([({"1": 1, "2": 4}, "a")], model)
    replay(save("a 1:3\n"), model)
    assert model.means["a"].tolist() == [2, 2]


def test_a_workbook_gives_the_sheet_with_the_target_unless_one_is_named(save):
    rows = [
        ["Pumps"],
        [],
        [None, "x", "price", "label"],
        [None, 1.234, "2,5", "a"],
        [None, 2, "1,5"],
    ]
    path = save(workbook(cover=[["About", "this"], ["rows", "two"]], data=rows))
    content = read(path, "label")
    assert content.rows == [{"x": 1.234, "price": 2.5, "label": "a"}, {"x": 2, "price": 1.5}]
    assert (content.lines, content.notes[0][:12]) == ([4, 5], "Sheet 'data'")
    assert read(path, sheet="Cover").rows == [{"About": "rows", "this": "two"}]
    with pytest.raises(FileError, match="the sheets are cover, data"):
        read(path, sheet="other")


def test_a_workbook_names_its_extra(save, monkeypatch):
    path = save(workbook(data=[["x"], [1]]))
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(FileError, match=r"streamgda\[excel\]"):
        read(path)


@pytest.mark.slow
def test_both_ways_of_reading_arff_agree(save, monkeypatch):
    rng, head = random.Random(0), "@relation r\n@attribute x real\n@attribute c {a,b}\n@data\n"
    usual, odd = (
        ["1", "2.5", "a"],
        ["?", "", " 3", "4 ", "'5'", "'a b'", "'a,b'", "a b", "'?'", "'", "\t"],
    )
    texts = [
        head + "{},{}{end}{},{}{end}".format(*rng.choices(usual * 6 + odd, k=4), end=end)
        for end in rng.choices(["\n", ",\n", "\r\n", "\r"], k=250)
    ]
    quick = [read(save(text)) for text in texts]
    monkeypatch.setattr("streamgda.files.arff.Arff._read_regular", lambda *_: None)
    for text, content in zip(texts, quick, strict=True):
        assert read(save(text)) == content, text


def test_libsvm_features_may_have_names_or_large_indices(save):
    assert read(save("a x:1 70000:2\nb x:3\n")).rows[0] == {"x": 1, "70000": 2, "label": "a"}


@pytest.mark.slow
def test_both_ways_of_reading_libsvm_agree(save):
    rng = random.Random(0)
    usual = ["1:2", "3:-.5e1", "7:4."]
    odd = ["", "x", "1:", ":1", "1:2:3", "1:x", "w:+1", "label:1", "2:nan", "2:1_0", '"', "2:1e"]
    for _ in range(300):
        words = [rng.choice(["1", "-1", "a"] * 4 + odd), *rng.choices(usual * 4 + odd, k=2)]
        text = "1 1:1\n" * 2 + " ".join(words) + "\n2 3:1\n"
        careful = read(save(text + "# a comment\n"))
        assert read(save(text)) == careful, text
        assert sorted([*careful.lines, *careful.broken]) == [1, 2, 3, 4] or not any(words)


@pytest.mark.parametrize("as_records", [False, True])
def test_arff_rows_have_their_weights_even_if_the_first_comes_late(save, small_blocks, as_records):
    head = "@relation r\n@attribute weight real\n@attribute label {a,b} {1}\n@data\n"
    path = save(head + "0,a\n1,b\n" * 50 + "10,a,{50}\n{0 5, 1 b}, { 150 }\n1,a,{heavy}\n")
    outcome = replay(records(path) if as_records else path, model := LDA())
    assert [model.means[label].item() for label in "ab"] == pytest.approx([5, 4])
    assert [reject.kind for reject in outcome.rejects] == ["bad_weight"]


def test_a_nominal_value_that_is_not_declared_is_a_bad_row(save):
    content = read(save("@relation r\n@attribute x real\n@attribute c {no,yes}\n@data\n1,no\n2,ye"))
    assert (content.lines, content.broken) == ([5], {6: "'ye' is not among the values of 'c'"})


@pytest.mark.parametrize(
    ("form", "written"),
    [("yyyyMMdd", "20240203"), ("'dd/MM/yy'", "03/02/24"), ('"MMM dd, yyyy"', "'Feb 03, 2024'")],
)
def test_an_arff_date_is_read_by_its_format(save, form, written):
    content = read(save(f"@relation r\n@attribute day date {form}\n@data\n{written}\n?\n"))
    assert content.rows == [{"day": "2024-02-03 00:00:00"}, {}]


@pytest.mark.parametrize("name", ["./rows.csv", "license_plates.csv", "d/index.csv"])
def test_a_zip_archive_may_also_describe_its_data(save, name):
    others = [(other, "text") for other in ("Index", "d/README.md", "rows.names", "d/.DS_Store")]
    assert read(save(zipped(*others, (name, "x\n1\n2\n")))).rows == [{"x": 1}, {"x": 2}]


def test_a_sheet_that_explains_the_columns_is_not_the_data(save):
    about = [["column", "meaning"], ["label", "the class"], ["x", "the size"]]
    path = save(workbook(about=about, data=[["Pumps"], ["x", "label"], [1, "a"], [2, "b"]]))
    assert read(path, "label").rows == [{"x": 1, "label": "a"}, {"x": 2, "label": "b"}]


@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_a_table_in_one_json_object_is_told_what_to_do(save, orient):
    with pytest.raises(StreamGDAError, match="orient='records'"):
        replay(save(frame(9).to_json(orient=orient)))


def test_a_libsvm_index_given_twice_is_a_bad_row_but_any_order_will_do(save):
    content = read(save("1 2:1 1:3\n0 1:2.5 2:1 1:3\n0 1:1\n"))
    assert (content.lines, content.broken) == ([1, 3], {2: "an index is given twice"})


def test_libsvm_rows_of_zeros_are_samples_even_if_they_fill_a_block(save, small_blocks):
    assert replay(save("1 1:1\n" * 50 + "0\n" * 500)).learned == 550


def test_arff_may_open_with_any_length_of_comments(save, small_blocks):
    text = "% a remark\n" * 100 + "@relation r\n@attribute x real\n@data\n1\n"
    assert read(save(text)).rows == [{"x": 1}]
