import pytest

from polyverify import InputError, Region
from polyverify.model.boxes import as_box
from polyverify.model.expressions import formula_text, parse_formula
from polyverify.model.names import find_name

NAMES = ("Pressure (Pa)", "inlet temp", "lambda", "2θ")


@pytest.mark.parametrize(
    ("typed", "names", "place"),
    [
        ("Pressure_Pa", NAMES, 0),
        ("pressure (pa)", NAMES, 0),
        ("Inlet_Temp", NAMES, 1),
        ("lambda_", NAMES, 2),
        ("x3", NAMES, 3),
        ("Pressure", NAMES, None),
        ("t", ("T", "t"), 1),
        ("a_b", ("A b", "a B"), None),
        ("x0", ("x1", "x2"), None),
        ("x1", ("x1", "x2"), 0),
    ],
)
def test_a_name_is_found_only_where_it_can_mean_one_column(typed, names, place):
    assert find_name(typed, names) == place


@pytest.mark.parametrize("names", [NAMES, ("a b", "a-b", "c", "d")])
def test_a_printed_formula_parses_whatever_the_names(names):
    formula = parse_formula("x0*x1 - x2/x3", names)
    assert parse_formula(formula_text(formula, names), names).steps == formula.steps


def test_two_variables_never_become_one_input():
    with pytest.raises(InputError, match="same variable"):
        parse_formula("T - t", ["T"])
    with pytest.raises(InputError, match="no input of its own"):
        Region.parse("T >= t").formula(["T"])


def test_boxes_and_regions_take_the_same_spellings():
    assert as_box("inlet_temp=3:4,pressure_pa=1:2", NAMES[:2]).tolist() == [[1, 2], [3, 4]]
    assert Region.parse("inlet_temp >= 3").formula(NAMES).sources == (1,)
