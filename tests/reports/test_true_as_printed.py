"""Every number, point and comparison in the terminal and in a report's proved parts, in exact arithmetic.

Each test lists the sentences that it knows with what they mean. A digit outside those sentences fails the test.
"""

import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyverify.digits import above, at_least, at_most, below, exact, outward, point_text
from polyverify.reports import render
from polyverify.reports.charts import Axis
from polyverify.results import Bundle
from tests.classification.classifiers import DIAGONAL, TILTED
from tests.marks import quick_first
from tests.reports.exact import Exact, meets, parabolas
from tests.reports.examples import Page

NUMBER = r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
OFFSETS = quick_first(3, [(0.0, 0.0), (1e6, -1e6), (1e9, 1e9), (1e9, 0.0), (0.0, 1e9)])
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def words(item):
    return getattr(item, "text", item).replace("\N{NO-BREAK SPACE}", " ")


def report_lines(bundle):
    """All that a report does not mark as an estimate. The page and the notebook must show the same."""
    report = render.describe(bundle)
    rows = [[report.statement], [report.tightness], *([t.label, t.value, t.remark] for t in report.tiles)]
    for section in report.sections:
        if section.standing != "estimate":
            rows += [[section.text], *(section.table.rows if section.table else ())]
    for markup in (render.html(bundle), render.notebook(bundle)):
        shown = Page(markup).text
        assert all(words(cell) in shown for row in rows for cell in row)
    rows += [["box", *side] for side in report.scope.sides]
    rows += [["where", condition] for condition in report.scope.conditions]
    return [" | ".join(map(words, row)) for row in rows]


class Printed:
    """What a command prints, what `check` prints of its bundle, and that bundle's report."""

    def __init__(self, cli, folder, *command):
        run = cli(*command, "-o", folder)
        checked = cli("check", folder)
        assert run.status == checked.status, run.err
        self.status, self.bundle = run.status, Bundle.open(folder)
        lines = [*run.out.replace(str(folder), "DIR").splitlines(), *checked.out.splitlines()]
        self.text = "\n".join([*(re.sub(" {2,}", " | ", line) for line in lines), *report_lines(self.bundle)])
        t, u = (re.search(rf"{name}={NUMBER}:{NUMBER}", run.out.split("\nbox ")[1]).groups() for name in "tu")
        self.box = [tuple(map(Fraction, side)) for side in (t, u)]
        self.holds(r"box \| t=#:#,u=#:#", lambda *ends: ends == (*self.box[0], *self.box[1]))
        for name, side in zip("tu", self.box, strict=True):
            self.holds(rf"box \| {name} \| # \| #", lambda *ends, side=side: ends == side)

    def holds(self, pattern, meaning, needed=True):
        """Judge each sentence of this form, in which # is a number, and strike it out."""

        def judge(match):
            assert meaning(*map(Fraction, match.groups())), f"false as printed: {match[0]}"
            return "✓"

        self.text, count = re.subn(pattern.replace("#", NUMBER), judge, self.text)
        assert count or not needed, f"nothing reads {pattern!r} in\n{self.text}"

    def nothing_is_left(self):
        names = r"\b[xy]\d\b"
        assert not [line for line in self.text.splitlines() if re.search(r"\d", re.sub(names, "", line))]


@pytest.fixture
def saved(tmp_path):
    def save(model, name="model.json"):
        model.save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize(("offset", "height"), OFFSETS)
