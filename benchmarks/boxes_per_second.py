"""The verifier's inner loop: boxes per CPU second in the search and in the checker.

The peer is the same program run on one box at a time, which shows what batching gains.
"""

import time
from dataclasses import replace

import numpy as np
from suite import cases, parser_for

import polyverify
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.proof.tree import leaves
from polyverify.results import Bundle
from polyverify.search.branch_and_bound import Limits
from polyverify.verification.distance import Comparison

BOXES = 400_000


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def measure(name, model, box):
    """Against a slightly changed copy with no links, which no tree of this size can bound tightly."""
    first = model.sums()[0][0]
    terms = tuple(replace(term, coefficients=term.coefficients * (1 + 1e-7)) for term in first.terms)
    copy = replace(
        model, layers=tuple(replace(own, terms=terms) if own is first else own for own in model.layers)
    )
    comparison = Comparison(model, copy, box, links={})
    proposal, searching = timed(
        lambda: comparison.prove(np.array([1e-4 * np.ptp(model(box.T))]), None, Limits(BOXES))
    )
    _, checking = timed(
        lambda: Bundle.seal("certify", proposal.claim, proposal.proof, {"a.json": model, "b.json": copy}, {})
    )
    batches = list(leaves(proposal.proof["tree"], Interval(*box.T), 4096))
    with np.errstate(all="ignore"):
        _, alone = timed(lambda: [comparison.prepared.program.run(batches[0][:, [i]]) for i in range(50)])
    rate = sum(batch.lo.shape[1] for batch in batches) / checking
    print(
        f"{name:10} {model.widths!s:10} twice: search {proposal.notes['boxes'] / searching:7,.0f} boxes/s, "
        f"checker {rate:7,.0f} boxes/s, {rate * alone / 50:.0f}x one box at a time"
    )


def main() -> None:
    options = parser_for(__doc__).parse_args()
    options.names = options.names or ["r3-h1-n5", "six"]
    for case in cases(options, "bounds"):
        measure(case["name"], polyverify.load(case["path"]), np.array(case["box"]))


if __name__ == "__main__":
    main()
