"""Gates that never open or shut fully, their remedy, and the blur along each variable."""

import math
import re
import shlex
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from polyverify import Region, audit
from tests.forgery import forged
from tests.gates.test_certificate import restated

WINDOW = "300 <= T <= 315 and exp(-6200/T)*t <= 2e-5"
PLANT = "T=290:350,t=6000:21600"
LEVEL = math.log(99) / 200


def unsaturated(result):
    (finding,) = (finding for finding in result.findings if finding.kind == "unsaturated")
    return finding


def test_the_peak_of_a_gate_that_never_opens_is_enclosed_and_printed_on_its_safe_side():
    result = audit("x**2 <= 0.25 and y**2 <= 0.16", "-1:1", kappa=10)
    finding, peak = unsaturated(result), 0.41 - math.hypot(0.25, 0.16)
    lo, hi = finding.details["peak"]
    assert (result.verdict, finding.fault) == ("refuted", True)
    assert lo <= peak <= hi <= 1.02 * lo
    assert 0.756177 <= float(re.search(r"never opens past (\S+)", finding.message)[1]) <= 0.76


def test_a_gate_that_never_shuts_is_a_fault_too():
    finding = unsaturated(audit("x**2 >= 0.001", "-1:1"))
    assert finding.fault and finding.details["side"] == -1
    assert (
        0.449 <= float(re.search(r"never shuts below (\S+)", finding.message)[1]) <= 1 / (1 + math.exp(0.2))
    )


def test_a_region_that_fills_the_box_need_not_shut():
    assert audit("0 <= x <= 1", "0:1").verdict == "proved"


@pytest.mark.parametrize(
    ("region", "box", "options"),
    [
        (WINDOW, PLANT, []),
        ("1e-6*x >= 0", "x=-1:1", []),
        ("x**2 >= 0.001", "x=-1:1", ["--tolerance=0.01"]),
        ("1e-9 <= d <= 2e-9 or not d <= 4e-9", "d=0:5e-9", ["--alpha=0.5"]),
        ("x <= 0.5", "x=0:1", ["--gate=1e-4*(0.5 - x)"]),
    ],
)
def test_the_remedy_is_ready_to_paste_and_keeps_the_region(cli, region, box, options):
    first = cli("audit", "--region", region, f"--box={box}", *options, "--json")
    (finding,) = (finding for finding in first.json["findings"] if finding["kind"] == "unsaturated")
    pasted = shlex.split(finding["remedy"][finding["remedy"].index("--region") :])
    assert (first.status, cli("audit", *pasted).status) == (1, 0)
    names, (lo, hi) = re.findall(r"(\w)=", box), np.array(first.json["box"]).T
    points = np.random.default_rng(0).uniform(lo, hi, (5000, len(names)))
    old, new = (
        Region.parse(text, names).contains(points) for text in (region, finding["suggestion"]["region"])
    )
    assert (old == new).all()


@cache
def unlike_units():
    return audit("(T - 300)/50 >= 0 and (9000 - t)/10000 >= 0", "T=290:350,t=6000:21600")


def test_the_blur_is_given_in_each_variable_s_own_unit():
    blur = unlike_units().blur
    assert 50 * LEVEL <= blur["T"] <= 2.5 * 50 * LEVEL
    assert 10_000 * LEVEL <= blur["t"] <= 2.5 * 10_000 * LEVEL


def test_a_smaller_blur_is_rejected():
    result = forged(unlike_units().bundle, restated(blur=lambda blur: [blur[0] / 3, blur[1]]))
    assert "blur" in result.reason


def test_the_report_and_the_terminal_name_the_variables(cli, tmp_path):
    run = cli("audit", "--region", WINDOW, f"--box={PLANT}", "-o", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "refuted: the gate has a fault" in run.out
    assert re.search(r"blur +at most \S+ along T and \S+ along t", run.out)
    assert "never opens past 0.500" in page and "Blur along T" in page


def test_a_wanted_reach_that_no_kappa_gives_is_undecided():
    assert audit("x <= 0.5", "0:1", reach=1e-300).verdict == "undecided"


def test_the_box_is_covered_as_it_is_typed():
    """The float 0.3 is below 3/10, and only at 3/10 and just before it is the sign wrong."""
    assert Fraction(0.3) < Fraction("0.29999999999999999") < Fraction("0.3")
    result = audit("x <= 1", "x=0:0.3", gate="0.3 - 1e-17 - x", kappa=math.inf)
    assert result.verdict != "proved"


def test_printed_points_and_options_are_not_rounded(cli):
    region = "x <= 1000000000.25 or x >= 1000000000.25"
    run = cli(
        "audit", "--region", region, "--box=1e9:1000000001", "--kappa=123.4567891", "--tolerance=0.0123456789"
    )
    assert all(text in run.out for text in ("stray-zero at (1000000000.25)", "123.4567891", "0.0123456789"))