def test_bounds(cli, saved, tmp_path, offset, height):
    model, limit = parabolas(offset, height, pieces=1), Fraction(repr(height + 0.0301))
    required = f"--require=y0 >= {float(limit)!r}", f"--require=y0 <= {height + 5!r}"
    said = Printed(cli, tmp_path / "out", "bounds", saved(model), *required, "--require=y0 increasing in t")
    f = Exact(said.box, model)
    (least, most), slopes = f.extremes(), [f.slopes(0), f.slopes(1)]
    assert said.status == 1

    def falls(t, u, later, same):
        return t < later and u == same and f([t, u]) > f([later, u])

    def near(lo, hi, true, t, u):
        return lo <= true <= hi and lo <= f([t, u]) <= hi and hi - lo < 3

    found = said.bundle.claim["outputs"][0]
    width = max(Fraction(found[key][1]) - Fraction(found[key][0]) for key in ("min", "max"))
    said.holds(
        r"within #% of the span", lambda share: width <= share / 100 * (most - least), needed=not height
    )
    said.holds(r"known to within #", lambda gap: width <= gap, needed=False)
    said.holds(r"# of (?:the )?# requirements are (?:refuted|violated)", lambda *counts: counts == (2, 3))
    said.holds(r"y0 >= #: refuted at \(#, #\)", lambda c, t, u: c == limit and f([t, u]) < c, needed=False)
    said.holds(r"y0 >= # \| at t = #, u = #", lambda c, t, u: f([t, u]) < c, needed=False)
    said.holds(r"y0 >= # \| violated", lambda c: least < c, needed=False)
    said.holds(r"y0 <= #(?:: proved| \| holds)", lambda c: most <= c)
    said.holds(r"increasing in t: refuted at \(#, #\) and \(#, #\)", falls)
    said.holds(r"increasing in t \| from t = #, u = # to t = #, u = #", falls)
    for label, word, true in (("min", "Lowest", least), ("max", "Highest", most)):
        for pattern in (
            rf"{label} y0 \| in \[#, #\], at \(#, #\)",
            rf"{word} y0 \| \[#, #\] \| t = #, u = #",
        ):
            said.holds(pattern, lambda lo, hi, t, u, true=true: near(lo, hi, true, t, u))
    said.holds(r"y0 \| ≥ # \| ≤ # \| #", lambda lo, hi, gap: 0 <= least - lo <= gap and 0 <= hi - most <= gap)
    for name, (low, high) in zip("tu", slopes, strict=True):
        for pattern in (rf"d y0 / d {name} \| in \[#, #\]", rf"y0 \| {name} \| \[#, #\]"):
            said.holds(pattern, lambda lo, hi, low=low, high=high: lo <= low and high <= hi)
    steepest = sum(max(end**2 for end in ends) for ends in slopes)
    said.holds(
        r"(?:Lipschitz \| at most|Lipschitz constant is at most) #", lambda constant: constant**2 >= steepest
    )
    said.nothing_is_left()


def confined(said, edge):
    """Strike out the condition t >= edge, which no sentence about the box may lack. Gives the box that it leaves."""
    assert not re.search(
        r"(input in|Nowhere in|part of) the box(?! where t >= )|holds? on the whole box", said.text
    )
    assert re.search(r"^verdict \| \w+ where t >= ", said.text, re.M)
    assert f"Only where t >= {float(edge)!r}" in Page(render.html(said.bundle)).text
    assert f"Only where `t >= {float(edge)!r}`" in render.markdown(said.bundle)
    said.holds(r"where (?:\| )?t >= #", lambda stated: stated == edge)
    return [(edge, said.box[0][1]), said.box[1]]


@pytest.mark.parametrize(("offset", "height"), OFFSETS[:2])
def test_bounds_of_a_formula_under_a_condition(cli, saved, tmp_path, offset, height):
    """The model is least at t = offset + 0.3125, which the condition leaves out."""
    model, edge = parabolas(offset, height, pieces=1), Fraction(repr(offset + 0.5001))
    options = f"--where=t >= {float(edge)!r}", "--of=-(2*y0)", f"--require=y0 > {height + 0.06!r} or u < 0"
    said = Printed(cli, tmp_path / "out", "bounds", saved(model), *options)
    assert said.status == 0
    whole, f = Exact(said.box, model), Exact(confined(said, edge), model)
    most, least = (-2 * extreme for extreme in f.extremes())
    said.text = said.text.replace("-(2*y0)", "Q")
    said.holds(r"y0 > # or u < 0", lambda c: whole.extremes()[0] < c < f.extremes()[0])
    said.holds(r"within #% of the span", lambda share: share <= 0.1)
    for label, word, true in (("min", "Lowest", least), ("max", "Highest", most)):
        for pattern in (rf"{label} Q \| in \[#, #\], at \(#, #\)", rf"{word} Q \| \[#, #\] \| t = #, u = #"):
            said.holds(
                pattern, lambda lo, hi, t, u, true=true: lo <= true <= hi and lo <= -2 * f([t, u]) <= hi
            )
    said.holds(r"Q \| ≥ # \| ≤ # \| #", lambda lo, hi, gap: 0 <= least - lo <= gap and 0 <= hi - most <= gap)
    slopes = [[-2 * end for end in whole.slopes(side)] for side in (0, 1)]
    for name, (high, low) in zip("tu", slopes, strict=True):
        for pattern in (rf"d \(Q\) / d {name} \| in \[#, #\]", rf"Q \| {name} \| \[#, #\]"):
            said.holds(pattern, lambda lo, hi, low=low, high=high: lo <= low and high <= hi)
    steepest = sum(max(end**2 for end in ends) for ends in slopes)
    said.holds(r"(?:Lipschitz \| at most|constant is at most) #", lambda constant: constant**2 >= steepest)
    said.nothing_is_left()


