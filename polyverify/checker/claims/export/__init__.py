"""The claim that exported code is near its original, rounding included.

`claim` and `shared` serve every target. For int16, go on to `integer`. For floating point, read `precision`,
`inputs`, `flow` (the operations and their exact meaning), `program` and `splines` (the numbers that the code
holds), `errors`, `edges` and `norms` (one pass of error analysis), `analysis`, `pins` and `known_ranges`. Then
read `floats` and `guard`, with one printer: `onnx`, or `c_frame` and one of `c_packed` (after `packing`),
`c_unrolled` and `c_indexed`. Or else read `checkpoint`. proofs/code.md has the argument.
"""
