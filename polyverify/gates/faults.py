"""The search for wrong signs and stray zeros, which ends in a proof if there are none."""

import numpy as np

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.findings import is_near, is_stray
from polyverify.checker.claims.audit.subject import Point, Survey, around, decimals
from polyverify.checker.claims.audit.zeros import margins, settled, survey_signs, vacant
from polyverify.gates.covers import Cover, Judgement, centres, smear
from polyverify.gates.domain import require_values
from polyverify.gates.findings import Finding, Supported
from polyverify.gates.probes import Probe, tidied
from polyverify.gates.relations import Relations, budget, fraction_text
from polyverify.progress import Deadline

_ROUND = 2048  # tuned: cells cut at once, those with the largest |R| and |G| first
_LOOKS = 12  # tuned: patterns of atoms in which a round looks for a fault
_TRIES = 3


class Faults:
    """After `search`: `found`, a point `inside` the region if one is known, and the `cover` of the box."""

    def __init__(self, probe: Probe, relations: Relations) -> None:
        self.probe, self.subject, self.relations = probe, probe.subject, relations
        self.found: dict[str, Supported] = {}
        self.inside: Floats | None = None
        self._look_at(probe.points)
        for atom, zeros in probe.zeros.items():
            self._look_for_seam(atom, zeros)
        self.cover = Cover(self.subject, self._judge)

    def _judge(self, cells: Interval) -> Judgement:
        survey = survey_signs(self.subject, cells)
        unsettled, margin = ~settled(survey), np.zeros(survey.count)
        margin[unsettled] = margins(self.subject, cells[:, unsettled])
        weights = smear(survey) * np.isfinite(margin)
        # A little weight on every side: an atom that is flat along one may still bend along it.
        weights += (
            0.05
            * weights.max(axis=0)
            * (relative := (cells.hi - cells.lo) / self.subject.widths)
            / relative.max(axis=0)
        )
        return {"open": unsettled, "margin": margin, "weights": weights, "atoms": survey.live.sum(axis=0)}

    def search(self, deadline: Deadline) -> None:
        cover, most = self.cover, budget(self.subject, 30_000)
        while len(chosen := cover.divisible(cover.facts["open"], cover.facts["margin"], _ROUND)):
            # Past the first fault the cover only serves to find further ones.
            enough = self.found and (cover.judged > most // 20 or cover.rounds > 12 * len(self.subject.axes))
            if enough or cover.judged > most or deadline.passed:
                break
            points = self.probe.clip(centres(cover.cells[:, chosen]))
            require_values(self.probe, points)
            self._look_at(points)
            if cover.rounds % 4 == 3:
                self._look_into(chosen)
            cover.split(chosen)
        if self.inside is None:
            self._look_at(self.probe.clip(centres(cover.cells)))

    def _look_into(self, chosen: Ints) -> None:
        subject, probe = self.subject, self.probe
        survey = survey_signs(subject, self.cover.cells[:, chosen[: subject.batch]])
        self.relations.learn(survey)
        groups = list(survey.groups.items())
        for number in probe.random.permutation(len(groups))[:_LOOKS]:
            local, members = groups[number]
            atoms, starts = (
                subject.circuits.atoms(local),
                centres(survey.cells[:, probe.random.permutation(members)[:16]]),
            )
            for atom in atoms if len(atoms) <= 3 else ():
                place = subject.atoms[atom].place
                zeros = probe.solve([place], starts)
                self._look_at(probe.clip(probe.beside(place, zeros).reshape(len(zeros), -1)))
                self._look_for_seam(atom, zeros)
            if "stray-zero" not in self.found and len(atoms) <= 6:
                rounded = tidied(starts[:, 0], probe.widths)[:3]
                for point in (self.relations.meeting_point(atoms, x) for x in rounded):
                    if point is not None and subject.contains(point) and self._try_stray(point, point):
                        break

    def _look_at(self, points: Floats) -> None:
        subject, probe = self.subject, self.probe
        region = probe.value(subject.region, points)
        for point in self._shortlist(points, region > 0, region) if self.inside is None else ():
            if subject.signs_at(decimals(point))[0] > 0:
                self.inside = point
                break
        if "wrong-sign" in self.found or subject.roots[0] == subject.roots[1]:
            return
        gate = probe.value(subject.gate, points)
        depth = np.minimum(np.abs(region), np.abs(gate))
        for point in self._shortlist(points, np.sign(region) * np.sign(gate) < 0, depth):
            meant, given = subject.signs_at(decimals(point))
            if meant * given < 0:
                message = (
                    "the gate is shut inside the region"
                    if meant > 0
                    else "the gate is open outside the region"
                )
                remedy = "Check the gate's constants, and the sign before each root: - for 'and', + for 'or'."
                self.found["wrong-sign"] = (
                    Finding("wrong-sign", tuple(probe.full(point)), message, remedy),
                    None,
                )
                return

    def _shortlist(self, points: Floats, wanted: Bools, merit: Floats) -> list[Floats]:
        best = np.flatnonzero(wanted)[np.argsort(-merit[wanted])[:_TRIES]]
        forms = (x for i in best for x in tidied(points[:, i], self.probe.widths))
        return [self.probe.clip(x[:, None])[:, 0] for x in forms]

    def _look_for_seam(self, atom: int, zeros: Floats) -> None:
        """Zeros of one atom at which G vanishes, though it does not change sign with that atom."""
        subject, probe, gate = self.subject, self.probe, self.subject.roots[1]
        zeros = probe.clip(zeros[:, probe.within(zeros)])
        if "stray-zero" in self.found or not zeros.size:
            return
        signs = probe.atom_signs(zeros)
        below, on, above = (
            subject.circuits.evaluate([gate], signs | {atom: sign}, zeros.shape[1])[gate]
            for sign in (-1, 0, 1)
        )
        for zero in zeros.T[(on == 0) & (below * above >= 0)][:_TRIES]:
            for x in tidied(zero, probe.widths)[:-1]:
                point = self.relations.meeting_point([atom], x)
                if point is not None and subject.contains(point) and self._try_stray(point, point):
                    return
            for ends in probe.beside(subject.atoms[atom].place, zero[:, None])[:, :, 3:6, 0].T:
                if self._try_stray(*(decimals(end) for end in probe.clip(ends.T).T)):
                    return

    def _try_stray(self, start: Point, end: Point) -> bool:
        subject = self.subject
        point = self.probe.full([(a + b) / 2 for a, b in zip(start, end, strict=True)])
        if not (
            is_stray(subject, start, end)
            and is_near(subject, around(start, end), decimals(np.take(point, subject.axes)))
        ):
            return False
        message = "the gate's formula is 0 here without changing sign, so no κ opens or shuts the gate"
        remedy = "Let touching parts overlap, let a subtracted part reach past the edge, or use one piece."
        ends = [[fraction_text(x) for x in point] for point in (start, end)]
        self.found["stray-zero"] = Finding("stray-zero", tuple(point), message, remedy), ends
        return True

    def settle_emptiness(self, deadline: Deadline) -> None:
        """Find a point inside the region, or prove that there is none."""

        def occupied(survey: Survey) -> bool:
            self._look_at(self.probe.clip(centres(survey.cells)))
            return self.inside is not None

        subject, probe = self.subject, self.probe
        tree: Json | None = None
        if self.inside is None and (
            tree := self.relations.prove(subject.roots[:1], vacant, occupied, deadline)
        ):
            nearest = probe.points[
                :, np.nan_to_num(probe.value(subject.region, probe.points), nan=-np.inf).argmax()
            ]
            message = (
                "no point of the box is strictly inside the region; the constraints come closest near here"
            )
            remedy = "Check the direction of each comparison, an 'and' that should be 'or', and the box."
            self.found["empty"] = Finding("empty", tuple(probe.full(nearest)), message, remedy), tree
