"""The one model that readers, the trainer and the compressor give, and the text that users write about it.

From the bottom up: `functions`, `bases`, `terms`, `formula` and `layers` are the parts; `network` joins and
evaluates them; `native`, `closed_form` and `torch_module` translate them; `model` is the public class, and
`graph` builds one. `notation`, `expressions` and `conditions` parse text, `boxes` and `points` read domains, and
`region` builds R-functions. All of it computes in floats or exact fractions, and none of it is trusted by a proof.
"""

from polyverify.model.bases import Basis, BSpline, Chebyshev, Clamped, Function, Pieces, Piecewise, Radial
from polyverify.model.formula import Formula
from polyverify.model.graph import Curve, Graph, Nodes, named_curve
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.model import Model
from polyverify.model.network import Origin
from polyverify.model.terms import Edge, Term, dense_terms

__all__ = [
    "Affine",
    "BSpline",
    "Basis",
    "Chebyshev",
    "Clamped",
    "Curve",
    "Edge",
    "Formula",
    "Function",
    "Graph",
    "Layer",
    "Model",
    "Nodes",
    "Origin",
    "Pieces",
    "Piecewise",
    "Product",
    "Radial",
    "Standardise",
    "Sum",
    "Term",
    "dense_terms",
    "named_curve",
]
