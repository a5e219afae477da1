import bz2
import datetime
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pytest

from polyverify import InputError
from polyverify.data import delimited, formats
from polyverify.readers.tables import read_table

NAMES = ("Länge (µm)", "Temp °C")
VALUES = [[1.234, 5572.5], [2, -0.001], [0.5, 7]]
TEXT = "Länge (µm);Temp °C\n1,234;5\u00a0572,5\n2;-0,001\n0,5;7\n"


def holds_the_table(path, wanted=None):
    table = read_table(path, wanted)
    return (table.names, table.values.tolist()) == (NAMES, VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(TEXT.encode(encoding))
    assert holds_the_table(tmp_path / "a.csv")


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_text_is_read_within_the_limit(tmp_path, monkeypatch, module):
    (path := tmp_path / "a.csv.z").write_bytes(module.compress(TEXT.encode() + b"\n" * 2000))
    assert holds_the_table(path)
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_table(tmp_path / "cut")
    monkeypatch.setattr(formats, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(InputError, match=r"unpacked.*limit"):
        read_table(path)


def test_bzip2_is_read_at_any_level(tmp_path):
    (path := tmp_path / "a.csv.bz2").write_bytes(bz2.compress(TEXT.encode(), compresslevel=1))
    assert holds_the_table(path)


def test_an_archive_of_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", TEXT)
    assert holds_the_table(tmp_path / "a.zip")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_sheet_with_the_table_is_found(tmp_path):
    rows = [[], ["Run 3"], [], ["when", *NAMES], *([datetime.date(2024, 1, 2), *row] for row in VALUES)]
    path = workbook(tmp_path / "a.xlsx", notes=[["Made by the lab"], ["version", 2]], data=rows)
    assert holds_the_table(path, NAMES)
    with pytest.raises(InputError, match=r"row 5, column 1 \(when\)"):
        read_table(path)


def test_one_of_several_tables_must_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", first=[["a", "b"], *VALUES], second=[NAMES, *VALUES])
    with pytest.raises(InputError, match=r"a\.xlsx#first"):
        read_table(path)
    assert holds_the_table(f"{path}#Second") and holds_the_table(path, NAMES)
    with pytest.raises(InputError, match="no sheet 'third'"):
        read_table(f"{path}#third")


@pytest.mark.parametrize(
    ("row", "cause"), [(["=1+1", 2], "row 5, column 1 .* empty"), (["#DIV/0!", "#N/A"], "row 5, .*DIV")]
)
def test_formulas_without_values_and_errors_are_refused(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read_table(workbook(tmp_path / "a.xlsx", data=[NAMES, *VALUES, row]))


def test_a_number_cell_has_no_thousands_mark(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1.234, "0,5"], [2.345, "1,5"]])
    assert read_table(path).values.tolist() == [[1.234, 0.5], [2.345, 1.5]]


def test_parquet(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    columns = dict(zip(NAMES, zip(*VALUES, strict=True), strict=True))
    parquet.write_table(arrow.table(columns | {"__index_level_0__": [4, 9, 2]}), tmp_path / "a.parquet")
    assert holds_the_table(tmp_path / "a.parquet")
    parquet.write_table(arrow.table({"id": ["a", "b"], "x": [1, None]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"row 2, column 2 \(x\)"):
        read_table(tmp_path / "a.parquet", ["x"])


def test_full_width_digits_and_a_trailing_minus_are_numbers(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n３５．５,9.5-\n2,3\n7,1.25\n", encoding="utf-8")
    assert read_table(path).values.tolist() == [[35.5, -9.5], [2, 3], [7, 1.25]]


def test_a_number_in_brackets_is_ambiguous(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n1,2.5\n2,(9.5)\n7,1.25\n")
    with pytest.raises(InputError, match=r"row 3, column 2 .* may be negative"):
        read_table(path)


@pytest.mark.parametrize(
    ("separator", "title", "ending", "is_plain"),
    [
        (",", "", "", True),
        ("\t", "Run 7\n\n", "\n\n", True),
        (" ", "", "", True),
        (";", "", "", False),
        (",", "", "{0!r},{1!r}\n", False),
        (",", "", "\nsource: the lab\n", False),
    ],
)
def test_a_long_file_gives_the_same_by_either_way(tmp_path, monkeypatch, separator, title, ending, is_plain):
    values = np.random.default_rng(0).uniform(1, 2, (11_000, 2))
    lines = [f"a{separator}b", *(separator.join(map(repr, row)) for row in values.tolist())]
    path = tmp_path / "t.csv"
    path.write_text(title + "\n".join(lines) + "\n" + ending.format(*values.sum(axis=0).tolist()))
    sizes = []
    read_cells = delimited._read_cells
    monkeypatch.setattr(delimited, "_LONG_BYTES", 0)
    monkeypatch.setattr(delimited, "_read_cells", lambda *a: sizes.append(len(a[1])) or read_cells(*a))
    table = read_table(path)
    assert table.names == ("a", "b") and np.array_equal(table.values, values)
    assert (path.stat().st_size not in sizes) == is_plain


@pytest.mark.parametrize("cell", ["nan", "", "1e999", "1_0"])
def test_a_bad_cell_deep_in_a_long_file_is_named(tmp_path, monkeypatch, cell):
    lines = ["a,b", *(f"{row}.5,{row % 7}.25" for row in range(11_000))]
    lines[9000] = f"1.5,{cell}"
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    monkeypatch.setattr(delimited, "_LONG_BYTES", 0)
    with pytest.raises(InputError, match="row 9001, column 2"):
        read_table(path)
