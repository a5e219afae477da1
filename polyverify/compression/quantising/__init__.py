"""`compress --dtype int16`: a model of uniform splines whose coefficients are integers of few bits.

`hard_gates` makes the original continuous, and `additive` rewrites it as sums of edges. `grids` proposes knots for
the edges that leave each node, and `plans` prices them for the knapsack, by the costs in `storage`. `coefficients`
rounds the edges, `packing` shares out their bits, and `assembly` makes the model of a `candidate`. `quantise`
searches for the lowest price of error at which one can be proved.
"""