def judge_distance(said, first, second, eps, box=None):
    difference = Exact(box or said.box, first, second)
    worst = max(map(abs, difference.extremes()))
    bound = Fraction(re.search(rf"bound \| {NUMBER}", said.text)[1])

    def shown(value, t, u):
        return abs(difference([t, u])) >= value

    said.holds(
        r"at most #, within the eps of #", lambda b, e: worst <= b <= e == eps, needed=said.status == 0
    )
    said.holds(
        r"at least #, which is more than the eps of #", lambda w, e: worst >= w > e == eps, said.status == 1
    )
    said.holds(r"(?:eps|Tolerance) \| #", lambda e: e == eps)
    said.holds(r"(?:bound \||Bound \| ≤|that difference above) #", lambda b: worst <= b)
    said.holds(r"witness \| at least # at \(#, #\)", shown)
    said.holds(r"Witness \| ≥ #", lambda value: value <= worst)
    if said.status:
        said.holds(
            r"at least # in y0\. That is more than the tolerance\.\nThat input, the witness, is t = #, u = #",
            lambda value, t, u: value > eps and shown(value, t, u),
        )
    else:
        said.holds(r"at most # in y0\. That is within the tolerance", lambda b: worst <= b <= eps)
        said.holds(r"at least # at the witness: t = #, u = #", shown)
        said.holds(
            r"at most #% above the true", lambda share: bound <= (1 + share / 100) * worst, needed=False
        )
        said.holds(r"at most # times the true", lambda ratio: bound <= ratio * worst, needed=False)


@pytest.mark.parametrize(("offset", "height"), OFFSETS)
@pytest.mark.parametrize(("eps", "status"), [("0.0432000000001", 0), ("0.0431000000001", 1)])
def test_certify(cli, saved, tmp_path, offset, height, eps, status):
    """The distance is 0.125 · 0.5875² = 0.04314453125."""
    first, second = parabolas(offset, height), parabolas(offset, height, bend=1.125)
    said = Printed(cli, tmp_path / "out", "certify", saved(first), saved(second, "b.json"), "--eps", eps)
    assert said.status == status
    judge_distance(said, first, second, Fraction(eps))
    said.nothing_is_left()


@pytest.mark.parametrize(("eps", "status"), [("0.001", 0), ("0.0009", 1)])
def test_certify_under_a_condition(cli, saved, tmp_path, eps, status):
    """The distance is 0.125 · 0.0875² where t >= 0.25, and twelve times that on the whole box."""
    first, second = parabolas(0.0, 0.0), parabolas(0.0, 0.0, bend=1.125)
    options = "--eps", eps, "--box=t=0:0.4", "--where=t >= 0.25"
    said = Printed(cli, tmp_path / "out", "certify", saved(first), saved(second, "b.json"), *options)
    assert said.status == status
    judge_distance(said, first, second, Fraction(eps), confined(said, Fraction("0.25")))
    said.nothing_is_left()


@pytest.mark.parametrize(("offset", "height"), OFFSETS)
def test_compress(cli, saved, tmp_path, offset, height):
    model, eps = parabolas(offset, height), "0.0312345649"
    said = Printed(
        cli, tmp_path / "out", "compress", saved(model), "--eps", eps, "--method=merge", "--degree=1"
    )
    smaller = said.bundle.model("compressed.json")
    assert said.status == 0
    judge_distance(said, model, smaller, Fraction(eps))
    sizes = model.numbers, smaller.numbers
    said.holds(
        r"# (?:->|→) # (?:\| )?numbers, #(?:x smaller|× fewer)",
        lambda before, after, ratio: (before, after) == sizes and ratio <= before / after,
    )
    pieces = tuple(sum(len(t.basis.knots) + 1 for t in own.layers[0].terms) for own in (model, smaller))
    said.holds(r"pieces \| # -> #", lambda *counts: counts == pieces)
    said.holds(r"from # to # pieces", lambda *counts: counts == pieces)
    counts = tuple(said.bundle.claim["minimality"][key] for key in ("proved", "undecided", "kept"))
    said.holds(r"# proved minimal, # undecided, # kept", lambda *own: own == counts and sum(own) == 2)
    said.holds(r"and minimal \| #\n.*minimal \| #\nKept as they were \| #", lambda *own: own == counts)
    said.nothing_is_left()


