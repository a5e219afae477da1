"""The claim that exported code is near its original, rounding included.

`claim` and `shared` serve every target. For int16, go on to `integer`. For floating point, read `precision`,
`inputs`, `flow` (the operations and their exact meaning), `program` and `splines` (the numbers that the code
holds), `errors`, `edges` and `norms` (one pass of error analysis), `analysis` and `pins`. Then read `floats`
with its printer, `c` and `c_frame` or `onnx`; or else `checkpoint`. proofs/code.md has the argument.
"""
