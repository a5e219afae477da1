"""A VNN-LIB file states what is unsafe, and is read as a box and the opposite requirement."""

import gzip
import operator
import random
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.model import Pieces
from polyverify.model.conditions import condition_text, holds, parse_condition
from polyverify.readers.vnnlib import MAX_BYTES, is_vnnlib_path, read_vnnlib
from polyverify.statements.scope import Scope
from tests.networks import one_edge, smooth_kan

KAN = smooth_kan([2, 2])
NAMES = ("X_0", "X_1", "Y_0", "Y_1")
DECLARED = "".join(f"(declare-const {name} Real)\n" for name in NAMES)
BOX = "(assert (>= X_0 -1))\n(assert (<= X_0 0.5))\n(assert (>= X_1 (- 0.25)))\n(assert (<= X_1 1e-01))\n"
UNSAFE = "(assert (>= Y_0 Y_1))\n"
PLAIN = "; Température (assert (<= X_0 0))\n" + DECLARED + BOX + UNSAFE


@pytest.fixture
def read(tmp_path):
    def from_content(content, model=KAN, name="property.vnnlib"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_vnnlib(tmp_path / name, model)

    return from_content


def text_of(found, model=KAN):
    return condition_text(found.requirement, model.input_names, model.output_names)


def test_limits_on_inputs_are_the_box_and_the_rest_is_negated(read):
    found = read(PLAIN)
    assert found.box == ((-1, Fraction(1, 2)), (Fraction(-1, 4), Fraction(1, 10)))
    assert text_of(found) == "y0 < y1"
    scope = Scope.of(KAN, box=found.box)
    assert scope.box.tolist() == [[-1, 0.5], [-0.25, 0.1]] and not scope.remarks


@pytest.mark.parametrize(
    ("assertions", "requirement"),
    [
        ("(assert (>= Y_0 1)) (assert (< Y_1 2))", "y0 < 1 or y1 >= 2"),
        ("(assert (or (and (>= Y_0 1)) (and (<= Y_0 -1))))", "y0 < 1 and y0 > -1"),
        ("(assert (not (<= 0 Y_0 1)))", "y0 >= 0 and y0 <= 1"),
        ("(assert (= Y_0 0))", "y0 > 0 or y0 < 0"),
        ("(assert (=> (> Y_0 0) (> Y_1 0)))", "y0 > 0 and y1 <= 0"),
        ("(assert (> (- Y_0 Y_1 -2) (/ (* 2 X_0) 3 4)))", "y0 - y1 - -2 <= 2*x0/3/4"),
        ("(assert (<= (+ X_0 X_1) 0)) (assert (>= Y_0 0))", "x0 + x1 > 0 or y0 < 0"),
        ("(assert (< X_0 0.5)) (assert (>= Y_0 0))", "x0 >= 0.5 or y0 < 0"),
        ("(assert (>= Y_0 0.10000000000000000001))", "y0 < 0.1 + 1e-20"),
    ],
)
def test_the_requirement_is_the_exact_opposite(read, assertions, requirement):
    assert text_of(read(DECLARED + BOX + assertions)) == requirement


def test_a_union_of_boxes_gives_their_hull_and_excuses_the_gap(read):
    first, second = "(and (<= -1 X_0 -0.5) (<= 0 X_1 1))", "(and (<= 0.5 X_0 1) (<= 0 X_1 1))"
    empty = "(and (<= 9 X_0 8) (<= 0 X_1 7))"
    found = read(f"{DECLARED}(assert (or {first} {second} {empty})){UNSAFE}")
    assert found.box == ((-1, 1), (0, 1))
    assert text_of(found) == "x0 > -0.5 and x0 < 0.5 or y0 < y1"


def test_each_box_may_have_its_own_unsafe_outputs(read):
    cases = "(and (<= 0 X_0 1) (= X_1 2) (>= Y_0 5)) (and (<= 1 X_0 3) (= X_1 2) (<= Y_1 0))"
    found = read(f"{DECLARED}(assert (or {cases}))")
    assert found.box == ((0, 3), (2, 2))
    assert text_of(found) == "(x0 > 1 or y0 < 5) and (x0 < 1 or y1 > 0)"


def test_a_box_that_floats_cannot_hold_is_rounded_outwards(read):
    found = read(f"{DECLARED}(assert (<= 0 (* 3 X_0) 1)) (assert (<= 0 X_1 0.30000000000000000001)){UNSAFE}")
    scope = Scope.of(KAN, box=found.box)
    assert scope.box[:, 1].tolist() == [0.33333333333333337, 0.30000000000000004]
    assert "outwards" in scope.remarks[0] and text_of(found) == "y0 < y1"


def test_variables_go_by_position_whatever_the_model_calls_them(read):
    model = replace(KAN, input_names=("X_1", "X_0"), output_names=("Y_1", "Y_0"))
    assert read(PLAIN, model) == read(PLAIN)


@pytest.mark.parametrize(("unsafe", "verdict"), [("(>= Y_0 0.6)", "proved"), ("(>= Y_0 0.4)", "refuted")])
def test_a_property_is_proved_if_its_unsafe_set_is_out_of_reach(read, unsafe, verdict):
    line = one_edge(Pieces(1), [0.0, 1.0])
    declared = "(declare-const X_0 Real) (declare-const Y_0 Real)"
    found = read(f"{declared} (assert (<= 0 X_0 0.5)) (assert {unsafe})", line)
    assert polyverify.bounds(line, box=found.box, require=text_of(found, line)).verdict == verdict


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(" ", "\t").replace("(", "( ").rstrip(),
        PLAIN.upper(),
        PLAIN.lower(),
        PLAIN.replace("-1", "−1").replace("0.5", "+.50").replace("0.25", "00.25"),
        PLAIN.replace("declare-const", "declare-fun").replace("Real", "() Real"),
        f'(set-logic QF_LRA) (set-info :source |a ; (b|) (set-info :note ")")\n{PLAIN}(check-sat) (exit)',
        *(PLAIN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
    ],
    ids=range(11),
)
def test_a_file_as_people_save_it_means_the_same(read, content):
    assert read(content) == read(PLAIN)