def polynomial(text):
    """A printed polynomial as a function of a dictionary of exact values."""
    terms = re.split(r" (?=[+-] (?![^ (]*\)))", text)

    def factor(part, values):
        base, _, power = part.partition("^")
        name, *shift = base.strip("()").split(" ", 1)
        value = values[name] + sum(Fraction(own.replace(" ", "")) for own in shift)
        return value ** int(power or 1)

    def term(part, values):
        coefficient, *factors = part.replace("**", "^").split("*")
        return Fraction(coefficient.replace(" ", "")) * math.prod(factor(own, values) for own in factors)

    return lambda values: sum(term(part, values) for part in terms)


def spread(lo, hi):
    return [lo + (hi - lo) * Fraction(k, 8) for k in range(9)]


@pytest.mark.parametrize(("offset", "height"), OFFSETS)
def test_regions(cli, saved, tmp_path, offset, height):
    model, at = parabolas(offset, height), (Fraction(repr(offset + 0.8801)), Fraction("0.3"))
    options = f"--at={float(at[0])!r},0.3", "--degree=2", "--refine=50"
    said = Printed(cli, tmp_path / "out", "regions", saved(model), *options)
    f = Exact(said.box, model)
    cell = [
        *map(Fraction, re.search(rf"cell \| t={NUMBER}:{NUMBER},u={NUMBER}:{NUMBER}", said.text).groups())
    ]
    (text,) = set(re.findall(r"^y0 \| ([^|\n]*?)(?: \||$)", said.text, re.M))
    grid = itertools.product(spread(*cell[:2]), spread(*cell[2:]))
    worst = max(abs(polynomial(text)({"x0": t, "x1": u}) - f([t, u])) for t, u in grid)
    said.text = said.text.replace(text, "P")
    said.holds(
        r"(?:polynomial is within|remainder \| at most|y0 is within|Remainder \| ≤|P \| ≤) #",
        lambda r: worst <= r,
    )
    one_piece = not any(cell[0] < knot <= cell[1] for knot in model.layers[0].terms[0].basis.knots)
    said.holds(r"cell \| t=#:#,u=#:# \(one pattern", lambda *ends: list(ends) == cell and one_piece)
    said.holds(r"around t = #, u = #", lambda t, u: (t, u) == at and cell[0] <= t <= cell[1])

    errors = [Fraction(0), Fraction(0)]
    for match in re.finditer(
        rf"edge \| from node (\d) to node 2, within {NUMBER}\n((?: \| \[.*\n)+)", said.text
    ):
        side = int(match[1])
        for lo, hi, piece in re.findall(rf"\[{NUMBER}, {NUMBER}\) \| (.*)", match[3]):
            for x in spread(Fraction(lo), Fraction(hi))[:-1]:
                errors[side] = max(errors[side], abs(polynomial(piece)({"x": x}) - f.edge(side, x)))
        assert errors[side] <= Fraction(match[2])
        said.text = said.text.replace(match[0], "")
    for side, name in enumerate("tu"):
        ends, (claimed,) = said.box[side], said.bundle.claim["edges"][side]["remainders"]

        def named(remainder, lo, hi, ends=ends, claimed=claimed):
            return remainder >= claimed and lo <= ends[0] and ends[1] <= hi

        said.holds(rf"1 from node {side} are within # of their .* from # to #", named)
        said.holds(
            rf"{name} \| 1 \| # \| # \| ≤ #", lambda lo, hi, remainder, named=named: named(remainder, lo, hi)
        )
    said.holds(r"t \| # \| #\nu \| # \| #", lambda *ends: list(ends) == cell)
    said.holds(r"cells \| # = # × #", lambda *counts: counts == (8, 8, 1))
    said.holds(
        r"(?:into|Cells \||patterns \| at most|Patterns \| ≤|one piece \|) #", lambda count: count == 8
    )
    said.holds(r"# proved to hold one pattern(?:, about 100% of the volume)?", lambda count: count == 8)
    said.holds(r"# straddle a boundary; # undecided", lambda *counts: counts == (0, 0))
    said.holds(r"its piece \| #\nUndecided \| #", lambda *counts: counts == (0, 0))
    said.nothing_is_left()


