"""The method `merge`: fewer pieces for each edge, on the original's knots, with a proof that no fewer will do.

`edge_options` estimates what each edge could save, `propagation` what its error costs, and `error_budget`
shares out eps. `merge_edges` then merges within those budgets, in the rounds of `planning`. `merge` proves
the distance, and `minimality` gathers the evidence on the pieces.
"""
