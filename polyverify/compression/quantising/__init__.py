"""`compress --dtype int16`: a model of uniform splines whose coefficients are integers of few bits.

`additive` rewrites the original as sums of edges. `grids` proposes knots for the edges that leave each node,
and `plans` prices them for the knapsack. `coefficients` rounds the edges, `packing` shares out their bits,
 `assembly` makes the
model, and `quantise` searches for the lowest price of error at which it can be proved.
"""
