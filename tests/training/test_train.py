import numpy as np
import pytest

from polyverify import InputError, Region, load, train
from tests.training.tasks import RECTANGLE, error, rms, table, target, uniform, unseen

QUICK = {"starts": 2, "grid": "3,5,8"}
MESH = np.stack(np.meshgrid(*[np.linspace(-1, 1, 120)] * 2), axis=-1).reshape(-1, 2)


def test_several_outputs_keep_their_units_and_names(tmp_path):
    def truth(x):
        return np.column_stack([5e4 + x[:, 0] * x[:, 1] * 1e3, 1e-6 * np.sin(x[:, 0] / 40)])

    x, fresh = (uniform(400, seed) * (50, 1e-3) * shrink + (300, 0) for seed, shrink in ((0, 1), (1, 0.9)))
    columns = dict(zip(["T", "flow", "cost", "leak"], np.hstack([x, truth(x)]).T, strict=True))
    result = train(columns, ["Cost", "leak"], **QUICK)
    result.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert (model.input_names, model.output_names) == (("T", "flow"), ("cost", "leak"))
    assert model.box.tolist() == [[column.min(), column.max()] for column in x.T]
    assert (np.abs(model(fresh) - truth(fresh)).max(axis=0) < 1e-3 * truth(x).std(axis=0)).all()
    assert result.test_rmse_by_output[1] < 1e-9


def test_a_seed_gives_one_model_and_another_seed_another():
    first, again, other = (train(table("exp", 80), starts=1, grid=3, seed=s).model for s in (0, 0, 1))
    assert first.to_bytes() == again.to_bytes() != other.to_bytes()


def test_the_test_rows_are_never_learned():
    x, y = np.linspace(0, 1, 40), np.random.default_rng(0).normal(size=40)
    curves = [
        train((x, y + shift), width="1,1", grid=3, starts=1).model(x[:, None]) for shift in (0, *np.eye(40))
    ]
    assert sum(np.array_equal(curve, curves[0]) for curve in curves[1:]) == 4


def test_a_test_table_replaces_the_held_out_rows():
    points = uniform(50, 3)
    result = train(
        table("product", 60), test={"f": target("product", points) + 1, "Y": points[:, 1], "x": points[:, 0]}
    )
    assert result.rows == {"train": 51, "validation": 9, "test": 50}
    assert result.test_rmse == pytest.approx(1, abs=1e-2)


def test_noise_is_not_fitted_and_leaves_no_spike():
    result = train(table("exp", 600, noise=0.1), starts=2)
    assert 0.08 < result.train_rmse < 0.11
    assert error(result.model, "exp", MESH) < 0.04
    assert np.abs(result.model(MESH)[:, 0] - target("exp", MESH)).max() < 0.3


def test_a_fine_grid_on_few_rows_leaves_no_spike():
    result = train(table("product", 100, noise=0.05), starts=1, grid=20)
    assert result.grid == 20
    assert np.abs(result.model(MESH)[:, 0] - target("product", MESH)).max() < 0.25


def test_a_small_region_gives_no_huge_values_outside_it():
    points = np.vstack([uniform(200), 0.05 * uniform(150, 1)])
    disc = Region.ball([0, 0], 0.05, ["x0", "x1"])
    values = np.sin(40 * points[:, 0] + 400 * points[:, 1] ** 2) * disc.contains(points)
    result = train((points, values), region=disc, variant="multiplicative", kappa=np.inf, **QUICK)
    assert result.test_rmse < 1e-3
    assert np.abs(result.model.values(MESH)[result.model.inputs + 1 :]).max() < 100


def test_constant_and_two_valued_columns_do_no_harm():
    x = np.column_stack([uniform(120)[:, 0], np.arange(120) % 2, np.full(120, 7.0)])
    result = train((x, np.column_stack([x[:, 0] * x[:, 1], np.full(120, 3.0)])), **QUICK)
    np.testing.assert_allclose(result.model([[0.5, 1, 7], [0.5, 0, 9]]), [[0.5, 3], [0, 3]], atol=1e-3)


