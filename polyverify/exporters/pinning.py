"""Pins: nodes whose rounding error is set against the original, where the compressed model jumps."""

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.pins import Pins
from polyverify.exporters.job import Job
from polyverify.model import Model, Pieces
from polyverify.progress import staged
from polyverify.proving.distance import Comparison, Proposal
from polyverify.search.branch_and_bound import Limits
from polyverify.search.pairing import twin_links
from polyverify.search.preparation import MOST_VARIABLES, Preparation

_GOOD_SHARE = 0.02  # tuned: how far above the compression's own bound the first search aims
_CHEAP_BOXES = 1 << 13  # tuned
_MOST_BOXES = 1 << 20


def jump_sources(model: Model) -> list[int]:
    """The nodes, inputs too, that feed an edge of merged pieces, which may jump at their knots."""
    terms = model.terms()
    return sorted({model.views[t.source][0] for t in terms if isinstance(t.basis, Pieces) and t.basis.knots})


def disturbed_choices(model: Model, box: Interval, points: Floats, pins: Pins) -> Json:
    """The checker's choices for enclosing the nodes of the model, with an input for each pin's disturbance."""
    disturbed = Model.from_json(pins.disturbed(model.content)[0])
    undisturbed = np.pad(points, [(0, 0), (0, len(pins))])
    return Preparation([disturbed], pins.extended_box(box), undisturbed).build().choices


def pinned_distance(job: Job, pins: Pins, added: Floats) -> Proposal:
    """Bound the distance from the original to the compressed model under all disturbances of its pins.

    Rounding will add `added` to it. A cheap search comes first, and a long one only if eps needs it.
    """
    first = Model.from_json(pins.disturbed(job.original.content, added=False)[0])
    second = Model.from_json(pins.disturbed(job.model.content)[0])
    merged = "minimality" in (job.compression or {})
    box = pins.extended_box(Interval(*job.box.T))
    comparison = Comparison(first, second, box, twin_links(first) if merged else None)
    progress = staged(job.progress, "Bounding the error at the pins")
    splittable = (job.box[:, 0] < job.box[:, 1]).sum() <= MOST_VARIABLES
    limit = np.full(len(added), np.inf) if job.eps is None else (job.eps - added) * (1 - 1e-8)
    aim = np.maximum(np.minimum((1 + _GOOD_SHARE) * job.proved, limit), 1.001 * comparison.seen) + 1e-300
    limits = Limits(_CHEAP_BOXES if splittable else 1, job.deadline.share(0.4))
    proposal = comparison.prove(aim, None, limits, progress)
    if splittable and (proposal.claim["bounds"] > limit).any() and (comparison.seen < limit).all():
        return comparison.prove(limit, None, Limits(_MOST_BOXES, job.deadline.share(0.6)), progress)
    return proposal


def nested(proposal: Proposal) -> Json:
    """A distance claim as part of an export's proof, which asks only for its bounds."""
    return {"claim": proposal.claim | {"verdict": "proved", "eps": None}, "proof": proposal.proof}