def test_a_file_may_be_compressed(read):
    packed = gzip.compress(PLAIN.encode())
    assert read(packed, name="p.vnnlib.gz") == read(PLAIN)
    with pytest.raises(InputError, match="truncated"):
        read(packed[:-9], name="p.vnnlib.gz")
    with pytest.raises(InputError, match="limit"):
        read(gzip.compress(b" " * (MAX_BYTES + 1)), name="p.vnnlib.gz")


REFUSED = {
    "says nothing of the outputs": DECLARED + BOX,
    "X_0 no lower limit": PLAIN.replace("(assert (>= X_0 -1))", ""),
    "X_1 no upper limit": PLAIN.replace("(<= X_1 1e-01)", "(or (<= X_1 1) (>= Y_0 0))"),
    "No input meets": PLAIN + "(assert (>= X_0 0.6))",
    "No input meets the limits": PLAIN + "(assert (> X_0 0.5))",
    "declares 3 inputs, and the model has 2": PLAIN + "(declare-const X_2 Real)",
    "declares 1 outputs": PLAIN.replace("(declare-const Y_1 Real)", ""),
    "number the inputs from 0": PLAIN.replace("X_0", "X_2"),
    "line 12: X_0 is declared twice": PLAIN + PLAIN,
    "'X_0_1' is no input or output": PLAIN.replace("X_1", "X_0_1"),
    "only real variables": PLAIN.replace("Real", "Int"),
    "line 7: '0,5' is neither": PLAIN.replace("0.5", "0,5"),
    "'Y_2' is neither": PLAIN + "(assert (<= Y_2 0))",
    "line 10: this bracket is never closed": PLAIN[:-2],
    "outside all brackets": PLAIN + ")",
    "'y_0' makes no condition": PLAIN + "(assert (Y_0 <= 1))",
    "'ite' makes no number": PLAIN + "(assert (<= Y_0 (ite (<= X_0 0) 1 2)))",
    "'or' cannot take 0": PLAIN + "(assert (or))",
    "assert takes one": PLAIN + "(assert (<= Y_0 1) (<= Y_1 1))",
    "line 11: .*divides by zero": PLAIN + "(assert (<= Y_0 (/ 1 0)))",
    "range of floats": PLAIN + "(assert (<= Y_0 1e999))",
    "'push' is not read": PLAIN + "(push 1)",
    "follows the end": PLAIN + "(check-sat)" + UNSAFE,
    "VNN-LIB 2": "(vnnlib-version <2.0>) (declare-network f (declare-input X Real [2]))",
    "asserts nothing": "; a comment",
    "limit of 150": PLAIN + "(assert " + "(not " * 5000,
    "limit of 50": PLAIN + "(assert " + "(or (< Y_0 0) (and (< Y_1 0) " * 30 + "(< Y_0 1)" + ")" * 61,
    "limit of 2 MiB": PLAIN + " " * MAX_BYTES,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(read, cause):
    with pytest.raises(InputError, match=cause):
        read(REFUSED[cause])


def test_a_long_sum_may_be_nested(read):
    found = read(f"{DECLARED}{BOX}(assert (>= {'(+ ' * 147}Y_0{' Y_1)' * 147} 1))")
    assert text_of(found) == "y0" + " + y1" * 147 + " < 1"


def test_only_a_file_s_name_is_taken_for_one():
    assert all(map(is_vnnlib_path, ["a/p.vnnlib", "P.VNNLIB", "p.vnnlib.gz", Path("p.smt2")]))
    assert not any(map(is_vnnlib_path, ["y0 <= 1", "vnnlib > 0"]))


ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "=": operator.eq}


