"""The searches that find proofs and witnesses. They work in plain floats, and the checker believes none of it."""