@given(FLOATS, st.integers(1, 18))
def test_a_rounded_bound_is_a_bound(value, digits):
    assert Fraction(below(value, digits)) <= value <= Fraction(above(value, digits))
    assert float(exact(value)) == value


@given(st.floats(-1e12, 1e12), st.floats(1e-2, 1e3))
def test_an_enclosure_stays_narrow_at_any_offset(lo, width):
    low, high = map(Fraction, outward([lo, lo + width]))
    assert low <= lo and lo + width <= high and high - low <= 1.2 * width + 2e-12 * abs(lo)


def test_a_bound_is_seen_to_meet_or_miss_an_eps_of_many_digits():
    assert Fraction(at_most(0.1234564, 0.12345649)) <= Fraction("0.12345649")
    assert Fraction(at_least(math.nextafter(0.1, 1), 0.1)) > Fraction("0.1")


def test_a_point_is_never_cut_in_silence():
    point = (1e9 + np.arange(100) / 7).tolist()
    assert [*map(float, point_text(point).strip("()").split(", "))] == point
    assert point_text(point, 2).endswith("and 98 more with --json)")


def test_a_colour_bar_tells_its_ends_apart():
    assert len(set(Axis("y", 1e9, 1e9 + 1).end_texts)) == 2


@pytest.mark.parametrize(("offset", "height"), [*OFFSETS[:2], (1e9, 0.0)])
def test_space(cli, saved, tmp_path, offset, height):
    """The design space is (t - offset - 0.3125)² + 0.3 u ≤ 0.1201, which the box's side u = 0.1 cuts off."""
    model, limit = parabolas(offset, height, pieces=1), Fraction(repr(height + 0.1201))
    said = Printed(cli, tmp_path / "out", "space", saved(model), f"--require=y0 <= {float(limit)!r}")
    f, widths = Exact(said.box, model), [hi - lo for lo, hi in said.box]
    room = float(limit - Fraction(height) - Fraction(3, 100))
    volume = 4 / 3 * room**1.5 / 0.3 / float(math.prod(widths))
    claim = said.bundle.claim
    ranges = [tuple(Fraction(repr(end)) for end in side) for side in claim["largest_box"]]
    origin = [Fraction(repr(x)) for x in claim["nearest_failure"]["origin"]]

    def is_safe(sides):
        return Exact(sides, model).extremes()[1] <= limit

    def is_safe_within(share):
        reaches = zip(origin, widths, said.box, strict=True)
        return is_safe(
            [(max(x - share / 100 * w, lo), min(x + share / 100 * w, hi)) for x, w, (lo, hi) in reaches]
        )

    def fails_within(t, u, share):
        distance = max(abs(x - own) / w for x, own, w in zip((t, u), origin, widths, strict=True))
        return f([t, u]) > limit and distance <= share / 100

    region = said.text.split("region | ")[1].splitlines()[0]
    points = np.random.default_rng(0).uniform(*(model.box + np.array([-0.1, 0.1])).T, (3000, 2)).tolist()
    inside = [point for point in points if meets(region, t=Fraction(point[0]), u=Fraction(point[1]))]
    assert len(inside) > 300 and all(f(list(map(Fraction, point))) <= limit for point in inside)
    said.text = said.text.replace(region, "✓")
    said.holds(r"y0 <= #", lambda stated: stated == limit)
    said.holds(r"(?:between )?#% (?:and|to) #%", lambda lo, hi: lo <= 100 * volume <= hi < 1.01 * lo)
    said.holds(r"ranges \| t=#:#,u=#:#", lambda *ends: ends == (*ranges[0], *ranges[1]) and is_safe(ranges))
    for name, side in zip("tu", ranges, strict=True):
        said.holds(rf"{name} \| ≥ # \| ≤ #", lambda *ends, side=side: ends == side)
    boxed = math.prod(hi - lo for lo, hi in ranges) / math.prod(widths)
    said.holds(r"(?:at least|≥) #%", lambda share: share <= 100 * boxed)
    said.holds(r"no input fails within #% of each side", is_safe_within)
    said.holds(r"(?:from \(|ranges \| t = )#, (?:u = )?#", lambda *point: list(point) == origin)
    said.holds(r"(?:\(|t = )#, (?:u = )?#(?:\),| \|) at most #% away", fails_within)
    said.holds(r"about #% ± #%", lambda share, error: 90 < share <= 100)
    said.nothing_is_left()


