import numpy as np
import pytest

from polyverify import InputError
from polyverify.model import Model
from polyverify.model.boxes import as_box, box_for, box_text


def identity(box, **details):
    return Model(len(box), (), (0,), box, **details)


@pytest.mark.parametrize(
    "box", ["-1:1,0:5", " −1 : 1 ; 0:5 ", "Y=0:5,x=-1:1", {"x": (-1, 1), "y": [0, 5]}, [[-1, 1], [0, 5]]]
)
def test_forms_of_a_box(box):
    assert as_box(box, ("x", "y")).tolist() == [[-1, 1], [0, 5]]


@pytest.mark.parametrize(
    "box",
    ["", "1:0", "0:inf", "nan:1", "0,5:1,5", "0:1,0:1,0:1", "x=0:1", "x=0:1,0:1", "x=0:1,X=0:1", {0: (0, 1)}],
)
def test_bad_boxes(box):
    with pytest.raises(InputError):
        as_box(box, ("x", "y"))


@pytest.mark.parametrize("names", [("x", "y"), ("mass, kg", "y"), ("a=b", "t:0")])
def test_a_printed_box_reads_back_exactly(names):
    box = np.array([[0.1, 1 / 3], [-1e-300, 2.0]])
    assert (as_box(box_text(box, names), names) == box).all()


def test_the_default_box_is_what_the_models_share():
    assert box_for(None, identity([[0, 2]]), identity([[1, 3]])).tolist() == [[1, 2]]
    for box, other, cause in (
        (None, identity([[3, 4]]), "overlap"),
        (None, identity([[0, 1], [0, 1]]), "inputs"),
        ("0:2", identity([[0, 1]], confined=True), "holds only"),
    ):
        with pytest.raises(InputError, match=cause):
            box_for(box, identity([[0, 2]]), other)
