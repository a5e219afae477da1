"""Proving how far the hidden nodes really range.

One pass over the box adds up the extremes of all edges into a node, which after the first layer no input reaches.
A compressed edge may be very steep out there, since its own proof showed that it does not matter.
"""

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.known_ranges import compared_models
from polyverify.exporters.job import Job
from polyverify.exporters.pinning import nested
from polyverify.model import Model
from polyverify.progress import staged
from polyverify.proving.distance import Comparison
from polyverify.search.branch_and_bound import Limits

_LEEWAY = 1.1  # tuned: the proved radius of a range, over the one seen
_MOST_BOXES = 1 << 11
_MOST_NODES = 64


def narrow_ranges(job: Job, box: Floats) -> Json | None:
    """The certificate's `ranges` for the later layers' nodes that edges leave. None without any, or with too many."""
    model = job.model
    sources = {model.views[term.source][0] for term in model.terms()}
    nodes = [node for _, made in model.sums()[1:] for node in made if node in sources]
    if not 0 < len(nodes) <= _MOST_NODES:
        return None

    def compare(centres: Floats) -> Comparison:
        first, second = map(Model.from_json, compared_models(model.content, nodes, centres.tolist()))
        return Comparison(first, second, box, {})

    # A first comparison climbs to the extremes: those of the constant above the node, and those below it.
    negated_lowest, highest = compare(np.zeros(len(nodes))).record.best.reshape(2, -1)
    centres = 0.5 * (highest - negated_lowest)
    comparison = compare(centres)
    limits = Limits(_MOST_BOXES, job.deadline.share(0.25))
    progress = staged(job.progress, "Bounding the hidden values")
    proposal = comparison.prove(_LEEWAY * comparison.seen + 1e-9, None, limits, progress)
    return {"nodes": nodes, "centres": centres.tolist(), "distance": nested(proposal)}
