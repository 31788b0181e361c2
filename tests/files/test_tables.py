import csv
import gzip
import io
import random

import msgspec
import pandas as pd
import polars as pl
import pytest

from streamgda import LDA, replay
from streamgda.data.table import Table
from streamgda.errors import SettingsError
from streamgda.files.base import Expected, FileError
from streamgda.files.lines import Lines
from streamgda.files.source import open_source
from streamgda.files.tables.cells import _split_quickly, gather, split_rows
from tests.files.reading import read, records

CLEAN = "size,mass,label\n1.5,-20,café\n2.25,1300.5,tea\n3,40,café\n"
ROWS = [
    {"size": 1.5, "mass": -20.0, "label": "café"},
    {"size": 2.25, "mass": 1300.5, "label": "tea"},
    {"size": 3.0, "mass": 40.0, "label": "café"},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AGAIN = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "two byte-order marks": "\ufeff\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1300", "1.300"),
    "thousands spaces": GERMAN.replace("1300", "1\u202f300"),
    "thousands commas": CLEAN.replace("1300.5", '"1,300.5"'),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "padding": CLEAN.replace(",", " , "),
    "padding before quotes": CLEAN.replace(",tea", ', "tea"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "accountant's minus": CLEAN.replace("-20", "(20)"),
    "trailing minus": CLEAN.replace("-20", "20-"),
    "full-width digits": CLEAN.replace("40", "４０"),
    "separate accent": CLEAN.replace("é", "e\u0301", 1),
    "empty rows": CLEAN.replace("tea\n", "tea\n\n  \n,,\n") + ",,\n\n",
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "separator after data rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": "Drinks\n\n" + CLEAN,
    "padded title": "Drinks,,\n,,\n" + CLEAN,
    "title with commas": "Drinks, hot, by size\n\n" + CLEAN,
    "title over semicolons": "Drinks, hot\n" + GERMAN,
    "comments": "# made on Monday, by size\n# rows: 3\n" + CLEAN,
    "export details": "Exported,2024-01-31,\nRows,3,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " "),
    "aligned with spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces under NumPy's header": "# " + CLEAN.replace(",", " "),
    "R's row names": 'size,mass,label\n"1",1.5,-20,café\n"2",2.25,1300.5,tea\n"3",3,40,café\n',
    "R's write.table": '"size" "mass" "label"\n"a" 1.5 -20 "café"\n"b b" 2.25 1300.5 "tea"\n'
    '"c" 3 40 "café"\n',
    "semicolon after each row": CLEAN.replace("\n", ";\n"),
    "group names": "amount,amount,kind\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
}


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_a_table_saved_another_way_reads_the_same(save, way):
    content = read(save(SAVED_AGAIN[way]), "label")
    assert (content.rows, content.broken) == (ROWS, {})


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_records_mean_what_the_table_means(save, way):
    values = [msgspec.json.decode(record.value) for record in records(save(SAVED_AGAIN[way]))]
    assert values == ROWS


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        (CLEAN.replace("tea\n", "tea\nsize,mass,label\n"), 4, "repeats the header"),
        (CLEAN.replace("tea\n", "tea\n1,2\n"), 4, "expected 3 cells but found 2"),
        (CLEAN.replace("tea\n", "tea\n1,2,3,4\n"), 4, "expected 3 cells but found 4"),
        (CLEAN.replace("tea\n", 'tea\n1,2,"open\n'), 4, "never closed"),
        (CLEAN.replace("2.25", '1,2,"open\n"2.25"'), 3, "never closed"),
    ],
)
def test_a_bad_row_is_reported_and_the_rest_is_read(save, text, line, reason):
    content = read(save(text))
    assert content.rows == ROWS
    assert list(content.broken) == [line]
    assert reason in content.broken[line]


def test_a_short_row_does_not_make_up_for_a_long_one(save):
    assert list(read(save(CLEAN + "1,2\n1,2,3,4\n")).broken) == [5, 6]


