"""The trusted part. It imports no solver and nothing else of the package; `proofs/` holds its lemmas."""
