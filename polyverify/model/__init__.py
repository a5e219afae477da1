"""The one model that readers, the trainer and the compressor give."""

from polyverify.model.bases import Basis, BSpline, Chebyshev, Clamped, Function, Pieces, Piecewise, Radial
from polyverify.model.formula import Formula
from polyverify.model.layers import Affine, Edge, Layer, Product, Standardise, Sum, Term
from polyverify.model.network import Graph, Model, Origin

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
