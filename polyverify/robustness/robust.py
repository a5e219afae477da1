"""`robust`: how far the inputs of each row may move before a model's class or outputs change."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.robust import Neighbourhoods, row_verdict
from polyverify.checker.network.graph import Network
from polyverify.checker.proof.evidence import worst_verdict
from polyverify.claim_shapes import RobustClaim, RowEntry
from polyverify.data.points import given_rows
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import BoxLike, rows_box
from polyverify.progress import Progress, silent, staged
from polyverify.proving.scoring import Classifier, head_name, threshold_for
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, Result, typed_claim
from polyverify.robustness.leeway import Leeway, Radius, clipping_box
from polyverify.robustness.neighbourhoods import Decisions, RowSearch
from polyverify.robustness.radii import largest_radii
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import require_defined
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.tolerances import Tolerance, read_gap
from polyverify.verdicts import Verdict

DEFAULT_GAP = 0.1
MAX_VALUES = 2_000_000  # rows times inputs
_REPORT_SHARE = 0.1  # of the time-out, kept for starting up and for writing the bundle
_VALUE_SECONDS = 3e-5  # measured: the checker's time for one input of one row


@dataclass(frozen=True)
class RobustRow:
    """What is proved around one row.

    Attributes
    ----------
    row : tuple of float
        The row's inputs.
    verdict : Verdict
        `proved`, `refuted` or `undecided`. Without a radius, `proved` means that the largest is known within the gap.
    label : int or None
        The class at the row. It is None with `eps`, and where the top scores tie.
    holds_within : float or None
        A radius within which the class or the outputs are proved to stay.
    fails_within : float or None
        A radius within which they are proved not to.
    witness : tuple of float, or None
        The input that shows that.
    """

    row: tuple[float, ...]
    verdict: Verdict
    label: int | None
    holds_within: float | None
    fails_within: float | None
    witness: tuple[float, ...] | None

    @staticmethod
    def of(entry: RowEntry, radius: float | None) -> "RobustRow":
        """From an entry of a claim that states this radius, or none."""
        verdict = Verdict(entry["verdict"])
        decided = [radius if verdict == word else None for word in ("proved", "refuted")]
        holds, fails = entry.get("radius", decided)
        witness = None if entry["x"] is None else tuple(entry["x"])
        return RobustRow(tuple(entry["row"]), verdict, entry["class"], holds, fails, witness)


class Robustness(Result):
    """The verdict of each row. The result is true only if every row is proved."""

    _claim = typed_claim(RobustClaim)

    @property
    def rows(self) -> tuple[RobustRow, ...]:
        """What is proved around each row, in the order given."""
        return tuple(RobustRow.of(entry, self._claim["radius"]) for entry in self._claim["rows"])

    @property
    def share_proved(self) -> float:
        """The share of the rows whose verdict is `proved`."""
        verdicts = [entry["verdict"] for entry in self._claim["rows"]]
        return verdicts.count("proved") / len(verdicts)

    def to_json(self) -> Json:
        """The claim and the notes, with `share_proved`."""
        return super().to_json() | {"share_proved": self.share_proved}


def _search(
    model: Model, near: Neighbourhoods, claim: RobustClaim, seed: int, limits: Limits, progress: Progress
) -> tuple[list[RowEntry], Json, bool]:
    """Each row's entry in the claim, the proof, and whether the time ran out. A row without a class is undecided."""
    usable = np.flatnonzero((near.classes >= 0) | (claim["eps"] is not None))
    entries: list[RowEntry] = [
        {"verdict": "undecided", "class": None if label < 0 else label, "row": row, "x": None}
        for label, row in zip(near.classes.tolist(), near.rows.tolist(), strict=True)
    ]
    found: Decisions
    if claim["radius"] is None:
        found, search = largest_radii(model, near, usable, claim, seed, limits, progress)
        brackets = zip(found.holding.tolist(), found.failing.tolist(), strict=True)
        for entry, (holding, failing) in zip(entries, brackets, strict=True):
            ends = [holding or None, failing if failing < np.inf else None]
            entry |= {"verdict": row_verdict(dict(claim), *ends), "radius": ends}
    else:
        progress("Enclosing every row", 0)
        radii = np.full(len(entries), claim["radius"])
        search = RowSearch(model, near, radii, seed)
        found = search.decide(usable, radii, limits, staged(progress, "Splitting"))
        for row in [*found.trees, *found.witnesses]:
            entries[row]["verdict"] = "refuted" if row in found.witnesses else "proved"
    for row, witness in found.witnesses.items():
        entries[row]["x"] = witness.tolist()
    trees = [tree for row in sorted(found.trees) for tree in found.trees[row]]
    proof = {"box": search.hull.tolist(), "choices": search.prepared.choices, "trees": trees}
    return entries, proof, search.timed_out


