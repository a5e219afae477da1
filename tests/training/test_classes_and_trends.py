import numpy as np
import pytest
from scipy.special import log_softmax

from polyverify import InputError, bounds, load, train
from polyverify.training.losses import LOGIT_SCALE, class_residuals, class_slopes
from tests.marks import quick_first
from tests.training.tasks import rms, uniform

X = uniform(300)
UNSEEN = uniform(2000, 3)
QUICK = {"grid": 3, "starts": 1}


@pytest.mark.parametrize("outputs", [1, 4])
def test_the_class_residuals_give_the_cross_entropy_and_their_slopes_are_right(outputs):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(outputs, 50))
    classes = rng.integers(max(outputs, 2), size=50)
    labels = np.eye(max(outputs, 2))[classes].T[-outputs:]
    logits = LOGIT_SCALE * (scores if outputs > 1 else np.vstack([0 * scores, scores]))
    entropy = -log_softmax(logits, axis=0)[classes, np.arange(50)]
    np.testing.assert_allclose(np.sum(class_residuals(scores, labels) ** 2, axis=0), 2 * entropy, atol=1e-12)
    for step, slopes in zip(1e-5 * np.eye(outputs)[..., None], class_slopes(scores, labels), strict=True):
        change = class_residuals(scores + step, labels) - class_residuals(scores - step, labels)
        np.testing.assert_allclose(slopes, change / 2e-5, atol=1e-4)


def test_two_labels_in_any_letter_case_give_one_logit(cli, tmp_path):
    inside = np.hypot(*X.T) < 0.7
    labels = [("pass" if row % 5 else "PASS") if good else "fail" for row, good in enumerate(inside)]
    lines = ["a,b,class", *(f"{a},{b},{label}" for (a, b), label in zip(X, labels, strict=True))]
    (table := tmp_path / "t.csv").write_text("\n".join(lines))
    run = cli(
        "train", table, "--grid", 3, "--starts", 1, "--test", table, "-o", tmp_path / "m.json", "--json"
    )
    model = load(tmp_path / "m.json")
    assert run.json["classes"] == ["fail", "pass"] and model.output_names == ("class_pass",)
    assert run.json["test_accuracy"] == np.mean((model(X)[:, 0] > 0) == inside)
    assert np.mean((model(UNSEEN)[:, 0] > 0) == (np.hypot(*UNSEEN.T) < 0.7)) > 0.95


def test_numbers_are_labels_on_request_and_keep_their_order():
    def grade(x):
        return np.array([2, 9, 10])[np.digitize(x[:, 0] + x[:, 1] ** 2, [0, 0.7])]

    result = train((X, grade(X)), classify=True, width="2,3", **QUICK)
    assert result.classes == ("2", "9", "10")
    assert np.mean(np.array([2, 9, 10])[result.model(UNSEEN).argmax(axis=1)] == grade(UNSEEN)) > 0.93


def test_the_logits_are_calibrated():
    x = uniform(3000)
    wins = np.random.default_rng(1).random(3000) < 1 / (1 + np.exp(-3 * x[:, 0]))
    model = train((x, np.where(wins, "yes", "no")), width="2,1", **QUICK).model
    assert rms(model(UNSEEN)[:, 0] - 3 * UNSEEN[:, 0]) < 0.3


@pytest.mark.parametrize(
    ("labels", "choices", "cause"),
    [
        (["a", "b", ""] * 100, {}, "row 3 has no label"),
        (["a"] * 300, {}, "1 different labels"),
        (X[:, 0], {"classify": True}, "300 different labels"),
        (["a", "b"] * 150, {"snap": True}, "classifier takes no"),
        (["a", "b"] * 150, {"test": (X, ["a", "c"] * 150)}, "'c', which is none of the classes"),
        (["a", "b", "c"] * 100, {"monotone": "x0"}, "more than two classes"),
        (X[:, 0], {"monotone": "x0,x0=decreasing"}, "both trends"),
        (X[:, 0], {"monotone": "speed"}, "no column 'speed'"),
        (X[:, 0], {"monotone": "x0", "region": "x1 > 0"}, "may jump"),
    ],
)
def test_bad_labels_and_trends_are_refused(labels, choices, cause):
    with pytest.raises(InputError, match=cause):
        train((X, labels), **choices)


def dipping():
    """Rises with the flow but for a dip, and falls with the heat."""
    noise = np.random.default_rng(1).normal(0, 0.1, len(X))
    flow, heat = X.T
    return {
        "flow rate": 50 + 40 * flow,
        "heat": heat,
        "y": flow + 0.3 * np.sin(6 * flow) - np.exp(heat) + noise,
    }


@pytest.mark.parametrize("choices", quick_first(2, [{"width": "2,3,1"}, {"width": "2,2,2,1"}, {}]), ids=str)
def test_a_trend_holds_against_the_data_and_is_proved(choices):
    result = train(dipping(), monotone=["Flow_Rate", "y decreasing in heat"], grid=8, starts=1, **choices)
    assert result and [entry.verdict for entry in result.trends.requirements] == ["proved"] * 2
    assert result.train_rmse < 0.2
    axes = np.meshgrid(*(np.linspace(*side, 200) for side in result.model.box), indexing="ij")
    values = result.model(np.column_stack([axis.ravel() for axis in axes])).reshape(200, 200)
    assert (np.diff(values, axis=0) > 0).all() and (np.diff(values, axis=1) < 0).all()


def test_without_the_option_the_dip_is_learned():
    model = train(dipping(), width="2,1", grid=8, starts=1).model
    assert bounds(model, require="y increasing in flow_rate").verdict == "refuted"


def test_the_command_prints_the_proved_trend(cli, tmp_path):
    np.savez(tmp_path / "t.npz", **dipping())
    run = cli("train", tmp_path / "t.npz", "--width", "2,1", "--grid", 3, "--monotone", "heat=decreasing")
    assert run.status == 0 and "y decreasing in heat: proved" in run.out
