"""Tables of numbers, as people save them.

`formats.open_sheet` is the way in. A text file or a worksheet becomes a `grid` of cells, `layout` finds its
header, `summaries` its total rows, and `records` makes a `Sheet` of it, whose columns `numerals` converts.
`points` and `observations` match a sheet's columns to a model.
"""
