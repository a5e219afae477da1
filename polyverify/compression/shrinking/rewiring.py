"""Copying a layer without edges into a graph whose nodes are numbered anew."""

from collections.abc import Mapping

from polyverify.model import Affine, Formula, Layer, Product, Standardise

Plain = Affine | Standardise | Product | Formula


def sources_of(layer: Plain, row: int) -> tuple[int, ...]:
    """The nodes that one node of the layer reads."""
    if isinstance(layer, Product):
        return layer.groups[row]
    return layer.sources if isinstance(layer, Formula) else (layer.sources[row],)


def rewired(layer: Plain, rows: list[int], numbers: Mapping[int, int]) -> Layer:
    """Only the nodes at `rows`, reading `numbers[n]` wherever they read n."""
    if isinstance(layer, Formula):
        return Formula(tuple(("input", numbers[s[1]]) if s[0] == "input" else s for s in layer.steps))
    groups = tuple(tuple(numbers[node] for node in sources_of(layer, row)) for row in rows)
    if isinstance(layer, Product):
        return Product(groups)
    sources = tuple(group[0] for group in groups)
    if isinstance(layer, Affine):
        return Affine(sources, layer.scale[rows], layer.bias[rows])
    return Standardise(sources, layer.mean[rows], layer.std[rows])