@pytest.mark.parametrize("seed", range(20))
def test_cells_and_lines_are_those_written_wherever_blocks_end(save, small_blocks, seed):
    rng = random.Random(seed)
    words = ["a", "b,c", 'say "x"', "é;ü", "tab\there"] + ["two\nlines", "x\n\ny"] * (seed % 2)
    out = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=rng.choice(",;\t"), quoting=quoting)
    writer.writerows([["x", "word", "y"]] + [[1.5, "a", 2]] * 5)
    rows, lines, broken = [{"x": 1.5, "word": "a", "y": 2}] * 5, [2, 3, 4, 5, 6], []
    for _ in range(150):
        line = out.getvalue().count("\n") + 1
        row = {"x": rng.gauss(0, 1e3), "word": rng.choice(words), "y": rng.randrange(9)}
        cells = rng.choices([[*row.values()], [], [1, 2], [1, 2, 3, 4]], [40, 1, 1, 1])[0]
        writer.writerow(cells)
        if len(cells) == 3:
            rows.append(row)
            lines.append(line)
        elif cells:
            broken.append(line)
    content = read(save(out.getvalue()))
    assert (content.rows, content.lines, list(content.broken)) == (rows, lines, broken)


def test_an_inch_mark_is_no_quote(save):
    content = read(save('x,part\n1,5" nail\n2,6" nail\n'))
    assert [row["part"] for row in content.rows] == ['5" nail', '6" nail']


def test_odd_cells_do_not_retype_a_column_of_numbers(save):
    cells = ["error", "n/a", "?", "", "NaN", *map(str, range(30))]
    content = read(save("x,label\n" + "".join(f"{cell},a\n" for cell in cells)))
    assert [row.get("x") for row in content.rows] == ["error", None, None, None, None, *range(30)]
    assert content.categorical == []


@pytest.mark.parametrize(
    ("cells", "is_text"),
    [
        (["2", "3", "4", "5more"] * 10, True),
        ([f"PC {i}" if i % 4 == 0 else str(i) for i in range(40)], True),
        ([f"<{i}" if i % 4 == 0 else str(i + 0.5) for i in range(40)], False),
        (["unknown" if i % 2 else str(i / 7) for i in range(40)], False),
    ],
)
def test_codes_that_are_sometimes_numbers_are_text(save, cells, is_text):
    content = read(save("x,label\n" + "".join(f"{cell},a\n" for cell in cells)))
    assert content.categorical == (["x"] if is_text else [])


@pytest.mark.parametrize("spelling", ["{} kg", "${}", "{}%", "{} €"])
def test_a_unit_beside_every_number_is_dropped_and_noted(save, spelling):
    content = read(save("x,y\n" + "".join(f"{spelling.format(i / 4)},a\n" for i in range(20))))
    assert [row["x"] for row in content.rows] == [i / 4 for i in range(20)]
    assert "without the unit" in content.notes[0]


def test_grades_and_unlike_units_stay_text(save):
    rows = "".join(f"{i} {'kg' if i % 2 else 'g'},{i % 3} stars\n" for i in range(30))
    assert read(save("mass,grade\n" + rows)).rows[1] == {"mass": "1 kg", "grade": "1 stars"}


def test_an_ambiguous_mark_is_refused_until_it_is_given(save):
    path = save("x;label\n950;a\n1,250;b\n")
    with pytest.raises(FileError, match=r"line 3: '1,250' in column 'x'.*--decimal"):
        read(path)
    assert read(path, decimal=",").rows[1]["x"] == 1.25
    assert read(path, decimal=".").rows[1]["x"] == 1250


def test_another_column_settles_an_ambiguous_mark(save):
    assert read(save("x;y\n950;0,5\n1.250;2\n")).rows[1]["x"] == 1250
    assert read(save("x;y\n950;0.5\n1.250;2\n")).rows[1]["x"] == 1.25


