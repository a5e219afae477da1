"""The claim that exported code is near its original, rounding included.

Read in this order: `claim`, `precision`, `inputs`, `flow` (the operations and their exact meaning), `program`
(the numbers that the code holds), `errors`, `edges` and `norms` (one pass of error analysis), `analysis`,
`pins`, and one of the printers `c` and `onnx`. proofs/code.md has the argument.
"""
