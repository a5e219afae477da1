"""The search for wrong signs and stray zeros, which ends in a proof if there are none."""

from functools import partial
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.faults import is_stray
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.checker.claims.audit.region import RegionSurvey
from polyverify.checker.claims.audit.zeros import SignSurvey
from polyverify.gates.covers import budget, cover_for, smear
from polyverify.gates.directions import guess_directions, listed_directions
from polyverify.gates.domain import require_values
from polyverify.gates.findings import Finding
from polyverify.gates.polynomials import fraction_text
from polyverify.gates.probes import Probe
from polyverify.gates.relations import Relations
from polyverify.progress import Timer
from polyverify.search.cover import CellFacts, centres

_ROUND = 2048  # tuned: cells cut at once, those with the largest |R| and |G| first
_LOOKS = 12  # tuned: patterns of atoms in which a round looks for a fault
_TRIES = 3
_SEAMS = 16  # tuned: atoms along which a stray zero is sought at once
_WRONG_SIGN = {1: "the gate is below ½ inside the region", -1: "the gate is above ½ outside the region"}


class Faults:
    """Cuts the box until each cell is settled, and looks for faults in those that are not.

    It ends with the faults `found`, by kind, a point `inside` the region if one is known, and the `cover` of the box.
    """

    def __init__(self, probe: Probe, relations: Relations, timer: Timer) -> None:
        self.probe, self.gate = probe, probe.gate
        self.relations, self.timer = relations, timer
        self.found: dict[str, Finding] = {}
        self.inside: Floats | None = None
        self._budget = budget(self.gate, 30_000)
        self._bend = True
        self._same_circuit = self.gate.roots[0] == self.gate.roots[1]
        self._look_at(probe.samples)
        if (self.inside is None or not self._same_circuit) and timer.allows(4 * probe.pass_seconds):
            self._look_at(probe.points)
        if timer.allows(2 * probe.pass_seconds):
            self._look_for_seams(*probe.zeros)
        self.cover = cover_for(self.gate, self._judge, timer)
        self.cover.refine(self._urgency, self._budget, _ROUND, self._inspect)
        if self.inside is None:
            self._look_at(probe.clip(centres(self.cover.cells)))

    def directions(self) -> list[Any]:
        """What the checker needs in order to settle the leaves on which several atoms matter."""
        facts = self.cover.facts
        numbers = np.argsort(self.cover.leaf_order())
        found = []
        for some in self.gate.batches(np.flatnonzero(~facts["open"] & (facts["atoms"] > 1))):
            found += listed_directions(self.gate, numbers[some], self.cover.cells[:, some])
        return found

    def _judge(self, cells: Interval) -> CellFacts:
        """Which cells are still open, how urgent each is, and how many atoms matter on it."""
        survey = SignSurvey(self.gate, cells)
        unsettled = ~survey.settled(partial(guess_directions, self.gate.widths), self._bend)
        relative = (cells.hi - cells.lo) / self.gate.widths
        urgency = np.zeros(survey.count)
        if unsettled.any() and self._same_circuit:
            # No wrong sign is possible, so large cells go first. That saves enclosing the whole formula.
            defined = self.gate.defined(cells[:, unsettled])
            urgency[unsettled] = np.where(defined, relative[:, unsettled].prod(axis=0), np.inf)
        elif unsettled.any():
            urgency[unsettled] = self.gate.margins(cells[:, unsettled])
        weights = smear(survey) * np.isfinite(urgency)
        # A little weight on every side: an atom that is flat along one may still bend along it.
        weights += 0.05 * weights.max(axis=0) * relative / relative.max(axis=0)
        return {"open": unsettled, "urgency": urgency, "weights": weights, "atoms": survey.live.sum(axis=0)}

    def margin(self, timer: Timer) -> tuple[float, Floats]:
        """A bound on |R| and |G| in the cells that are still open, and the centre of the worst of these."""
        rows = np.flatnonzero(self.cover.facts["open"])
        sizes = self.cover.facts["urgency"][rows]
        if self._same_circuit:  # the urgencies are then no margins
            batches = self.gate.batches(rows)
            if not timer.allows(2 * len(batches) * self.probe.pass_seconds):
                return np.inf, centres(self.cover.cells[:, rows[sizes.argmax()]])
            sizes = np.concatenate([self.gate.margins(self.cover.cells[:, some]) for some in batches])
        return float(sizes.max()), centres(self.cover.cells[:, rows[sizes.argmax()]])

    def _urgency(self) -> Floats:
        """How urgent each open cell is. Past the first fault the cover only serves to find a few further ones."""
        cover = self.cover
        enough = self.found and (cover.judged > self._budget // 20 or cover.rounds > 12 * len(self.gate.axes))
        scores = np.maximum(cover.facts["urgency"], np.finfo(float).tiny)
        return np.where(cover.facts["open"] & (not enough), scores, 0)

    def _inspect(self, chosen: Ints) -> None:
        """Look for faults in the open cells that are about to be cut."""
        rounds = self.cover.rounds
        points = self.probe.clip(centres(self.cover.cells[:, chosen]))
        require_values(self.probe, points)
        self._look_at(points)
        if rounds % 4 == 3 and self.timer.allows(8 * self.probe.pass_seconds):
            self._look_into(chosen)
        # Second derivatives cost the square of the axes, and a cell that needs them can wait for them.
        self._bend = len(self.gate.axes) <= 3 or rounds % 8 == 7

    def _look_into(self, chosen: Ints) -> None:
        """Learn exclusions from some cells, and look for faults on the zero sets of their atoms."""
        gate, probe = self.gate, self.probe
        survey = SignSurvey(gate, self.cover.cells[:, chosen[: gate.batch]])
        self.relations.learn(survey)
        groups = list(survey.groups.items())
        for number in probe.random.permutation(len(groups))[:_LOOKS]:
            local, members = groups[number]
            atoms = gate.circuits.atoms(local)
            starts = centres(survey.cells[:, probe.random.permutation(members)[:16]])
            if len(atoms) <= 3:
                for atom in atoms:
                    zeros = probe.solve([atom], starts)
                    self._look_at(probe.clip(probe.beside(atom, zeros).reshape(len(zeros), -1)))
                    self._look_for_seams(np.full(zeros.shape[1], atom), zeros)
            if "stray-zero" not in self.found and len(atoms) <= 6:
                self._try_meetings(atoms, probe.roundings(starts[:, 0])[:3])

    def _look_at(self, points: Floats) -> None:
        """Look among some points for one inside the region, and for a wrong sign."""
        gate, probe = self.gate, self.probe
        comparable = "wrong-sign" not in self.found and not self._same_circuit
        if self.inside is not None and not comparable:
            return
        region = probe.value(gate.region, points)
        if self.inside is None:
            likely = self._shortlist(points, region > 0, region)
            self.inside = next((x for x in likely if gate.signs_at(RationalPoint.of(x))[0] > 0), None)
        if not comparable:
            return
        formula = probe.value(gate.formula, points)
        depth = np.minimum(np.abs(region), np.abs(formula))
        for point in self._shortlist(points, np.sign(region) * np.sign(formula) < 0, depth):
            meant, given = gate.signs_at(RationalPoint.of(point))
            if meant * given < 0:
                remedy = "Check the gate's constants, and the sign before each root: - for 'and', + for 'or'."
                self.found["wrong-sign"] = probe.finding("wrong-sign", point, _WRONG_SIGN[meant], remedy)
                return

    def _shortlist(self, points: Floats, wanted: Bools, merit: Floats) -> list[Floats]:
        """The best few of the wanted points, each with ever more digits."""
        best = np.flatnonzero(wanted)[np.argsort(-merit[wanted])[:_TRIES]]
        return [self.probe.clip(x) for i in best for x in self.probe.roundings(points[:, i])]

    def _look_for_seams(self, vanishing: Ints, zeros: Floats) -> None:
        """Among the zeros of single atoms, each of its atom in `vanishing`, find those where G does not change sign."""
        gate, probe = self.gate, self.probe
        root = gate.roots[1]
        kept = np.flatnonzero(probe.within(zeros))
        suspects: dict[int, list[Floats]] = {}
        for start in range(0, len(kept), 8 * gate.batch):
            if "stray-zero" in self.found:
                return
            some = kept[start : start + 8 * gate.batch]
            points, atoms = probe.clip(zeros[:, some]), vanishing[some]
            signs = probe.atom_signs(points)
            values = []
            for sign in (-1, 0, 1):
                changed = {atom: np.where(atoms == atom, sign, signs[atom]) for atom in set(atoms.tolist())}
                values.append(gate.circuits.evaluate([root], signs | changed, len(some))[root])
            below, on, above = values
            for i in np.flatnonzero((on == 0) & (below * above >= 0)):
                suspects.setdefault(int(atoms[i]), []).append(points[:, i])
        for atom, found in list(suspects.items())[:_SEAMS]:
            if "stray-zero" not in self.found and self.timer.allows(4 * probe.pass_seconds):
                self._try_seam(atom, found[:_TRIES])

    def _try_seam(self, atom: int, zeros: list[Floats]) -> None:
        """Try to prove a stray zero at an exact zero of an atom, or on a short segment across one."""
        probe = self.probe
        for zero in zeros:
            if self._try_meetings([atom], probe.roundings(zero)[:-1]):
                return
            for ends in probe.beside(atom, zero[:, None])[:, :, [3, 4, 5, 2], 0].T:
                if self._try_stray(*(RationalPoint.of(probe.clip(end)) for end in ends)):
                    return

    def _try_meetings(self, atoms: list[int], guesses: list[Floats]) -> bool:
        """Try to prove a stray zero at an exact point where some atoms meet, near each of the guesses in turn."""
        points = (self.relations.meeting_point(atoms, x) for x in guesses)
        return any(self.gate.contains(x) and self._try_stray(x, x) for x in points if x is not None)

    def _try_stray(self, start: RationalPoint, end: RationalPoint) -> bool:
        """Record a stray zero on this segment, if the checker would accept it."""
        middle = self.probe.clip(np.array([float((a + b) / 2) for a, b in zip(start, end, strict=True)]))
        if not is_stray(self.gate, start, end, RationalPoint.of(middle)):
            return False
        message = "the gate's formula is 0 without changing sign, so no κ opens or shuts the gate"
        remedy = "Let touching parts overlap, let a subtracted part reach past the edge, or use one piece."
        ends = [list(map(fraction_text, point)) for point in (start, end)]
        self.found["stray-zero"] = self.probe.finding("stray-zero", middle, message, remedy, proof=ends)
        return True

    def settle_emptiness(self, timer: Timer) -> None:
        """Find a point inside the region, or prove that there is none."""
        probe = self.probe

        def occupied(survey: RegionSurvey) -> bool:
            """Whether a point inside is known, after a look at the centres of these cells."""
            self._look_at(probe.clip(centres(survey.cells)))
            return self.inside is not None

        survey_of = partial(RegionSurvey, self.gate)
        if self.inside is None and (
            tree := self.relations.prove(survey_of, RegionSurvey.vacant, occupied, timer)
        ):
            values = np.nan_to_num(probe.value(self.gate.region, probe.points), nan=-np.inf)
            nearest = probe.points[:, values.argmax()]
            message = (
                "no point of the box is strictly inside the region; the constraints come closest near here"
            )
            remedy = "Check the direction of each comparison, an 'and' that should be 'or', and the box."
            self.found["empty"] = probe.finding("empty", nearest, message, remedy, proof=tree)