def test_a_decimal_mark_that_first_shows_far_down_is_still_settled(save, small_blocks):
    whole = "x;y\n" + "1;2\n" * 300
    assert read(save(whole + "0,5;1,250\n")).rows[-1] == {"x": 0.5, "y": 1.25}
    with pytest.raises(FileError, match="line 302"):
        read(save(whole + "1;1,250\n"))


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_both_ways_of_cutting_a_block_agree(separator):
    rng = random.Random(0)
    pieces = ["a", "", " ", '"', '""', '"a"', '"a,b"', '"a""b"', "\n", "\0", "#", "é", ","]
    pieces += ["a"] * 6 + ['"a\nb"', '"a\r\n"', '"\r"', "\r", "\r\n"]

    def content(cells):
        rows = [[(cell or "").strip(" ") for cell in row] for row in cells.frame.rows()]
        return rows, cells.lines.tolist(), cells.broken

    compared = 0
    for _ in range(3000):
        cells = ["".join(rng.choices(pieces, k=rng.choice([1, 1, 2]))) for _ in range(4)]
        text = "{},{}{end}{},{}{end}".format(*cells, end=rng.choice(["\n", "\r\n", "\r\r\n"]))
        data = text.replace(",", separator).encode()
        if (quick := _split_quickly(data, 5, separator, [pl.String] * 2)) is not None:
            compared += 1
            careful = gather(split_rows(Lines(data, 5, last=True), separator, 2), 2)
            assert content(quick) == content(careful), data
    assert compared > 400


def test_a_title_and_a_bad_row_do_not_turn_decimal_commas_into_separators(save):
    content = read(save("Fruit, weighed\nmass;kind\n0,15;apple\n0,18\n1,2;melon\n"), "kind")
    assert ([row["mass"] for row in content.rows], list(content.broken)) == ([0.15, 1.2], [4])


def test_semicolons_inside_cells_are_not_separators(save):
    assert read(save("x,tags,y\n1,2;3,4\n5,6;7,8\n")).rows[0] == {"x": 1, "tags": "2;3", "y": 4}


def test_long_ids_are_not_rounded(save):
    path = save("ID,x\n9007199254740993,1\n007,2\n")
    with open_source(path, expected=Expected(exact=["id"])) as source:
        assert next(source.blocks()).columns["ID"].values == ["9007199254740993", "007"]
    assert [record.value for record in records(path)] == [
        b'{"ID":9007199254740993,"x":1}',
        b'{"ID":"007","x":2}',
    ]


