import numpy as np
import pytest

from polyverify import bounds, load

pytestmark = pytest.mark.slow
pytest.importorskip("sklearn")

from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils.estimator_checks import check_estimator  # noqa: E402

from polyverify.estimators import KANClassifier, KANRegressor  # noqa: E402


@pytest.mark.parametrize("kind", [KANRegressor, KANClassifier])
def test_scikit_learns_own_checks_pass(kind):
    check_estimator(kind(hidden=(2,), grid=3, starts=1))


def test_a_pipeline_on_a_frame_is_proved_in_the_frames_names_and_units():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(np.random.default_rng(0).uniform(10, 20, (200, 2)), columns=["heat", "time"])
    regressor = KANRegressor(hidden=(), grid=3, monotone="heat")
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), regressor)
    pipeline.fit(frame, frame.heat**2 - frame.time)
    model = load(pipeline)
    for rows in (frame, 3 * frame - 30):
        np.testing.assert_allclose(model(rows)[:, 0], pipeline.predict(rows), rtol=1e-9)
    assert bounds(model, box="11:19", require="y0 increasing in heat").verdict == "proved"


def test_a_feature_may_be_named_class():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"class": np.tile([1.0, 2.0, 3.0], 20), "age": np.linspace(0, 80, 60)})
    labels = frame["class"] > 1.5
    classifier = KANClassifier(hidden=(), grid=3, starts=1).fit(frame, labels)
    assert (classifier.predict(frame) == labels).all()
