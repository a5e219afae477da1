"""Choosing the program for a model, and the evidence for its rounding errors."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import product

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.claims.export.analysis import Analysis, Exact, exact_flows, proof_box
from polyverify.checker.claims.export.edges import Domain
from polyverify.checker.claims.export.flow import Value, fans
from polyverify.checker.claims.export.program import Code, outline
from polyverify.checker.network.strict_json import Rejected
from polyverify.errors import InputError
from polyverify.exporters.domains import find_domains
from polyverify.exporters.fitting import fit_tables
from polyverify.exporters.job import Draft, Job
from polyverify.model import Formula, Pieces, Product, Sum
from polyverify.progress import staged
from polyverify.verification.branching import Limits, Outcome, Problem, branch_and_bound, claimable
from polyverify.verification.preparation import Preparation

# Tuned shares of the compression's bound.
_TABLE_SHARE = 0.002  # what the tables may add
_SMALL_SHARE = 0.004  # no further splitting below it
_GOOD_SHARE = 0.02  # no other plan is tried below it
_GOOD_SPAN_SHARE = 1e-4  # tuned: the same for a bare model, as a share of its span
_CHEAP_BOXES = 1 << 15  # tuned: from here on a good share will do
_MOST_BOXES = 1 << 19
_ROUNDS = 4


@dataclass(frozen=True)
class _Found:
    analysis: Analysis
    proof: Json
    outcome: Outcome
    bounds: Floats


def write_program(job: Job) -> tuple[Code, Draft]:
    with np.errstate(all="ignore"):
        best = _best_plan(job)
        code, points = best.analysis.code, job.precision.nearest(job.points)
        points = np.clip(points, *code.box.T)
        outputs, status = code(points)
        witness = job.witness(
            points, lambda x: Interval(code(x)[0].T), np.where(status[:, None], np.nan, outputs)
        )
    claim = {
        "accepted": code.box.tolist(),
        "bounds": best.bounds.tolist(),
        "witness": witness | ({"value": 0.0} if code(np.array([witness["x"]]))[1].any() else {}),
        "bands": [2 * band for band in best.analysis.bands.values()],
    }
    notes = {"stored_numbers": _stored_numbers(code), "boxes": best.outcome.boxes}
    return code, Draft(claim, best.proof, notes | {"timed_out": best.outcome.timed_out})


def _stored_numbers(code: Code) -> int:
    count = sum(step.operation in ("const", "side") for step in code.steps)
    for layer in (step.parameter for step in code.steps if step.operation == "sum"):
        count += len(layer.bias)
        for table in layer.tables:
            count += (
                table.coefficients.size
                + len(table.breaks)
                + len(table.centres) * (1 + (table.scales != 1).any())
            )
    return int(count)


def _best_plan(job: Job) -> _Found:
    best, cause = None, "a value may overflow, or a function be undefined at or next to a value that it gets"
    for accepted, pins in product(_accepted_boxes(job), _pin_choices(job)):
        try:
            found = _Search(job, accepted, pins).run()
        except Rejected as error:
            found, cause = None, str(error)
        if found and best:
            # Refusing the box's own rounded ends is a nuisance, which only a much better bound is worth.
            handicap = 1 if (accepted == best.analysis.code.box).all() else 4
            better = (handicap * (found.bounds - job.proved) < best.bounds - job.proved).any()
            best = found if better else best
        best = best or found
        if best and (job.deadline.passed or _is_good(job, best)):
            break
    if best is None:
        wider = "--dtype float64, or " * (job.precision.dtype is np.float32)
        raise InputError(
            f"No bound on the rounding errors can be proved, since {cause}; "
            f"use {wider}a box that keeps clear of poles."
        )
    return best


def _is_good(job: Job, found: _Found) -> bool:
    if job.compression:
        return bool((found.bounds <= (1 + _GOOD_SHARE) * job.proved).all())
    spans = np.ptp(job.model.evaluate(job.points), axis=0)
    return bool((found.bounds <= _GOOD_SPAN_SHARE * spans).all())


def _accepted_boxes(job: Job) -> Iterator[Floats]:
    """The ends as a caller would round them; failing that, the numbers within the box."""
    nearest, first_from = job.precision.nearest(job.box), job.precision.first_from
    if not np.isfinite(nearest).all():
        raise InputError("The box is beyond the range of float32; use --dtype float64.")
    yield nearest
    inner = np.array([[first_from(lo), -first_from(-hi)] for lo, hi in job.box.tolist()])
    inner = np.where(inner[:, :1] <= inner[:, 1:], inner, nearest)
    if (inner != nearest).any():
        yield inner


def _pin_choices(job: Job) -> Iterator[list[int]]:
    """Where merged pieces jump, the original does not: so the rounding is best set against the original."""
    terms = (term for layer, _ in job.model.sums() for term in layer.terms)
    nodes = {job.model.views[t.source][0] for t in terms if isinstance(t.basis, Pieces) and t.basis.knots}
    if job.compression and (pins := sorted(node for node in nodes if node >= job.model.inputs)):
        yield pins
    yield []


def _pinned_choices(job: Job, choices: Json) -> Json:
    """The compression's choices, with room for errors, and for nodes that it shared with the original."""
    original = job.original
    views = lower(job.networks, Interval(*job.box.T), read_choices(choices, job.networks)).views[1]
    links, ranges = {link[0]: link for link in choices["links"]}, dict(choices["ranges"])
    for layer, nodes in job.model.placed():
        for node in nodes if isinstance(layer, Sum | Product | Formula) else ():
            if (twin := views[node].base) < original.nodes:
                links |= {} if isinstance(layer, Formula) else {node: [node, twin, 1.0, 0.0]}
                ranges |= {str(original.nodes + node): ranges[str(twin)]} if str(twin) in ranges else {}
    for key, ends in ranges.items():
        room = (ends[-1] - ends[0]) / 32 + 1e-6 * abs(ends[0])
        ranges[key] = [ends[0] - room, *(ends[1:-1] or ends), ends[-1] + room]
    return choices | {"links": list(links.values()), "ranges": ranges}