def test_infinity_is_refused_from_a_table_and_from_its_records(save):
    path = save("x,y\n1,a\ninf,b\n1e999,b\n")
    with open_source(path) as source:
        assert set(Table.from_columns(next(source.blocks()).columns, 3)[1]) == {1, 2}
    assert set(Table.from_rows([msgspec.json.decode(r.value) for r in records(path)])[1]) == {1, 2}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (",x,label\n0,1.5,a\n1,2.5,b\n", {"column 1": 0, "x": 1.5, "label": "a"}),
        ("0,1,2\n1.5,2.5,a\n1.5,3,b\n", {"0": 1.5, "1": 2.5, "2": "a"}),
        ("2019,2020,kind\n1.5,2.5,a\n1,2,b\n", {"2019": 1.5, "2020": 2.5, "kind": "a"}),
        ("colour,kind\nred,a\nblue,b\n", {"colour": "red", "kind": "a"}),
        ("Sales,\nx,kind\n1,a\n2,b\n", {"x": 1, "kind": "a"}),
        (",kind\nr1,a\nr2,b\n3,c\n", {"column 1": "r1", "kind": "a"}),
        (",x,kind\n\nr1,NA,a\nr2,1,b\nr3,2,b\n", {"column 1": "r1", "kind": "a"}),
        (",column 1\n1,2\n3,4\n", {"column 1_": 1, "column 1": 2}),
        ("#,x,kind\n1,2.5,a\n2,3,b\n", {"#": 1, "x": 2.5, "kind": "a"}),
        ("x\n1.5\n2.5\n", {"x": 1.5}),
        ("0,1\n0,1\n2,3\n", {"0": 0, "1": 1}),
        ("x^2,y\n4,a\n", {"x^2": 4, "y": "a"}),
        ("^a.*$,*\n4,a\n", {"^a.*$": 4, "*": "a"}),
    ],
)
def test_unusual_headers(save, text, first):
    assert read(save(text)).rows[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,label\n", "no rows below the header"),
        ("1.5,2,a\n2.5,3,b\n3.5,4,a\n", "line 1 looks like data.*--no-header"),
        ("x,x,label\n1,2,a\n", "'x' more than once"),
        ("x,label\n1,5,a\n2,5,b\n1,25,a\n", "names 2 columns"),
        (CLEAN.encode("latin-1"), "line 2 is not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), "UTF-16 text.*--encoding"),
        ("x,label\n1,a\n".encode("utf-16-le"), "UTF-16 text.*--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut off"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_name_and_the_cause(save, content, message):
    with pytest.raises(FileError, match=f"events: .*{message}"):
        read(save(content))


def test_a_foreign_byte_far_down_names_its_line(save, small_blocks):
    with pytest.raises(FileError, match="line 302 is not UTF-8"):
        read(save(b"x,y\n" + b"1,a\n" * 300 + b"2,\xe9\n"))


def test_an_endless_line_is_refused(save, small_blocks, monkeypatch):
    monkeypatch.setattr("streamgda.files.lines.LONGEST_LINE", 1 << 20)
    with pytest.raises(FileError, match="line 2 is longer than the limit of 1 MiB"):
        read(save("x,y\n" + "1" * (2 << 20)))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(FileError, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(FileError, match="directory"):
        read(tmp_path)


@pytest.mark.slow
def test_progress_rises_to_one(save, small_blocks):
    with open_source(save("x,y\n" + "1.5,a\n" * 5000)) as source:
        shares = [source.progress() for _ in source.blocks()]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


@pytest.mark.parametrize("form", ["$({},697.00)", "EUR -{}697", "-{}697kg"])
def test_more_ways_to_write_a_unit(tmp_path, form):
    path = tmp_path / "t.csv"
    path.write_text("x;label\n" + "".join(f"{form.format(n)};a\n" for n in range(1, 30)))
    assert [row["x"] for row in read(path).rows] == [-1000 * n - 697 for n in range(1, 30)]


def test_stray_quotes_do_not_swallow_the_rows_between_them(save):
    content = read(save('size,n\n"big,0\nsmall,1\n12",2,3\nhuge,3\n'))
    assert ([row["n"] for row in content.rows], list(content.broken)) == ([1, 3], [2, 4])


def test_export_details_as_wide_as_the_table(tmp_path):
    (path := tmp_path / "t.csv").write_text("Made by,export\nDay,Monday\n\nx,label\n1,a\n2,b\n")
    assert read(path, "label").rows == [{"x": 1, "label": "a"}, {"x": 2, "label": "b"}]


def random_table(rng):
    pieces = ["a", "bc", "é", "是", ",", ";", "\t", "|", " ", '"', "'", "\n", "\r\n", "#", "\\"]

    def text():
        return "x" + "".join(rng.choices(pieces, k=rng.randrange(6))) + rng.choice('y",;')

    makers = [text, text, lambda: rng.gauss(0, 1e3), lambda: rng.randrange(-9, 9)]
    columns = [(f"{text()}{n}", rng.choice(makers)) for n in range(rng.randrange(1, 6))]
    columns.insert(rng.randrange(len(columns) + 1), ("label", text))
    return [{name: make() for name, make in columns} for _ in range(rng.choice([1, 3, 40]))]


@pytest.mark.parametrize("seed", range(150))
def test_what_csv_and_pandas_write_reads_back_exactly(save, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("streamgda.files.lines.BLOCK_SIZE", rng.choice([300, 1 << 20]))
    rows, out = random_table(rng), io.StringIO()
    separator = rng.choice(",;\t|")
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    if seed % 2:
        pd.DataFrame(rows).to_csv(out, sep=separator, quoting=quoting, index=False)
    else:
        writer = csv.writer(out, delimiter=separator, quoting=quoting)
        writer.writerows([rows[0], *map(dict.values, rows)])
    content = read(save(out.getvalue()), "label")
    assert (content.rows, content.broken, content.notes) == (rows, {}, [])


def test_a_quoted_cell_whose_lines_look_like_rows_is_one_cell(save):
    text = 'n,note,size,label\n1,ok,1.5,a\n2,"rope, tape, glue\nnails, too",2.5,b\n3,ok,3,a\n'
    assert [row["label"] for row in read(save(text), "label").rows] == ["a", "b", "a"]


@pytest.mark.parametrize("target", ["kind", None])
def test_a_full_row_does_not_replace_a_header_with_unnamed_columns(save, target):
    text = "kind,text,,\nlow,hi,,\nhigh,buy,now,cheap\nlow,bye,,\nhigh,win,,\n"
    assert [row["kind"] for row in read(save(text), target).rows] == ["low", "high"] * 2


@pytest.mark.parametrize("form", ["{} any st.", "{} kg", "({})", "1,{}00", "{}%"])
def test_labels_stay_as_written(save, form):
    labels = [form.format(n % 20) for n in range(30)]
    text = "x,label\n" + "".join(f'{n},"{label}"\n' for n, label in enumerate(labels))
    assert [row["label"] for row in read(save(text), "label").rows] == labels


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN + "Total,1320.5,\n", "Line 5 looks like totals"),
        (CLEAN.replace("\n", "\ncm,kg,\n", 1), "Line 2 may hold units"),
    ],
)
def test_an_odd_but_valid_row_is_kept_and_noted(save, text, note):
    content = read(save(text), "label")
    assert (len(content.rows), content.broken) == (4, {})
    assert any(note in found for found in content.notes)


@pytest.mark.parametrize("title", ["# made on Monday, by size, mass", "label", "Drinks, label"])
def test_the_header_is_the_line_that_holds_the_target(save, title):
    assert read(save(f"{title}\n{CLEAN}"), "label").rows == ROWS


def test_numpys_mark_is_no_part_of_the_target(save):
    assert read(save("# label,x\na,1\n"), "label").rows == [{"label": "a", "x": 1}]


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("first", ["1.5", "red"])
def test_a_table_without_a_header_needs_the_option_that_its_refusal_names(save, separator, first):
    path = save(f"{first},2,lone\n2.5,3,a\n3.5,4,b\n".replace(",", separator))
    with pytest.raises((FileError, SettingsError), match="--no-header"):
        replay(path, target="column 3")
    assert [row["column 3"] for row in read(path, header=False).rows] == ["lone", "a", "b"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "gb18030"])
def test_another_encoding_needs_the_option_that_its_refusal_names(save, small_blocks, encoding):
    path = save((CLEAN + CLEAN.partition("\n")[2] * 20).encode(encoding))
    with pytest.raises(FileError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding).rows == ROWS * 21


def test_a_wrong_encoding_is_named(save):
    with pytest.raises(FileError, match="not ascii text"):
        read(save(CLEAN), encoding="ascii")
    with pytest.raises(SettingsError, match="no text encoding named 'zip'"):
        read(save(CLEAN), encoding="zip")


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_numbers_parsed_while_cutting_are_those_parsed_from_text(save, monkeypatch, seed):
    rng = random.Random(seed)
    rare = ["", " ", "NA", " 2", "2 ", '"3"', "1e3", "+4", "007", "x", "0,5", "(1)", "9" * 20]
    usual = rng.choice([["1", "-20"], ["0.5", "1.250", "7"], ["0,5", "1.250"]])
    cells = [rng.choice(rare if n > 150 and rng.random() < 0.01 else usual) for n in range(900)]
    rows = [";".join(cells[i : i + 3]) for i in range(0, 900, 3)]
    rows[rng.randrange(100, 300)], rows[rng.randrange(100, 300)] = ";;", "1;b;c"
    path = save("\n".join(["1;b;c", *rows]))
    monkeypatch.setattr("streamgda.files.lines.BLOCK_SIZE", 200)
    quick = read(path)
    monkeypatch.setattr("streamgda.files.tables.reader.TableReader._is_plain", lambda *_: False)
    assert quick == read(path)


@pytest.mark.parametrize(
    ("separator", "code"),
    [(",", "192.168.100.1{:02}"), (";", "10.200.100.1{:02}"), (",", "7.100.2{:02}")],
)
def test_points_in_a_code_are_no_thousands_marks(save, separator, code):
    rows = [{"host": code.format(n), "x": 1.125 + n} for n in range(20)]
    content = read(save(pd.DataFrame(rows).to_csv(index=False, sep=separator)))
    assert (content.rows, content.notes) == (rows, [])


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
@pytest.mark.parametrize(("gap", "missing"), [("-", None), (".", ["."]), ("None", ["None"])])
def test_a_word_for_a_gap_does_not_make_counts_codes(save, gap, missing):
    rows = "".join(f"{n % 5 if n % 4 else gap},{'ab'[n % 2]}\n" for n in range(40))
    replay(save("x,label\n" + rows), model := LDA(missing=missing))
    assert (list(model.features), model.categorical) == (["x"], None)


def test_a_code_for_a_gap_may_be_given_as_the_file_spells_it(save):
    path = save("x;y;label\n0,5;1;a\n-99,9;2;a\n1,5;3;a\n")
    for code in ("-99,9", -99.9):
        replay(path, model := LDA(missing=[code]))
        assert model.means["a"].tolist() == [1, 2]


def test_a_target_that_is_one_of_its_own_values_gets_a_note(save):
    assert "--no-header" in read(save("2.5,yes\n1.5,no\n3.5,yes\n"), "yes").notes[0]


def test_quotes_as_r_escapes_them_and_as_tsv_leaves_them(save):
    assert read(save('"x" "y"\n"a \\"b\\" c" 1\n"d" 2\n')).rows[0] == {"x": 'a "b" c', "y": 1}
    assert read(save('x\ty\n1\t"so it goes\n2\tfine\n')).rows[0] == {"x": 1, "y": '"so it goes'}


@pytest.mark.parametrize("index", [range(1, 31), range(90, 0, -3), [f"car {n}" for n in range(30)]])
def test_row_names_under_an_empty_name_are_no_feature_unless_asked_for(save, index):
    frame = pd.DataFrame({"x": [n % 7 for n in range(30)], "label": ["a"] * 15 + ["b"] * 15}, index)
    clean, path = replay(save(frame.to_csv(index=False))), save(frame.to_csv())
    indented = save("".join(f",{line}\n" for line in frame.to_csv().splitlines()), "indented")
    for outcome in (replay(path), replay(path, ignore="column 1"), replay(indented)):
        assert outcome.score.log_loss == clean.score.log_loss
    assert "names the rows" in replay(path).notes[0]
    assert replay(path, only=["column 1", "x"]).summary.columns()[0].kind in ("number", "category")


def test_a_header_that_holds_the_target_is_no_other_format(save):
    assert read(save("<5 years=,label\n1,a\n"), "label").rows == [{"<5 years=": 1, "label": "a"}]
    assert read(save('x\tlabel\n{"y": 1}\ta\n'), "label").rows == [{"x": '{"y": 1}', "label": "a"}]


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
def test_a_short_later_file_is_read_as_the_models_was(save):
    rows = [f"{n % 2 + 1} stars;{n},5;{'ab'[n % 2]}\n" for n in range(40)]
    whole, parts = LDA(), LDA()
    later = ["1 stars;unknown;a\n", "2 stars;lost;b\n", "3 stars;7,5;b\n"]
    replay(save("".join(["grade;x;label\n", *rows, *later])), whole)
    for part in (rows, later):
        replay(save("".join(["grade;x;label\n", *part])), parts)
    assert (parts.features, parts.categories) == (whole.features, whole.categories)
    assert parts.means["b"] == pytest.approx(whole.means["b"])


def test_a_word_in_a_message_is_no_header(save):
    with pytest.raises(SettingsError, match="--no-header"):
        replay(
            save("ham\tthe label is off\nspam\twin a prize\nham\tsee you at noon then\nham\tok\n")
        )
