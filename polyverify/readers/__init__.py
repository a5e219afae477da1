"""Checkpoints, live modules and pipelines as a `Model`. Nothing here runs code from a file.

`load` is the way in. A file goes through `saved`, `tensors` and `pickles` to a flat `checkpoint`; `roots`
finds the model in it, `order` its layers, and `chains` reads one after the other. A module in memory goes
through `live` and `tracing`. Both use one module for each library, listed in `kinds`, and a `reader.Reader`
to take the tensors.

A *reading* is one way to understand a file that leaves something open. `guesses` marks what it assumes, and
`confirmation` picks the reading that gives the outputs of an *oracle*: samples, or the live module.
"""
