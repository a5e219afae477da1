"""The search for wrong signs and stray zeros, which ends in a proof if there are none."""

from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.faults import is_stray, vacant
from polyverify.checker.claims.audit.subject import Point, around, decimals
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.claims.audit.zeros import margins, settled, survey_signs
from polyverify.gates.covers import Cover, Judgement, budget, centres, smear
from polyverify.gates.directions import guess_directions, listed_directions
from polyverify.gates.domain import require_values
from polyverify.gates.findings import Finding, Supported
from polyverify.gates.polynomials import fraction_text
from polyverify.gates.probes import Probe, tidied
from polyverify.gates.relations import Relations
from polyverify.gates.timer import Timer

_ROUND = 2048  # tuned: cells cut at once, those with the largest |R| and |G| first
_LOOKS = 12  # tuned: patterns of atoms in which a round looks for a fault
_TRIES = 3
_SEAMS = 16  # tuned: atoms along which a stray zero is sought at once
WRONG_SIGN = {1: "the gate is below ½ inside the region", -1: "the gate is above ½ outside the region"}


class Faults:
    """After `search`: `found`, a point `inside` the region if one is known, and the `cover` of the box."""

    def __init__(self, probe: Probe, relations: Relations, timer: Timer) -> None:
        self.probe, self.subject = probe, probe.subject
        self.relations, self.timer = relations, timer
        self.found: dict[str, Supported] = {}
        self.inside: Floats | None = None
        self._bend = True
        self._same_circuit = self.subject.roots[0] == self.subject.roots[1]
        self._look_at(probe.samples)
        if (self.inside is None or not self._same_circuit) and timer.allows(4 * probe.pass_seconds):
            self._look_at(probe.points)
        if timer.allows(2 * probe.pass_seconds):
            self._look_for_seams(probe.owners, probe.all_zeros)
        self.cover = Cover(self.subject, self._judge, timer)

    def _directions(self, cells: Ints, slopes: Interval, rising: Floats | None) -> Floats:
        return guess_directions(slopes, self.subject.widths, rising)

    def directions(self) -> list[Any]:
        """What the checker needs in order to settle the leaves on which several atoms matter."""
        facts, batch = self.cover.facts, self.subject.batch
        crowded = np.flatnonzero(~facts["open"] & (facts["atoms"] > 1))
        numbers = self.cover.leaf_numbers()
        found = []
        for start in range(0, len(crowded), batch):
            some = crowded[start : start + batch]
            found += listed_directions(self.subject, numbers[some], self.cover.cells[:, some])
        return found

    def _judge(self, cells: Interval) -> Judgement:
        """Which cells are still open, how urgent each is, and how many atoms matter on it."""
        survey = survey_signs(self.subject, cells)
        unsettled = ~settled(survey, self._directions, self._bend)
        relative = (cells.hi - cells.lo) / self.subject.widths
        urgency = np.zeros(survey.count)
        if unsettled.any() and self._same_circuit:
            # No wrong sign is possible, so large cells go first. That saves enclosing the whole formula.
            defined = self.subject.defined(cells[:, unsettled])
            urgency[unsettled] = np.where(defined, relative[:, unsettled].prod(axis=0), np.inf)
        elif unsettled.any():
            urgency[unsettled] = margins(self.subject, cells[:, unsettled])
        weights = smear(survey) * np.isfinite(urgency)
        # A little weight on every side: an atom that is flat along one may still bend along it.
        weights += 0.05 * weights.max(axis=0) * relative / relative.max(axis=0)
        return {"open": unsettled, "urgency": urgency, "weights": weights, "atoms": survey.live.sum(axis=0)}

    def margin(self, timer: Timer) -> tuple[float, Floats]:
        """A bound on |R| and |G| in the cells that are still open, and the centre of the worst of these."""
        facts, batch = self.cover.facts, self.subject.batch
        cells = self.cover.cells[:, facts["open"]]
        sizes = facts["urgency"][facts["open"]]
        if self._same_circuit:
            starts = range(0, len(sizes), batch)
            if not timer.allows(2 * len(starts) * self.probe.pass_seconds):
                return np.inf, centres(cells)[:, sizes.argmax()]
            sizes = np.concatenate([margins(self.subject, cells[:, i : i + batch]) for i in starts])
        return float(sizes.max()), centres(cells)[:, sizes.argmax()]

    def search(self) -> None:
        """Cut the box until each cell is settled, and look for faults in those that are not."""
        cover, most = self.cover, budget(self.subject, 30_000)

        def urgency() -> Floats:
            # Past the first fault the cover only serves to find further ones.
            enough = self.found and (cover.judged > most // 20 or cover.rounds > 12 * len(self.subject.axes))
            scores = np.maximum(cover.facts["urgency"], np.finfo(float).tiny)
            return np.where(cover.facts["open"] & (not enough), scores, 0)

        cover.refine(urgency, most, _ROUND, self._inspect)
        if self.inside is None:
            self._look_at(self.probe.clip(centres(cover.cells)))

    def _inspect(self, chosen: Ints) -> None:
        """Look for faults in the open cells that are about to be cut."""
        rounds = self.cover.rounds
        points = self.probe.clip(centres(self.cover.cells[:, chosen]))
        require_values(self.probe, points)
        self._look_at(points)
        if rounds % 4 == 3 and self.timer.allows(8 * self.probe.pass_seconds):
            self._look_into(chosen)
        # Second derivatives cost the square of the axes, and a cell that needs them can wait for them.
        self._bend = len(self.subject.axes) <= 3 or rounds % 8 == 7

    def _look_into(self, chosen: Ints) -> None:
        """Learn exclusions from some cells, and look for faults on the zero sets of their atoms."""
        subject, probe = self.subject, self.probe
        survey = survey_signs(subject, self.cover.cells[:, chosen[: subject.batch]])
        self.relations.learn(survey)
        groups = list(survey.groups.items())
        for number in probe.random.permutation(len(groups))[:_LOOKS]:
            local, members = groups[number]
            atoms = subject.circuits.atoms(local)
            starts = centres(survey.cells[:, probe.random.permutation(members)[:16]])
            for atom in atoms if len(atoms) <= 3 else ():
                zeros = probe.solve([atom], starts)
                self._look_at(probe.clip(probe.beside(atom, zeros).reshape(len(zeros), -1)))
                self._look_for_seams(np.full(zeros.shape[1], atom), zeros)
            if "stray-zero" not in self.found and len(atoms) <= 6:
                rounded = tidied(starts[:, 0], probe.widths)[:3]
                for point in (self.relations.meeting_point(atoms, x) for x in rounded):
                    if point is not None and subject.contains(point) and self._try_stray(point, point):
                        break

    def _look_at(self, points: Floats) -> None:
        """Look among some points for one inside the region, and for a wrong sign."""
        subject, probe = self.subject, self.probe
        comparable = "wrong-sign" not in self.found and not self._same_circuit
        if self.inside is not None and not comparable:
            return
        region = probe.value(subject.region, points)
        for point in self._shortlist(points, region > 0, region) if self.inside is None else ():
            if subject.signs_at(decimals(point))[0] > 0:
                self.inside = point
                break
        if not comparable:
            return
        gate = probe.value(subject.gate, points)
        depth = np.minimum(np.abs(region), np.abs(gate))
        for point in self._shortlist(points, np.sign(region) * np.sign(gate) < 0, depth):
            meant, given = subject.signs_at(decimals(point))
            if meant * given < 0:
                message = WRONG_SIGN[meant]
                remedy = "Check the gate's constants, and the sign before each root: - for 'and', + for 'or'."
                self.found["wrong-sign"] = (
                    Finding("wrong-sign", tuple(probe.full(point)), message, remedy),
                    None,
                )
                return

    def _shortlist(self, points: Floats, wanted: Bools, merit: Floats) -> list[Floats]:
        """The best few of the wanted points, each with ever more digits."""
        best = np.flatnonzero(wanted)[np.argsort(-merit[wanted])[:_TRIES]]
        forms = (x for i in best for x in tidied(points[:, i], self.probe.widths))
        return [self.probe.clip(x[:, None])[:, 0] for x in forms]

    def _look_for_seams(self, owners: Ints, zeros: Floats) -> None:
        """Find zeros of single atoms, their `owners`, at which G vanishes without changing sign with the atom."""
        subject, probe, gate = self.subject, self.probe, self.subject.roots[1]
        kept = np.flatnonzero(probe.within(zeros))
        suspects: dict[int, list[Floats]] = {}
        for start in range(0, len(kept), 8 * subject.batch):
            if "stray-zero" in self.found:
                return
            some = kept[start : start + 8 * subject.batch]
            points, atoms = probe.clip(zeros[:, some]), owners[some]
            signs, values = probe.atom_signs(points), []
            for sign in (-1, 0, 1):
                changed = {atom: np.where(atoms == atom, sign, signs[atom]) for atom in set(atoms.tolist())}
                values.append(subject.circuits.evaluate([gate], signs | changed, len(some))[gate])
            below, on, above = values
            for i in np.flatnonzero((on == 0) & (below * above >= 0)):
                suspects.setdefault(int(atoms[i]), []).append(points[:, i])
        for atom, found in list(suspects.items())[:_SEAMS]:
            if "stray-zero" not in self.found and self.timer.allows(4 * probe.pass_seconds):
                self._try_seam(atom, found[:_TRIES])

    def _try_seam(self, atom: int, zeros: list[Floats]) -> None:
        """Try to prove a stray zero at an exact zero of an atom, or on a short segment across one."""
        subject, probe = self.subject, self.probe
        for zero in zeros:
            for x in tidied(zero, probe.widths)[:-1]:
                point = self.relations.meeting_point([atom], x)
                if point is not None and subject.contains(point) and self._try_stray(point, point):
                    return
            for ends in probe.beside(atom, zero[:, None])[:, :, [3, 4, 5, 2], 0].T:
                if self._try_stray(*(decimals(end) for end in probe.clip(ends.T).T)):
                    return

    def _try_stray(self, start: Point, end: Point) -> bool:
        """Record a stray zero on this segment, if the checker would accept it."""
        subject = self.subject
        point = self.probe.full([(a + b) / 2 for a, b in zip(start, end, strict=True)])
        if not (
            is_stray(subject, start, end)
            and subject.is_near(around(start, end), decimals(np.take(point, subject.axes)))
        ):
            return False
        message = "the gate's formula is 0 without changing sign, so no κ opens or shuts the gate"
        remedy = "Let touching parts overlap, let a subtracted part reach past the edge, or use one piece."
        ends = [[fraction_text(x) for x in point] for point in (start, end)]
        self.found["stray-zero"] = Finding("stray-zero", tuple(point), message, remedy), ends
        return True

    def settle_emptiness(self, timer: Timer) -> None:
        """Find a point inside the region, or prove that there is none."""

        def occupied(survey: Survey) -> bool:
            self._look_at(self.probe.clip(centres(survey.cells)))
            return self.inside is not None

        subject, probe = self.subject, self.probe
        tree: Json | None = None
        if self.inside is None and (tree := self.relations.prove(subject.roots[:1], vacant, occupied, timer)):
            nearest = probe.points[
                :, np.nan_to_num(probe.value(subject.region, probe.points), nan=-np.inf).argmax()
            ]
            message = (
                "no point of the box is strictly inside the region; the constraints come closest near here"
            )
            remedy = "Check the direction of each comparison, an 'and' that should be 'or', and the box."
            self.found["empty"] = Finding("empty", tuple(probe.full(nearest)), message, remedy), tree