class _Search:
    """The proof is kept as JSON and read as the checker will read it. Its allowances grow until they hold."""

    def __init__(self, job: Job, accepted: Floats, pins: list[int]) -> None:
        self.job, self.accepted = job, accepted
        self.box = proof_box(*job.networks, Interval(*job.box.T), accepted)
        inputs = self.box.hull(Interval(*accepted.T))
        self.inputs, sides = (np.column_stack([box.lo, box.hi]) for box in (inputs, self.box))
        models = [job.model, job.original][: 1 + (self.inputs != sides).any()]
        self.prepared = [Preparation([model], sides, job.points).build() for model in models]
        choices = [prepared.choices for prepared in self.prepared]
        if pins and job.compression:
            choices[0] = _pinned_choices(job, job.compression.certificate["proof"]["choices"])
        self.proof: Json = {
            "pins": [[node, 0.0] for node in pins],
            "flows": [{"choices": own, "domains": []} for own in choices],
        }
        self.bands: dict[int, float] = {}  # by step
        self.limits = Limits(_CHEAP_BOXES, job.deadline)

    def run(self) -> _Found | None:
        job, flows = self.job, self._flows()
        job.progress("Bounding the hidden values", 0)
        for exact, prepared, own in zip(flows, self.prepared, self.proof["flows"], strict=True):
            domains = find_domains(exact, prepared, job.points, self.inputs, self.limits.share(0.15))
            own["domains"] = [list(astuple(domain)) for domain in domains]
            if not np.isfinite(own["domains"]).all():
                return None
        job.progress("Writing the tables", 0)
        analysis = self._analysis(flows)
        if analysis.bands or self.proof["pins"]:
            analysis = self._allow(analysis, analysis.run(self._sample()).needs.max(axis=1))
        for _ in range(_ROUNDS):
            outcome = self._split(analysis)
            bounds, needs = np.split(outcome.uppers, [len(job.proved)])
            if not np.isfinite(outcome.uppers).all():
                break
            if (needs <= list(analysis.allowances.values())).all():
                return _Found(analysis, self.proof | {"tree": outcome.tree}, outcome, claimable(bounds))
            analysis = self._allow(analysis, needs)
        return None

    def _flows(self) -> list[Exact]:
        return exact_flows(*self.job.networks, self.box, self.job.precision, self.proof)

    def _sample(self) -> Interval:
        """A wide network is not split, and one box at a time spares its tables much memory."""
        count = min(1024, self.prepared[0].batch) if self.prepared[0].choices["variables"] else 1
        return Interval(self.job.points[:count].T)

    def _allow(self, analysis: Analysis, needs: Floats) -> Analysis:
        """Raise each allowance that falls short, with room to spare."""
        pins = dict(self.proof["pins"])
        for ((place, (kind, value)), allowed), need in zip(
            analysis.allowances.items(), needs.tolist(), strict=True
        ):
            flow = analysis.flows[place].flow
            if not allowed < need < np.inf:
                continue
            if kind == "band":
                step = analysis.flows[0].flow.places[value]
                self.bands[step] = max(self.bands.get(step, 0.0), self.job.precision.first_from(1.5 * need))
            elif kind == "pin":
                pins[flow.nodes[value]] = 2 * need
            else:
                domain = self.proof["flows"][place]["domains"][flow.sources.index(value)]
                domain[kind == "high"] = (2 * need - allowed) * (1 if kind == "high" else -1)
        self.proof["pins"] = list(map(list, pins.items()))
        return self._analysis(self._flows())

    def _analysis(self, flows: list[Exact]) -> Analysis:
        flow, precision = flows[0].flow, self.job.precision
        domains = dict(
            zip(flow.sources, (Domain(*own) for own in self.proof["flows"][0]["domains"]), strict=True)
        )
        program, tolerances = outline(flow), self._tolerances
        first_nodes = {
            row.operands[0]: node - row.meaning for row, node in flow.nodes.items() if row.operation == "row"
        }
        for place, (value, step) in enumerate(zip(flow.values, program["steps"], strict=True)):
            if value.operation == "const":
                step[2] = float(precision.nearest(0.5 * value.meaning[0] + 0.5 * value.meaning[1]))
            elif value.operation == "side":
                step[2] = self.bands.get(place, 0.0)
            elif value.operation == "sum":
                own = tolerances[first_nodes[value] :] if value in first_nodes else None
                step[2] = self._sum(value, step[1], domains, own)
        self.proof["program"] = program
        return Analysis(flows, self.accepted, precision, self.proof)

    def _sum(
        self, total: Value, places: list[int], domains: dict[Value, Domain], tolerances: Floats | None
    ) -> Json:
        bias, tables = total.meaning.bias.copy(), []
        for place, source, terms in zip(places, total.operands, fans(total), strict=True):
            for table in fit_tables(terms, place, domains[source], tolerances, self.job.precision):
                bias[table.targets] += table.offsets
                tables.append({key: np.asarray(value).tolist() for key, value in vars(table).items()})
        return {"bias": self.job.precision.nearest(bias).tolist(), "tables": tables}

    @cached_property
    def _tolerances(self) -> Floats:
        """By node: an error of each edge into it that is too small to matter."""
        model = self.job.model
        values, edges = (
            model.values(self.job.points[:128]),
            sum(len(t.targets) for s, _ in model.sums() for t in s.terms),
        )
        weights = [
            np.abs(model.adjoints(values, output)).max(axis=1) / bound
            for output, bound in zip(model.outputs, self.job.proved, strict=True)
        ]
        return np.asarray(np.nan_to_num(_TABLE_SHARE / (max(edges, 1) * np.max(weights, axis=0)), posinf=0))

    def _split(self, analysis: Analysis) -> Outcome:
        """Split the box until every allowance holds, and the bounds are near what single points give."""
        job, seen, work = self.job, analysis.run(self._sample()).added.max(axis=1), 0
        allowances = np.array(list(analysis.allowances.values()))

        def bound(boxes: Interval) -> tuple[Floats, None]:
            nonlocal work
            report, work = analysis.run(boxes), work + boxes.lo.shape[1]
            return np.vstack([report.total(job.proved), report.needs]), None

        def explore(lo: Floats, hi: Floats, thorough: bool) -> None:
            if thorough:
                np.fmax(seen, analysis.run(Interval((0.5 * lo + 0.5 * hi).T)).added.max(axis=1), out=seen)

        def margins() -> Floats:
            share = _SMALL_SHARE if work < _CHEAP_BOXES * (8 if self.proof["pins"] else 1) else _GOOD_SHARE
            return np.asarray(np.maximum(1.25 * np.nan_to_num(seen), share * job.proved) + 1e-300)

        def goals() -> Floats:
            return np.concatenate([job.proved + margins(), allowances])

        # An allowance must hold, whereas a bound may fall short: so its excess counts for much more.
        units = np.concatenate([margins(), 1e-6 * (np.abs(allowances) + 1e-30)])
        boxes = _MOST_BOXES if job.compression else _CHEAP_BOXES
        limits = Limits(boxes if self.prepared[0].choices["variables"] else 1, job.deadline.share(0.6))
        if self.proof["pins"]:  # the compression's own tree is made again
            limits = Limits(deadline=limits.deadline)
        progress = staged(job.progress, "Bounding the rounding")
        return branch_and_bound(self.prepared[0], Problem(bound, explore, goals, units), limits, progress)
