"""The one model that readers, the trainer and the compressor give."""

from polyverify.model.bases import Basis, BSpline, Chebyshev, Clamped, Function, Pieces, Piecewise, Radial
from polyverify.model.formula import Formula
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.model import Graph, Model
from polyverify.model.network import Origin
from polyverify.model.terms import Edge, Term

__all__ = [
    "Affine",
    "BSpline",
    "Basis",
    "Chebyshev",
    "Clamped",
    "Edge",
    "Formula",
    "Function",
    "Graph",
    "Layer",
    "Model",
    "Origin",
    "Pieces",
    "Piecewise",
    "Product",
    "Radial",
    "Standardise",
    "Sum",
    "Term",
]
