"""The claim that exported code is near its original, rounding included.

`claim` and `shared` serve every target. For int16, go on to `integer`. For floating point, read `precision`,
`inputs`, `flow` (the operations and their exact meaning), `program` (the numbers that the code holds), `errors`,
`edges` and `norms` (one pass of error analysis), `analysis`, `pins`, then `floats` with the printer `c` or
`onnx`, or else `checkpoint`. proofs/code.md has the argument.
"""
