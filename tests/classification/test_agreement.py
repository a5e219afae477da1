"""`certify --same-class` and `compress --keep-class`: sound, tight, and not to be forged."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

import polyverify
from polyverify import InputError, certify
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import head_of
from polyverify.model import Function, Sum
from polyverify.reports import render
from polyverify.reports.document import UNDRAWN
from tests.classification.classifiers import DIAGONAL, TILTED, headed, leads, linear, scaled
from tests.forgery import forged
from tests.marks import quick_first
from tests.networks import perturbed, smooth_kan

SMALL = smooth_kan([2, 3, 3], seed=2)
NOISY = perturbed(SMALL, 0.01)


def same_class(a, b, **options):
    return certify(a, b, same_class=True, **options)


def overturned(a, b, count=100_000):
    x = np.random.default_rng(0).uniform(*a.box.T, (count, a.inputs))
    return np.where(a(x).argmax(axis=1) != b(x).argmax(axis=1), leads(a(x)), 0).max()


@pytest.fixture(scope="module")
def three_classes():
    return same_class(SMALL, NOISY, gap="10%")


def test_the_margin_of_one_output_is_the_exact_one():
    result = same_class(DIAGONAL, TILTED, threshold=0, gap="2%")
    assert result and 0.199 < result.witness.value <= 0.2 <= result.margin <= 0.2041


def test_a_condition_lowers_the_margin():
    result = same_class(DIAGONAL, TILTED, threshold=0, where="u <= 0.4", gap="5%")
    assert result and result.witness.x[1] <= 0.4 and result.witness.value <= 0.1 <= result.margin <= 0.1051
    assert forged(result.bundle, lambda c: c.pop("where")).verdict == "rejected"


def test_the_margin_holds_at_sampled_inputs_and_is_near_its_witness(three_classes):
    x = np.array([three_classes.witness.x])
    assert three_classes and 0 < overturned(SMALL, NOISY) <= three_classes.margin
    assert SMALL(x).argmax() != NOISY(x).argmax() and leads(SMALL(x))[0] >= three_classes.margin / 1.11


def test_only_the_top_class_counts():
    """Classes 0 and 1 swap places by much, but only where class 2 is far ahead."""
    a, b = linear([[1, 0], [0, 0], [9, 0]], [0, 0.5, -1]), linear([[0, 0], [0, 0], [9, 0]], [0, 0.5, -1])
    result = same_class(a, b)
    assert result and result.witness is None and result.margin < 1e-4


def test_unrelated_models_have_a_margin_too():
    other = smooth_kan([2, 2, 3], seed=5)
    result = same_class(SMALL, other)
    assert result and overturned(SMALL, other) <= result.margin


def test_a_model_agrees_with_itself_wherever_it_has_a_class():
    result = same_class(SMALL, SMALL)
    assert result and result.margin < 1e-300 and result.witness is None


def test_a_tie_in_the_second_model_is_no_agreement():
    result = same_class(DIAGONAL, linear([[0, 0]], [0]), threshold=0, margin=0.5, timeout=1)
    assert not result and result.margin >= 1


@pytest.mark.parametrize(("margin", "verdict"), [(0.21, "proved"), (0.19, "refuted")])
def test_a_stated_margin(margin, verdict):
    result = same_class(DIAGONAL, TILTED, threshold=0, margin=margin)
    assert result.verdict == verdict and result.margin >= 0.2
    other = "proved" if verdict == "refuted" else "refuted"
    assert forged(result.bundle, verdict=other).verdict == "rejected"


@pytest.mark.parametrize("head", quick_first(1, ["softmax", "log_softmax", "sigmoid"]))
def test_a_head_costs_nothing(three_classes, head):
    result = same_class(headed(SMALL, head), headed(NOISY, head), gap="10%")
    assert result.head == head and result.margin == three_classes.margin
    assert forged(result.bundle, heads=[None, head]).verdict == "rejected"
    assert same_class(headed(SMALL, head), NOISY, gap="10%").margin == three_classes.margin


def test_a_condition_may_read_what_the_head_gives():
    result = same_class(headed(DIAGONAL, "sigmoid"), headed(TILTED, "sigmoid"), where="y0 >= 0.48")
    assert result and math.log(0.52 / 0.48) <= result.margin <= 0.101


def test_a_threshold_after_a_sigmoid_is_on_the_output():
    result = same_class(headed(DIAGONAL, "sigmoid"), headed(TILTED, "sigmoid"), threshold=0.4, gap="2%")
    exact = 0.2 * (1 + math.log(0.4 / 0.6))
    assert result.witness.value <= exact <= result.margin <= 1.021 * exact


def changed_term(model, depth, **changes):
    layers = list(model.layers)
    first, *others = layers[depth].terms
    layers[depth] = Sum(layers[depth].width, (replace(first, **changes), *others), layers[depth].bias)
    return replace(model, layers=tuple(layers))


SOFT = headed(SMALL, "softmax")


@pytest.mark.parametrize(
    "model",
    [
        replace(SOFT, outputs=SOFT.outputs[::-1]),
        replace(SOFT, outputs=SOFT.outputs[:2], output_names=()),
        changed_term(SOFT, -1, coefficients=[[2.0]]),
        changed_term(SOFT, -1, factors=(np.array([2.0]),)),
        changed_term(SOFT, -2, basis=Function("exp", -1.0)),
        changed_term(SOFT, -2, basis=Function("exp", 1.0, 0.5)),
        changed_term(SOFT, -2, targets=(2,)),
        changed_term(SOFT, -3, targets=(0, 1)),
        changed_term(SOFT, -3, coefficients=[[0.1, 1.0], [0.0, -1.0]]),
        changed_term(headed(SMALL, "sigmoid"), -1, basis=Function("sigmoid", -1.0)),
    ],
)
def test_what_is_nearly_a_head_is_none(model):
    assert head_of(Network(model.content)) is None


def witness_with(**changes):
    return lambda certificate: certificate["witness"].update(changes)


def proof_with(**changes):
    return lambda certificate: certificate["proof"].update(changes)


def test_forgeries_are_rejected(three_classes):
    bundle, value = three_classes.bundle, three_classes.witness.value
    own, other = bundle.claim["witness"]["classes"]

    def understated(certificate):
        certificate.update(margin=0.9 * value, witness=None, verdict="undecided")
        certificate["proof"]["floors"] = [0.0] * 6

    def without_trees(certificate):
        certificate["proof"]["trees"] = []

    def moved(content):
        content["layers"][-1]["bias"] = [0.3, 0.0, 0.0]

    assert forged(bundle).verdict == "accepted"
    forgeries = [
        forged(bundle, understated),
        forged(bundle, without_trees),
        forged(bundle, proof_with(floors=[10.0] * 6)),
        forged(bundle, proof_with(forms=["change"])),
        forged(bundle, proof_with(forms=["none"] * 6)),
        forged(bundle, witness_with(value=1.05 * value)),
        forged(bundle, witness_with(classes=[other, own])),
        forged(bundle, witness_with(classes=[own, own])),
        forged(bundle, witness_with(x=[0.0, 0.0])),
        forged(bundle, heads=["softmax", None]),
        forged(bundle, threshold=0.0),
        forged(bundle, gap=1e-9),
        forged(bundle, box=[[-2.0, 2.0]] * 2),
        forged(bundle, files={"b.json": moved}),
    ]
    assert [own.verdict for own in forgeries] == ["rejected"] * len(forgeries)


def test_rows_are_counted():
    rows = [[0, 0], [1, 1], [0.5, 0.45], [0.5, 0.6], [0.1, 0.1]]
    counts = same_class(DIAGONAL, TILTED, threshold=0, box_from=rows).row_counts
    assert (counts.rows, counts.inside, counts.beyond_margin, counts.disagreeing) == (5, 5, 3, 1)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ((DIAGONAL, TILTED), {}, "give --threshold"),
        ((SMALL, NOISY), {"threshold": 0}, "leave --threshold out"),
        ((DIAGONAL, TILTED), {"threshold": "half"}, "Cannot read"),
        ((DIAGONAL, TILTED), {"threshold": "nan"}, "not finite"),
        ((headed(DIAGONAL, "sigmoid"),) * 2, {"threshold": 0}, "never is 0"),
        ((SMALL, NOISY), {"margin": "1%"}, "no percentage"),
        ((SMALL, NOISY), {"eps": 0.1}, "give --margin"),
        ((SMALL, smooth_kan([2, 2])), {}, "outputs"),
        ((SMALL, NOISY), {"where": "x0 >= 2"}, "empty"),
    ],
)
def test_bad_input_is_named(models, options, message):
    with pytest.raises(InputError, match=message):
        same_class(*models, **options)


def test_the_report_is_whole(three_classes):
    report = render.describe(three_classes.bundle)
    assert report.sections[-1].charts and UNDRAWN not in render.html(three_classes.bundle)


@pytest.mark.parametrize(
    ("head", "goal"),
    [
        (None, {}),
        ("softmax", {}),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (None, {"eps": 0.4}),
                (None, {"where": "x0 + x1 <= 3"}),
                ("softmax", {"eps": 0.05, "where": "x0 + x1 <= 3"}),
                ("log_softmax", {"max_size": 150}),
            ]
        ),
    ],
)
def test_a_compression_keeps_the_class(head, goal, tmp_path):
    scores = scaled(SMALL, 5)
    model = headed(scores, head) if head else scores
    result = polyverify.compress(model, keep_class=0.3, effort=0.05, **goal)
    assert result and result.margin <= 0.3 and result.numbers_after < 0.7 * result.numbers_before
    x = np.random.default_rng(0).uniform(-1, 1, (50_000, 2))
    clear = x[leads(scores(x)) > result.margin]
    assert (model(clear).argmax(axis=1) == result.model(clear).argmax(axis=1)).all()
    assert result.bundle.claim["keep_class"]["heads"] == [head, head]
    assert "picks the same class" in render.describe(result.bundle).sections[0].text

    def kept_with(**changes):
        return lambda certificate: certificate["keep_class"].update(changes)

    def understated(certificate):
        certificate["keep_class"].update(margin=1e-8, witness=None)
        if proof := certificate["proof"]["keep_class"]:
            proof["floors"] = [0.0] * 6

    for change in (understated, kept_with(limit=result.margin / 2), lambda c: c["proof"].pop("keep_class")):
        assert forged(result.bundle, change).verdict == "rejected"
    error = float(np.abs(model(x) - result.model(x)).max())
    assert error <= result.bound
    if head:
        witness = result.bundle.claim["witness"] | {"value": 0.0}
        scores_with = {"head": head, "bounds": [1e-9] * 3}
        assert (
            forged(result.bundle, bound=error / 2, bounds=[error / 2] * 3, witness=witness).verdict
            == "rejected"
        )
        assert forged(result.bundle, proof_with(scores=scores_with)).verdict == "rejected"
        assert forged(result.bundle, kept_with(heads=[None, None], witness=None)).verdict == "rejected"
    result.save(tmp_path / "out")
    assert json.loads((tmp_path / "out" / "certificate.json").read_text())["keep_class"]["limit"] == 0.3
