"""Every form of file gives the clean file's rows, or one line that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from withstand.data.tables import table as table_module
from withstand.data.tables.formats import open_table
from withstand.data.tables.labelled import Labelled
from withstand.data.tables.reading import Reading
from withstand.errors import InputError

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "site": RANDOM.choice(["Köln", "north side", "B"], 40).astype(object),
        "temp C": RANDOM.uniform(-20, 40, 40).round(2),
        "pressure": RANDOM.uniform(500, 4000, 40).round(1),
        "label": RANDOM.choice(["ok", "bad"], 40).astype(object),
    }
)
CLEAN.loc[0, "temp C"] = CLEAN.loc[5, "site"] = np.nan
TEXT = CLEAN.to_csv(index=False)
LINES = TEXT.splitlines(keepends=True)


def csv(frame=CLEAN, **settings):
    return frame.to_csv(index=False, **settings)


def grouped(thousands, mark):
    marks = str.maketrans({",": thousands, ".": mark})
    return csv(sep=";", float_format=lambda value: f"{value:,.2f}".translate(marks))


def read(tmp_path, content, name="parts.csv", target="label", **reading):
    path = tmp_path / name
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Labelled.read(open_table(path, Reading(**reading)), target)


def assert_clean(labelled):
    for name in CLEAN.columns[:-1]:
        values = labelled.X[labelled.table.find(name)]
        assert (
            values.fillna(-1 if name != "site" else "-").tolist()
            == CLEAN[name].fillna(-1 if name != "site" else "-").tolist()
        )
    assert labelled.X.shape == (40, 3)
    assert labelled.y.tolist() == CLEAN["label"].tolist()


FORMS = {
    "plain": TEXT,
    "semicolons": csv(sep=";"),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "decimal commas": csv(sep=";", decimal=","),
    "decimal commas in quotes": csv(decimal=","),
    "decimal commas with tabs": csv(sep="\t", decimal=","),
    "thousands commas": grouped(",", "."),
    "thousands points": grouped(".", ","),
    "thousands spaces": grouped("\u00a0", ","),
    "typographic minus": TEXT.replace("-", "−"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + TEXT).encode("utf-16-be"),
    "UTF-16 with no mark": TEXT.encode("utf-16-le"),
    "UTF-32": TEXT.encode("utf-32"),
    "percentages": csv(float_format="%.2f%%"),
    "percentages with decimal commas": csv(
        sep=";", float_format=lambda value: f"{value} %".replace(".", ",")
    ),
    "separate accents": TEXT.replace("ö", "o\u0308"),
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "title rows": "Parts, spring 2024\n\n" + TEXT,
    "padded title rows": "Parts,,,\nRows,40,,\n,,,\n" + TEXT,
    "separator line": "sep=;\n" + csv(sep=";"),
    "empty rows": "".join([*LINES[:3], "\n", "  \n", ",,,\n", *LINES[3:], "\n\n"]),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "question marks": csv(na_rep="?"),
    "NA": csv(na_rep="NA"),
    "spaces after separators": TEXT.replace(",", ", "),
    "all in quotes": csv(quoting=1),
    "spaces and case in names": csv(CLEAN.rename(columns=lambda name: f" {name.upper()} ")),
    "another order": csv(CLEAN.iloc[:, ::-1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_text_gives_the_clean_rows(tmp_path, form):
    assert_clean(read(tmp_path, FORMS[form]))


@pytest.mark.parametrize(("name", "separator"), [("parts.csv.gz", ","), ("PARTS.TSV.GZ", "\t")])
def test_gzip(tmp_path, name, separator):
    assert_clean(read(tmp_path, gzip.compress(csv(sep=separator).encode()), name))


def test_parquet_without_its_index(tmp_path):
    CLEAN.set_axis(np.arange(40) ** 2).to_parquet(tmp_path / "parts.parquet")
    assert_clean(read(tmp_path, None, "parts.parquet"))


def test_xlsx_below_a_title_on_a_later_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "parts.xlsx") as book:
        pd.DataFrame({"About": ["this file"]}).to_excel(book, sheet_name="Notes", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Parts"
    assert_clean(read(tmp_path, None, "parts.xlsx", sheet="Data"))
    with pytest.raises(InputError, match="--sheet picks one of 'Notes', 'Data'"):
        read(tmp_path, None, "parts.xlsx")


def test_an_encoding_that_is_not_unicode_must_be_named(tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, TEXT.encode("cp1252"))
    assert_clean(read(tmp_path, None, encoding="cp1252"))


def test_no_header_needs_its_option_and_loses_no_row(tmp_path):
    with pytest.raises(InputError, match=r"line 1 holds data.*--no-header"):
        read(tmp_path, csv(header=False), target="ok")
    labelled = read(tmp_path, None, target="column4", header=False)
    assert labelled.X["column3"].tolist() == CLEAN["pressure"].tolist()


def test_numbers_may_be_names(tmp_path):
    assert list(read(tmp_path, csv(CLEAN.set_axis(range(4), axis=1)), target="3").X) == ["0", "1", "2"]
    spectra = CLEAN.iloc[:, 1:].set_axis([400, 402, "label"], axis=1)
    assert list(read(tmp_path, csv(spectra)).X) == ["400", "402"]


def test_an_unnamed_index_is_a_column_that_looks_like_an_identifier(tmp_path):
    assert read(tmp_path, CLEAN.to_csv()).identifiers() == ["column1"]


@pytest.mark.parametrize("name", ["exact.csv", "exact.parquet"])
def test_every_bit_of_a_number_arrives(tmp_path, name):
    frame = pd.DataFrame({"value": RANDOM.normal(size=200) * 10.0 ** RANDOM.integers(-30, 30, 200)})
    frame["label"] = np.arange(200) % 2
    (frame.to_parquet if "parquet" in name else frame.to_csv)(tmp_path / name, index=False)
    assert np.array_equal(read(tmp_path, None, name).X["value"], frame["value"])


def test_blocks_join_up_and_a_column_that_starts_empty_keeps_its_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 12)
    assert_clean(read(tmp_path, TEXT))
    late = CLEAN.assign(site=[None] * 37 + ["A", "B", "A"])
    assert read(tmp_path, csv(late)).X["site"].dropna().tolist() == ["A", "B", "A"]


def with_cell(column, value, row=7):
    frame = CLEAN.astype(object)
    frame.loc[row, column] = value
    return csv(frame)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_cell("pressure", "broken"), r"line 9, column 'pressure': 'broken' is not a number.*--text"),
        (with_cell("pressure", "1_000"), "'1_000' is not a number"),
        (with_cell("pressure", "12,5"), "another decimal mark"),
        (with_cell("pressure", "-inf"), "line 9, column 'pressure': '-inf' is infinite"),
        (with_cell("pressure", "1e999"), "is infinite"),
        (with_cell("label", "?"), "line 9, column 'label': the label is missing"),
        (with_cell("label", "OK"), "two ways, 'ok' and 'OK'"),
        (csv(CLEAN.assign(pressure="$5")), r"'\$5' is not a number"),
        (csv(CLEAN.assign(label="ok")), "only one class"),
        (csv(CLEAN.assign(label=np.arange(40) / 7)), "too many for classes"),
        (csv(CLEAN.assign(label=[0, 1] * 19 + [1, "x"])), "one row has 'x'"),
        (csv(CLEAN.rename(columns={"label": "lable"})), "no column 'label'; did you mean 'lable'"),
        (csv(CLEAN.rename(columns={"site": "pressure"})), "names repeat: 'pressure'"),
        (TEXT + "B,3.5", "line 42 should have 4 cells"),
        (TEXT.replace("north side", "north, side", 1), "should have 4 cells"),
        (TEXT + "Total,1,2,ok\n", "line 42 is a row of totals"),
        ('count,label\n"1,234",a\n7,b\n', "--decimal"),
        ("count;label\n1.234;a\n7;b\n", "--decimal"),
        (LINES[0], "no rows"),
        ("", "is empty"),
        ("label\na\nb\n", "no column to learn from"),
        (",".join(f"c{index}" for index in range(10_002)) + "\n", "the limit is 10,000"),
    ],
    ids=lambda value: value[:40] if "\n" not in value else "",
)
def test_a_refusal_names_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, content)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read(tmp_path, TEXT, name)


def test_options_settle_what_is_ambiguous(tmp_path):
    content = "count;doors;label\n1.234;2;a\n7;4;b\n8;5more;b\n"
    for mark, first in ((".", 1.234), (",", 1234)):
        labelled = read(tmp_path, content, decimal=mark, text=["DOORS"])
        assert labelled.X["count"].tolist() == [first, 7, 8]
        assert labelled.X["doors"].tolist() == ["2", "4", "5more"]


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("1.0 -1 1", [1, -1, 1]),
        ("TRUE false True", [True, False, True]),
        ("None 1.5 a", ["None", "1.5", "a"]),
    ],
)
def test_labels_keep_their_kind(tmp_path, written, labels):
    rows = "".join(f"{index},{label}\n" for index, label in enumerate(written.split()))
    found = read(tmp_path, "x,label\n" + rows).y.tolist()
    assert [(label, type(label)) for label in found] == [(label, type(label)) for label in labels]