def random_term(rng, depth):
    if not depth or rng.random() < 0.6:
        return rng.choice([*NAMES, "-1", "-0.5", "0", "0.5", "1"])
    return [rng.choice("+-*"), *(random_term(rng, depth - 1) for _ in range(rng.randint(1, 3)))]


def random_condition(rng, depth):
    if not depth or rng.random() < 0.3:
        return [rng.choice(list(RELATIONS)), *(random_term(rng, 2) for _ in range(rng.choice([2, 2, 3])))]
    word = rng.choice(["and", "or", "or", "not", "=>"])
    return [
        word,
        *(random_condition(rng, depth - 1) for _ in range(1 if word == "not" else rng.randint(2, 3))),
    ]


def written(form):
    return form if isinstance(form, str) else f"({' '.join(map(written, form))})"


def by_the_standard(form, points):
    """The value that SMT-LIB gives a form. On multiples of one half, these floats are exact."""
    if isinstance(form, str):
        return points[NAMES.index(form)] if form in NAMES else np.full(points.shape[1], float(form))
    word, values = form[0], [by_the_standard(own, points) for own in form[1:]]
    if word in ARITHMETIC:
        return -values[0] if word == "-" and len(values) == 1 else reduce(ARITHMETIC[word], values)
    if word in RELATIONS:
        return np.all([RELATIONS[word](*pair) for pair in pairwise(values)], axis=0)
    if word == "=>":
        return reduce(lambda conclusion, premise: ~premise | conclusion, values[::-1])
    return ~values[0] if word == "not" else (np.all if word == "and" else np.any)(values, axis=0)


def test_the_requirement_fails_in_the_box_exactly_where_a_random_file_s_assertions_hold(read):
    points = np.array(list(product(np.arange(-3, 4) / 2, repeat=4))).T
    compared = 0
    for seed in range(200):
        rng = random.Random(seed)
        ends = ["-1", "-0.5", "0"], ["0", "0.5", "1"]
        boxes = [
            ["and", *(["<=", rng.choice(ends[0]), name, rng.choice(ends[1])] for name in NAMES[:2])]
            for _ in range(rng.randint(1, 3))
        ]
        assertions = [["or", *boxes], random_condition(rng, 2)]
        unsafe = by_the_standard(["and", *assertions], points)
        try:
            found = read(DECLARED + "".join(written(["assert", own]) for own in assertions))
        except InputError as error:
            assert "nothing of the outputs" in str(error) or ("No input" in str(error) and not unsafe.any())
            continue
        lo, hi = np.array(found.box, dtype=float).T[:, :, None]
        inside = ((lo <= points[:2]) & (points[:2] <= hi)).all(axis=0)
        again = parse_condition(text_of(found), KAN.input_names, KAN.output_names)
        for requirement in (found.requirement, again):
            assert (unsafe == inside & ~holds(requirement, points)).all(), seed
        compared += unsafe.any()
    assert compared > 100


def test_a_damaged_file_is_refused_or_read_and_never_crashes(read):
    refused = 0
    for seed in range(400):
        rng = random.Random(seed)
        text = list(PLAIN)
        text[rng.randrange(len(text))] = rng.choice([*'()|";-.e9 \0²', "", "()"])
        try:
            read("".join(text))
        except InputError:
            refused += 1
    assert 200 < refused < 400