def _demanded(
    model: Model, rows: Floats, eps: Tolerance | None, threshold: float | str | None
) -> tuple[Scope, str | None, float | None]:
    """What is to stay: a scope with any `eps` and the remarks on it, or else the class's head and threshold."""
    scope = Scope(model, rows_box(rows), rows).with_eps(eps)
    if scope.eps is not None:
        if threshold is not None:
            raise InputError("--eps is about the outputs and --threshold about the class; give one of them.")
        return scope, None, None
    head = head_name(model)
    return scope, head, threshold_for(model, threshold, head, ", or --eps for how far the output may move")


def robust(
    model: ModelLike,
    rows: RowsLike,
    radius: Radius | None = None,
    *,
    eps: Tolerance | None = None,
    threshold: float | str | None = None,
    relative: bool = False,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    gap: float | str | None = None,
    as_read: bool = False,
    timeout: float = 60,
    seed: int = 0,
    jobs: int = -1,
    progress: Progress = silent,
) -> Robustness:
    """Prove or refute, for each row, that the class stays when every input moves by at most `radius`.

    Parameters
    ----------
    model : Model or path
        A model, a checkpoint or a native model file.
    rows : path, data frame or array
        The rows, with a column for each input.
    radius : float, str, sequence or mapping, optional
        How far each input may move: one number; a percentage of each input's range, such as "2%"; one for each
        input; or some by name, while the others stay. Without it, the largest radius of each row is bracketed.
    eps : float, str or sequence, optional
        In place of the class, every output stays within this of its value at the row.
    threshold : float, optional
        Where the class of a model with one output changes. It is 0.5 after a sigmoid.
    relative : bool
        Measure the radius as a share of each input's range, as a percentage does.
    box, box_from : optional
        Inputs never leave this box, or that of these rows. It also gives the ranges, which are otherwise those
        of `rows`.
    gap : float or str, optional
        Without a radius: how far the radius that fails may lie above the one that holds. It is 10% by default.
    as_read : bool
        Accept what reading the checkpoint had to guess.
    timeout, seed, jobs, progress
        The seconds for all rows together, the search's seed, its threads, and a function to report to.

    Returns
    -------
    Robustness
        Each row's verdict under `rows`, and `share_proved`.

    Examples
    --------
    >>> import numpy as np, polyverify
    >>> x = np.linspace(-1, 1, 60)[:, None]
    >>> model = polyverify.train((x, x[:, 0]), width=[1, 1]).model
    >>> result = polyverify.robust(model, [[0.5], [0.05]], 0.1, threshold=0)
    >>> [row.verdict for row in result.rows]
    ['proved', 'refuted']
    """
    limits = Limits.of(timeout, jobs).share(1 - _REPORT_SHARE)
    whole = load_for_proof(model, as_read)
    points, row_remarks = given_rows(rows, whole)
    if points.size > MAX_VALUES:
        raise InputError(
            f"The rows hold {points.size:,} numbers, past the limit of {MAX_VALUES:,}; give fewer rows."
        )
    if radius is not None and gap is not None:
        raise InputError("A stated radius is proved or refuted whatever the gap; give --radius or --gap.")
    sides = clipping_box(whole, points, box, box_from)
    leeway = Leeway.of(whole, points, sides, radius, relative)
    scope, head, level = _demanded(whole, points, eps, threshold)
    claim: RobustClaim = {
        "verdict": "undecided",
        "radius": leeway.radius,
        "units": leeway.units.tolist(),
        "box": None if sides is None else sides.tolist(),
        "eps": None if scope.eps is None else scope.eps.tolist(),
        "head": head,
        "threshold": level,
        "rows": [],
    }
    if radius is None:
        claim |= {"gap": read_gap(gap) or DEFAULT_GAP, "most": leeway.most}

    searched = whole if eps is not None else Classifier.of(whole, head, level).headless
    require_defined([searched], points)
    with np.errstate(all="ignore"):
        near = Neighbourhoods(dict(claim), Network(whole.content), points)
    limits = limits.sooner(_VALUE_SECONDS * points.size)
    entries, proof, timed_out = _search(searched, near, claim, seed, limits, progress)

    remarks = [*row_remarks, *leeway.remarks]
    if eps is None and (ties := np.count_nonzero(near.classes < 0)):
        remarks.append(
            f"At {ties:,} of the rows the top scores tie, so those have no class and are undecided."
        )
    progress("Checking", 1)
    verdicts = [entry["verdict"] for entry in entries]
    claim |= {"verdict": worst_verdict(verdicts), "rows": entries}
    notes = {"timed_out": timed_out and "undecided" in verdicts}
    bundle = Bundle.seal("robust", claim, proof, {"model.json": whole}, notes)
    return scope.with_remarks(remarks).noted(Robustness(bundle))
