import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from polyverify import InputError
from polyverify.data import sheet
from polyverify.readers.tables import read_table

VALUES = [[0.5, -1234.25], [2, 0.001]]


@pytest.fixture
def read(tmp_path):
    def run(text, wanted=None):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "data.csv", wanted)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0.5,-1234.25\n2,1e-3",
        "\ufeffX , Y\r\n\r\n0.5, −1234.25\r\n,\r\n2,.001\r\n",
        "x,y\r0.5,-1234.25\r2,0.001\r",
        "x;y\n0,5;-1.234,25\n2;0,001\n",
        "sep=;\nx;y;;\n0,5;-1 234,25;;\n2;1,0E-3;;\n",
        "x\ty\n0,5\t-1234,25\n2\t0,001\n",
        'x,y\n"0,5","-1234,25"\n2,"0,001"\n',
        'x,y\n0.5,"-1,234.25"\n2,0.001\n',
        "Run 3 of 4\nx,y\n0.5,-1234.25\n2,0.001\n",
        "Results, final\n\nx,y\n0.5,-1234.25\n2,0.001\n",
        "Results;\n;\nx;y\n0.5;-1234.25\n2;0.001\n",
        "Run;3\nx,y\n0.5,-1234.25\n2,0.001\n",
        "# made by a script\n# x y\n0.5   -1234.25\n  2  0.001\n",
        ",x,y\n0,0.5,-1234.25\n1,2,0.001\n",
        ",x,y\n,0.5,-1234.25\n,2,0.001\n",
        ",Unnamed: 0.1,Unnamed: 0,x,y\n0,4,7,0.5,-1234.25\n1,2,9,2,0.001\n",
        "x,y\n50%,-1234.25\n200 %,0.001\n",
        'x,y\n$0.50,"-1,234.25"\n$2,0.001\n',
        "x,y\nkg/m³,°C\n0.5,-1234.25\n2,0.001\n",
        "x,y\n\nm,rad\n0.5,-1234.25\n2,0.001\n",
        "x;y\n[furlong];-\n0,5;-1234,25\n2;0,001\n",
        "x,y\n0.5,-1234.25,checked\n2,0.001\n",
        "x,y\n0.5,-1234.25\n2,0.001\n\nSource: the lab\n",
        "```csv\nx,y\n0.5,-1234.25\n2,0.001\n```\n",
        "| x | y |\n|---|--:|\n| 0.5 | -1234.25 |\n| 2 | 0.001 |\n",
    ],
)
def test_every_usual_form_gives_the_same_table(read, text):
    table = read(text)
    assert table.values.tolist() == VALUES
    assert (table.column("x"), table.column("Y")) == (0, 1)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.5,-1234.25\n2,0.001", VALUES),
        ("0,5;-1234,25\n2;0,001", VALUES),
        ("A title\n0.5, -1234.25\n2, 0.001", VALUES),
        ("1,5\n2,5\n", [[1, 5], [2, 5]]),
        ("1 100\n2 200\n", [[1, 100], [2, 200]]),
        ("a,b\n1,100\n2,200\n", [[1, 100], [2, 200]]),
        ("flow rate\n1,5\n2\n", [[1.5], [2]]),
        ("flow rate\n1.5\n2\n", [[1.5], [2]]),
        (",0,1\n0,1.5,2\n", [[1.5, 2]]),
        ("7", [[7]]),
        ("0,1\n0.54123,0.2\n0.1,0.3\n", [[0.54123, 0.2], [0.1, 0.3]]),
        ("0,1\n1,0.5\n2,0.25\n", [[0, 1], [1, 0.5], [2, 0.25]]),
        ("a,b\n1,True\n2,FALSE\n", [[1, 1], [2, 0]]),
        ("a,b\n1,1.1%\n", [[1, 0.011]]),
        ("Run 3 of 4\n\nflow rate\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("1,5 2,5\n", [[1.5, 2.5]]),
        ("#,x\n1,2\n", [[1, 2]]),
        ("Year,2024\nOperator,Lab B\n\na,b,c\n1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_tables_without_a_header_or_with_one_column(read, text, values):
    assert read(text).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n\n1,2\n3,\n", r"row 4, column 2 \(y\) .* is empty"),
        ("x,y\n1,2\n3\n", "row 3, column 2"),
        ("x,y\n1,2\n3\n4\n5,6\n7\n", "row 3, column 2"),
        ("x,y\n1,nan\n", "row 2, column 2"),
        ("x,y\n1,1e999\n", "too large"),
        ("x,y\n1,1_0\n", "no number"),
        ("x,y\nlost,lost\n1,2\n", "row 2, column 1"),
        ("NA,NA\n1,2\n", "row 1, column 1"),
        ("1,\n1,2\n3,4\n", "row 1, column 2"),
        ("lost,5\n1,2\n3,4\n", "row 1, column 1"),
        ("lost,5,\n1,2,3\n3,4,5\n", "row 1, column 1"),
        ("x,y\n1,2\n#N/A,3\n", "row 3, column 1"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 3, column 1"),
        ("x,y\n1,2\n3,4\n1,5,2\n", "Row 4 .* column 3"),
        ("x;y\n1,234;5\n", "thousands"),
        ("x;y\n1,5;1\n2.5;1\n", "row 3, .* another decimal mark"),
        ("0,1\n" + "0.5,0.5\n" * 30, "column numbers"),
        ("x,y\n", "no number"),
        ('x,y\n1,"2\n3,4\n', "damaged"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "no table"),
        ("x,y\n1,5%\n2,7\n", "row 3, .* lacks the %"),
        ("x,y\n1,$5\n2,7 €\n", "lacks the"),
        ("x,y\n1,2\n3,4\nlost\n", "row 4, column 1"),
        ("x,y,note\n1,2,ok\n1,5,2,ok\n3,4,ok\n", "Row 3 .* column 4"),
        ("0,1\n-0.5,0.25\n", "column numbers"),
        ("0,1\n0.1,0.995004\n0.2,0.980067\n", "column numbers"),
    ],
)
def test_no_row_is_dropped_or_guessed(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_unused_columns_may_hold_anything(read):
    text = "id,Flow_Rate,when,y\nA;1,1.5,2024-01-02,3\nB;2,2.5,,4\n"
    assert read(text, ["y", "flow rate"]).values.tolist() == [[3, 1.5], [4, 2.5]]
    for wanted, cause in ((None, "column 1"), (["z"], "no column 'z'.*Flow_Rate")):
        with pytest.raises(InputError, match=cause):
            read(text, wanted)
    assert read('tags,x\n"1,2",1.234\n', ["x"]).values.tolist() == [[1.234]]
    assert read(text + "Total,4,,7\n", ["y"]).values.tolist() == [[3], [4]]


def test_names_that_differ_only_in_case(read):
    table = read("ab,AB\n1,2\n")
    assert table.column("AB") == 1
    with pytest.raises(InputError, match="2 columns"):
        table.column("Ab")


def test_a_table_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_CELLS", 100)
    for text in ("1,2\n" * 51, "1,2\n" * 10 + "1," * 50):
        with pytest.raises(InputError, match="limit"):
            read(text)


def saved(write, *arrays, **named):
    write(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def test_numpy_files(read):
    assert read(saved(np.save, np.asfortranarray(VALUES))).values.tolist() == VALUES
    table = read(saved(np.savez_compressed, x=VALUES, y=[7, 8], seed=3))
    assert (table.names, table.values[1].tolist()) == (("x0", "x1", "y"), [2, 0.001, 8])
    records = np.array([("a", 1.5)], dtype=[("id", "U1"), ("t", ">f4")])
    assert read(saved(np.save, records), ["T"]).values.tolist() == [[1.5]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(np.save, np.array([{}])), "pickled"),
        (saved(np.save, [[1, 2], [3, np.nan]]), "row 2, column 2"),
        (saved(np.save, [1j]), "no real numbers"),
        (saved(np.save, np.ones((2, 2, 2))), "reshape"),
        (saved(np.save, np.ones((0, 2))), "no row"),
        (saved(np.save, np.ones(99))[:200], "truncated"),
        (saved(np.savez, x=[1, 2], y=[1]), "differ in length"),
        (saved(np.savez, x=[1, 2])[:-9], "truncated"),
    ],
    ids=range(8),
)
def test_bad_numpy_files(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


@given(
    arrays(float, st.tuples(st.integers(1, 5), st.integers(2, 4)), elements=st.floats(-1e30, 1e30)),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", ".")]),
    st.booleans(),
)
def test_written_numbers_come_back_exactly(tmp_path_factory, values, marks, header):
    rows = [[f"{value:.17e}".replace(".", marks[1]) for value in row] for row in values]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text("\n".join(map(marks[0].join, [list("abcd")[: values.shape[1]]] * header + rows)))
    assert read_table(path).values.tolist() == values.tolist()


@given(st.text('01,;.\t\n "#xe-', max_size=30))
def test_any_text_gives_a_finite_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        assert np.isfinite(read_table(path).values).all()
    except InputError as error:
        assert "any.csv" in str(error)