def test_sharp_data_get_the_hard_gate():
    result = train(table("jump", 500), region=RECTANGLE, variant="additive", **QUICK)
    assert result.kappas == (np.inf,)
    assert error(result.model, "jump", unseen()) < 1e-3


@pytest.mark.parametrize(("kappa", "scale"), [(20, 1), (300, 1e6)])
def test_soft_data_get_their_kappa_at_any_scale_of_r(kappa, scale):
    region = f"{scale}*x**2 <= {scale}*0.25 and {scale}*y**2 <= {scale}*0.16"
    result = train(table("jump", 500, kappa=kappa), region=region, variant="additive", **QUICK)
    assert result.kappas[0] * scale == pytest.approx(kappa, rel=1e-3)


def test_a_very_soft_gate_that_is_imposed_is_compensated():
    model = train(table("jump", 500), region=RECTANGLE, variant="additive", kappa=5, **QUICK).model
    assert error(model, "jump", unseen()) < 0.75 * rms(target("jump", unseen(), 5) - target("jump", unseen()))


def test_each_of_several_regions_is_diagnosed():
    x, y = uniform(600).T
    values = x * y + 1.5 * (x**2 + y**2 <= 0.3) + (x >= 0.2) * y
    regions = ["X**2 + Y**2 <= 0.3", "x >= 0.2", "y <= -0.6"]
    result = train({"x": x, "y": y, "f": values}, region=regions, width="2,3,1", **QUICK)
    assert [part.kind for part in result.structure] == ["additive", "mixed", "smooth"]
    assert result.structure[0].jump_mean == pytest.approx(1.5, abs=1e-2)
    assert (result.variant, result.diagnosis) == ("agnostic", "mixed")


@pytest.mark.slow
def test_a_network_too_large_for_dense_steps_still_learns():
    x = uniform(1200, inputs=40)
    result = train((x, np.sum(x**2, axis=1)), width="40,8,1", grid=3)
    assert result.test_rmse < 0.02 * np.sum(x**2, axis=1).std()


def test_the_goal_and_the_time_out_stop_early():
    assert train(table("exp"), rmse=0.05).grid == 3
    late = train(table("exp"), timeout=1e-9, snap=True, width="2,1")
    assert late.timed_out and np.isfinite(late.test_rmse)


def test_progress_is_reported_by_stage():
    reports = []
    train(table("product", 100), prune=True, width="2,3,1", grid=3, progress=lambda *r: reports.append(r))
    assert {message.partition(":")[0] for message, _ in reports} == {"Training", "Pruning"}
    assert all(0 <= share <= 1 for _, share in reports)


@pytest.mark.parametrize(
    ("data", "choices", "cause"),
    [
        (table("exp", 9), {}, "9 rows"),
        ({"x": [1.0] * 20, "f": range(20)}, {}, "constant"),
        ({"x": [np.nan] * 20, "f": range(20)}, {}, "row 1 has x = nan"),
        ({"x": ["a"] * 20, "f": range(20)}, {"inputs": "x"}, "column x"),
        ({"x": range(19), "f": range(20)}, {}, "differ in length"),
        (np.zeros((20, 2, 2)), {}, "shape"),
        (uniform(20), {"target": np.zeros(20)}, "one pair"),
        (table("exp", 20), {"target": "f,f"}, "twice"),
        (table("exp", 20), {"inputs": "x,f"}, "no target"),
        (table("exp", 20), {"region": "z <= 0"}, "'z'"),
        (table("exp", 20), {"region": "f <= 0"}, "'f'"),
        (table("exp", 20), {"region": "x >= 5"}, "No row"),
        (table("exp", 20), {"region": "x <= 5"}, "Every row"),
        (table("exp", 20), {"region": "log(x) <= 0"}, "undefined on data row"),
        (table("exp", 20), {"width": "2,2000,2000,1"}, "limit"),
        (table("exp", 20), {"width": "2,400,400,1", "grid": 500}, "limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, choices, cause):
    with pytest.raises(InputError, match=cause):
        train(data, **choices)
