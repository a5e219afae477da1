import numpy as np
import pytest

from polyverify import Model, Region


def test_a_bundle_is_written_and_checked(cli, tmp_path):
    run = cli(
        "audit", "--region=x**2 <= 0.25", "--box=x=-1:1", "--reach=0.01", "-o", tmp_path / "out", "--json"
    )
    assert (run.status, run.json["verdict"], run.json["components"]) == (0, "proved", 1)
    assert "components" in run.json["unchecked"]
    assert "1 (estimate)" in run.err and "least κ" in run.err
    assert cli("check", tmp_path / "out").status == 0


def test_a_fault_has_a_point_and_a_remedy(cli):
    run = cli("audit", "--region=x <= 0.3 or x >= 0.3", "--box=0:1", "--kappa=inf", "--json")
    (fault,) = run.json["findings"]
    assert (run.status, fault["kind"], fault["point"], fault["proved"]) == (1, "stray-zero", [0.3], True)
    assert fault["remedy"] in run.err


def test_an_undecided_audit_prints_its_margin(cli):
    run = cli("audit", "--region=exp(x) <= 2", "--gate=log(2) - x", "--box=0:1")
    assert run.status == 3
    assert "margin" in run.out


@pytest.mark.parametrize(("region", "status"), [("2*T <= 700", 0), ("T <= 351", 1)])
def test_a_saved_model_is_compared_with_a_region(cli, tmp_path, region, status):
    gate = Region.parse("T <= 350").gate(5)
    Model(1, (gate,), (1,), np.array([[300.0, 400.0]]), input_names=("T",)).save(tmp_path / "model.json")
    assert cli("audit", tmp_path / "model.json", "--region", region).status == status


def test_the_box_may_come_from_a_table(cli, tmp_path):
    (tmp_path / "data.csv").write_text("y,out,x\n0,7,-1\n2,8,3\n")
    run = cli("audit", "--region=x <= y", "--box-from", tmp_path / "data.csv", "--json")
    assert run.json["box"] == [[-1, 3], [0, 2]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to audit"),
        (["--region=x^2 <= 1"], "x**2"),
        (["--region=x <= 1"], "--box=x=-1:1"),
        (["--region=x <= y", "--box=x=0:1"], "leaves out 'y'"),
        (["--region=y <= x", "--box=0:1,0:2"], "name them"),
        (["--region=x <= 1", "--box=1:1"], "flat"),
        (["--region=x <= 1", "--box=0:2", "--gate=x <= 1"], "a number is needed"),
        (["--region=x <= 1", "--box=0:2", "--kappa=-3"], "κ"),
        (["--region=x <= 1", "--box=0:2", "--alpha=2"], "α"),
        (["--region=x <= 1", "--box=0:2", "--tolerance=0.5"], "tolerance"),
        (["--region=x <= 1", "--box=0:2", "--reach=0"], "reach"),
        (["--region=a+b+c+d+e+f+g+h+i <= 1", "--box=0:2"], "limit of 8"),
        (["--region=log(x) <= 1", "--box=0:2"], "undefined at x = 0"),
    ],
)
def test_bad_input(cli, arguments, cause):
    run = cli("audit", *arguments)
    assert run.status == 2
    assert cause in run.err