def test_the_margin_of_two_classifiers(cli, saved, tmp_path):
    options = "--same-class", "--threshold=0", "--margin=0.3", "--box=t=0:1,u=0:0.9"
    said = Printed(cli, tmp_path / "out", "certify", saved(DIAGONAL), saved(TILTED, "b.json"), *options)
    exact_margin = Fraction(1, 5)

    def overturned(t, u, lead):
        return 1 - t - u >= lead and t + Fraction(5, 4) * u > 1

    said.text = said.text.replace("picks y0 < 0", "picks below").replace("prefers y0 > 0", "prefers above")
    picks = "picks below with a lead of at least #, but (?:model )?B prefers above"
    said.holds(rf"\(#, #\): A {picks}", overturned)
    said.holds(rf"{picks}\. That is at t = #, u = #", lambda lead, t, u: overturned(t, u, lead))
    margin = Fraction(re.search(rf"margin \| {NUMBER}", said.text)[1])
    said.holds(
        r"(?:lead is above|margin \||margin \| ≤|leads by more than) #", lambda m: exact_margin <= m <= 0.3
    )
    said.holds(r"(?:A lead of at least|Witness \| ≥) #", lambda lead: lead <= exact_margin)
    said.holds(r"at most # times the least", lambda ratio: margin <= ratio * exact_margin)
    said.holds(r"asked for \| #", lambda limit: limit == Fraction(3, 10))
    said.holds(r"threshold of #", lambda threshold: threshold == 0)
    said.nothing_is_left()


@pytest.mark.parametrize("radius", [["--radius=0.1"], []])
def test_robustness(cli, saved, tmp_path, radius):
    """Around (t, u), the sign of t + u - 1 stays for radii below half its size."""
    rows = [(Fraction(t), Fraction(u)) for t, u in (("0.9", "0.9"), ("0.5", "0.6"), ("0.8", "0.9"))]
    (tmp_path / "rows.csv").write_text("t,u\n" + "".join(f"{float(t)},{float(u)}\n" for t, u in rows))
    options = "--threshold=0", "--box=t=0:1,u=0:0.95", *radius
    said = Printed(cli, tmp_path / "out", "robust", saved(DIAGONAL), tmp_path / "rows.csv", *options)
    largest = [(t + u - 1) / 2 for t, u in rows]

    def fails(row, reach, t, u):
        centre = rows[int(row) - 1]
        return t + u < 1 and max(abs(t - centre[0]), abs(u - centre[1])) <= reach

    def brackets(row, holding, *failure):
        return holding < largest[int(row) - 1] and fails(row, *failure) and failure[0] <= 1.1 * holding

    said.text = said.text.replace("y0 > 0", "above").replace("its side of 0", "its side")
    if radius:
        tenth = Fraction(1, 10)
        said.holds(r"or # of # rows \(#%\)", lambda *counts: counts[:2] == (2, 3) and 3 * counts[2] <= 200)
        said.holds(r"up to #; # refuted", lambda *figures: figures == (tenth, 1))
        said.holds(r"row # \| refuted; class above; fails at \(#, #\)", lambda k, t, u: fails(k, tenth, t, u))
        said.holds(r"# \| above \| refuted \| t = #, u = #", lambda k, t, u: fails(k, tenth, t, u))
        said.holds(
            r"Robust rows \| # \| of # rows\nFailing rows \| # \| \nRadius \| #",
            lambda *n: n == (2, 3, 1, tenth),
        )
        said.holds(r"above \| # \| # \| #", lambda *counts: counts == (2, 1, 0))
    else:
        said.holds(r"row # \| proved; class above; holds within #; fails within # at \(#, #\)", brackets)
        said.holds(r"# \| above \| # \| # \| t = #, u = #", brackets)
        said.holds(r"within #%, or is at least #, for # of # rows", lambda *figures: figures == (10, 1, 3, 3))
        said.holds(r"(?:moves by up to|half the rows \| ≥) #", lambda reach: reach < sorted(largest)[1])
        said.holds(r"every row \| ≥ # \| # rows", lambda reach, count: reach < min(largest) and count == 3)
    said.nothing_is_left()
