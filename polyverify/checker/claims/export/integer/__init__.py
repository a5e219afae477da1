"""Integer code for a model of uniform splines. Read `program`, `errors`, `c` and `claim`, with proofs/integers.md."""
